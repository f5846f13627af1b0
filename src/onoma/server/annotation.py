"""The annotation app behind `onoma review`."""

from pathlib import Path
from threading import Lock
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException
from pydantic import StrictBool, StringConstraints

from onoma import defaults
from onoma.documents import UNANSWERED
from onoma.errors import InputError, OutputError
from onoma.io.document_output import is_json_output
from onoma.io.streams import WORKBOOK_EXTENSIONS, get_extension
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.server.base import JsonResponse, create_base_app
from onoma.server.query_files import MentionQueries, RowQueries, read_queries

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | StrictBool | None


class AnnotationSession:
    """The queries of one file, and the `path` that their labels are saved to."""

    def __init__(self, source: Path, output: Path | None, encoding: str | None, kb: str | None) -> None:
        self.queries = read_queries(source, encoding, KnowledgeBase.coerce(kb) if kb else None)
        self.path = output or source
        if not self.queries.labels:
            raise InputError(f"{source} contains nothing to label. Create such a file with --ask.")
        if output and output.exists():
            raise OutputError(f"{output} exists. Review that file to continue with it, or choose another name.")
        if not is_json_output(self.path) and isinstance(self.queries, MentionQueries):
            raise OutputError("Labels of mentions are documents. Write them to a .jsonl file.")
        if not output and get_extension(source) in WORKBOOK_EXTENSIONS:
            raise OutputError("Overwriting a workbook would lose its other sheets and its formatting. Pass `output`.")
        if not output and isinstance(self.queries, RowQueries) and self.queries.has_title:
            raise OutputError(f"Overwriting {source} would lose the lines above its header. Pass `output`.")
        self._file_version, self._write_lock = self._read_file_version(), Lock()

    def save_label(self, index: int, label: Any) -> None:
        """Set the label of one query and rewrite the file, unless another program has modified it."""
        if not 0 <= index < len(self.queries.labels):
            raise HTTPException(404, f"There is no query {index}.")
        with self._write_lock:
            if self._read_file_version() != self._file_version:
                raise HTTPException(409, f"Another program changed {self.path.name}. Start onoma review again.")
            labels = self.queries.labels.copy()
            labels[index] = label
            self.queries.write(labels, self.path)
            self.queries.labels, self._file_version = labels, self._read_file_version()

    def _read_file_version(self) -> tuple[int, int] | None:
        return (self.path.stat().st_mtime_ns, self.path.stat().st_size) if self.path.exists() else None


def create_annotation_app(session: AnnotationSession) -> FastAPI:
    """Return the application that serves the review page for `session`."""
    app = create_base_app("review.html", defaults.HOST, openapi_url=None)

    @app.get("/queries")
    def list_queries() -> JsonResponse:
        queries = [
            session.queries.describe(index) | ({} if label is UNANSWERED else {"label": label})
            for index, label in enumerate(session.queries.labels)
        ]
        return JsonResponse({"file": session.path.name, "queries": queries})

    @app.put("/labels/{index}", status_code=204)
    def set_label(index: int, label: Annotated[Label, Body(embed=True)] = None) -> None:
        session.save_label(index, label)

    @app.delete("/labels/{index}", status_code=204)
    def delete_label(index: int) -> None:
        session.save_label(index, UNANSWERED)

    return app
