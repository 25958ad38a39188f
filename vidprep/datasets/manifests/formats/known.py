"""The annotation files of well-known datasets, each recognised by its exact shape or named by the user."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from vidprep.datasets.manifests import values
from vidprep.datasets.manifests.formats.content import Content
from vidprep.datasets.manifests.manifest import Fields, Table, columns_of, pages_from, records_of
from vidprep.datasets.manifests.names import squeezed
from vidprep.datasets.manifests.roles import may_count_frames
from vidprep.errors import StorageError, UsageError
from vidprep.storage import files
from vidprep.storage.locations import base_name, join, parent

_Rows = Iterable[tuple[int, Fields]]


@dataclasses.dataclass(frozen=True, slots=True)
class KnownFormat:
    """It is either lines that match `line`, whose groups are its columns, or any table that has `columns`."""

    line: str = ""
    template: str = ""  # writes such a line
    columns: str = ""
    #: What else it takes to be recognised: of the `Content` and first match, or the `Table` and first row.
    when: Callable[..., object] = lambda *_: True
    roles: Mapping[str, str] = dataclasses.field(default_factory=dict)  # as `--column` would give them
    rows: Callable[[Table], _Rows] | None = None  # where they are not its records as they stand
    fold: Callable[[Table], Table] = lambda table: table  # undoes that, for writing back
    stems: Callable[[str, Fields], list[str]] = lambda name, _: [name]  # what an id's file can be called
    is_trimmed: bool = False  # its videos are distributed cut to the rows' times


def _with_times(name: str, fields: Fields) -> list[str]:
    cells = {squeezed(key): cell for key, cell in fields.items()}
    try:
        start, end = map(values.number, cells.get("segment") or (cells["timestart"], cells["timeend"]))
    except (KeyError, ValueError):
        raise UsageError("its times are not numbers", "write whole seconds") from None
    return [f"{name}_{int(start):06}_{int(end):06}", name]


def _ucf101_rows(table: Table) -> _Rows:
    """A test list has no class numbers, and must get those of the training list."""
    numbers: dict[str, str] = {}
    for name in (base_name(table.path).replace("testlist", "trainlist"), "classInd.txt"):
        with contextlib.suppress(StorageError):
            text = os.fsdecode(files.read_bytes(join(parent(table.path), name)))
            numbers = {name: number for number, name in re.findall(r"([0-9]+)[ \t]+(\w+)", text)} | numbers
            numbers |= re.findall(r"([^/\s]+)/[^/\s]+[ \t]+([0-9]+)", text)
    for line, row in table.records:
        yield line, row | {"label": row["label"] or numbers.get(row["class_name"], row["class_name"])}


def _hmdb51_rows(table: Table) -> _Rows:
    label = "".join(_HMDB51_NAME.findall(base_name(table.path)))
    subsets = {"1": "train", "2": "test", "0": "unused"}
    return ((line, row | {"label": label, "subset": subsets[row["flag"]]}) for line, row in table.records)


def _mmaction2_rows(table: Table) -> _Rows:
    has_lists = any(each.split()[1:] for each in table.cells("label"))
    for line, row in table.records:
        yield line, row | {"label": list(map(int, row["label"].split()))} if has_lists else row


def _is_frame_list(content: Content, match: re.Match[str]) -> bool:
    """DALI's `file label start` looks the same, but names no folder."""
    is_folder = os.path.isdir(join(content.root or parent(content.path), match["path"]))
    return "rawframes" in base_name(content.path) or (is_folder and len(match["label"].split()) == 1)


def _ava_rows(table: Table) -> _Rows:
    """A row labels the three seconds around its keyframe."""
    for line, row in table.records:
        time = float(row["timestamp"])
        yield line, row | {"start": f"{max(0, time - 1.5):.3f}", "end": f"{time + 1.5:.3f}"}


def _something_rows(table: Table) -> _Rows:
    for line, row in table.records:
        yield line, row | {"class_name": re.sub(r"[][]", "", str(row.get("template") or ""))}


def _annotation_rows(table: Table) -> _Rows:
    """One for each annotation. A video without any, as in a test set, is one whole."""
    for line, row in table.records:
        found = row.pop("annotations", None) or {}
        for each in found if isinstance(found, list) else [found]:
            yield line, row | (each if isinstance(each, dict) else {"segment": each})


