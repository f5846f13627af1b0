"""The source formats of a knowledge base. `detection.py` identifies a source, and `source.py` splits it into chunks."""

from onoma.kb.sources.detection import find_sources

__all__ = ["find_sources"]
