"""The class of every subcommand: it rejects repeated file options, and names options in error messages."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from typer.core import TyperCommand

from onoma.errors import InputError, OnomaError

_PATH_METAVARS = ("FILE", "DIR", "TABLE", "KB", "TABLE|KB", "MODEL", "SOURCE")
# A quote before the backtick marks a value from the user's data, which is left as it is.
_PARAMETER_REFERENCE = re.compile(r"""(?<!['"])`(\w+)(?:=([^`]+))?`""")


class Command(TyperCommand):
    """Translates the API's error messages, which name Python parameters, for users of the command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser would keep only the last value, and silently ignore the other files.
        occurrences = self.make_parser(ctx).parse_args(list(args))[2]
        for option in self.params:
            if option.metavar in _PATH_METAVARS and not option.multiple and occurrences.count(option) > 1:
                raise InputError(f"{option.opts[0]} takes one path, but is given several times. Pass it once.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except OnomaError as error:
            spellings = {
                parameter.name or "": parameter.opts[0] if parameter.opts[0].startswith("-") else parameter.metavar
                for parameter in self.params
            }
            error.args = (translate_parameters(str(error), spellings),)
            raise


def translate_parameters(message: str, spellings: Mapping[str, str | None]) -> str:
    """Replace `name` and `name=value` in `message` with the command-line spelling of each known parameter."""

    def translate(reference: re.Match[str]) -> str:
        option = spellings.get(reference[1])
        if option is None:
            return reference[0]
        try:
            value = ast.literal_eval(reference[2] or "True")
        except (ValueError, SyntaxError):
            value = reference[2]
        if isinstance(value, dict):
            return " ".join(f"{option} {key}={item}" for key, item in value.items())
        return option if value is True else f"{option} {value}"

    return _PARAMETER_REFERENCE.sub(translate, message)