def _nested_again(table: Table) -> Table:
    def nested(row: Fields) -> Fields:
        keys = ("segment", "source_segment", "label", "id", "sentence")
        inner = {key: row.pop(key) for key in keys if key in row}
        return row | {"annotations": inner if table.known == "kinetics-json" else [inner] * bool(inner)}

    return dataclasses.replace(table, records=records_of((line, nested(row)) for line, row in table.records))


def _sentences(table: Table) -> list[Fields]:
    found = getattr(table.dialect.envelope, "outer", {}).get("sentences")
    return [each for each in found or () if isinstance(each, dict)]


def _msr_vtt_rows(table: Table) -> _Rows:
    by_video: dict[object, list[Fields]] = {}
    for each in _sentences(table):
        by_video.setdefault(each.get("video_id"), []).append(each)
    return ((n, row | each) for n, row in table.records for each in by_video.get(row.get("video_id"), [{}]))


def _msr_vtt_videos(table: Table) -> Table:
    if not (sentences := _sentences(table)):
        return table
    own = sentences[0].keys() - {"video_id"}
    videos = {r["video_id"]: (line, {k: r[k] for k in r if k not in own}) for line, r in table.records}
    envelope = table.dialect.envelope
    outer = envelope.outer | {"sentences": [each for each in sentences if each.get("video_id") in videos]}
    dialect = dataclasses.replace(table.dialect, envelope=envelope._replace(outer=outer))
    return dataclasses.replace(table, records=records_of(videos.values()), dialect=dialect)


_TIME, _LABELS = r"-?[0-9]+(?:\.[0-9]*)?", r"(?P<label>-?[0-9]+(?:\s+[0-9]+)*)"
_UCF101_NAME, _HMDB51_NAME = re.compile(r"(train|test)list\d+\.txt"), re.compile(r"(.+)_test_split\d+\.txt")
_ACTIVITYNET = KnownFormat(
    columns="video_id,annotations",
    when=lambda table, _: getattr(table.dialect.envelope, "key", "") == "database",
    rows=_annotation_rows,
    fold=_nested_again,
    stems=lambda name, _: [name, f"v_{name}", name.removeprefix("v_")],
)
# Its lists of videos with several labels, and those with offsets, look like DALI's, and have to be named.
_mmaction2 = functools.partial(KnownFormat, when=lambda *_: False, rows=_mmaction2_rows)

FORMATS = {
    "kinetics-csv": KnownFormat(columns="youtube_id,time_start,time_end", stems=_with_times, is_trimmed=True),
    "kinetics-json": dataclasses.replace(
        _ACTIVITYNET,
        when=lambda _, row: isinstance(row.get("annotations"), dict) and "segment" in row["annotations"],
        columns="video_id,annotations,subset,url",
        stems=_with_times,
        is_trimmed=True,
    ),
    "ucf101": KnownFormat(
        r"(?P<path>(?:.*/)?(?P<class_name>[^/]+)/[^/\s]+\.\w+)(?:\s+(?P<label>\S+))?",
        "{path} {label}",
        when=lambda content, match: _UCF101_NAME.fullmatch(base_name(content.path)) and "/v_" in match[0],
        rows=_ucf101_rows,
    ),
    "hmdb51": KnownFormat(
        r"(?P<path>.+\.\w+)\s+(?P<flag>[012])",
        "{path} {flag}",
        when=lambda content, _: _HMDB51_NAME.fullmatch(base_name(content.path)),
        rows=_hmdb51_rows,
    ),
    "something-something": KnownFormat(
        columns="id,label,template,placeholders",
        roles={"label": "class_name", "caption": "label"},
        rows=_something_rows,
    ),
    "something-something-csv": KnownFormat(r"(?P<id>[0-9]+);(?P<label>[A-Z][^;.]+)", "{id};{label}"),
    "ava": KnownFormat(
        rf"(?P<video_id>[^,]+),(?P<timestamp>{_TIME}),"
        + "".join(rf"(?P<{each}>[01](?:\.[0-9]+)?)," for each in ("x1", "y1", "x2", "y2"))
        + r"(?P<label>[0-9]*)(?:,(?P<person_id>[0-9]*))?",
        "{video_id},{timestamp},{x1},{y1},{x2},{y2},{label},{person_id}",
        when=lambda _, match: re.match(r"(.*/)?[\w-]{11}(_[0-9]+-[0-9]+\.\w+)?,", match[0]),  # YouTube's ids
        rows=_ava_rows,
    ),
    "youcook2": dataclasses.replace(_ACTIVITYNET, columns="video_id,annotations,recipe_type"),
    "activitynet": _ACTIVITYNET,
    "tacos": KnownFormat(
        columns="video_id,timestamps,sentences,fps,num_frames",
        # Conversions of other datasets to this shape have a duration, or fractions of seconds.
        when=lambda table, row: "duration" not in row and may_count_frames(table, "timestamps"),
        roles={"clips_frame": "timestamps", "clips": "", "time": ""},
        stems=lambda name, _: [name, f"{name}-cam-002"],
    ),
    "activitynet-captions": KnownFormat(columns="duration,timestamps,sentences", stems=_ACTIVITYNET.stems),
    "charades-sta": KnownFormat(
        rf"(?P<video_id>.+?)\s+(?P<start>{_TIME})\s+(?P<end>{_TIME})\s*##\s*(?P<caption>.*)",
        "{video_id} {start} {end}##{caption}",
    ),
    "msr-vtt": KnownFormat(
        columns="video_id,category,url,start time,end time",
        when=lambda _, row: re.fullmatch("video[0-9]+", str(row.get("video_id"))),
        rows=_msr_vtt_rows,
        fold=_msr_vtt_videos,
        is_trimmed=True,
    ),
    "webvid": KnownFormat(columns="videoid,name,page_dir", roles={"caption": "name"}),
    "openvid": KnownFormat(
        columns="video,frame,fps,seconds", roles={"frames": "frame", "duration": "seconds"}
    ),
    "panda-70m": KnownFormat(columns="videoID,url,timestamp,caption"),
    "mmaction2": _mmaction2(rf"(?P<path>.+\.\w+)\s+{_LABELS}", "{path} {label}"),
    "mmaction2-frames": _mmaction2(
        rf"(?P<path>.+?)\s+(?P<total_frames>[0-9]+)\s+{_LABELS}",
        "{path} {total_frames} {label}",
        when=_is_frame_list,
    ),
    "mmaction2-offset": _mmaction2(
        rf"(?P<path>.+?)\s+(?P<start_frame>[0-9]+)\s+(?P<total_frames>[0-9]+)\s+{_LABELS}",
        "{path} {start_frame} {total_frames} {label}",
        roles={"length": "total_frames"},
    ),
}


