"""Decides what each column means: as the user says, or else by its name if its values agree."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.credentials import without_credentials
from vidprep.datasets.manifests.manifest import NoVideoColumnError, Table
from vidprep.datasets.manifests.names import LOCATING_ROLES, ROLES, USUAL_NAMES, squeezed
from vidprep.datasets.manifests.nested import keys_in, paths_in
from vidprep.errors import UsageError, suggest

#: The roles that say where a clip starts and ends, in order of preference.
SPAN_ROLES = (("start", "end"), ("start_ms", "end_ms"), ("start_frame", "end_frame"))
#: The roles of `[start, end]` and of lists of those, with the role of a start in their unit.
PAIR_ROLES = {"clips": "start", "span": "start", "clips_frame": "start_frame", "span_frame": "start_frame"}
CUTTING_ROLES = frozenset({"length", *PAIR_ROLES, *itertools.chain(*SPAN_ROLES)})
RESOLUTION = re.compile(r"\s*[0-9]+(\s*[xX*\u00d7]\s*)[0-9]+\s*")

_REPEATABLE = ("time", "frame")
_ONE_COLUMN = ("label", "caption", "subset")
_NESTED_PATH_KEYS = ("video", "video_path", "path", "file_name")
_SAMPLE_ROWS = 200
_LONGEST_VIDEO_SECONDS = 10**6  # larger "timestamps" are dates
_BOX = {"x", "y", "x1", "y1", "xmin", "ymin", "left", "top", "cx", "cy", "xcenter", "ycenter"}
#: Beside these columns a name has a second meaning: the size of a box, a frame count, an event's length.
_DOUBTFUL_BESIDE = {
    "width": _BOX,
    "height": _BOX,
    "frame": {"fps", "framerate", "duration", "seconds"},
    "duration": {"time", "onset", "eventtime"},
}


def parse_columns(options: Iterable[str]) -> dict[str, str]:
    """From `--column ROLE=NAME`. An empty NAME says that no column has the role."""
    columns: dict[str, str] = {}
    for option in options:
        role, equals, name = (each.strip() for each in option.partition("="))
        if not equals:
            raise UsageError(f"--column {option}: write it as ROLE=NAME, like path=clip_file")
        role = checked_role(role)
        if role in columns and role in _REPEATABLE:
            name = f"{columns[role]},{name}"
        elif columns.get(role, name) != name:
            raise UsageError(f"--column {option}: {role} is '{columns[role]}' already", "give it once")
        columns[role] = name
    return columns


def checked_role(role: str) -> str:
    name = role.lower().replace("-", "_")
    if name not in ROLES:
        raise UsageError(f"--column: '{role}' is no role", suggest(name, ROLES))
    return name


def sample(table: Table, column: str) -> list[Any]:
    filled = (each for each in table.cells(column) if each not in (None, "") and not values.is_blank(each))
    return list(itertools.islice(filled, _SAMPLE_ROWS))


def assign_roles(table: Table, named: Mapping[str, str]) -> tuple[dict[str, str], str | None]:
    """The role of each column that has one, and the key of the paths if they are nested."""
    roles: dict[str, str] = {}
    path_key = None
    for role, name in named.items():
        if role == "path" and "." in name and not _called(table, name):
            name, path_key = name.split(".")[0], name.split(".")[-1]
        is_several = role in _REPEATABLE and not _called(table, name)
        for each in filter(None, name.split(",") if is_several else [name]):
            column = _named_column(table, role, each)
            if roles.setdefault(column, role) != role:
                raise UsageError(f"--column {role}={each}: that is the {roles[column]}", "name another")
    if not any(role in LOCATING_ROLES for role in roles.values()):
        column, role, path_key = _locating_column(table, [c for c in table.columns if c not in roles], named)
        roles[column] = role
        if role == "path":
            roles.update(dict.fromkeys(_alternatives(table, column, roles), role))
    names = set(map(squeezed, table.columns))
    for role in ROLES:
        if role not in named and role not in LOCATING_ROLES:
            usual = [each for each in _usual(table.columns, role) if each not in roles]
            certain = [each for each in usual if names.isdisjoint(_DOUBTFUL_BESIDE.get(squeezed(each), ()))]
            fitting = [each for each in certain if _fits(table, each, role)]
            roles.update(dict.fromkeys(fitting[:1] if role in _ONE_COLUMN else fitting, role))
    doubtful = [] if "time" in named else [c for c, role in roles.items() if role == "time"]
    return {c: r for c, r in roles.items() if not (c in doubtful and may_count_frames(table, c))}, path_key


def may_count_frames(table: Table, column: str, number: str = "[0-9]+") -> bool:
    """Whether its times name no unit, and are whole numbers in a table that speaks of frames."""
    counts = _usual(table.columns, "fps") + _usual(table.columns, "frames")
    if not counts or re.search("(_s|secs?|seconds|_?time)$", column.lower()):
        return False
    times = values.leaves([values.as_list(each) or each for each in sample(table, column)])
    return all(re.fullmatch(number, str(each)) for each in times)


def with_defaults(table: Table, named: Mapping[str, str], defaults: Mapping[str, str]) -> dict[str, str]:
    """A known format's roles hold for the columns that it has, and that the user gives none."""
    taken = {column for each in named.values() for column in _called(table, each)}
    free = {role: name for role, name in defaults.items() if not name or set(_called(table, name)) - taken}
    return free | dict(named)


