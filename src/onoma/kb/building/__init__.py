"""Building a knowledge base's tables from its sources. `pipeline.py` runs the passes in order."""

from onoma.kb.building.pipeline import build_tables

__all__ = ["build_tables"]
