"""Times whole commands with one of onoma's numerical routines replaced by a library that does the same work.

`python libraries.py LIBRARY ARGUMENT...` runs the command with that replacement.
"""

import os
import sys
from pathlib import Path

REPEATS = 3


def replace_louvain() -> None:
    import numpy as np
    from scipy.sparse import csr_matrix, diags
    from sknetwork.clustering import Louvain

    from onoma.disambiguation import clustering

    def detect_communities(graph, node_weights, resolution):
        # A self-loop raises a node's degree to its weight.
        adjacency = csr_matrix(graph + diags((node_weights - graph.sum(axis=1)).clip(0)))
        if not adjacency.data.any():
            return np.arange(len(node_weights))
        louvain = Louvain(resolution, "newman", 1e-6, 1e-6, return_probs=False, return_aggregate=False)
        return louvain.fit_predict(adjacency)

    clustering.detect_communities = detect_communities


def replace_ridge() -> None:
    import numpy as np
    from scipy.sparse.linalg import LinearOperator, cg

    from onoma.categorization.ridge import DesignMatrix

    def solve_ridge(design, targets, sample_weights, l2_penalty, iteration_count=25):
        sample_weights = np.broadcast_to(sample_weights, targets.shape).astype(np.float32)
        right_sides = design.multiply_transposed(sample_weights * targets.astype(np.float32))

        def solve_class(column):  # SciPy solves for one right-hand side at a time.
            def multiply(weights):
                weighted = sample_weights[:, [column]] * design.multiply(weights[:, None])
                return design.multiply_transposed(weighted)[:, 0] + np.float32(l2_penalty) * weights

            operator = LinearOperator((len(right_sides),) * 2, multiply, dtype=np.float32)
            return cg(operator, right_sides[:, column], maxiter=iteration_count)[0]

        return np.column_stack(list(map(solve_class, range(targets.shape[1]))))

    DesignMatrix.solve_ridge = solve_ridge


REPLACEMENTS = {
    "none": lambda: None,
    "scikit-network": replace_louvain,
    "SciPy": replace_ridge,
}


def report_libraries(data: Path, work: Path) -> None:
    from measuring import measure_process, print_table

    products, stores = data / "categorize/mwpd", data / "categorize/ubereats"
    cases = [
        ("scikit-network", "disambiguate", data / "disambiguate/coarsewsd-large/docs.jsonl.gz", "--spans"),
        ("SciPy", "categorize", products / "sales.csv.gz", "--thesaurus", products / "thesaurus.csv"),
        ("SciPy", "tag", stores / "sales.csv.gz", "--labels", stores / "labels.csv"),
    ]

    def measure_case(library: str, *arguments: object) -> tuple:
        ours, theirs = (
            min(measure_process(sys.executable, __file__, name, *arguments).seconds for _ in range(REPEATS))
            for name in ("none", library)
        )
        return library, arguments[0], ours, theirs, theirs / ours

    print_table(("library", "command", "onoma, s", "library, s", "ratio"), (measure_case(*case) for case in cases))


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    REPLACEMENTS[sys.argv.pop(1)]()
    from onoma.__main__ import main

    main()
