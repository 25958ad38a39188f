"""`gpus --test`: compares a GPU's reads with the CPU's, for each training profile."""

import random
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vidprep.aliases import renamed
from vidprep.device.opening import is_gpu
from vidprep.encode.files import encode_file
from vidprep.encode.library import load_profile, training_names
from vidprep.errors import DeviceError, EncodeError, UsageError
from vidprep.phases import phase
from vidprep.read.patterns import parse_pattern
from vidprep.read.video import Video

_FRAMES = 68  # two of the longest GOP
_READERS = 8
_CLIPS_A_READER = 8
_ROUNDING = 4  # levels; the CPU converts to RGB in 16-bit integers, and the GPU in floats


@dataclass(frozen=True, slots=True)
class GpuTestResult:
    """Whether a GPU gives the CPU's frames for a profile, and how fast: by default and with `sparse=True`."""

    profile: str  # the name of the profile that encoded the clip
    error: str | None = None  # why the GPU does not read it
    default_matches: bool | None = None  # whether default reads gave the CPU's frames
    sparse_matches: bool | None = None  # the same with `sparse=True`
    default_fps: float | None = None  # frames returned, for clip:8x4
    sparse_fps: float | None = None  # the same with `sparse=True`


@renamed(profiles="profile")
def try_gpu(
    device: str = "cuda",
    *,
    profile: str | Sequence[str] = (),
    size: tuple[int, int] = (1920, 1080),
    on_result: Callable[[GpuTestResult], None] | None = None,
) -> list[GpuTestResult]:
    """Compares a GPU's frames with the CPU's, with and without skipping pictures, and times its reads.

    It reads every frame by itself and in clips. As `vidprep gpus --test`, it exits with 1 if a read without
    `sparse` differs, or if no profile is read. It has not been run on a GPU.

    Args:
        device: "cuda" or "cuda:N".
        profile: What to encode a generated clip with. By default, every training profile.
        size: That clip's width and height.
        on_result: Gets each result as it comes.

    Returns:
        A result for each profile.

    Raises:
        DeviceError: There is no usable GPU.
    """
    if not is_gpu(device):
        raise UsageError(f"{device} is no GPU, so there is nothing to compare", "give cuda or cuda:N")
    from vidprep.device import engines

    engines.engines_of(device)  # a missing driver is an error before any encoding
    results: list[GpuTestResult] = []
    with tempfile.TemporaryDirectory(prefix="vidprep-") as scratch:
        source = _generate(Path(scratch, "clip.y4m"), *size)
        names = [profile] if isinstance(profile, str) else profile
        for name in names or training_names():
            settings = load_profile(name)
            output = Path(scratch, f"{len(results)}.{settings.container}")
            try:
                with phase(f"Trying {name}"):
                    encode_file(str(source), output, settings)
                    results.append(_examine(name, str(output), device))
            except (DeviceError, EncodeError) as error:
                results.append(GpuTestResult(name, error.cause))
            if on_result:
                on_result(results[-1])
    return results


def _examine(name: str, path: str, device: str) -> GpuTestResult:
    from vidprep.device.video import TensorVideo, matches_cpu

    def opened(sparse: bool) -> TensorVideo:
        return TensorVideo(path, device=device, fallback=False, sparse=sparse)

    rng, clip = random.Random(0), parse_pattern("clip:8x4")
    clips = [clip.sample(_FRAMES, 0, rng) for _ in range(_CLIPS_A_READER)]

    def matches(sparse: bool) -> bool:
        requests = [*([each] for each in rng.sample(range(_FRAMES), _FRAMES)), *clips]
        with opened(sparse) as video, Video(path) as reference:
            errors = video.get_batch(clips[0]).cpu().numpy().astype(np.int16) - reference.get_batch(clips[0])
            is_converted = bool(np.abs(errors).max() <= _ROUNDING)
            return is_converted and all(matches_cpu(video, each) for each in requests)

    def frames_a_second(sparse: bool) -> float:
        def read(video: Any) -> None:
            batches = [video.get_batch(each)[:, 0, 0].clone() for each in clips]
            batches[-1].cpu()  # waits for the device

        videos = [opened(sparse) for _ in range(_READERS)]
        with ThreadPoolExecutor(_READERS) as pool:
            list(pool.map(lambda video: video.get_batch(clips[0]), videos))  # starts the decoders
            began = time.perf_counter()
            list(pool.map(read, videos))
            return _READERS * sum(map(len, clips)) / (time.perf_counter() - began)

    default = matches(False), frames_a_second(False)
    try:
        sparse = matches(True), frames_a_second(True)
    except DeviceError:
        return GpuTestResult(name, None, default[0], False, default[1])
    return GpuTestResult(name, None, default[0], sparse[0], default[1], sparse[1])


def _generate(path: Path, width: int, height: int) -> Path:
    """Blocks of colour in two motions, so that a picture made from the wrong references differs."""
    rng = np.random.default_rng(0)
    coarse = rng.integers(40, 216, (3, height // 16 + 1, width // 16 + 1), np.uint8)
    planes = coarse.repeat(16, 1).repeat(16, 2)[:, :height, :width]
    with path.open("wb") as file:
        file.write(f"YUV4MPEG2 W{width} H{height} F30:1 C420mpeg2\n".encode())
        for number in range(_FRAMES):
            moved = np.roll(planes, (number, 3 * number), (1, 2))
            moved[:, height // 2 :] = np.roll(moved[:, height // 2 :], -7 * number, 2)
            file.write(b"FRAME\n" + moved[0].tobytes() + moved[1:, ::2, ::2].tobytes())
    return path
