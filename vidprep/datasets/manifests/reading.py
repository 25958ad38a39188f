"""From the files and folders given as `--manifest` to manifests."""

import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from vidprep.datasets.lerobot.episodes import episode_rows
from vidprep.datasets.listing import names_under
from vidprep.datasets.manifests import folders
from vidprep.datasets.manifests.credentials import without_credentials
from vidprep.datasets.manifests.formats import checked_format, known, memory, output_manifest, read_table
from vidprep.datasets.manifests.formats.output_manifest import OWN_FORMAT
from vidprep.datasets.manifests.locate import TopFolder, best_locator
from vidprep.datasets.manifests.manifest import Manifest, NoVideoColumnError, Table
from vidprep.datasets.manifests.names import USUAL_NAMES, is_subset_name, squeezed, subset_in
from vidprep.datasets.manifests.nested import paths_in
from vidprep.datasets.manifests.roles import CUTTING_ROLES, assign_roles, checked_role, with_defaults
from vidprep.datasets.manifests.rows import RowMaker
from vidprep.datasets.manifests.selection import selected
from vidprep.datasets.manifests.spool import Spool
from vidprep.datasets.resolve import Kind, Resolved, resolve
from vidprep.datasets.search import METADATA_NAMES, FolderSearch
from vidprep.datasets.tree import checked_root
from vidprep.errors import UsageError
from vidprep.notes.inspection import is_our_file
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.storage import files
from vidprep.storage.locations import (
    Place,
    StrPath,
    absolute,
    base_name,
    join,
    location_of,
    name_of,
    parent,
    parts_of,
    path_or_url,
    resolved,
)

_SAMPLE_SIZE = 50
_INTEGER = r"-?(?:0|[1-9][0-9]{0,14})"  # not `007`, nor an id too long for a float
_NUMBER_PATTERNS = {
    int: re.compile(rf"(?:\s*+(?:{_INTEGER})?+\s*+\0)*+"),
    float: re.compile(rf"(?:\s*+(?:{_INTEGER}(?:\.[0-9]++(?:[eE][+-]?[0-9]{{1,2}})?+)?+)?+\s*+\0)*+"),
}


