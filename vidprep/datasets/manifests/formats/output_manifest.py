"""vidprep's own `manifest.jsonl`, as a list of its outputs."""

import dataclasses
from collections.abc import Iterator

from vidprep.datasets.manifests.manifest import Fields, Table, records_of
from vidprep.datasets.manifests.names import RESERVED_KEYS
from vidprep.output_manifest.rows import FORMAT_VERSION
from vidprep.text import count_text

OWN_FORMAT = "vidprep"

_KEYS = frozenset({"version", "source", "output", "status"})
_DROPPED = RESERVED_KEYS - {"output"}


def is_own(table: Table) -> bool:
    return (
        table.format == "jsonl"
        and bool(table.records)
        and all(row.keys() >= _KEYS for _, row in table.records)
    )


def labels_of(table: Table) -> Table:
    columns: Fields = {}

    def labels() -> Iterator[tuple[int, Fields]]:
        for line, row in table.records:
            if not isinstance(row["version"], int) or row["version"] > FORMAT_VERSION:
                raise table.fault(line, f"it is of format {row['version']}; upgrade vidprep to read it")
            if row["status"] == "ok":
                fields = {key: value for key, value in row.items() if key not in _DROPPED}
                columns.update(fields)
                yield line, fields

    records = records_of(labels())
    failed = len(table.records) - len(records)
    return dataclasses.replace(
        table,
        format=OWN_FORMAT,
        columns=list(columns),
        records=records,
        warnings=[f"{table.path}: {count_text(failed, 'failed row')} left out"] if failed else [],
    )
