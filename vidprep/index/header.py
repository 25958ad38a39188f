"""The part of a stored index that describes the whole video, as JSON (docs/index-format.md).

The tables below are the format. A field that they do not name is neither written nor read, so a later
vidprep can add fields without a new version, provided that it also reads headers that lack them.
"""

import base64
import json
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from vidprep.index.audio import AUDIO_VERSION, MAX_AUDIO_PACKETS, AudioTrack
from vidprep.index.base import Costs, Provenance, Timing, VideoInfo
from vidprep.media.audio_decode import MAX_CHANNELS, MAX_SAMPLE_RATE, AudioInfo
from vidprep.media.format import MATRIX_NAMES, MATRIX_RGB, Appearance, DecoderSetup
from vidprep.media.limits import MAX_FRAME_PIXELS, MAX_FRAMES

_Load: TypeAlias = Callable[[Any], Any]  # raises ValueError or TypeError

_MAX_RECENT = 8
_OPTIONAL = ("head", "source_facts", "identity", "forks", "revision", "audio")  # left out where there is none


class Identity(NamedTuple):
    """Of the video that was scanned (index/identity.py)."""

    stamp: str
    digest: str


class Fork(NamedTuple):
    """A video with the same fingerprint has an index of its own if these bytes of it have this digest."""

    offset_bytes: int
    size_bytes: int
    digest: str


class Header(NamedTuple):
    fingerprint: str
    info: VideoInfo
    costs: Costs
    provenance: Provenance | None
    head: tuple[int, int] | None = None  # of a video that it is embedded in: its size, and a CRC of its start
    identity: Identity | None = None
    forks: tuple[Fork, ...] | None = None
    audio: object = None  # written from an `AudioTrack`, and left as JSON until `load_audio_track` is called


def dump_header(header: Header) -> bytes:
    return json.dumps(_stated(header._asdict()), default=_to_json, separators=(",", ":")).encode()


def load_header(data: bytes) -> Header:
    fields = json.loads(data.decode())
    max_pictures, mean_pictures = fields["costs"]
    header = Header(
        _text(fields["fingerprint"]),
        _load_info(fields["info"]),
        Costs(_count(max_pictures), float(mean_pictures)),
        _load_provenance(fields["provenance"]),
        _load_head(fields.get("head")),
        Identity._make(identity) if (identity := fields.get("identity")) else None,
        tuple(map(_fork, forks)) if (forks := fields.get("forks")) else None,
        fields.get("audio"),
    )
    look, timing = header.info.appearance, header.info.timing
    left, top, width, height = look.crop or (0, 0, look.width, look.height)
    fits = 0 <= left < left + width <= look.width and 0 <= top < top + height <= look.height
    if not fits or look.width * look.height > MAX_FRAME_PIXELS or timing.end_pts <= timing.start_pts:
        raise ValueError("an impossible size or duration")
    return header


def load_audio_track(fields: Any) -> AudioTrack | None:
    """None if there is none of a version that is understood. The sound is then scanned."""
    return _record(AudioTrack)(fields) if fields and fields["version"] == AUDIO_VERSION else None


def _to_json(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Fraction):
        return value.as_integer_ratio()
    if type(value) not in _FIELDS:
        raise TypeError(f"{value!r} cannot be stored in an index")
    return _stated({name: getattr(value, name) for name in _FIELDS[type(value)]})


def _stated(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value not in (None, 0) or name not in _OPTIONAL}


def _record(kind: type) -> _Load:
    """A field that is absent takes its default, if it has one."""
    return lambda fields: kind(
        **{name: load(fields[name]) for name, load in _FIELDS[kind].items() if name in fields}
    )


def _memoised(load: _Load) -> _Load:
    """A dataset's videos share a few of these, and comparing is several times as fast as loading."""
    recent: tuple[tuple[Any, Any], ...] = ()  # replaced and never changed, so threads need no lock

    def load_or_recall(fields: Any) -> Any:
        nonlocal recent
        for seen, loaded in recent:
            if seen == fields:
                return loaded
        loaded = load(fields)
        recent = ((fields, loaded), *recent[: _MAX_RECENT - 1])
        return loaded

    return load_or_recall


