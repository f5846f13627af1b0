"""onoma identifies the real-world entities that messy text refers to.

The public names are imported on first use, so `import onoma` loads no dependencies.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onoma.api.categorization import categorize, tag, train_categorize, train_tag
    from onoma.api.disambiguation import disambiguate
    from onoma.api.discovery import discover
    from onoma.api.evaluation import evaluate
    from onoma.api.extraction import extract, train_extract
    from onoma.api.kb import add_to_kb, build_kb, remove_from_kb
    from onoma.api.linking import link, train_link
    from onoma.api.matching import match, train_match
    from onoma.categorization.categorizer import Categorizer
    from onoma.categorization.tagger import Tagger
    from onoma.disambiguation.disambiguator import Disambiguator
    from onoma.documents import Alternative, Document, Link
    from onoma.errors import InputError, OnomaError, OutputError, StoreError
    from onoma.extraction.extractor import Extractor
    from onoma.kb.knowledge_base import KnowledgeBase
    from onoma.linking.linker import Linker
    from onoma.matching.matcher import Matcher

_NAMES_BY_MODULE = {
    "categorization.categorizer": ("Categorizer",),
    "categorization.tagger": ("Tagger",),
    "documents": ("Alternative", "Document", "Link"),
    "errors": ("InputError", "OnomaError", "OutputError", "StoreError"),
    "extraction.extractor": ("Extractor",),
    "kb.knowledge_base": ("KnowledgeBase",),
    "linking.linker": ("Linker",),
    "matching.matcher": ("Matcher",),
    "disambiguation.disambiguator": ("Disambiguator",),
    "api.categorization": ("categorize", "tag", "train_categorize", "train_tag"),
    "api.disambiguation": ("disambiguate",),
    "api.discovery": ("discover",),
    "api.kb": ("add_to_kb", "build_kb", "remove_from_kb"),
    "api.evaluation": ("evaluate",),
    "api.extraction": ("extract", "train_extract"),
    "api.linking": ("link", "train_link"),
    "api.matching": ("match", "train_match"),
}
__all__ = [
    "Alternative",
    "Categorizer",
    "Disambiguator",
    "Document",
    "Extractor",
    "InputError",
    "KnowledgeBase",
    "Link",
    "Linker",
    "Matcher",
    "OnomaError",
    "OutputError",
    "StoreError",
    "Tagger",
    "add_to_kb",
    "build_kb",
    "categorize",
    "disambiguate",
    "discover",
    "evaluate",
    "extract",
    "link",
    "match",
    "remove_from_kb",
    "tag",
    "train_categorize",
    "train_extract",
    "train_link",
    "train_match",
    "train_tag",
]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            globals()[name] = getattr(import_module(f"onoma.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'onoma' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
