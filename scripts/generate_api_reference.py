"""Generates docs/api.md from the docstrings of the public API.

    python scripts/generate_api_reference.py [--check]

With --check, the file is not written, and the exit status is 1 if it is out of date.
"""

import argparse
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import griffe

import onoma

REFERENCE_PATH = Path(__file__).resolve().parent.parent / "docs/api.md"
INTRODUCTION = """# Python API reference

Every name below is imported from `onoma`. The examples run in a checkout, after `import onoma` and
`from pathlib import Path`. `scripts/generate_api_reference.py` generates this page from the docstrings.
"""


def format_signature(name: str, function: Callable) -> str:
    """Return the call signature with its default values. The types are listed with the parameters."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    return name + str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def format_item(name: str | None, annotation: object, description: str) -> str:
    """Return one entry of an Args, Attributes, Returns or Raises section as a list item."""
    label = [f"**{name}**"] if name else []
    label += [f"`{annotation}`"] if annotation else []
    return f"- {' '.join(label)}{': ' if label else ''}{' '.join(description.split())}"


def render_docstring(definition: griffe.Object) -> Iterator[str]:
    """Yield the Markdown paragraphs of a Google-style docstring."""
    options = {"returns_named_value": False, "returns_multiple_items": False, "warnings": False}
    for section in definition.docstring.parse("google", **options):
        if section.kind is griffe.DocstringSectionKind.text:
            yield section.value
        elif section.kind is griffe.DocstringSectionKind.examples:
            for kind, text in section.value:
                yield f"```pycon\n{text}\n```" if kind is griffe.DocstringSectionKind.examples else text
        else:
            yield f"{section.kind.value.capitalize()}:"
            yield "\n".join(
                format_item(getattr(item, "name", None), item.annotation, item.description) for item in section.value
            )


def render_definition(name: str, value: object, definition: griffe.Object, level: int) -> Iterator[str]:
    """Yield the section of a function, class or method, followed by those of a class's documented methods."""
    yield f"{'#' * level} `{name}`"
    if not (inspect.isclass(value) and issubclass(value, Exception | tuple)):
        yield f"`{format_signature(name, value)}`"
    yield from render_docstring(definition)
    for member_name, member in definition.all_members.items() if definition.is_class else ():
        if member.is_function and member.docstring and not member_name.startswith("_"):
            yield from render_definition(f"{name}.{member_name}", getattr(value, member_name), member, level + 1)


def render_reference() -> str:
    """Return the content of the reference page: functions first, then classes."""
    package = griffe.load("onoma")
    names = sorted(onoma.__all__, key=lambda name: (not name.islower(), name))
    paragraphs = [INTRODUCTION, ", ".join(f"[`{name}`](#{name.lower()})" for name in names)]
    for name in names:
        value = getattr(onoma, name)
        paragraphs += render_definition(name, value, package[f"{value.__module__.removeprefix('onoma.')}.{name}"], 2)
    return "\n\n".join(paragraph.strip() for paragraph in paragraphs) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        REFERENCE_PATH.write_text(render_reference(), "utf-8")
    elif REFERENCE_PATH.read_text("utf-8") != render_reference():
        sys.exit(f"{REFERENCE_PATH} is out of date. Run: python scripts/generate_api_reference.py")


if __name__ == "__main__":
    main()
