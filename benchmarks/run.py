"""Runs onoma beside its peers and prints the tables of docs/benchmarks.md.

    pip install ".[test]" -r benchmarks/requirements.txt
    python benchmarks/run.py DATA WORK [SECTION ...]

DATA holds the datasets that docs/benchmarks.md lists, in one directory per task.
WORK keeps what a second run can reuse.
Leave the machine idle: speeds are ratios within one run, but other load still adds noise.
"""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path

SECTIONS = {
    "accuracy": "link_accuracy",
    "calibration": "link_accuracy",
    "speed": "link_speed",
    "command": "link_speed",
    "fine-tuning": "link_fine_tuning",
    "features": "link_training",
    "search": "link_training",
    "tweets": "link_training",
    "tickets": "link_training",
    "vectors": "kb_quality",
    "foldoc": "kb_quality",
    "build": "kb_scale",
    "large-build": "kb_scale",
    "dump": "kb_scale",
    "extract-accuracy": "extract_accuracy",
    "near-matches": "extract_accuracy",
    "extract-speed": "extract_speed",
    "extract-million": "extract_speed",
    "disambiguate-accuracy": "disambiguate_scores",
    "diffusion": "disambiguate_scores",
    "disambiguate-speed": "disambiguate_scores",
    "tag-workflows": "categorize_scores",
    "categorize-seeds": "categorize_scores",
    "categorize-scale": "categorize_scores",
    "match-splink": "match_speed",
    "match-people": "match_speed",
    "match-wmd": "match_speed",
    "match-reviews": "match_accuracy",
    "match-unrelated": "match_accuracy",
    "match-labels": "match_accuracy",
    "match-paper": "match_accuracy",
    "service": "link_service",
    "width": "width",
    "libraries": "libraries",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("sections", nargs="*", metavar="section", help=f"of: {', '.join(SECTIONS)} (default: all)")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(sorted(unknown))}")
    sys.path.append(str(Path(__file__).resolve().parent.parent / "scripts"))
    from bundle_data import Corpora

    os.environ["ONOMA_QUIET"] = "1"
    options.work.mkdir(parents=True, exist_ok=True)
    for section in options.sections or SECTIONS:
        print(f"\n## {section}\n", flush=True)
        report = getattr(import_module(SECTIONS[section]), "report_" + section.replace("-", "_"))
        task, data, work = SECTIONS[section].partition("_")[0], options.data.resolve(), options.work.resolve()
        report(
            *(
                [Corpora(data / "link", work)]
                if task in ("link", "kb")
                else [data if task == section else data / task, work]
            )
        )


if __name__ == "__main__":
    main()
