"""What people call columns and subsets, and what vidprep calls the keys of its own manifest."""

import functools
import re

from vidprep.datasets.file_kinds import VIDEO_EXTENSIONS

_RESERVED = """
version source output status error profile settings ffmpeg_version frames bytes width height fps duration
max_pictures source_fingerprint fingerprint head_crc source_range source_seconds source_shape list row cut
salvage image_numbers image_times source_version source_digest output_version unlisted list_source
caption_read_from caption_crc
filter_reason picture_scores border_crop
"""
RESERVED_KEYS = frozenset(_RESERVED.split())
INHERITED_KEY = "caption_inherited"

#: For each role, the likeliest name first.
SPELLINGS = {
    "path": "video_path video_file video_filename file_name file_path path video videos file clip_path "
    "video_name",
    "id": "youtube_id video_id ytid vid id",
    "url": "video_url content_url url",
    "start": "start start_time time_start start_seconds start_sec start_secs start_s start_time_s "
    "start_timestamp clip_start video_start begin begin_time t_start",
    "end": "end end_time time_end end_seconds end_sec end_secs end_s end_time_s end_timestamp clip_end "
    "video_end stop stop_time stop_timestamp t_end",
    "start_ms": "start_ms start_time_ms",
    "end_ms": "end_ms end_time_ms",
    "start_frame": "start_frame frame_start start_frame_idx start_frame_index",
    "end_frame": "end_frame frame_end end_frame_idx end_frame_index stop_frame",
    "clips": "timestamp timestamps clips segments",
    "span": "segment span time_range",
    **dict.fromkeys(("length", "clips_frame", "span_frame"), ""),
    "label": "label labels class class_name category action class_id label_id",
    "caption": "caption captions text description sentence sentences prompt narration",
    "subset": "subset split partition set",
    "time": "time times timestamp timestamps time_s time_sec event_time",
    "frame": "frame frame_idx frame_index frame_indices frame_number frame_numbers frame_id key_frame "
    "key_frames event_frame",
    "frames": "frames num_frames n_frames nb_frames frame_count total_frames number_of_frames",
    "fps": "fps frame_rate video_fps",
    "duration": "duration duration_s duration_sec duration_secs duration_seconds video_duration",
    "width": "width video_width frame_width",
    "height": "height video_height frame_height",
    "resolution": "resolution",
}
ROLES = tuple(SPELLINGS)
LOCATING_ROLES = ("path", "id", "url")

_SUBSET = "trainval|training|train|validation|validate|valid|val|dev|testing|test|eval"
_SUBSET_IN_NAME = re.compile(f"(?<![a-z])({_SUBSET})(?:list|set)?(?![a-z])")
_EXTENSION = "|".join(sorted(re.escape(each.removeprefix(".")) for each in VIDEO_EXTENSIONS))

_QUERY = r"\?[\w.-]+=[^\s,;|\"']*"

#: The end of a video's name, or of its URL, inside a line or a cell. With the dot first, a search is fast.
VIDEO_NAME_END = re.compile(rf"\.(?<=\S\.)(?:{_EXTENSION})(?:{_QUERY})?(?![^\s,;|\"'])", re.IGNORECASE)


@functools.lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))


@functools.lru_cache(maxsize=4096)
def squeezed(name: str) -> str:
    """The same for `Start time`, `start_time` and `startTime`."""
    return snake_case(name).replace("_", "")


#: The keys that cut a video inside a message, as Qwen's `video_start` does, with their roles.
INNER_TIMES = {name: r for r in ROLES if r.startswith(("start", "end")) for name in SPELLINGS[r].split()}
USUAL_NAMES = {role: tuple(map(squeezed, names.split())) for role, names in SPELLINGS.items()}
KNOWN_NAMES = frozenset(name for names in USUAL_NAMES.values() for name in names)
LOCATING_NAMES = frozenset(name for role in LOCATING_ROLES for name in USUAL_NAMES[role])


def is_subset_name(folder_name: str) -> bool:
    return re.fullmatch(_SUBSET, folder_name.lower()) is not None


def subset_in(file_stem: str) -> str | None:
    """`val` for `k400_val_list`, and nothing for `train_test_split`."""
    found = set(_SUBSET_IN_NAME.findall(snake_case(file_stem)))
    return found.pop() if len(found) == 1 else None
