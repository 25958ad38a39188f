"""The fuzz target for the codec parsers. `scripts/fuzz` drives it, and the tests replay it."""

from pathlib import Path

from tests.clips import make_clip
from tests.hard_inputs import X265
from vidprep.bitstream import fallback_parser_for, parser_for
from vidprep.bitstream.parser import NotUnderstood, Parser, Unit
from vidprep.media.demux import Demuxer
from vidprep.storage.source import LocalFile

_CODECS = ("h264", "hevc", "av1", "vp8", "vp9", "mpeg4", "mjpeg", "theora", "mpeg2video")
_SEPARATOR = b"\xfeNEXT\xfe"
_X265 = (
    "-c:v",
    "libx265",
    "-preset",
    "ultrafast",
    "-x265-params",
    f"{X265}:keyint=5:info=0:scaling-list=default",
)
_X264 = ("-x264-params", "keyint=5:open-gop=1:b-adapt=0:cqm=jvt")
_CLIPS = {
    "h264.mp4": _X264,
    "h264.ts": _X264,
    "hevc.mp4": _X265,
    "hevc.ts": _X265,
    "kvazaar.mp4": ("-c:v", "libkvazaar", "-kvazaar-params", "preset=ultrafast,gop=8,info=0"),
    "av1.mp4": ("-c:v", "libsvtav1", "-preset", 12),
    "aom.mkv": ("-c:v", "libaom-av1", "-cpu-used", 8, "-aom-params", "timing-info=model"),
    "vp8.webm": ("-c:v", "libvpx"),
    "vp9.webm": ("-c:v", "libvpx-vp9", "-cpu-used", 8),
    "mpeg4.mp4": ("-c:v", "mpeg4", "-q:v", 31),
    "mpeg2.mkv": ("-c:v", "mpeg2video", "-q:v", 31, "-bf", 2),
}


def corpus(folder: Path) -> list[bytes]:
    """Valid inputs: a byte that picks the codec, then its extradata and packets."""
    inputs = []
    for name, arguments in _CLIPS.items():
        with Demuxer(LocalFile(make_clip(folder / name, *arguments, frames=10, size=(64, 64)))) as demuxer:
            parts = [demuxer.setup.extradata, *(packet.data for packet in demuxer.packets())]
            inputs.append(bytes([_CODECS.index(demuxer.setup.codec)]) + _SEPARATOR.join(parts))
    return inputs


def check(data: bytes) -> bool:
    """Whether the stream was understood. Raises if a parser breaks a promise that the index relies on."""
    extradata, *packets = data[1:].split(_SEPARATOR)
    codec = _CODECS[int.from_bytes(data[:1]) % len(_CODECS)]
    fallback = fallback_parser_for(codec, extradata)
    _check_losses(fallback, _split(fallback, packets))
    try:
        parser = parser_for(codec, extradata)
        units = _split(parser, packets)
    except NotUnderstood:
        return False
    _check_losses(parser, units)
    parser.possible_joins([place for place, unit in enumerate(units) if unit.start], _columns(units)[0])
    for packet in packets[:2]:
        parser.alter_end(packet)
    for first in [0, *(place for place, unit in enumerate(units) if place and unit.start)][:4]:
        for position, link in enumerate(parser.understood_links(*_columns(units[first:]))):
            assert all(0 <= each < position for each in link.references)
    return True


def _split(parser: Parser, packets: list[bytes]) -> list[Unit]:
    units = []
    for number, packet in enumerate(filter(None, packets)):
        parts = parser.split(packet, is_keyframe=number % 5 == 0)
        assert sum(part.size_bytes for part in parts) == len(packet)
        assert all(part.size_bytes > 0 for part in parts)
        units += parts
    return units


def _columns(units: list[Unit]) -> list[list]:
    return [[getattr(each, name) for each in units] for name in ("header", "parameters", "start")]


def _check_losses(parser: Parser, units: list[Unit]) -> None:
    assert all(0 <= each < len(units) for each in parser.losses(*_columns(units)).orphans)
    for unit in units[:8]:
        parser.may_follow_keyframe(unit.header, unit.parameters)