def read_manifests(
    manifests: StrPath | Iterable[StrPath],
    *,
    root: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    format: str | None = None,
    only: Iterable[StrPath] | None = None,
) -> list[Manifest]:
    """Reads manifests that need options, to pass as `manifest=` or to `VideoDataset`.

    Args:
        manifests: Files, or folders with metadata files, an output manifest or class folders. Paths or URLs.
        root: Where relative paths in the rows start.
        columns: The column for each role, as with `--column`. A column is given by name, or by number from 1,
            and `""` gives the role to none. `"messages.video"` names a nested key.
        format: As `--manifest-format`. By default the content decides.
        only: Keep only the rows of these videos, such as those that passed `check`. If one of them has no
            row, nothing is selected, and they are added to all rows with a warning.

    Returns:
        One manifest for each file, and for each metadata file of a folder. A row that cannot be used is in
        its `faults`, and not among its `rows`.

    Raises:
        UsageError: A manifest cannot be read, or none of its rows can.

    Note: Formats
        - CSV and TSV can be separated by commas, semicolons, tabs or bars. Without a header, two columns are
          path and label. Text lists have `path label` or only paths, which can hold spaces.
        - JSON holds objects or bare paths, as an array, inside an object or keyed by id. LLaVA's and Qwen's
          files have paths under `video`, also in lists and messages, where `video_start` and `video_end` cut
          them. Rows without a video give no item. Videos stored inside a Parquet table are refused.
        - DALI's lists have `path label [start [end]]`, in seconds, or in frames with `"dali-frames"`. An end
          of 0 is the video's, and negative times are refused.
        - An output manifest, or a filtered copy in CSV, Parquet or JSON, means its `ok` outputs, which are
          never cut again. For a copy that is saved elsewhere, give the output folder as `root`.
        - Files are UTF-8, or UTF-16 with a BOM. Line ends, letter case in headers, title rows, empty rows,
          totals and backslashes make no difference. Times can be `16.3`, `16,3`, `16.3 s` or `0:00:16.300`;
          `1,234` is refused unless the rest of the file shows which number it is. A CSV column becomes
          numbers only if all its cells are plain ones, so `007` stays text.
        - In rows that `VideoDataset` takes from memory, name a column after its role. `None`, `NaN`, `NA` and
          `NaT` are empty cells, a time can be a timedelta, and a named index is a column. pandas' `Int64`
          keeps class numbers whole beside empty cells. The rows are copied, and errors count them from 0.

    Note: Roles
        - `path` names the video, or else `id` or `url`; with both, `id` does. `label`, `caption` and `subset`
          also appear under those names in the output.
        - A clip is given by `start` and `end` (or their `_ms` and `_frame` forms), by `length` in place of an
          end, by `span` as `[start, end]`, or by `clips` as a list of those (`span_frame` and `clips_frame`
          count frames). A list gives a row for each clip, and lists of equal length are split among them.
        - Frames count from 0, and a clip stops before its end. If a row has both times and frames, the times
          cut. Times in a folder of images count at `image_fps`. A file that is named after its row's times,
          such as `abc_000010_000020.mp4`, is not cut again.
        - `transcode` rewrites those for each output, and also `time` and `frame` (one or a list; null if the
          output does not show it), `frames`, `fps`, `duration`, `width`, `height` and `resolution`. The
          original is kept as `source_<name>`, as is a column named like a key of the output manifest.
          `caption_inherited` is true where `segment` cut the clip from what the caption describes.
        - An ambiguous name gets no role: `frame` beside `fps`, `width` beside `x`, `duration` beside `onset`,
          and whole `timestamps` beside `fps`. Whole starts and ends there are seconds, with a warning.

    Note: URLs
        - Relative rows start from the manifest's prefix, and are sent its password and query. If a signature
          is for the manifest alone, give `root` or whole URLs. A row that starts with `/` is a local file.
        - A manifest costs one download, and up to 8 look-ups in each place where its videos could be. A
          prefix, or rows without exact names, cost a listing, which a web server cannot give.
        - Passwords, and parameters named like a signature, token or key, are removed from the URLs in every
          cell before it is stored. A secret in a URL's path or under an unusual name is not recognised.

    Note: Long manifests
        Past 10,000 rows, `rows` is a read-only sequence in `TMPDIR`, which needs room for a few times the
        file's size. Memory still grows with bad rows, a JSON document while it is read, the file names under
        a folder that has to be searched, the rows of one video, and all rows with `write_back`.

        A `VideoDataset` holds about 20 bytes a row, and its class names. Past 1 MB, its paths and labels go
        to files in `TMPDIR`, which its DataLoader's workers share. Each rank has its own. `cameras=` holds
        all rows in memory while the dataset is made.

    Note: Writing back
        - `transcode(write_back=True)` keeps a manifest's name, format, encoding and separators, with a row
          for each output and paths from its own folder. Manifests of one name get their folders too, and
          class folders give a `metadata.csv`. Reading it again cuts nothing twice.
        - Rows without a video stay. Failed rows, titles and comments go, and so does a row with several
          videos unless each gave one output. If every row fails, nothing is written.
        - Files without a header get no `source_*` columns, and DALI's lists and messages no times. In CSV and
          TSV, text that a spreadsheet would run as a formula gets a leading `'`, and such a path `./`;
          vidprep removes both when it reads. Only an unedited file from the same manifest is replaced.
    """
    named = {checked_role(role): name for role, name in (columns or {}).items()}
    reader = ManifestReader(checked_root(root), named, checked_format(format))
    options = [("--column", f"{role}={name}") for role, name in (columns or {}).items()]
    options += [("--manifest-format", format)] if format else []
    by_identity: dict[str, Manifest] = {}
    for each in [manifests] if isinstance(manifests, str | os.PathLike) else manifests:
        for manifest in reader.read_resolved(resolve(location_of(each))):
            arguments = [("--manifest", str(location_of(each))), *options]
            manifest = dataclasses.replace(manifest, arguments=arguments)
            by_identity.setdefault(resolved(manifest.path), manifest)
    found = with_unique_names(list(by_identity.values()))
    return found if only is None else selected(found, only, reader.root)


