"""Generated videos whose pictures say which frame they are, and which way up.

The top quarter of a picture is its number as a bar code: one row of cells, lowest bit on the left, above
the same row inverted. A red mark sits in the bottom left corner. The rest is a texture that drifts, so a
picture decoded from the wrong references differs from the right one.
"""

import functools
import os
import subprocess
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import imageio_ffmpeg
import numpy as np
import pytest

BITS = 10  # frame numbers wrap at 1024
UNREADABLE = -1
PATCHES = ((200, 40, 40), (40, 200, 40), (40, 40, 200), (40, 40, 40))
SHARED_MEDIA = Path(__file__).resolve().parents[2] / "shared" / "media"

_LENIENT = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_QUIET = {**os.environ, "SVT_LOG": "1"}


def ffmpeg(*args: object, stdin: bytes = b"") -> bytes:
    """Runs imageio-ffmpeg's FFmpeg and returns its stdout."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-y", "-filter_threads", "1", *map(str, args)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300, env=_QUIET)
    assert done.returncode == 0, f"{command}\n{done.stderr[:2000].decode(errors='replace')}"
    return done.stdout


def make_clip(
    path: Path,
    *output_args: object,
    frames: int = 50,
    size: tuple[int, int] = (160, 120),
    rate: int | str | Fraction = 25,
    first: int = 0,
) -> Path:
    """Encodes pictures numbered from `first`: with x264 in yuv420p, unless `output_args` say otherwise.

    `output_args` may start with further inputs, such as `"-f", "lavfi", "-i", "sine=d=2"`.
    """
    return encode(path, draw(range(first, first + frames), size), *output_args, rate=rate)


def make_patches(
    path: Path, *output_args: object, frames: int = 5, size: tuple[int, int] = (160, 120)
) -> Path:
    """Encodes the four `PATCHES` side by side, almost losslessly. Choose the matrix with a `scale` filter."""
    width, height = size
    row = np.array(PATCHES, np.uint8)[np.arange(width) * len(PATCHES) // width]
    quality = () if "-c:v" in output_args else ("-crf", 4)
    return encode(path, np.broadcast_to(row, (frames, height, width, 3)), *quality, *output_args)


def encode(path: Path, pictures: np.ndarray, *output_args: object, rate: int | str | Fraction = 25) -> Path:
    """Encodes an N x H x W x 3 array of uint8."""
    args = [str(each) for each in output_args]
    split = max((place + 2 for place, each in enumerate(args) if each == "-i"), default=0)
    defaults = ["-threads", "1"]
    if "-c:v" not in args:
        defaults += ["-c:v", "libx264", "-preset", "veryfast"]
    if "-pix_fmt" not in args and not any("format=" in each for each in args):
        defaults += ["-pix_fmt", "yuv420p"]
    _, height, width, _ = pictures.shape
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", rate, "-i", "pipe:0"]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    ffmpeg(*source, *args[:split], *defaults, *args[split:], f"file:{path}", stdin=pictures.tobytes())
    return Path(path)


def draw(numbers: Iterable[int], size: tuple[int, int] = (160, 120)) -> np.ndarray:
    """The pictures with these numbers, as an N x H x W x 3 array."""
    width, height = size
    cell_of_column = np.arange(width) * BITS // width
    pictures = []
    for number in numbers:
        picture = np.roll(_texture(width, height), (number, 2 * number), axis=(0, 1))
        # A second motion, so that no single vector predicts the picture.
        band = np.s_[height // 2 : height * 5 // 8]
        picture[band] = np.roll(picture[band], -5 * number, axis=1)
        bars = ((number >> cell_of_column & 1) * 255)[:, None]
        picture[: height // 8] = bars
        picture[height // 8 : height // 4] = 255 - bars
        picture[height - height // 4 :, : width // 4] = (230, 20, 20)
        pictures.append(picture)
    return np.stack(pictures)


def numbers_in(frames: Iterable[np.ndarray]) -> list[int]:
    """The number that each upright H x W x 3 frame shows, or `UNREADABLE`. Any size and dtype will do."""
    numbers = []
    for frame in frames:
        grey = _as_levels(frame).mean(axis=2)
        height, width = grey.shape
        columns = (2 * np.arange(BITS) + 1) * width // (2 * BITS)
        contrast = grey[height // 16, columns] - grey[3 * height // 16, columns]
        readable = np.abs(contrast).min() > 64
        numbers.append(int((contrast > 0) @ (1 << np.arange(BITS))) if readable else UNREADABLE)
    return numbers


def marked_corner(frame: np.ndarray) -> str:
    """Where the red mark is: "bottom left" in a picture that was neither turned nor mirrored."""
    levels = _as_levels(frame)
    height, width, _ = levels.shape
    redness = levels[..., 0] - levels[..., 1:].max(axis=2)
    rows = {"top": height // 8, "bottom": height - 1 - height // 8}
    columns = {"left": width // 8, "right": width - 1 - width // 8}
    return max(
        (redness[y, x], f"{row} {column}") for row, y in rows.items() for column, x in columns.items()
    )[1]


def patch_colours(frame: np.ndarray) -> np.ndarray:
    """The colours at the centres of the four patches, from 0 to 255, to compare with `PATCHES`."""
    height, width, _ = frame.shape
    return _as_levels(frame)[height // 2, (2 * np.arange(4) + 1) * width // 8]


def linear_frames(path: Path, stream: int | None = None) -> Iterator[av.VideoFrame]:
    """PyAV's frames from start to end, with no vidprep code involved."""
    with open(path, "rb") as file, av.open(file, **_LENIENT) as container:
        video = container.streams.best("video") if stream is None else container.streams[stream]
        video.codec_context.thread_count = 1
        for packet in container.demux(video):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                continue


