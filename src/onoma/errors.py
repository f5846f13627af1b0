"""Exceptions for errors that the user can correct, and parameter checks that raise them.

A message states what is wrong, where, and the next step. It names a parameter in backticks, as `threshold` or
`method='exact'`; the command shows these as --threshold and --method exact.
"""

from collections.abc import Collection, Sequence
from importlib import import_module
from types import ModuleType


class OnomaError(Exception):
    """Base class of every exception that onoma raises deliberately.

    Examples:
        >>> try:
        ...     onoma.link("Paris", kind="cities")
        ... except onoma.OnomaError as error:
        ...     print(error)
        `kind` is 'cities'. Choose one of: all, names.
    """


class InputError(OnomaError):
    """A file, table, document or parameter is invalid.

    Examples:
        >>> onoma.match("missing.csv")
        Traceback (most recent call last):
        onoma.errors.InputError: missing.csv does not exist. Check the path.
    """


class NoTextError(InputError):
    """A file is intact but has no text to process. Reading a directory reports such a file and continues."""


class OutputError(OnomaError):
    """A result cannot be written.

    Examples:
        >>> onoma.build_kb("examples/glossary.csv", "examples")
        Traceback (most recent call last):
        onoma.errors.OutputError: ...examples exists and is not a knowledge base. Choose a new or empty directory.
    """


class StoreError(OnomaError):
    """A knowledge base or model is missing, corrupt or in a newer format.

    Examples:
        >>> onoma.KnowledgeBase("examples")
        Traceback (most recent call last):
        onoma.errors.StoreError: examples is not a knowledge base: it has no manifest.json. ...
    """


def format_list(names: Sequence[str], max_count: int = 30) -> str:
    """Join the first `max_count` names for a message, followed by the number of omitted ones."""
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count:,} more" if len(names) > max_count else "")


def require_choice(parameter: str, value: str, choices: Collection[str]) -> None:
    """Raise InputError unless `value` is one of `choices`."""
    if value not in choices:
        raise InputError(f"`{parameter}` is {value!r}. Choose one of: {', '.join(choices)}.")


def require_positive(parameter: str, value: int) -> None:
    """Raise InputError unless `value` is at least 1."""
    if value < 1:
        raise InputError(f"`{parameter}` is {value}. It must be 1 or more.")


def require_fraction(parameter: str, value: float | None, minimum: float = 0) -> None:
    """Raise InputError unless `value` is None or between `minimum` and 1."""
    if value is not None and not minimum <= value <= 1:
        raise InputError(f"`{parameter}` is {value}. It must be from {minimum} to 1.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency. If it is missing, raise an error that names the `extra` to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise OnomaError(
            f"This feature requires the package {module}. Install onoma with its {extra!r} extra; "
            f"in a checkout: pip install '.[{extra}]'"
        ) from error