def _called(table: Table, name: str) -> list[str]:
    alike = [each for each in table.columns if squeezed(each) == squeezed(name) != ""]
    return [name] if name in table.columns else alike


def _named_column(table: Table, role: str, name: str) -> str:
    if found := _called(table, name):
        return found[0]
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return table.columns[int(name) - 1]
    remedy = without_credentials(suggest(name, table.columns))
    raise UsageError(f"--column {role}={name}: no such column", remedy, path=table.path)


def _usual(columns: Iterable[str], role: str) -> list[str]:
    names = USUAL_NAMES[role]
    return sorted((c for c in columns if squeezed(c) in names), key=lambda c: names.index(squeezed(c)))


def _locating_column(table: Table, free: list[str], named: Mapping[str, str]) -> tuple[str, str, str | None]:
    by_name = {role: [] if role in named else _usual(free, role) for role in LOCATING_ROLES}
    others = [] if "path" in named else [each for each in free if each not in by_name["url"]]

    @functools.cache
    def cells_of(column: str) -> list[Any]:
        """Also from further down, since a fine-tuning file can start with many chats without a video."""
        first, step = sample(table, column), len(table.records) // _SAMPLE_ROWS + 1
        is_nested = any(keys_in(first[:1]))
        return first + list(itertools.islice(table.cells(column), 0, None, step)) if is_nested else first

    def has_videos(column: str, key: str | None, *, as_urls: bool) -> bool:
        paths = [each for each in paths_in(cells_of(column), key) if as_urls or "://" not in each]
        return 2 * sum(map(values.ends_as_video, paths)) > len(paths)

    for column in by_name["path"] + others:
        keys = set(keys_in(cells_of(column)))
        for key in (None, *(each for each in _NESTED_PATH_KEYS if each in keys)):
            if has_videos(column, key, as_urls=column in by_name["path"]):
                return column, "path", key
    for role, column in ((r, c) for r, columns in by_name.items() for c in columns):
        if paths_in(sample(table, column), None):
            return column, role, None
    for column in (each for each in others if has_videos(each, None, as_urls=True)):
        return column, "path", None
    cause = without_credentials(f"no column names the videos (it has {', '.join(table.columns[:20])})")
    raise NoVideoColumnError(cause, "say which does with --column path=NAME", path=table.path)


def _alternatives(table: Table, path_column: str, taken: Mapping[str, str]) -> list[str]:
    """Manifests that were joined can each have had their own name for the path."""
    return [
        column
        for column in _usual(table.columns, "path")
        if column not in taken
        and not any(map(all, zip(table.cells(column), table.cells(path_column), strict=True)))
        and any(map(values.ends_as_video, paths_in(sample(table, column), None)))
    ]


def _fits(table: Table, column: str, role: str) -> bool:
    """Most values decide, so that one bad cell is reported and does not change its column's meaning."""
    cells, passed = sample(table, column) if role in _TESTS else [], 0
    for cell in cells:
        with contextlib.suppress(ValueError):
            passed += _TESTS[role](cell, table.dialect.has_decimal_comma)
    return role not in _TESTS or 2 * passed > len(cells)


def _is_pair(cell: object, comma: bool) -> bool:
    return len([values.seconds(each, comma) for each in values.as_list(cell) or ()]) == 2


def _items(cell: object) -> list[Any]:
    items = values.as_list(cell)
    return [cell] if items is None else [each for each in items if each is not None]


_TESTS: dict[str, Callable[[Any, bool], bool]] = {
    "clips": lambda cell, comma: all(_is_pair(each, comma) for each in _items(cell)),
    "span": _is_pair,
    "time": lambda cell, comma: all(values.seconds(t, comma) < _LONGEST_VIDEO_SECONDS for t in _items(cell)),
    "frame": lambda cell, comma: all(values.whole_number(each, comma) >= 0 for each in _items(cell)),
    **dict.fromkeys(("frames", "width", "height"), lambda cell, comma: values.number(cell, comma) >= 0),
    "fps": lambda cell, comma: all(values.number(each, comma) >= 0 for each in str(cell).split("/")),
    "duration": lambda cell, comma: values.seconds(cell, comma) >= 0,
    "resolution": lambda cell, _: RESOLUTION.fullmatch(str(cell)) is not None,
    "subset": lambda cell, _: isinstance(cell, str | int),
}
