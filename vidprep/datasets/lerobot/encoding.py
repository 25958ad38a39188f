"""A profile as the fields of LeRobot's encoder configuration, which `meta/info.json` also stores."""

from typing import Any

from vidprep.encode.encoders import x264_options
from vidprep.encode.profile import Profile
from vidprep.errors import ProfileError

#: What LeRobot's encoder does to the frames, whatever it is told.
_FIXED = {"codec": "h264", "encoder": "software", "bit_depth": 8, "chroma": "420", "container": "mp4"}
_NOT_APPLIED = ("size", "short_side", "fps")


def encoder_settings(profile: Profile) -> dict[str, Any]:
    """LeRobot encodes with these when it records, and when it deletes episodes from a file."""
    options = {}
    if (profile.codec, profile.encoder) == ("h264", "software"):
        # PyAV asks for slice threads, which make larger files than x264's usual frame threads.
        options = x264_options(profile, {"sliced-threads": 0})
    # PyAV takes an option's name without the stream specifier, and ffmpeg's `b:v` is its `b`.
    extra = {name.removesuffix(":v"): value for name, value in options.items()}
    return {
        "g": profile.gop,
        "crf": profile.crf,
        "preset": int(profile.preset) if profile.preset and profile.preset.isdigit() else profile.preset,
        "fast_decode": 0,
        "extra_options": {name: value for name, value in extra.items() if name not in ("crf", "preset")},
    }


def recording_settings(profile: Profile) -> dict[str, Any]:
    """Raises for a profile that LeRobot's encoder would not follow."""
    settings = profile.settings()
    for key in (*_FIXED, *_NOT_APPLIED):
        if settings.get(key) != _FIXED.get(key):
            raise ProfileError(
                f"LeRobot cannot record with {key}: {settings[key]}",
                "record with train-robot, at the size and rate that you set in the cameras",
                path=profile.name,
            )
    return {"vcodec": "h264", "pix_fmt": "yuv420p", **encoder_settings(profile)}
