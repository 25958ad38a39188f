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
from vidprep.datasets.manifests.names import LOCATING_NAMES, squeezed
from vidprep.datasets.manifests.nested import keys_in
from vidprep.datasets.manifests.roles import may_count_frames
from vidprep.errors import StorageError, UsageError
from vidprep.storage import files
from vidprep.storage.locations import Place, base_name, join, parent

_Rows = Iterable[tuple[int, Fields]]
_MOST_TITLE_LINES = 10


@dataclasses.dataclass(frozen=True, slots=True)
class KnownFormat:
    """It is either lines that match `line`, whose groups are its columns, or any table that has `columns`."""

    line: str = ""
    template: str = ""  # writes such a line
    written_as: str = ""  # the format for the outputs, if that is another: folders of frames become videos
    columns: str = ""
    test_columns: str = ""  # of its test split, if that has too few to be recognised without being named
    #: What else it takes to be recognised: of the `Content` and any match, or the `Table` and first row.
    when: Callable[..., object] = lambda *_: True
    roles: Mapping[str, str] = dataclasses.field(default_factory=dict)  # as `--column` would give them
    rows: Callable[[Table], _Rows] | None = None  # where they are not its records as they stand
    fold: Callable[[Table], Table] = lambda table: table  # undoes that, for writing back
    stems: Callable[[str, Fields], list[str]] = lambda name, _: [name]  # what an id's file can be called
    is_trimmed: bool = False  # its videos are distributed cut to the rows' times
    about: str = ""  # what its items are, for the manual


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


def _hmdb51_class(path: Place) -> str:
    return "".join(re.findall(r"(.+)_test_split\d+\.txt", base_name(path)))


def _is_hmdb51(content: Content, match: re.Match[str]) -> bool:
    """Lists of classes have such names too. Under another name, its videos' tags and a last space tell."""
    if label := _hmdb51_class(content.path):
        return "/" not in match["path"] or label in "/".join(match["path"].split("/")[-2:])
    return any(re.search(r"_np\d_\w+_(goo|med|bad)_\d+\.\w+ [012] \s*$", each) for each in content.head)


def _hmdb51_rows(table: Table) -> _Rows:
    if not (label := _hmdb51_class(table.path)):
        remedy = "give the files under their own names, such as wave_test_split1.txt"
        table.warnings.append(f"{table.path}: it has HMDB51's split flags, and no classes; {remedy}")
    subsets = {"1": "train", "2": "test", "0": "unused"}
    return ((line, row | {"label": label, "subset": subsets[row["flag"]]}) for line, row in table.records)


def _mmaction2_rows(table: Table) -> _Rows:
    has_lists = any(each.split()[1:] for each in table.cells("label"))
    for line, row in table.records:
        yield line, row | {"label": list(map(int, row["label"].split()))} if has_lists else row


def _is_frame_list(content: Content, match: re.Match[str]) -> bool:
    """DALI's `file label start` names no folder, and a list with offsets has a further number."""
    is_folder = os.path.isdir(join(content.root or parent(content.path), match["path"]))
    return (is_folder or "rawframes" in base_name(content.path)) and len(match["label"].split()) == 1


def _is_ava(content: Content, match: re.Match[str]) -> bool:
    is_telling = match["x1"] or base_name(content.path).startswith("ava_")
    return bool(is_telling and _YOUTUBE_ID.fullmatch(match["video_id"]))


def _ava_rows(table: Table) -> _Rows:
    """A row labels the three seconds around its keyframe."""
    for line, row in table.records:
        time = float(row["timestamp"])
        yield line, row | {"start": f"{max(0, time - 1.5):.3f}", "end": f"{time + 1.5:.3f}"}


def _something_rows(table: Table) -> _Rows:
    for line, row in table.records:
        template = row.get("template")
        yield line, row | {"class_name": re.sub(r"[][]", "", str(template))} if template else row


def _has_segments(table: Table, row: Fields) -> bool:
    found = row.get("annotations")
    first = found[0] if found and isinstance(found, list) else None
    return getattr(table.dialect.envelope, "key", "") == "database" or "segment" in keys_in(first)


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
_WHOLE = r"[0-9]+(?:\.0*)?"
_YOUTUBE_ID = re.compile(r"[\w-]{11}|(.*/)?[\w-]{11}(_[0-9_-]+)?\.\w+")  # or its output, when written back
_KINETICS = KnownFormat(stems=_with_times, is_trimmed=True)
_ACTIVITYNET = KnownFormat(
    columns="video_id,annotations",
    when=_has_segments,
    rows=_annotation_rows,
    fold=_nested_again,
    stems=lambda name, _: [name, f"v_{name}", name.removeprefix("v_")],
)
# Its lists of videos with several labels, and those with offsets, look like DALI's, and have to be named.
_mmaction2 = functools.partial(
    KnownFormat, when=lambda *_: False, rows=_mmaction2_rows, written_as="mmaction2"
)

