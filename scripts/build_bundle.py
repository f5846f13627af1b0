"""Builds the starter knowledge base and the linker's model that are bundled with the package.

    python scripts/build_bundle.py DATA WORK [--only kb|model]

DATA contains enwiki, enwiki-descriptions, enwiki-extra, enwiki-valid, conel and tweeki, as described in
docs/knowledge-bases.md. WORK stores the intermediate files, which a second run reuses.
"""

import argparse
import shutil
from pathlib import Path

from bundle_data import Corpora

from onoma.io.artifacts import LOCK_FILE
from onoma.kb.knowledge_base import BUNDLED_DIRECTORY
from onoma.linking.model import Settings
from onoma.linking.training.fitting import train_model


def main() -> None:
    """Rebuild the parts of the bundled directory that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", choices=["kb", "model"])
    arguments = parser.parse_args()
    corpora = Corpora(arguments.data, arguments.work)
    if arguments.only != "model":
        kb = corpora.build_full_kb()
        shutil.rmtree(BUNDLED_DIRECTORY / "kb", ignore_errors=True)
        shutil.copytree(kb.path, BUNDLED_DIRECTORY / "kb", ignore=shutil.ignore_patterns("derived", LOCK_FILE))
    if arguments.only != "kb":
        train_model(corpora.build_training_sets(), Settings()).save(BUNDLED_DIRECTORY / "link")
        (BUNDLED_DIRECTORY / "link" / LOCK_FILE).unlink()


if __name__ == "__main__":
    main()
