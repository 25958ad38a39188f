"""Parquet, through pyarrow, which is an extra."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

from vidprep.datasets.manifests.columnar import Columns
from vidprep.datasets.manifests.formats.content import Content
from vidprep.datasets.manifests.manifest import Dialect, Faults, RecordPage, Table
from vidprep.datasets.manifests.spool import spooled
from vidprep.datasets.manifests.values import strict_json
from vidprep.errors import UsageError
from vidprep.storage.locations import Place

MAGIC = b"PAR1"

_BATCH_ROWS = 1000
_BUFFER_BYTES = 1 << 16  # without one, a row group's columns are read whole


def read(content: Content) -> Table:
    arrow = import_arrow(content.path)
    try:
        with content.local.open("rb") as source:
            file = arrow.parquet.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            groups = range(file.num_row_groups)
            batches = (e for at in groups for e in file.iter_batches(_BATCH_ROWS, [at], use_threads=False))
            schema, records = file.schema_arrow, spooled(arrow_pages(arrow, batches, first_number=1))
    except (arrow.ArrowException, OSError, ValueError) as error:
        cause = f"it cannot be read as Parquet ({error})"
        raise UsageError(cause, "fetch it again", path=content.path) from error
    faults = Faults(content.path, "row")
    return Table(content.path, "parquet", schema.names, records, faults, Dialect(envelope=schema))


def arrow_pages(arrow: Any, batches: Iterable[Any], first_number: int) -> Iterator[RecordPage]:
    for batch in batches:
        cells = {}
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if column.type == arrow.float32():  # widened directly, 0.04 would become 0.03999999910593033
                column = column.cast("string").cast("float64")
            cells[name] = column.to_pylist()
        yield RecordPage(range(first_number, first_number + len(batch)), Columns(len(batch), cells))
        first_number += len(batch)


def write(table: Table, file: IO[bytes]) -> None:
    arrow = import_arrow(table.path)
    types = {field.name: field.type for field in table.dialect.envelope}
    arrays = {column: _array(arrow, list(table.cells(column)), types.get(column)) for column in table.columns}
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


def import_arrow(path: Place) -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise UsageError("Parquet needs pyarrow", "run `pip install pyarrow`", path=path) from error
    return pyarrow
