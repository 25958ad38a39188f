"""Rows in memory: a pandas DataFrame, an Arrow table, or dicts. They mean what they would in a file."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vidprep.datasets.manifests.columnar import Columns, types_in
from vidprep.datasets.manifests.formats import parquet
from vidprep.datasets.manifests.manifest import Faults, RecordPage, Table, columns_of
from vidprep.datasets.manifests.spool import PAGE_ITEMS, pages_of
from vidprep.errors import UsageError

_PLAIN = frozenset({str, int, float, bool, type(None)})


def is_table(source: object) -> bool:
    return _is_data_frame(source) or hasattr(source, "__arrow_c_stream__")


def read(source: Any) -> Table:
    """`source` is a table, or an iterable of dicts. Rows count from 0, as Python's do."""
    if _is_data_frame(source):
        name, pages = Path("the DataFrame"), _frame_pages(source)
    elif is_table(source):
        name, pages = Path("the table"), _arrow_pages(source)
    else:
        name, pages = Path("the list of dicts"), _dict_pages(source)
    try:
        columns, records = columns_of(pages)
    except RecursionError:
        raise UsageError("a cell is nested too deeply", "flatten it", path=name) from None
    return Table(name, "jsonl", columns, records, Faults(name, "row"))


def _is_data_frame(source: object) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def _frame_pages(frame: Any) -> Iterator[RecordPage]:
    """An index that has a name is a column, unless it is one already."""
    levels = [each for each in frame.index.names if each is not None and each not in frame.columns]
    names = _checked_names("the DataFrame", [*frame.columns, *levels])
    for start in range(0, len(frame), PAGE_ITEMS):
        part = frame.iloc[start : start + PAGE_ITEMS]
        columns = [*(each for _, each in part.items()), *map(part.index.get_level_values, levels)]
        cells = dict(zip(names, map(_series_cells, columns), strict=True))
        yield RecordPage(range(start, start + len(part)), Columns(len(part), cells))


def _series_cells(series: Any) -> Sequence[Any]:
    if str(series.dtype).lower() in ("float32", "float[pyarrow]"):
        return _plain_cells(list(series.to_numpy(np.float32, na_value=np.nan)))
    return _plain_cells((series.to_numpy(object, na_value=None) if series.hasnans else series).tolist())


def _arrow_pages(source: Any) -> Iterator[RecordPage]:
    arrow = parquet.import_arrow(Path("the table"))
    try:
        reader = arrow.RecordBatchReader.from_stream(source)
    except arrow.ArrowException:
        raise UsageError("it is one column", "give a table, or a list of paths", path="the table") from None
    _checked_names("the table", reader.schema.names)
    batches = (each.slice(at, PAGE_ITEMS) for each in reader for at in range(0, len(each), PAGE_ITEMS))
    yield from parquet.arrow_pages(arrow, batches, first_number=0)


def _dict_pages(rows: Iterable[Any]) -> Iterator[RecordPage]:
    start = 0
    for page in pages_of(rows):
        fields = Columns.of(page)
        if odd := [each for each in fields.cells if not isinstance(each, str)]:
            raise UsageError(f"the list of dicts: the key {odd[0]!r} is not text", "name each column")
        cells = {name: _plain_cells(each) for name, each in fields.cells.items()}
        yield RecordPage(range(start, start + len(page)), Columns(len(page), cells, fields.keys))
        start += len(page)


def _checked_names(source: str, columns: Iterable[object]) -> list[str]:
    names = list(map(str, columns))
    if len(set(names)) < len(names):
        raise UsageError(f"it has the column '{max(names, key=names.count)}' twice", "keep one", path=source)
    return names


def _plain_cells(cells: Sequence[Any]) -> Sequence[Any]:
    return cells if types_in(cells) <= _PLAIN else list(map(_plain, cells))


def _plain(cell: Any) -> Any:
    """What a file would give for it."""
    if isinstance(cell, np.floating):  # widened directly, a float32 of 0.04 would become 0.03999999910593033
        return float(str(cell))
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell.astype(f"{cell.dtype.kind}8[us]").item()
    if isinstance(cell, np.generic):
        return cell.item()
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, Mapping):
        return {key: _plain(each) for key, each in cell.items()}
    if hasattr(cell, "__array__"):  # NumPy's or torch's
        return list(map(_plain, array)) if (array := np.asarray(cell)).ndim else _plain(array[()])
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    pandas = sys.modules.get("pandas")
    return None if pandas and (cell is pandas.NA or cell is pandas.NaT) else cell
