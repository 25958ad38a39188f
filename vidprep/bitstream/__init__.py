"""One module a codec: bytes in, pictures and references out."""

from collections.abc import Callable

from vidprep.bitstream.av1 import Av1Parser
from vidprep.bitstream.h264 import H264Parser
from vidprep.bitstream.hevc import HevcParser
from vidprep.bitstream.parser import Parser
from vidprep.bitstream.simple import IntraParser, Mpeg4Parser, OpaqueParser, Vp8Parser, Vp9Parser

_INTRA_CODECS = ("dnxhd", "ffv1", "ffvhuff", "huffyuv", "mjpeg", "prores", "rawvideo", "utvideo", "v210")

_PARSERS: dict[str, Callable[[bytes], Parser]] = {
    "av1": Av1Parser,
    "h264": H264Parser,
    "hevc": HevcParser,
    "mpeg4": Mpeg4Parser,
    "vp8": Vp8Parser,
    "vp9": Vp9Parser,
    **dict.fromkeys(_INTRA_CODECS, IntraParser),
}


def parser_for(codec: str, extradata: bytes) -> Parser:
    """A parser for one stream of an FFmpeg codec. May raise `NotUnderstood`."""
    return _PARSERS.get(codec, OpaqueParser)(extradata)
