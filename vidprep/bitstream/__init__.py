"""One module a codec: bytes in, pictures and references out."""

import contextlib
from collections.abc import Callable

from vidprep.bitstream.av1 import Av1Parser
from vidprep.bitstream.h264 import H264Parser
from vidprep.bitstream.hevc import HevcParser
from vidprep.bitstream.mpeg import Mpeg2Parser, Mpeg4TimesParser
from vidprep.bitstream.parser import NotUnderstood, Parser
from vidprep.bitstream.simple import (
    IntraParser,
    Mpeg4Parser,
    OpaqueParser,
    Vp8Parser,
    Vp9Parser,
    WatchedParser,
)

_INTRA_CODECS = ("dnxhd", "ffv1", "ffvhuff", "huffyuv", "mjpeg", "prores", "rawvideo", "utvideo", "v210")

_PARSERS: dict[str, Callable[[bytes], Parser]] = {
    "av1": Av1Parser,
    "h264": H264Parser,
    "hevc": HevcParser,
    "mpeg1video": Mpeg2Parser,
    "mpeg2video": Mpeg2Parser,
    "mpeg4": Mpeg4Parser,
    "vp8": Vp8Parser,
    "vp9": Vp9Parser,
    **dict.fromkeys(_INTRA_CODECS, IntraParser),
}
_FALLBACKS: dict[str, Callable[[bytes], Parser]] = {
    "h264": lambda extradata: WatchedParser(H264Parser(extradata, is_lenient=True)),
    "hevc": lambda extradata: WatchedParser(HevcParser(extradata, is_lenient=True)),
    "mpeg4": Mpeg4TimesParser,
}


def parser_for(codec: str, extradata: bytes) -> Parser:
    """A parser for one stream of an FFmpeg codec. May raise `NotUnderstood`."""
    return _PARSERS.get(codec, OpaqueParser)(extradata)


def fallback_parser_for(codec: str, extradata: bytes) -> Parser:
    """For a stream that `parser_for` does not understand. It leaves counting frames to a decoder."""
    with contextlib.suppress(NotUnderstood):
        return _FALLBACKS.get(codec, OpaqueParser)(extradata)
    return OpaqueParser(extradata)