def of(table: Table) -> KnownFormat:
    return FORMATS.get(table.known) or KnownFormat()


def _candidates(name: str | None) -> list[tuple[str, KnownFormat]]:
    """A dataset's name also stands for its other files: `activitynet` for `activitynet-captions`."""
    return [each for each in FORMATS.items() if name not in FORMATS or f"{each[0]}-".startswith(f"{name}-")]


def read_lines(content: Content, name: str | None) -> Table | None:
    """None unless it is in one of the formats without a header."""
    head = [line for each in content.head if (line := each.strip())]
    if not (head and (name or not content.located)):
        return None
    for found, entry in _candidates(name):
        matches = [entry.line and re.fullmatch(entry.line, each) for each in head]
        is_shaped = matches[0] and 2 * sum(map(bool, matches)) >= len(head)
        if any(matches) if name else is_shaped and entry.when(content, matches[0]):
            columns, records = columns_of(pages_from(_matched(content, entry)))
            return dataclasses.replace(content.table("text", columns, records, has_header=False), known=found)
    return None


def _matched(content: Content, entry: KnownFormat) -> Iterator[tuple[int, Fields]]:
    for number, line in enumerate(map(str.strip, content.lines()), start=1):
        if match := re.fullmatch(entry.line, line):
            yield number, match.groupdict("")
        elif line and not line.startswith("# "):
            content.faults.add(number, f"it is not like `{entry.template}`", "correct or remove the line")


def recognised(table: Table, name: str | None) -> Table:
    """With the name of its known format, if it has one, and that format's rows."""
    has = set(map(squeezed, table.columns))
    for found, entry in _candidates(name) if table.records and not table.known else ():
        is_shaped = entry.columns and has.issuperset(map(squeezed, entry.columns.split(",")))
        if is_shaped and (name in FORMATS or entry.when(table, table.records[0][1])):
            table = dataclasses.replace(table, known=found)
            break
    if name in FORMATS and not table.known:
        cause = f"it is not in the format {name}, which has {FORMATS[name].columns or FORMATS[name].template}"
        raise UsageError(cause, "leave --manifest-format out", path=table.path)
    if rows := of(table).rows:
        columns, records = columns_of(pages_from(rows(table)))
        return dataclasses.replace(table, columns=columns, records=records)
    return table
