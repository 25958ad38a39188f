"""From the files and folders given as `--manifest` to listings."""

import collections
import contextlib
import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from vidprep.datasets.manifests import folders
from vidprep.datasets.manifests.credentials import without_credentials
from vidprep.datasets.manifests.formats import OWN_FORMAT, checked_format, memory, read_table
from vidprep.datasets.manifests.locate import Locator, TopFolder, best_locator
from vidprep.datasets.manifests.manifest import Manifest, RowPage, Table
from vidprep.datasets.manifests.names import USUAL_NAMES, is_subset_name, squeezed, subset_in
from vidprep.datasets.manifests.nested import paths_in
from vidprep.datasets.manifests.places import (
    Place,
    identity_of,
    is_folder,
    name_of,
    parts_of,
    place_of,
    walk,
    within,
)
from vidprep.datasets.manifests.roles import CUTTING_ROLES, assign_roles, checked_columns
from vidprep.datasets.manifests.rows import RowMaker, check_encoding
from vidprep.datasets.manifests.spool import Spool
from vidprep.errors import UsageError
from vidprep.notes.inspection import is_our_file
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.storage import files
from vidprep.storage.locations import absolute, base_name, is_web_url, location_of, parent
from vidprep.storage.source import StrPath

_SAMPLE_SIZE = 50
_INTEGER = r"-?(?:0|[1-9][0-9]{0,14})"  # not `007`, nor an id too long for a float
_NUMBER_PATTERNS = {
    int: re.compile(rf"(?:\s*+(?:{_INTEGER})?+\s*+\0)*+"),
    float: re.compile(rf"(?:\s*+(?:{_INTEGER}(?:\.[0-9]++(?:[eE][+-]?[0-9]{{1,2}})?+)?+)?+\s*+\0)*+"),
}


def read_lists(
    manifests: Iterable[StrPath],
    *,
    root: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    format: str | None = None,
) -> list[Manifest]:
    """One listing for each file, and for each metadata file of a folder (docs/manifests.md).

    The manifests and `root` can be URLs.
    """
    reader = _Reader(_checked_root(root), checked_columns(columns or {}), checked_format(format))
    listings: dict[str, Manifest] = {}
    options = [("--column", f"{role}={name}") for role, name in (columns or {}).items()]
    options += [("--manifest-format", format)] if format else []
    for each in [manifests] if isinstance(manifests, str | os.PathLike) else manifests:
        arguments = [("--manifest", str(location_of(each))), *options]
        with _credentials_hidden():
            found = list(reader.read(place_of(each)))
        for listing in found:
            listings.setdefault(identity_of(listing.path), dataclasses.replace(listing, arguments=arguments))
    return _with_unique_names(list(listings.values()))


def read_in_memory(source: object, root: StrPath | None) -> Manifest:
    """From a DataFrame, an Arrow table or dicts. Paths start from `root` or the working directory."""
    reader = _Reader(_checked_root(root), {}, None)
    starts = [os.curdir] if reader.root is None else [reader.root, os.curdir]
    try:
        with _credentials_hidden():
            return reader.listing(memory.read(source), starts, None, None)
    except UsageError as error:
        if "--column" not in str(error):
            raise
        raise UsageError(f"{error} (in Python, give a column a role by naming it after the role)") from None


def _checked_root(root: StrPath | None) -> str | None:
    anchor = None if root is None else location_of(root)
    if anchor is not None and not (is_web_url(anchor) or files.is_folder(anchor)):
        raise UsageError(f"--root {anchor}: no such folder", "check the path")
    return anchor


@contextlib.contextmanager
def _credentials_hidden() -> Iterator[None]:
    try:
        yield
    except UsageError as error:  # it may quote a cell
        if (message := without_credentials(str(error))) == str(error):
            raise
        raise UsageError(message) from None


