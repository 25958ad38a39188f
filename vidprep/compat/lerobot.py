"""Makes LeRobot record, read and merge datasets in vidprep's layouts (docs/tutorials/lerobot.md).

`python -m vidprep.compat.lerobot [train|record|edit-dataset] ARGUMENT...` is `lerobot-train`,
`lerobot-record` or `lerobot-edit-dataset` with that done. `record` also takes `--profile`.
"""

import argparse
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
#: Readers take these from each file. A camera's `shape` must still agree.
_PER_FILE_KEYS = ("video.codec", "video.pix_fmt", "video.height", "video.width")


def install() -> None:
    """Makes LeRobot read its RGB cameras through vidprep, and merge datasets of different codecs.

    It holds for this process and those forked from it. At the top of the main script, it holds for spawned
    ones too.

    Depth videos and streamed datasets stay with LeRobot's readers. Merging needs LeRobot 0.7. The merged
    meta/info.json names the first dataset's codec; readers take it from each file.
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
    # These replace private parts of LeRobot, so they apply only to the release that they are tested with.
    if _import("lerobot").__version__.startswith("0.7."):
        reader = _import("lerobot.datasets.dataset_reader").DatasetReader
        reader._query_videos = lerobot_reading.camera_query(reader._query_videos, too_far)
        _allow_mixed_merges()


def encoder_config(
    profile: StrPath | Profile = ROBOT_PROFILE, overrides: Mapping[str, object] | None = None
) -> Any:
    """The `rgb_encoder` with which `LeRobotDataset.create` and `resume` record in a profile's layout.

    Args:
        profile: A built-in name or a file, for 8-bit H.264 at the cameras' own size and rate.
        overrides: Keys of the profile to change, such as {"crf": 22}.

    Raises:
        ProfileError: LeRobot's encoder cannot follow the profile.
    """
    settings = recording_settings(load_profile(profile, overrides))
    return _import("lerobot.configs.video").RGBEncoderConfig(**settings)


def _allow_mixed_merges() -> None:
    """LeRobot joins the datasets' videos, which needs one codec. Copied whole, each keeps its own."""
    module = _import("lerobot.datasets.aggregate")
    are_equal, add_videos = module.features_equal_for_merge, module.aggregate_videos
    is_depth_map = _import("lerobot.configs.video").is_depth_map

    def without_encoding(features: dict[str, Any]) -> dict[str, Any]:
        return {
            key: {**each, "info": {k: v for k, v in each["info"].items() if k not in _PER_FILE_KEYS}}
            if each.get("info") and not is_depth_map(each)
            else each
            for key, each in features.items()
        }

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
