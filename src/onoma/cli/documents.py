"""Input selection and output for the commands that add links to documents."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from onoma.errors import InputError

if TYPE_CHECKING:
    from onoma.api.document_runner import DocumentInput, DocumentTask
    from onoma.api.query_output import DocumentQueryOutput


@dataclass(frozen=True)
class DocumentRun:
    """The validated input and output of a command. `ask` is the number of queries that its task must select."""

    documents: "DocumentInput"
    output: str | None
    ask: int | None
    query_output: "DocumentQueryOutput | None"

    def execute(self, task: "DocumentTask") -> None:
        """Run `task`. Without `output`, a terminal shows highlighted text and a pipe receives JSON Lines."""
        from onoma.cli.output import is_terminal_output, print_documents

        if self.query_output is not None:
            self.query_output.write(task.select_queries(self.documents))
        elif is_terminal_output(self.output):
            print_documents(task.iterate_results(self.documents))
        else:
            task.write_results(self.documents, self.output or "-")


def prepare_run(
    documents: Sequence[str] | None,
    text: str | None,
    output: str | None,
    *,
    ask: int | None,
    format: str | None,
    encoding: str | None,
    text_column: str,
    id_column: str,
    other_inputs: Sequence[str | None] = (),
    labels: Sequence[str] = (),
) -> DocumentRun:
    """Choose between paths, --text and standard input, and check `output` against all inputs.

    Call this before creating the task, which may take seconds, so that a usage error is reported at once.
    """
    from onoma.api.document_runner import DocumentInput
    from onoma.api.output import check_outputs
    from onoma.api.query_output import DocumentQueryOutput

    if documents and text is not None:
        raise InputError("Pass documents or --text, not both.")
    if not documents and text is None and sys.stdin.isatty():
        raise InputError("There is no input text. Pass documents or --text, or pipe text to standard input.")
    paths = (documents or ["-"]) if text is None else []
    check_outputs([output], [*paths, *other_inputs], labels=labels, is_query=ask is not None, for_documents=True)
    source = DocumentInput(
        paths if text is None else text, encoding, text_column, id_column, format, text is None, output
    )
    if ask is None or not output:
        return DocumentRun(source, output, ask, None)
    query_output = DocumentQueryOutput.open(output, ask)
    return DocumentRun(source, output, query_output.request_count, query_output)
