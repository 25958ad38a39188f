"""`vidprep.open`: chooses the CPU reader, or the one that gives tensors on a GPU."""

import importlib.util
from typing import Any

from numpy.typing import DTypeLike

from vidprep.errors import DeviceError, UsageError
from vidprep.index.base import Index
from vidprep.read.video import Video
from vidprep.read.view import Extent
from vidprep.storage.locations import StrPath
from vidprep.storage.objects import Location


def open_video(
    path: Location,
    *,
    size: Extent | None = None,
    crop: Extent | None = None,
    dtype: DTypeLike = "uint8",
    threads: int = 1,
    cache: int = 0,
    index_dir: StrPath | None = None,
    stream: int | None = None,
    untagged_matrix: str | None = None,
    device: object = "cpu",
    fallback: bool = True,
    sparse: bool = False,
    _index: Index | None = None,
) -> Video:
    """Opens a video for exact random access to its frames.

    Args:
        path: A path or URL; or the video's bytes, or a binary file object.
        size: Resize so that the shorter side has this length and pixels are square, or to exactly
            (height, width). A side can be at most 16384.
        crop: After resizing, keep the central square or (height, width), or (top, left, height, width).
        dtype: uint8; or uint16 (0 to 65535) or float32 (0 to 1), which keep a high bit depth.
        threads: Decoder threads. One is best when several workers read at once.
        cache: Bytes of recently read frames to keep. Loops bypass it, and it does not go with a GPU.
        index_dir: Where `vidprep index --index-dir` put the index. Defaults to VIDPREP_INDEX_DIR.
        stream: The stream's index in the container. Defaults to FFmpeg's choice, never a cover picture.
        untagged_matrix: "bt601" or "bt709", for a video with no colour tag. Defaults to a guess by its size.
        device: "cpu" gives NumPy arrays. "cuda" or "cuda:1" decodes on NVDEC, and gives tensors there.
        fallback: What that GPU cannot decode goes to the CPU, with one warning. False raises instead.
        sparse: Skip pictures in HEVC, VP9 and AV1 on the GPU too. `vidprep gpus --test` tries that.

    Returns:
        The open video, which is also a context manager.

    Raises:
        UnreadableVideoError: The file is missing, cut off or no video.
        UsageError: An argument is not valid.
        DeviceError: The GPU cannot be used.

    Note: Without an index
        Opening looks at every packet and keeps the index in memory; nothing is written. Local H.264 and HEVC
        in MP4 are skimmed through their sample table, unless they have fragments, an edit list that cuts or
        several video tracks. Other files are demuxed, which takes several times as long. Where packets cannot
        tell what is shown (AVI, bare streams, bad times, interlacing, codecs with no parser), the scan
        decodes the video and keeps a checksum of each frame, so index such files once.

        A video can have up to 10,000,000 frames, of up to 134,217,728 pixels (16384 x 8192).

    Note: HLS playlists
        A local `.m3u8` or `.m3u` of up to 32 MiB opens as one video, with MPEG-TS or fragmented MP4 segments
        and byte ranges. Of a master playlist, the variant with the most bandwidth is read. Segments must be
        in the playlist's folder or below it. Encryption, a second `EXT-X-MAP`, missing or cut-off segments,
        DASH manifests and `ffconcat` lists are refused.

    Note: Image folders and animated WebP
        A local folder of numbered images is one video of 25 frames a second, so split a folder that holds
        many, as those of Cityscapes and nuScenes do. A cut-off image fails the whole folder.

        - The last number that varies in the names counts the frames. Gaps give a warning.
        - Names that are seconds, Unix times in milli-, micro- or nanoseconds, or dates with times give the
          frames' true times, if the usual step is from 2 ms to 10 s. `transcode --image-fps` overrides them.
        - Of several series, such as `img_` and `flow_x_`, the longest is read, and among equals the colour
          frames, with a warning.
        - JPEG and PNG are preferred. BMP, PGM, PPM, TIFF and WebP go through Pillow, which is slower, and
          must all have one size.

        An animated WebP has its frames' durations, or 100 ms where it states none. It is decoded from its
        start, so transcode it before training.

    Note: Decoding on a GPU
        **This has not been run on a GPU**: the tests use software decoders, and the kernel compiled for the
        CPU. It needs the `gpu` extra, FFmpeg's shared libraries and NVIDIA's video driver; in a container,
        put `video` in `NVIDIA_DRIVER_CAPABILITIES`. "cuda" is the GPU that is current at opening.

        Packets go to NVDEC through TorchCodec, with a decoder for each GOP, up to 8 at once. New decoders are
        slow to make, so a dataset of one codec and size reads best. One kernel crops, resizes, flips and
        converts on the caller's CUDA stream, and pixels differ from the CPU's by a few levels at most. H.264
        skips the pictures that nothing refers to. Without `sparse`, the other codecs decode everything from
        the keyframe, since skipping in them has not been compared on a GPU.

        These videos fall back to the CPU, and their tensors still arrive on the GPU:

        - Anything but 4:2:0 H.264, HEVC, AV1 and VP9, and what the driver says the board cannot decode.
        - Interlaced video, odd sizes, changing parameter sets, and files that the scan has to decode.
        - A codec, depth and size whose first video gives other samples on the GPU than on the CPU.
        - A video whose GPU decoder fails on the way.
    """
    options: dict[str, Any] = {"size": size, "crop": crop, "dtype": dtype, "threads": threads, "cache": cache}
    options.update(index_dir=index_dir, stream=stream, untagged_matrix=untagged_matrix, _index=_index)
    if not is_gpu(device):
        return Video(path, **options)
    from vidprep.device.video import TensorVideo

    return TensorVideo(path, device=str(device), fallback=fallback, sparse=sparse, **options)


def is_gpu(device: object) -> bool:
    kind, _, number = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdigit()):
        raise UsageError(f"device={device!r} is not valid", "give 'cpu', 'cuda' or 'cuda:N'")
    if kind == "cuda" and importlib.util.find_spec("torch") is None:
        raise DeviceError(f"device='{device}' gives torch tensors", "run `pip install torch`")
    return kind == "cuda"


def refuse_cache(cache: object) -> None:
    if cache:
        raise UsageError("cache= keeps frames in host memory, so it does not go with a GPU", "drop one")
