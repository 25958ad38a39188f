"""Makes LeRobot record, read and merge datasets in vidprep's layouts (docs/tutorials/lerobot.md).

`python -m vidprep.compat.lerobot [train|record|edit-dataset] ARGUMENT...` is `lerobot-train`,
`lerobot-record` or `lerobot-edit-dataset` with that done. `record` also takes `--profile`.
"""

import argparse
import copy
import functools
import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from vidprep.compat import lerobot_reading
from vidprep.compat.substitution import rebind
from vidprep.datasets.lerobot.encoding import recording_settings
from vidprep.datasets.lerobot.layout import notes_of
from vidprep.encode.library import ROBOT_PROFILE, load_profile
from vidprep.encode.profile import Profile
from vidprep.errors import UsageError, VidprepError
from vidprep.storage.locations import StrPath

__all__ = ["encoder_config", "install"]

#: Each command's module from LeRobot 0.4 on, and before.
_COMMANDS = {
    "train": ("lerobot.scripts.lerobot_train", "lerobot.scripts.train"),
    "record": ("lerobot.scripts.lerobot_record",),
    "edit-dataset": ("lerobot.scripts.lerobot_edit_dataset",),
}
#: Prefixes of the keys that readers take from each file. A camera's `shape` must still agree.
_PER_FILE_KEYS = ("video.codec", "video.pix_fmt", "video.height", "video.width", "has_audio", "audio.")
_REORDER_DEPTH = 2  # x264's, with a pyramid of B-frames


def install() -> None:
    """Makes LeRobot read its RGB cameras through vidprep, and merge datasets of different codecs.

    It holds for this process and those forked from it. At the top of the main script, it holds for spawned
    ones too.

    Depth videos and streamed datasets stay with LeRobot's readers. Merging needs LeRobot 0.7, and then never
    concatenates videos. The merged meta/info.json names the first dataset's codec; readers take it from each
    file. It loses the encoder settings that differ, so delete episodes before you merge.
    """
    module = _import("lerobot.datasets.video_utils")
    theirs = module.decode_video_frames
    if hasattr(theirs, "reads_through_vidprep"):
        return
    signature, too_far = inspect.signature(theirs), getattr(module, "FrameTimestampError", ValueError)

    @functools.wraps(theirs)
    def decode(*arguments: Any, **options: Any) -> Any:
        given = signature.bind(*arguments, **options).arguments
        path, timestamps, tolerance = given["video_path"], given["timestamps"], given["tolerance_s"]
        if given.get("is_depth") or not isinstance(path, str | os.PathLike) or "://" in os.fspath(path):
            return theirs(*arguments, **options)
        is_uint8 = bool(given.get("return_uint8"))
        return lerobot_reading.frames_near(path, timestamps, tolerance, too_far, is_uint8=is_uint8)

    decode.reads_through_vidprep = True  # type: ignore[attr-defined]
    rebind((theirs, decode))
    if _is_tested_release():
        reader = _import("lerobot.datasets.dataset_reader").DatasetReader
        reader._query_videos = lerobot_reading.camera_query(reader._query_videos, too_far)
        _allow_mixed_merges()
        _allow_short_episodes()


def encoder_config(
    profile: StrPath | Profile = ROBOT_PROFILE, overrides: Mapping[str, object] | None = None
) -> Any:
    """The `rgb_encoder` with which `LeRobotDataset.create` and `resume` record in a profile's layout.

    LeRobot fails to append to an episode of one frame in such a layout. After this call, LeRobot 0.7 starts a
    new file there.

    Args:
        profile: A built-in name or a file, for 8-bit H.264 at the cameras' own size and rate.
        overrides: Keys of the profile to change, such as {"crf": 22}.

    Raises:
        ProfileError: LeRobot's encoder cannot follow the profile.
        UsageError: LeRobot is missing, or older than 0.6.
    """
    settings = recording_settings(load_profile(profile, overrides))
    if _is_tested_release():
        _allow_short_episodes()
    return _import("lerobot.configs.video").RGBEncoderConfig(**settings)


def _is_tested_release() -> bool:
    """Private parts of LeRobot are replaced only in this one."""
    return str(_import("lerobot").__version__).startswith("0.7.")


@functools.cache
def _allow_short_episodes() -> None:
    """An episode too short for B-frames has no decoding delay, so the next one's DTS would go backwards."""
    writer_class = _import("lerobot.datasets.dataset_writer").DatasetWriter
    theirs = writer_class._save_episode_video

    def save(writer: Any, video_key: str, *arguments: Any, **options: Any) -> Any:
        info, previous = writer._meta.info, writer._meta.latest_episode or {}
        start, end = (previous.get(f"videos/{video_key}/{each}_timestamp") for each in ("from", "to"))
        limit = info.video_files_size_in_mb
        if start and end and round((end[0] - start[0]) * info.fps) <= _REORDER_DEPTH:
            info.video_files_size_in_mb = 0  # the file counts as full
        try:
            return theirs(writer, video_key, *arguments, **options)
        finally:
            info.video_files_size_in_mb = limit

    writer_class._save_episode_video = save


def _allow_mixed_merges() -> None:
    """LeRobot joins the datasets' videos, which needs one codec. Copied whole, each keeps its own."""
    module = _import("lerobot.datasets.aggregate")
    are_equal, add_videos = module.features_equal_for_merge, module.aggregate_videos
    is_depth_map = _import("lerobot.configs.video").is_depth_map

    def without_encoding(features: dict[str, Any]) -> dict[str, Any]:
        features = copy.deepcopy(features)
        for notes in (
            e for feature in features.values() if not is_depth_map(feature) for e in notes_of(feature)
        ):
            for key in [each for each in notes if each.startswith(_PER_FILE_KEYS)]:
                del notes[key]
        return features

    def copy_videos(*arguments: Any, **options: Any) -> Any:
        given = inspect.signature(add_videos).bind(*arguments, **options).arguments
        return add_videos(**{**given, "concatenate_videos": False})

    vars(module).update(
        features_equal_for_merge=lambda *both: are_equal(*map(without_encoding, both)),
        aggregate_videos=copy_videos,
    )


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise UsageError(
            f"{name} cannot be imported ({error})", "install or upgrade lerobot[dataset]"
        ) from error


def _with_encoder_flags(arguments: list[str]) -> list[str]:
    """The user's own flags come last, so that they win."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", default=ROBOT_PROFILE)
    ours, theirs = parser.parse_known_args(arguments)
    flags = [
        f"--dataset.rgb_encoder.{key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in recording_settings(load_profile(ours.profile)).items()
    ]
    return [*flags, *theirs]


def _launch() -> None:
    command = sys.argv.pop(1) if sys.argv[1:] and sys.argv[1] in _COMMANDS else "train"
    if command == "record":
        _import("lerobot.configs.video")  # releases without it would only call the flags unknown
        sys.argv[1:] = _with_encoder_flags(sys.argv[1:])
    names = _COMMANDS[command]
    _import(next((each for each in names if importlib.util.find_spec(each)), names[0])).main()


# A spawned worker runs the main module again, under the second name.
if __name__ in ("__main__", "__mp_main__"):
    try:
        install()
        if __name__ == "__main__":
            _launch()
    except VidprepError as refusal:
        raise SystemExit(f"error: {refusal}") from None
