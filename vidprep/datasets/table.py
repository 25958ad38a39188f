"""What a batch is to do: its share of the inputs, each with its output's name. It is kept on disk."""

import contextlib
import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vidprep.datasets.inputs import Manifests, Paths, each_path, open_lists
from vidprep.datasets.inventory import Inventory, input_from
from vidprep.datasets.items import Input
from vidprep.datasets.items import Job as Job
from vidprep.datasets.lerobot.layout import Dataset, find_dataset
from vidprep.datasets.manifests.manifest import Manifest
from vidprep.datasets.naming import choose_names, siblings
from vidprep.errors import UsageError
from vidprep.phases import phase
from vidprep.storage.database import from_blob, scratch_errors, to_blob
from vidprep.storage.source import StrPath


class Part(NamedTuple):
    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]

    def has(self, name: str) -> bool:
        """By the name alone, so that other inputs, their order and the machine make no difference."""
        if self.count == 1:
            return True
        return int.from_bytes(hashlib.sha256(to_blob(name)).digest()[:8]) % self.count == self.index


def parse_part(text: str | None) -> Part:
    """None is the whole."""
    match = re.fullmatch(r"\s*([0-9]{1,18})/([0-9]{1,18})\s*", "0/1" if text is None else str(text))
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(
            f"--part {text}: not valid", "give K/N with K from 0 to N-1, such as 0/4 for the first of four"
        )
    return Part(int(match[1]), int(match[2]))


class ItemTable:
    """`files` and `total_bytes` are those of its own part."""

    def __init__(self, inventory: Inventory, manifests: Sequence[Manifest]) -> None:
        self._inventory = inventory
        self.manifests = manifests
        self.searched_folders = folders = inventory.searched_folders
        self.lerobot: Dataset | None = find_dataset(folders[0]) if len(folders) == 1 else None
        self.lerobot_folders: list[str] = []
        self.is_remote = inventory.has_urls
        totals = inventory.database.execute("SELECT count(*), sum(size) FROM inputs WHERE is_mine").fetchone()
        self.files: int = totals[0]
        self.total_bytes: int = totals[1] or 0

    def jobs(self, largest_first: bool = False) -> Iterator[Job]:
        rows = self._inventory.database.execute(
            "SELECT number, coalesce(output, name), location, name, size, version "
            "FROM inputs LEFT JOIN outputs USING (name) "
            f"WHERE is_mine ORDER BY {'size DESC, ' * largest_first}number"
        )
        for number, output, *columns in rows:
            item = input_from(*columns)
            yield Job(number, item, from_blob(output), self._inventory.items_of(number, item))

    def inputs(self) -> Iterator[Input]:
        """All inputs in their order, those of other parts too. No store is asked for the sizes of those."""
        return self._inventory.items(with_sizes=False)


@contextlib.contextmanager
def open_items(
    paths: Paths,
    manifest: Manifests = (),
    root: StrPath | None = None,
    *,
    exclude: StrPath | None = None,
    extension: str | None = None,
    part: str | None = None,
) -> Iterator[ItemTable]:
    """Has the inputs of `find_items`, and reads `paths` once.

    Outputs have the names that `choose_names` gives for all inputs, or with no `extension` their inputs'.
    """
    listings = open_lists(manifest, root)
    with scratch_errors(), contextlib.closing(Inventory(parse_part(part).has)) as inventory:
        with phase("Listing the inputs", lambda: inventory.count):
            inventory.search(each_path(paths), listings, root, exclude)
        with phase("Asking for the inputs' sizes"):
            inventory.measure(only_mine=True)
        inventory.database.execute("CREATE TABLE outputs (name PRIMARY KEY, output) WITHOUT ROWID")
        if extension is not None:
            chosen = choose_names(_contestants(inventory, mind_siblings=root is not None), extension)
            with phase("Naming the outputs"):
                inventory.database.executemany(
                    "INSERT INTO outputs VALUES (?, ?)",
                    ((to_blob(name), to_blob(output)) for name, output in chosen),
                )
        yield ItemTable(inventory, listings)


def _contestants(inventory: Inventory, *, mind_siblings: bool) -> Iterator[str]:
    yield from (from_blob(name) for (name,) in inventory.database.execute("SELECT name FROM inputs"))
    if mind_siblings:  # a prefix that was listed has given its own
        rows = inventory.database.execute("SELECT location, name, 0, '' FROM inputs WHERE NOT is_listed")
        yield from siblings(input_from(*row) for row in rows)
