"""Conversion between Arrow and the data frames that users pass: pandas, Polars or Arrow."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from onoma.documents import find_key
from onoma.errors import InputError
from onoma.io.streams import Location

if TYPE_CHECKING:
    import pyarrow as pa


class DataFrame(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


Frame = TypeVar("Frame", bound=DataFrame)  # For functions that return the type of table that they receive.
TableSource = Location | DataFrame
TableSources = TableSource | Sequence[TableSource]


def is_dataframe(source: Any) -> bool:
    return hasattr(type(source), "columns")


def to_arrow(source: Any) -> "pa.Table":
    import narwhals
    import pyarrow as pa

    try:
        frame = narwhals.from_native(source, eager_only=True)
        return _from_pandas(source) if frame.implementation.is_pandas() else frame.to_arrow()
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"The {type(source).__name__} cannot be read as a table ({error}). "
            "Pass a path, or a pandas, Polars or Arrow table."
        ) from error


def _from_pandas(frame: Any) -> "pa.Table":
    """Convert a pandas frame. Named index levels become the last columns, and columns of mixed types become text."""
    import pyarrow as pa

    def convert_column(values: Any) -> "pa.Array":
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, UnicodeError, OverflowError):
            cells = [str(cell).encode("utf-8", "replace") for cell in values]
            return pa.array(cells, pa.string(), mask=values.isna().to_numpy())

    index = {name: frame.index.get_level_values(name).to_series() for name in frame.index.names if name is not None}
    columns = dict(frame.items()) | {name: values for name, values in index.items() if name not in frame}
    return pa.table(list(map(convert_column, columns.values())), list(map(str, columns)))


def get_index_labels(source: Any) -> list[Any] | None:
    """Return the index of a pandas frame as Python values. Other tables have none."""
    return source.index.tolist() if _is_pandas(source) else None


def _is_pandas(source: Any) -> bool:
    from narwhals.dependencies import is_pandas_dataframe

    return is_pandas_dataframe(source)


def is_identified_by_index(source: Any, id_column: str) -> bool:
    """Return whether `source` is a pandas frame without `id_column`, whose index then provides the ids."""
    return _is_pandas(source) and find_key(list(map(str, [*source.columns, *source.index.names])), id_column) is None


def set_source_index(links: Any, source: Any, source_rows: Sequence[int]) -> Any:
    """Give the pandas frame `links` the index labels of the `source_rows` of `source`, as its index and as `id`."""
    index = source.index[source_rows]
    return links.set_axis(index).assign(id=index.to_flat_index())


def convert_like(rows: "pa.Table", template: Any) -> Any:
    """Convert `rows` to the data frame type of `template`. If `template` is a path, they stay Arrow."""
    if not is_dataframe(template):
        return rows
    import narwhals

    return narwhals.from_arrow(rows, backend=narwhals.get_native_namespace(template)).to_native()


def append_columns(source: Any, rows: "pa.Table", added: Sequence[str]) -> Any:
    """Return `source` with the `added` columns of `rows`. A data frame keeps its data types and index."""
    if not is_dataframe(source):
        return rows
    import narwhals

    frame, new_columns = narwhals.from_native(source), narwhals.from_native(convert_like(rows.select(added), source))
    renamed = {
        original: name
        for original, name in zip(frame.columns, rows.column_names, strict=False)
        if str(original) != name
    }
    return frame.rename(renamed).with_columns(*map(new_columns.get_column, added)).to_native()