def linear_decode(path: Path, stream: int | None = None) -> list[np.ndarray]:
    """Every frame as RGB, as it is stored: not turned, mirrored or cropped."""
    scaler = av.video.reformatter.VideoReformatter()
    one_thread = {} if av.__version__.startswith("15.") else {"threads": 1}
    return [
        scaler.reformat(frame, format="rgb24", **one_thread).to_ndarray()
        for frame in linear_frames(path, stream)
    ]


def ffmpeg_decode(path: Path, size: tuple[int, int], *output_args: object) -> np.ndarray:
    """Every frame as the ffmpeg command displays it, which must be at `size`."""
    raw = ffmpeg(
        "-i",
        f"file:{path}",
        "-fps_mode",
        "passthrough",
        *output_args,
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-",
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, size[1], size[0], 3)


def shared_videos(folder: str) -> list[object]:
    """Parameters for a test over the public files in `folder`; one skipped case where they are absent."""
    paths = sorted((SHARED_MEDIA / folder).glob("*"))
    absent = pytest.param(None, id=folder, marks=pytest.mark.skip(reason=f"needs ../shared/media/{folder}"))
    return [pytest.param(path, id=path.name) for path in paths] or [absent]


def _as_levels(frame: np.ndarray) -> np.ndarray:
    frame = np.asarray(frame)
    white = 1 if frame.dtype.kind == "f" else np.iinfo(frame.dtype).max
    return frame.astype(np.float32) * (255 / white)


@functools.cache
def _texture(width: int, height: int) -> np.ndarray:
    """Soft blobs with some grain. They wrap round, and are never as red as the mark."""
    random = np.random.default_rng(0)
    y, x = np.mgrid[:height, :width] * (2 * np.pi / np.array([height, width]))[:, None, None]
    texture = np.full((height, width, 3), 128.0) + random.normal(0, 3, (height, width, 1))
    for across, down in random.integers(-7, 8, (8, 2)):
        wave = np.sin(across * x + down * y + random.uniform(0, 7))
        texture += wave[..., None] * (12 + random.uniform(-5, 5, 3))
    return texture.clip(0, 255).astype(np.uint8)


def clip_with_black_frames(path, *frames):
    """24 grey frames of raw video, but for these. Frames 2 to 6 lie where the fingerprint does not look."""
    pictures = [bytes([16 if each in frames else 200]) * 64 * 48 + b"\x80" * 32 * 48 for each in range(24)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"FRAME\n".join([b"YUV4MPEG2 W64 H48 F25:1 Ip A1:1 C420jpeg\n", *pictures]))
    return path