@dataclasses.dataclass(frozen=True, slots=True)
class _Reader:
    root: str | None
    named: Mapping[str, str]
    format: str | None
    spool: Spool = dataclasses.field(default_factory=Spool)  # one open file, however many lists

    def read(self, path: Place) -> Iterator[Manifest]:
        if not is_folder(path):
            yield self._file(path, None, ())
            return
        if folders.is_plain_output(path):
            yield self._file(within(path, MANIFEST_NAME), path, ())
            return
        tree = list(walk(path))
        lists, warnings = folders.lists_in(path, tree)
        if not lists:
            name = name_of(path)
            subset = name.lower() if is_subset_name(name) else None
            listing = self.listing(folders.class_table(path, tree), [os.fspath(path)], subset, path)
            yield dataclasses.replace(listing, name=folders.METADATA_NAMES[0])
        for each in lists:
            listing = self._file(within(path, *each), path, each[:-1])
            listing.warnings.extend(warnings if each == lists[0] else ())
            yield listing

    def _file(self, path: Place, dataset: Place | None, inner: tuple[str, ...]) -> Manifest:
        """`inner` are the folders between `dataset` and the file."""
        table = read_table(path, None if dataset else self.format, self.named.values())
        home, name = place_of(parent(absolute(os.fspath(path)))), base_name(os.fspath(path))
        named_subset = subset_in(Path(name).stem)
        subset_folder = next((each for each in (*inner, name_of(home)) if is_subset_name(each)), None)
        subset = named_subset or (subset_folder and subset_folder.lower())
        starts = [os.fspath(path.parent if isinstance(path, Path) else home), os.curdir]
        if table.format == OWN_FORMAT:
            starts, subset = starts[:1], None
        elif self.root is not None:
            starts.insert(name.lower() in folders.METADATA_NAMES, self.root)
        listing = self.listing(table, starts, subset, dataset)
        if name.casefold() == MANIFEST_NAME and table.format != OWN_FORMAT:
            name = "source_" + name  # the output folder has a file of that name
        if dataset:
            return dataclasses.replace(listing, name=os.path.join(*inner, name))
        if subset and not named_subset:
            # The folder goes into the name and the tree, or the written list would lose its subset.
            is_top = self.root is None and str(listing.base) == str(home)
            base = place_of(parent(os.fspath(home))) if is_top else listing.base
            return dataclasses.replace(listing, name=f"{name_of(home)}/{name}", base=base)
        return dataclasses.replace(listing, name=name)

    def listing(self, table: Table, starts: list[str], subset: str | None, dataset: Place | None) -> Manifest:
        if not table.records:
            raise UsageError("it lists no videos", "check that it is the right file", path=table.path)
        is_own = table.format == OWN_FORMAT
        named = {**self.named, "path": "output"} if is_own else self.named
        roles, path_key = assign_roles(table, named)
        # Times that vidprep has applied have their originals beside them.
        unapplied = [
            c for c, role in roles.items() if role in CUTTING_ROLES and f"source_{c}" not in table.columns
        ]
        has_times = not CUTTING_ROLES.isdisjoint(roles.values())
        is_cut = is_own or (has_times and not unapplied and is_our_file(os.fspath(table.path)))
        if is_own:
            roles = {column: role for column, role in roles.items() if column not in unapplied}
        path_column = next((column for column, role in roles.items() if role == "path"), None)
        spread = table.records[:: len(table.records) // _SAMPLE_SIZE + 1]
        paths = [each for _, fields in spread for each in paths_in(fields.get(path_column or ""), path_key)]
        locator = best_locator(starts, paths)
        maker = RowMaker(table, roles, named, path_key, locator)
        top = TopFolder(os.fspath(dataset or locator.folder))
        made = maker.pages(subset, is_cut=is_cut)
        kept = self.spool.keep(_shown(made, top) if self.root is None else made)
        rows = list(kept) if kept.is_in_memory else kept
        if table.has_stray_bytes:
            check_encoding(table, rows, roles)
        base = top.place() if self.root is None else place_of(absolute(self.root))
        missing = _all_missing(
            table, roles, locator, [row.path for row in rows[:: len(rows) // _SAMPLE_SIZE + 1]]
        )
        return Manifest(
            path=table.path,
            name=base_name(os.fspath(table.path)),
            base=base,
            rows=rows,
            warnings=without_credentials([*table.warnings, *maker.warnings, *missing]),
            format=table.format,
            columns=table.columns,
            roles=roles,
            dialect=table.dialect,
            path_key=path_key,
            number_columns=_number_columns(table, roles),
        )


def _shown(pages: Iterable[RowPage], top: TopFolder) -> Iterator[RowPage]:
    """Spares a pass over the file that long lists are kept in."""
    for page in filter(len, pages):
        top.show(page.paths)
        yield page


def _all_missing(table: Table, roles: Mapping[str, str], locator: Locator, paths: list[str]) -> list[str]:
    if locator.has_any(paths):
        return []
    way_out = "say where with --root"
    urls = [each for each in table.columns if squeezed(each) in USUAL_NAMES["url"]]
    if urls and not {"path", "url"}.intersection(roles.values()):
        way_out += f", or read them from their URLs with --column url={urls[0]}"
    return [f"{table.path}: its videos are not in {absolute(locator.folder)}; {way_out}"]


def _number_columns(table: Table, roles: Mapping[str, str]) -> dict[str, type]:
    """Judged by whole columns, so that a column has one type."""
    columns = table.columns if table.is_text else ()
    known = {"path", "id", "caption", "subset"}
    if not table.dialect.has_decimal_comma:  # with which 1.234 is a number, but no time
        known |= CUTTING_ROLES
    found: dict[str, type] = {each: int for each in columns if roles.get(each) not in known}
    for page in table.records.pages():
        if not found:
            break
        for column, kind in list(found.items()):
            # Cells hold no NUL, so one search can check them all.
            text = "\0".join(filter(None, page.fields.column(column))) + "\0"
            if table.dialect.has_decimal_comma:
                text = text.replace(",", ".")
            if not _NUMBER_PATTERNS[kind].fullmatch(text):
                found[column] = float
                if not _NUMBER_PATTERNS[float].fullmatch(text):
                    del found[column]
    return found


def _with_unique_names(listings: list[Manifest]) -> list[Manifest]:
    """Lists of one name get as many of their folders as tell them apart, whatever their order."""
    names = [Path(each.name).parts for each in listings]
    places, made_up = [parts_of(each.path) for each in listings], folders.METADATA_NAMES[0]
    places = [  # class folders are given a name that their place lacks
        (*(place if name[-1] == made_up and made_up not in place[-1:] else place[:-1]), name[-1])
        for place, name in zip(places, names, strict=True)
    ]
    while True:
        counts = collections.Counter("/".join(each).casefold() for each in names)
        clashing = [at for at, each in enumerate(names) if counts["/".join(each).casefold()] > 1]
        if not clashing:
            return [dataclasses.replace(a, name="/".join(b)) for a, b in zip(listings, names, strict=True)]
        if all(len(names[at]) >= len(places[at]) for at in clashing):
            first, second = (listings[at].path for at in clashing[:2])
            what = "their queries" if str(first) == str(second) else "letter case"
            raise UsageError(f"{first} and {second}: their names differ only in {what}", "rename one")
        for at in clashing:
            names[at] = places[at][-len(names[at]) - 1 :]
