"""The items of a pack, in a temporary database, so that the driver's memory does not grow with them."""

import dataclasses
import json
import pickle
from collections.abc import Iterable, Iterator

from vidprep.commands.pack.model import Item, digest_of
from vidprep.commands.pack.names import key_of
from vidprep.datasets.manifests.manifest import Fields
from vidprep.datasets.manifests.places import identity_of
from vidprep.storage.database import open_scratch, to_blob

_SCHEMA = """
CREATE TABLE items (place INTEGER PRIMARY KEY, item, name, size, source, tie, key COLLATE NOCASE);
CREATE TABLE failures (place INTEGER PRIMARY KEY, item, error);
CREATE TABLE facts (identity PRIMARY KEY, facts)
"""


def source_digest(path: str) -> str:
    return digest_of(str(identity_of(path)))[:16]


class Stock:
    def __init__(self) -> None:
        self.database = open_scratch(_SCHEMA)

    def close(self) -> None:
        self.database.close()

    def fill(self, found: Iterable[tuple[Item, str | None]]) -> None:
        for item, error in found:
            if error:
                self.fail(item, error)
                continue
            start = float(item.span.start) if item.span else -1
            tie = f"{start:020.6f} {digest_of([str(item.span), item.labels])}"
            key = key_of(item.name, is_images=item.is_images)
            values = (to_blob(item.name), item.size_bytes, source_digest(item.path), tie, key)
            self.database.execute(
                "INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?)", (item.place, pickle.dumps(item), *values)
            )
        for columns in ("key", "source", "name"):
            self.database.execute(f"CREATE INDEX by_{columns} ON items ({columns})")
        self._number_contested_keys()

    def fail(self, item: Item, error: str) -> None:
        self.database.execute(
            "REPLACE INTO failures VALUES (?, ?, ?)", (item.place, pickle.dumps(item), pickle.dumps(error))
        )

    def drop_failures(self) -> None:
        self.database.execute("DELETE FROM items WHERE place IN (SELECT place FROM failures)")

    def failures(self) -> Iterator[tuple[Item, str]]:
        for item, error in self.database.execute("SELECT item, error FROM failures ORDER BY place"):
            yield pickle.loads(item), pickle.loads(error)

    def items(self, clauses: str = "ORDER BY place", *values: object) -> Iterator[Item]:
        for item, key in self.database.execute(f"SELECT item, key FROM items {clauses}", values):
            yield dataclasses.replace(pickle.loads(item), key=key)

    def count(self) -> int:
        return int(self.database.execute("SELECT count(*) FROM items").fetchone()[0])

    def sizes(self) -> tuple[int, int]:
        """The bytes of all items, and those of their videos, each counted once."""
        query = (
            "SELECT total(size * n), total(size) FROM (SELECT size, count(*) AS n FROM items GROUP BY source)"
        )
        every, once = self.database.execute(query).fetchone()
        return int(every), int(once)

    def has(self, source: str, name: str, size_bytes: int) -> bool:
        """Whether an input is this one, in its old place or moved."""
        query = "SELECT 1 FROM items WHERE source = ? OR (name = ? AND size = ?) LIMIT 1"
        return self.database.execute(query, (source, to_blob(name), size_bytes)).fetchone() is not None

    def facts_of(self, item: Item) -> Fields | None:
        row = self.database.execute("SELECT facts FROM facts WHERE identity = ?", [item.identity]).fetchone()
        return json.loads(row[0]) if row else None

    def learn(self, identity: str, facts: Fields) -> None:
        self.database.execute("REPLACE INTO facts VALUES (?, ?)", (identity, json.dumps(facts)))

    def _number_contested_keys(self) -> None:
        """By what the items are and not by their order, and apart even where case is ignored."""
        run = self.database.execute
        run(
            "CREATE TABLE contested AS SELECT place, key FROM items WHERE key IN "
            "(SELECT key FROM items GROUP BY key HAVING count(*) > 1) ORDER BY key, name, tie, place"
        )
        last, number = None, 0
        for place, key in run("SELECT place, key FROM contested ORDER BY rowid"):
            last, number = key.lower(), number if key.lower() == last else 0
            while run("SELECT 1 FROM items WHERE key = ?", [f"{key}_{number:04d}"]).fetchone():
                number += 1
            run("UPDATE items SET key = ? WHERE place = ?", (f"{key}_{number:04d}", place))