FORMATS = {
    "kinetics-csv": dataclasses.replace(
        _KINETICS,
        columns="youtube_id,time_start,time_end",
        about="The whole of `<id>_000010_000020` or, with a warning, of `<id>`. They count as trimmed "
        "already, unless you add `--column start=time_start`.",
    ),
    "kinetics-headerless": dataclasses.replace(
        _KINETICS,
        line=rf'(?:"?(?P<label>[^",]*)"?,)?(?P<youtube_id>[^,]+),(?P<time_start>{_TIME}),(?P<time_end>{_TIME}),'
        r"(?P<split>train|val|validate|test)(?:,(?P<is_cc>[01]?))?",
        template="{label},{youtube_id},{time_start},{time_end},{split},{is_cc}",
        when=lambda _, match: _YOUTUBE_ID.fullmatch(match["youtube_id"]),
        about="As for `kinetics-csv`.",
    ),
    "kinetics-json": dataclasses.replace(
        _ACTIVITYNET,
        when=lambda _, row: isinstance(row.get("annotations"), dict) and "segment" in row["annotations"],
        columns="video_id,annotations,subset,url",
        stems=_with_times,
        is_trimmed=True,
        about="As for `kinetics-csv`, from ids that each have one `annotations` object.",
    ),
    "ucf101": KnownFormat(
        r"(?P<path>(?:.*/)?(?P<class_name>[^/]+)/[^/\s]+\.\w+)(?:\s+(?P<label>\S+))?",
        "{path} {label}",
        when=lambda content, match: (
            re.match(r"(train|test)list\d", base_name(content.path)) and "/v_" in match[0]
        ),
        rows=_ucf101_rows,
        about="From `trainlist01.txt` or `testlist01.txt`. `label` is the list's number, which starts at 1. "
        "A test list gets it from `classInd.txt` or the training list beside it. `--column "
        "label=class_name` gives names, which `VideoDataset` numbers from 0.",
    ),
    "hmdb51": KnownFormat(
        r"(?P<path>.+\.\w+)\s+(?P<flag>[012])",
        "{path} {flag} ",
        when=_is_hmdb51,
        rows=_hmdb51_rows,
        about="From `<class>_test_split1.txt`. `label` is that class, and `subset` is `train`, `test` or "
        "`unused`.",
    ),
    "something-something": KnownFormat(
        columns="id,label,template,placeholders",
        test_columns="id",
        roles={"label": "class_name", "caption": "label"},
        rows=_something_rows,
        about="`label` is the template without its brackets, and `caption` is the sentence. For the "
        "official numbers, pass the keys of `labels.json` as `classes=`.",
    ),
    "something-something-csv": KnownFormat(
        r"(?P<id>[^;\s]+)(?:;(?P<label>[^;]*))?",
        "{id};{label}",
        when=lambda _, match: re.fullmatch("[0-9]+;[A-Z][^.]+", match[0]),
        about="Videos or folders of frames, as in version 1 and the test answers.",
    ),
    "ava": KnownFormat(
        rf"(?P<video_id>[^,]+),(?P<timestamp>{_TIME})(?:,"
        + "".join(rf"(?P<{each}>-?[01](?:\.[0-9]+)?)?," for each in ("x1", "y1", "x2", "y2"))
        + r"(?P<label>-?[0-9]*)(?:,(?P<person_id>[0-9.]*))?)?",
        "{video_id},{timestamp},{x1},{y1},{x2},{y2},{label},{person_id}",
        when=_is_ava,
        rows=_ava_rows,
        about="The 3 s around each row's keyframe, with its action as `label`. Rows can lack the box. Times "
        "are those of the whole film, not of a 15-minute cut.",
    ),
    "youcook2": dataclasses.replace(
        _ACTIVITYNET, columns="video_id,annotations,recipe_type", about="As for `activitynet`."
    ),
    "activitynet": dataclasses.replace(
        _ACTIVITYNET,
        about="A clip for each annotation, with its `label` or `caption`, or the whole video if it has "
        "none. Files can have a `v_` prefix.",
    ),
    "tacos": KnownFormat(
        columns="video_id,timestamps,sentences,fps,num_frames",
        # Conversions of other datasets to this shape have a duration, or fractions of seconds.
        when=lambda table, row: "duration" not in row and may_count_frames(table, "timestamps", _WHOLE),
        roles={"clips_frame": "timestamps", "clips": "", "time": ""},
        stems=lambda name, _: [name, f"{name}-cam-002"],
        about="A clip for each sentence, counted in frames. Files can end in `-cam-002`.",
    ),
    "activitynet-captions": KnownFormat(
        columns="duration,timestamps,sentences", stems=_ACTIVITYNET.stems, about="A clip for each sentence."
    ),
    "charades-sta": KnownFormat(
        rf"(?P<video_id>.+?)\s+(?P<start>{_TIME})\s+(?P<end>{_TIME})\s*##\s*(?P<caption>.*)",
        "{video_id} {start} {end}##{caption}",
        about="A clip for each line.",
    ),
    "msr-vtt": KnownFormat(
        columns="video_id,category,url,start time,end time",
        test_columns="video_id",
        when=lambda _, row: re.fullmatch("video[0-9]+", str(row.get("video_id"))),
        rows=_msr_vtt_rows,
        fold=_msr_vtt_videos,
        is_trimmed=True,
        about="The whole video for each sentence, since the files are trimmed already.",
    ),
    "webvid": KnownFormat(
        columns="videoid,name,page_dir",
        roles={"caption": "name"},
        about="Whole videos, with `name` as the caption.",
    ),
    "openvid": KnownFormat(
        columns="video,frame,fps,seconds",
        roles={"frames": "frame", "duration": "seconds"},
        about="Whole videos. `frame` is the number of frames.",
    ),
    "panda-70m": KnownFormat(
        columns="videoID,url,timestamp,caption", about="A clip of the source video for each pair of times."
    ),
    "mmaction2": _mmaction2(
        rf"(?P<path>.+\.\w+)\s+{_LABELS}",
        "{path} {label}",
        about="Name it if lines have several labels, and `label` is then a list. Otherwise such a file "
        "loads as `kinetics`.",
    ),
    "mmaction2-frames": _mmaction2(
        rf"(?P<path>.+?)\s+(?P<total_frames>[0-9]+)\s+{_LABELS}",
        "{path} {total_frames} {label}",
        when=_is_frame_list,
        about="Folders of frames, recognised if the folder exists or the file's name has `rawframes`. They "
        "are written back as `path label`.",
    ),
    "mmaction2-offset": _mmaction2(
        rf"(?P<path>.+?)\s+(?P<start_frame>[0-9]+)\s+(?P<total_frames>[0-9]+)\s+{_LABELS}",
        "{path} {start_frame} {total_frames} {label}",
        roles={"length": "total_frames"},
        about="Clips of folders of frames. It is used only if it is named.",
    ),
}