@dataclasses.dataclass(frozen=True, slots=True)
class ManifestReader:
    root: str | None
    named: Mapping[str, str] = dataclasses.field(default_factory=dict)  # the column for each role
    format: str | None = None
    spool: Spool = dataclasses.field(default_factory=Spool)  # one open file, however many manifests

    def read_resolved(
        self, found: Resolved, list_folder: Callable[[str], Iterable[str]] = names_under
    ) -> list[Manifest]:
        """Any file is taken for a manifest. `list_folder` is given an output folder, and read to its end."""
        kind, location = found
        if kind is Kind.SHARDS:
            raise UsageError("it holds shards, and is no manifest", "name it as an input", path=location)
        if kind is Kind.LEROBOT:
            table = dataclasses.replace(memory.read(episode_rows(location)), path=path_or_url(location))
            manifests = [self._manifest(table, [location], None, table.path)]
        elif kind is Kind.FOLDER:
            manifests = self._folder(location, list_folder)
        else:
            manifests = [self._file(location, None, ())]
        return [dataclasses.replace(each, arguments=[("--manifest", str(location))]) for each in manifests]

    def read_in_memory(self, source: object) -> Manifest:
        """From a DataFrame, an Arrow table or dicts. Paths start from the root or the working directory."""
        starts = [os.curdir] if self.root is None else [self.root, os.curdir]
        table = memory.read(source)
        try:
            return (self._outputs if output_manifest.is_own(table, ()) else self._manifest)(table, starts)
        except NoVideoColumnError as error:
            raise error.replace(remedy="give a column the role `path` by naming it after the role") from None

    def read_found(self, search: FolderSearch, names: Iterable[str]) -> tuple[list[Manifest], list[str]]:
        """The manifests that a search found, and warnings of such files as are not about videos."""
        manifests, warnings = [], []
        for name in names:
            try:
                manifests.append(self._file(search.path_of(name), search.folder, name.split("/")[:-1]))
            except NoVideoColumnError as error:
                if self.named:
                    raise
                remedy = "it is ignored, unless you give it as a --manifest with --column path=NAME"
                warnings.append(str(error.replace(remedy=remedy)))
        return manifests, warnings

    def _folder(self, location: str, list_folder: Callable[[str], Iterable[str]]) -> list[Manifest]:
        folder, search = path_or_url(location), FolderSearch(location, in_memory=True)
        names = search.captions.noting(location, list_folder(location)) if _is_output(location) else None
        if names is not None and not any(map(_is_metadata, names)):  # without holding all names
            manifest = self._file(join(folder, MANIFEST_NAME), folder, ())
            return [dataclasses.replace(manifest, listed_captions=search.captions)]
        videos = [each.name for each in search if each.name not in search.unreadable]
        manifests, warnings = self.read_found(search, folders.manifests_in(search))
        if manifests:
            warnings += folders.undescribed_warnings(search, videos)
        elif videos:
            table = folders.class_table(folder, videos)
            manifest = self._manifest(table, [location], folders.subset_of(folder), folder)
            manifests = [dataclasses.replace(manifest, name=METADATA_NAMES[0])]
        else:
            raise search.why_empty()
        warnings += [f"{search.path_of(e)}: left out, as it cannot be listed" for e in search.unreadable]
        manifests[0].warnings.extend([*search.warnings(), *warnings])
        return [dataclasses.replace(each, listed_captions=search.captions) for each in manifests]

    def _file(self, location: str, dataset: Place | None, inner: Sequence[str]) -> Manifest:
        """`inner` are the folders between `dataset` and the file."""
        path, home, name = path_or_url(location), parent(absolute(location)), base_name(location)
        table = read_table(path, None if dataset else self.format, self.named, self.root)
        named_subset = subset_in(Path(name).stem)
        subset_folder = next((each for each in (*inner, name_of(home)) if is_subset_name(each)), None)
        subset = named_subset or (subset_folder and subset_folder.lower())
        starts = [os.fspath(path.parent if isinstance(path, Path) else home), os.curdir]
        if output_manifest.is_own(table, self.named.values()):
            starts[1:] = [self.root] if self.root and not dataset else []
            manifest = self._outputs(table, starts, subset if inner else None, dataset)
            return dataclasses.replace(manifest, name=os.path.join(*inner, name))
        if self.root is not None:
            starts.insert(name.lower() in METADATA_NAMES, self.root)
        manifest = self._manifest(table, starts, subset, dataset)
        if name.casefold() == MANIFEST_NAME:
            name = "source_" + name  # the output folder has a file of that name
        if dataset:
            return dataclasses.replace(manifest, name=os.path.join(*inner, name))
        if subset and not named_subset:
            # The folder goes into the name and the tree, or the written manifest would lose its subset.
            is_top = self.root is None and str(manifest.base) == str(home)
            base = path_or_url(parent(home)) if is_top else manifest.base
            return dataclasses.replace(manifest, name=f"{name_of(home)}/{name}", base=base)
        return dataclasses.replace(manifest, name=name)

    def _outputs(
        self, table: Table, starts: list[str], subset: str | None = None, dataset: Place | None = None
    ) -> Manifest:
        folder = output_manifest.output_folder_of(table, starts)
        manifest = self._manifest(output_manifest.labels_of(table), [folder], subset, dataset)
        return dataclasses.replace(manifest, output_folder=folder)

    def _manifest(
        self, table: Table, starts: list[str], subset: str | None = None, dataset: Place | None = None
    ) -> Manifest:
        if not table.records:
            raise _no_rows(table)
        is_own = table.format == OWN_FORMAT
        table = table if is_own else known.recognised(table, None if dataset else self.format)
        named = with_defaults(table, self.named, known.of(table).roles) | (
            {"path": "output"} if is_own else {}
        )
        roles, path_key = assign_roles(table, named)
        # Times that vidprep has applied have their originals beside them.
        times = [column for column, role in roles.items() if role in CUTTING_ROLES]
        unapplied = [each for each in times if f"source_{each}" not in table.columns]
        is_cut = is_own or bool(times and not unapplied and is_our_file(os.fspath(table.path)))
        roles = {column: role for column, role in roles.items() if not (is_own and column in unapplied)}
        path_column = next((column for column, role in roles.items() if role == "path"), None)
        spread = table.records[:: len(table.records) // _SAMPLE_SIZE + 1]
        paths = [each for _, fields in spread for each in paths_in(fields.get(path_column or ""), path_key)]
        locator = best_locator(starts, paths)
        is_lost = bool(table.known and paths) and not locator.has_any(map(locator.by_path, paths))
        maker = RowMaker(table, roles, self.named, path_key, locator, is_cut=is_cut, searches=is_lost)
        top, pages = TopFolder(os.fspath(dataset or locator.folder)), maker.pages(subset)
        kept = self.spool.keep(map(top.show, pages) if self.root is None else pages)
        if not kept:
            raise _no_rows(table)
        rows = list(kept) if kept.is_in_memory else kept
        is_found = locator.has_any([row.path for row in rows[:: len(rows) // _SAMPLE_SIZE + 1]])
        missing = [] if is_found else [_not_found(table, roles, locator.folder, self.root)]
        return Manifest(
            path=table.path,
            name=base_name(table.path),
            base=top.place() if self.root is None else path_or_url(absolute(self.root)),
            rows=rows,
            warnings=without_credentials([*table.warnings, *maker.warnings(), *missing]),
            format=table.format,
            columns=table.columns,
            roles=roles,
            faults=table.faults,
            known=table.known,
            other_rows=self.spool.keep(maker.pages_without_videos()),
            dialect=table.dialect,
            path_key=path_key,
            inner_times=maker.inner_times,
            number_columns=_number_columns(table, roles),
        )


def _no_rows(table: Table) -> UsageError:
    for _, error in table.faults.errors():
        more = f" (all {len(table.faults.found):,} rows fail)" if len(table.faults.found) > 1 else ""
        return error.replace(error.cause + more)
    return UsageError("it lists no videos", "check that it is the right file", path=table.path)


def _is_output(folder: str) -> bool:
    return files.is_file(join(folder, MANIFEST_NAME))


def _is_metadata(name: str) -> bool:
    return name.rpartition("/")[2].lower() in METADATA_NAMES


def _not_found(table: Table, roles: Mapping[str, str], folder: str, root: str | None) -> str:
    way_out = "say where with --root" if root is None else "correct --root"
    urls = [each for each in table.columns if squeezed(each) in USUAL_NAMES["url"]]
    if urls and not {"path", "url"}.intersection(roles.values()):
        way_out += f", or read them from their URLs with --column url={urls[0]}"
    return f"{table.path}: its videos are not in {absolute(folder)}; {way_out}"


def _number_columns(table: Table, roles: Mapping[str, str]) -> dict[str, type]:
    """Judged by whole columns, so that a column has one type."""
    columns = table.columns if table.dialect.is_text else ()
    settled = {"path", "id", "caption", "subset"}
    if not table.dialect.has_decimal_comma:  # with which 1.234 is a number, but no time
        settled |= CUTTING_ROLES
    found: dict[str, type] = {each: int for each in columns if roles.get(each) not in settled}
    for page in itertools.takewhile(lambda _: found, table.records.pages()):
        for column, kind in list(found.items()):
            # Cells hold no NUL, so one search can check them all.
            cells = filter(None, page.fields.column(column))
            text = "\0".join(map(str, cells) if table.format == OWN_FORMAT or table.known else cells) + "\0"
            text = text.replace(",", ".") if table.dialect.has_decimal_comma else text
            if kind is int and not _NUMBER_PATTERNS[int].fullmatch(text):
                found[column] = float
            if found[column] is float and not _NUMBER_PATTERNS[float].fullmatch(text):
                del found[column]
    return found


def with_unique_names(manifests: list[Manifest]) -> list[Manifest]:
    """Manifests of one name get as many of their folders as tell them apart, whatever their order."""
    names = [Path(each.name).parts for each in manifests]
    places, made_up = [parts_of(each.path) for each in manifests], METADATA_NAMES[0]
    places = [  # class folders are given a name that their place lacks
        (*(place if name[-1] == made_up and made_up not in place[-1:] else place[:-1]), name[-1])
        for place, name in zip(places, names, strict=True)
    ]
    while True:
        counts = collections.Counter("/".join(each).casefold() for each in names)
        clashing = [at for at, each in enumerate(names) if counts["/".join(each).casefold()] > 1]
        if not clashing:
            return [dataclasses.replace(a, name="/".join(b)) for a, b in zip(manifests, names, strict=True)]
        if all(len(names[at]) >= len(places[at]) for at in clashing):
            first, second = (manifests[at].path for at in clashing[:2])
            what = "their queries" if str(first) == str(second) else "letter case"
            raise UsageError(f"{first} and {second}: their names differ only in {what}", "rename one")
        for at in clashing:
            names[at] = places[at][-len(names[at]) - 1 :]
