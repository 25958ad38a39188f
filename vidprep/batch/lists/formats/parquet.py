"""Parquet, through pyarrow, which is an extra."""

from typing import IO, Any

from vidprep.batch.lists.formats.content import Content
from vidprep.batch.lists.model import Dialect, Table
from vidprep.batch.lists.places import Place
from vidprep.batch.lists.values import strict_json
from vidprep.errors import UsageError

MAGIC = b"PAR1"


def read(content: Content) -> Table:
    arrow = _arrow(content.path)
    try:
        stored = arrow.parquet.ParquetFile(arrow.BufferReader(content.data)).read(use_threads=False)
        schema = stored.schema
        for at, field in enumerate(schema):
            if field.type == arrow.float32():  # widened directly, 0.04 would become 0.03999999910593033
                stored = stored.set_column(at, field.name, stored[at].cast("string").cast("float64"))
        records = list(enumerate(stored.to_pylist(), start=1))
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise UsageError(f"{content.path}: it cannot be read as Parquet ({error}); fetch it again") from error
    return Table(content.path, "parquet", schema.names, records, Dialect(envelope=schema), unit="row")


def write(table: Table, file: IO[bytes]) -> None:
    arrow = _arrow(table.path)
    types = {field.name: field.type for field in table.dialect.envelope}
    arrays = {
        column: _array(arrow, [fields.get(column) for _, fields in table.records], types.get(column))
        for column in table.columns
    }
    arrow.parquet.write_table(arrow.table(arrays), file)


def _array(arrow: Any, cells: list[Any], old_type: Any) -> Any:
    """Of the column's old type, unless that would change a value, as whole seconds would 2.5."""
    try:
        kept = arrow.array(cells, old_type)
        if old_type in (None, arrow.float32()) or strict_json(kept.to_pylist()) == strict_json(cells):
            return kept
    except (arrow.ArrowException, TypeError, OverflowError):
        pass
    try:
        return arrow.array(cells)
    except arrow.ArrowException:  # text and numbers
        return arrow.array([None if each is None else str(each) for each in cells])


def _arrow(path: Place) -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise UsageError(f"{path}: Parquet needs pyarrow; run pip install 'vidprep[parquet]'") from error
    return pyarrow