def of(table: Table) -> KnownFormat:
    return FORMATS.get(table.known) or KnownFormat()


def _candidates(name: str | None) -> list[tuple[str, KnownFormat]]:
    """A dataset's name also stands for its other files: `activitynet` for `activitynet-captions`."""
    family = name and name.replace("kinetics-csv", "kinetics")
    return [each for each in FORMATS.items() if not family or f"{each[0]}-".startswith(f"{family}-")]


def _is_header(line: str) -> bool:
    return "##" not in line and any(squeezed(each) in LOCATING_NAMES for each in re.split("[,;\t]", line))


def read_lines(content: Content, name: str | None) -> Table | None:
    """None unless it is in one of the formats without a header."""
    head = [line for each in content.head if (line := each.strip())]
    if content.located and not name:
        return None
    has_header = any(map(_is_header, head[:_MOST_TITLE_LINES]))
    for found, entry in _candidates(name):
        matches = [each for line in head if entry.line and (each := re.fullmatch(entry.line, line))]
        if not matches or (has_header and found != name):
            continue
        if name in FORMATS or (
            2 * len(matches) >= len(head) and any(entry.when(content, e) for e in matches)
        ):
            columns, records = columns_of(pages_from(_matched(content, entry)))
            return dataclasses.replace(content.table("text", columns, records, has_header=False), known=found)
    return None


def _matched(content: Content, entry: KnownFormat) -> Iterator[tuple[int, Fields]]:
    pattern = re.compile(entry.line)
    for number, line in enumerate(map(str.strip, content.lines()), start=1):
        if not line.strip(",;") or line.startswith("# ") or (number == 1 and _is_header(line)):
            continue
        if match := pattern.fullmatch(line):
            yield number, match.groupdict("")
        else:
            content.faults.add(number, f"it is not like `{entry.template}`", "correct or remove the line")


def recognised(table: Table, name: str | None) -> Table:
    """With the name of its known format, if it has one, and that format's rows."""
    has, name = set(map(squeezed, table.columns)), name if name in FORMATS else None
    for found, entry in () if table.known else _candidates(name):
        columns = (name and entry.test_columns) or entry.columns
        is_shaped = columns and has.issuperset(map(squeezed, columns.split(",")))
        if is_shaped and (name or entry.when(table, table.records[0][1])):
            table = dataclasses.replace(table, known=found)
            break
    if name and not table.known:
        cause = f"it is not in the format {name}, which has {FORMATS[name].columns or FORMATS[name].template}"
        raise UsageError(cause, "leave --manifest-format out", path=table.path)
    if rows := of(table).rows:
        names, records = columns_of(pages_from(rows(table)))
        return dataclasses.replace(table, columns=names, records=records)
    return table
