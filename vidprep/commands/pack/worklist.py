"""The items of a run and the samples of the earlier pack, on disk, so that memory does not grow with them."""

import dataclasses
import json
import pickle
from collections.abc import Iterable, Iterator

from vidprep.commands.pack.items import Found, PackItem
from vidprep.commands.pack.names import key_of
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import VidprepError
from vidprep.storage import pickling
from vidprep.storage.database import from_blob, open_scratch, to_blob
from vidprep.storage.fingerprint import json_digest

# `earlier` has the samples that were in shards when the run began, and `packed` those of the finished pack.
_SCHEMA = """
CREATE TABLE items (
    place INTEGER PRIMARY KEY, item, source, name, size, error, is_deleted, tie, key COLLATE NOCASE
);
CREATE TABLE earlier (source, name, size, key, shard, sample);
CREATE TABLE packed (place INTEGER PRIMARY KEY, shard, sample);
CREATE TABLE dropped (name, shard);
CREATE TABLE held_back (result);
CREATE TABLE facts (identity PRIMARY KEY, facts)
"""


class Worklist:
    def __init__(self) -> None:
        self._database = open_scratch(_SCHEMA)
        self.execute = self._database.execute

    def close(self) -> None:
        self._database.close()

    def fill(self, found: Iterable[Found]) -> None:
        for item, error, is_deleted in found:
            start = float(item.span.start) if item.span else -1
            tie = f"{start:020.6f} {json_digest([str(item.span), item.labels])}"
            key = None if error else key_of(item.name, is_images=item.input.is_image_folder)
            row = (item.place, pickling.dumps(item), item.source, to_blob(item.name), item.input.size_bytes)
            self.execute(
                "INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*row, error and pickling.dumps(error), is_deleted, tie, key),
            )
        for column in ("key", "source", "name"):
            self.execute(f"CREATE INDEX by_{column} ON items ({column})")
        self._number_duplicate_keys()

    def items(
        self, clauses: str = "WHERE error IS NULL ORDER BY place", *values: object
    ) -> Iterator[PackItem]:
        for item, key in self.execute(f"SELECT item, key FROM items {clauses}", values):
            yield dataclasses.replace(pickle.loads(item), key=key)

    def fail(self, item: PackItem, error: VidprepError) -> None:
        self.execute("UPDATE items SET error = ? WHERE place = ?", (pickling.dumps(error), item.place))

    def failures(self) -> Iterator[tuple[PackItem, VidprepError]]:
        for item, error in self.execute("SELECT item, error FROM items WHERE error NOT NULL ORDER BY place"):
            yield pickle.loads(item), pickle.loads(error)

    def dropped(self) -> Iterator[str]:
        return (from_blob(name) for (name,) in self.execute("SELECT name FROM dropped ORDER BY name"))

    def add_earlier(self, shard: str, sample: Fields) -> None:
        row = (sample["source"], to_blob(sample["name"]), sample["bytes"], sample["key"], to_blob(str(shard)))
        self.execute("INSERT INTO earlier VALUES (?, ?, ?, ?, ?, ?)", (*row, json.dumps(sample)))
        self.learn(sample["identity"], sample["facts"])  # so that its video is not opened again

    def learn(self, identity: str, facts: Fields) -> None:
        self.execute("REPLACE INTO facts VALUES (?, ?)", (identity, json.dumps(facts)))

    def facts_of(self, item: PackItem) -> Fields:
        row = self.execute("SELECT facts FROM facts WHERE identity = ?", [item.identity]).fetchone()
        return json.loads(row[0]) if row else {}

    def _number_duplicate_keys(self) -> None:
        """By what the items are and not by their order, and apart even where case is ignored."""
        self.execute(
            "CREATE TABLE duplicates AS SELECT place, key FROM items WHERE key IN "
            "(SELECT key FROM items GROUP BY key HAVING count(*) > 1) ORDER BY key, name, tie, place"
        )
        last, number = None, 0
        for place, key in self.execute("SELECT place, key FROM duplicates ORDER BY rowid"):
            last, number = key.lower(), number if key.lower() == last else 0
            while self.execute("SELECT 1 FROM items WHERE key = ?", [f"{key}_{number:04d}"]).fetchone():
                number += 1
            self.execute("UPDATE items SET key = ? WHERE place = ?", (f"{key}_{number:04d}", place))