def _exactly(kind: type, allowed: Callable[[Any], bool] | None = None) -> _Load:
    def load(value: Any) -> Any:
        if type(value) is not kind or (allowed and not allowed(value)):
            raise ValueError("a field of the wrong type, or out of range")
        return value

    return load


def _within(start: int, stop: int) -> _Load:
    return _exactly(int, range(start, stop).__contains__)


def _optional(load: _Load) -> _Load:
    return lambda value: None if value is None else load(value)


def _each(load: _Load) -> _Load:
    return lambda values: tuple(map(load, values))


def _ratio(pair: Any) -> Fraction:
    numerator, denominator = map(_positive, pair)
    return Fraction(numerator, denominator)


def _fork(fields: Any) -> Fork:
    offset_bytes, size_bytes, digest = fields
    return Fork(_ticks(offset_bytes), _ticks(size_bytes), _text(digest))


def _decoder_option(pair: Any) -> tuple[str, str]:
    name, value = map(_text, pair)
    if name not in ("err_detect", "x264_build"):  # an untrusted index must not set arbitrary FFmpeg options
        raise ValueError("an unknown decoder option")
    return name, value


_text, _flag, _bytes = _exactly(str), _exactly(bool), base64.b64decode
_count, _positive, _ticks = _within(0, 2**31), _within(1, 2**128), _within(-(2**63), 2**63)

_FIELDS: Mapping[type, Mapping[str, _Load]] = {
    VideoInfo: {
        "container": _text,
        "stream_index": _count,
        "is_default_stream": _flag,
        "audio_streams": _count,
        "frame_count": _within(1, MAX_FRAMES + 1),
        "picture_count": _count,
        "setup": _memoised(_record(DecoderSetup)),
        "appearance": _memoised(_record(Appearance)),
        "timing": _record(Timing),
        "parameter_sets": _memoised(_each(_bytes)),
        "direct": _flag,
        "decoded": _flag,
        "revision": _count,
    },
    DecoderSetup: {
        "codec": _text,
        "decoder": _text,
        "extradata": _bytes,
        "width": _count,
        "height": _count,
        "pixel_format": _optional(_text),
        "codec_tag": _text,
        "bits_per_coded_sample": _count,
        "reorder_depth": _count,
        "options": _each(_decoder_option),
        "shareable": _flag,
    },
    Appearance: {
        "width": _count,
        "height": _count,
        "pixel_format": _text,
        "bit_depth": _count,
        "chroma": _text,
        "matrix": _exactly(int, {MATRIX_RGB, *MATRIX_NAMES}.__contains__),
        "full_range": _flag,
        "primaries": _count,
        "transfer": _count,
        "pixel_aspect": _ratio,
        "crop": _optional(_each(_count)),
        "mirrored": _flag,
        "quarter_turns": _within(0, 4),
        "field_order": _optional(_text),
        "ignored_tags": _each(_text),
        "matrix_is_guessed": _flag,
    },
    Timing: {
        "time_base": _memoised(_ratio),
        "start_pts": _ticks,
        "end_pts": _ticks,
        "rate": _memoised(_ratio),
        "even": _flag,
        "repaired": _flag,
    },
    AudioTrack: {
        "version": _count,
        "info": _memoised(_record(AudioInfo)),
        "direct": _flag,
        "packet_count": _within(1, MAX_AUDIO_PACKETS + 1),
        "start_position": _ticks,
        "end_position": _ticks,
        "directory": _each(_ticks),
    },
    AudioInfo: {
        "stream_index": _count,
        "codec": _text,
        "decoder": _text,
        "extradata": _bytes,
        "rate": _within(1, MAX_SAMPLE_RATE + 1),
        "channels": _within(1, MAX_CHANNELS + 1),
        "layout": _text,
        "sample_format": _text,
        "bit_rate": _optional(_ticks),
        "packet_samples": _count,
        "packet_bytes": _count,
    },
    Provenance: {
        "source_fingerprint": _text,
        "source_path_digest": _text,
        "settings": _exactly(dict),
        "ffmpeg_version": _text,
        "source_facts": _optional(_exactly(dict)),
    },
}
_load_info, _load_provenance = _record(VideoInfo), _optional(_record(Provenance))
_load_head = _optional(_each(_ticks))
