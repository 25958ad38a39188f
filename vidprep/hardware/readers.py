"""What the libraries that read video in a training loop can open, and how they reach a frame.

Except for vidprep's own row, this is second-hand, and describes each library's usual wheel.
"""

from dataclasses import dataclass

from vidprep.errors import UsageError, suggest


@dataclass(frozen=True, slots=True)
class Reader:
    name: str
    title: str
    codecs: frozenset[str]
    on_cpu: bool = True
    gpu_makers: frozenset[str] = frozenset()  # whose hardware decoders it can drive
    skips_pictures: bool = False  # False: it decodes everything from the keyframe to the frame
    skips_on_gpu: frozenset[str] = frozenset()  # the codecs in which it still does so on a GPU
    returns_deep_pixels: bool = False  # False: 10-bit video opens, but comes out at 8 bits by default
    needs_constant_rate: bool = False
    lacks: frozenset[str] = frozenset()  # of the codecs that vidprep reads but never writes
    lacks_containers: frozenset[str] = frozenset()  # by FFmpeg's names
    needs_duration: bool = False  # in the header

    def opens(self, codec: str) -> bool:
        """On a CPU all of them use FFmpeg, and so open its older codecs too."""
        if codec in _EVERY_CODEC or not self.on_cpu:
            return codec in self.codecs
        return codec not in self.lacks


_EVERY_CODEC = frozenset({"h264", "hevc", "av1", "vp9", "ffv1"})
_VVC = frozenset({"vvc"})  # needs FFmpeg 7
_BARE_STREAMS = frozenset({"h264", "hevc"})
_NVIDIA = frozenset({"NVIDIA"})

READERS = {
    reader.name: reader
    for reader in (
        Reader(
            "vidprep",
            "vidprep's reader",
            _EVERY_CODEC,
            gpu_makers=_NVIDIA,
            skips_pictures=True,
            # H.264 drops only non-reference pictures, which leaves a conforming stream.
            skips_on_gpu=frozenset({"h264"}),
            returns_deep_pixels=True,
        ),
        Reader(
            "torchcodec",
            "TorchCodec",
            _EVERY_CODEC,
            gpu_makers=_NVIDIA,
            lacks=_VVC,
            lacks_containers=_BARE_STREAMS,
        ),
        # decord 0.6 has no AV1 decoder, and reaches NVDEC only when built from source.
        Reader(
            "decord",
            "decord",
            _EVERY_CODEC - {"av1"},
            lacks=_VVC,
            lacks_containers=_BARE_STREAMS | {"gif"},
            needs_duration=True,
        ),
        # Some OpenCV wheels open AV1 and many do not.
        Reader("opencv", "OpenCV", _EVERY_CODEC - {"av1"}),
        # This is `fn.readers.video`, which refuses AV1. DALI's experimental reader takes it.
        Reader(
            "dali",
            "DALI",
            frozenset({"h264", "hevc", "mjpeg", "mpeg4", "vp8", "vp9"}),
            on_cpu=False,
            gpu_makers=_NVIDIA,
            needs_constant_rate=True,
        ),
    )
}


def find_reader(name: str) -> Reader:
    reader = READERS.get(name.strip().lower())
    if reader is None:
        raise UsageError(f"unknown reader '{name}'", suggest(name, READERS))
    return reader
