"""The files that are read: short pieces of the footage, encoded in each layout."""

import contextlib
import functools
import math
import subprocess
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from vidprep import api
from vidprep.batch.cpus import usable_cpus
from vidprep.index.scan import scan_fully
from vidprep.index.store import embed_index
from vidprep.storage.source import open_source

FRAMES = 132
MOST_LINES = 360
#: Those of the public footage that are measured. In another folder, every video is.
USUAL_CLIPS = ("bedroom", "bikes_cuts", "bunny_animation", "cars_static", "dog", "juggle")
RECIPES = {
    "x264 -g 2": ("-c:v", "libx264", "-g", "2", "-crf", "27"),
    "x264 default": ("-c:v", "libx264"),
}
BASELINE = "x264 -g 2"

_STREAM_COPY = ("-c", "copy", "-movflags", "+faststart")
_PSNR_TOLERANCE_DB = 0.05
_DB_PER_CRF = 0.55


@dataclass(frozen=True)
class Clip:
    reference: Path  # uncompressed

    def encoded(self, layout: str) -> Path:
        """By a recipe; or by a profile, at a CRF that gives no less than the baseline's PSNR."""
        return _by_recipe(self, layout) if layout in RECIPES else _at_equal_psnr(self, layout)

    def looped(self, layout: str, seconds: int) -> Path:
        """Repeated by stream copy, with its header in front. A profile's file gets its index, as ever."""
        short = self.encoded(layout)
        path = self.reference.with_name(f"{layout}, {seconds} s, {zlib.crc32(short.read_bytes()):08x}.mp4")
        if not path.exists():
            partial = path.with_name("partial.mp4")
            with av.open(str(short)) as container:
                repeats = math.ceil(seconds * av.time_base / container.duration)
            ffmpeg("-stream_loop", str(repeats - 1), "-i", str(short), *_STREAM_COPY, str(partial))
            if layout not in RECIPES:
                with contextlib.closing(open_source(partial)) as source:
                    embed_index(scan_fully(source), source)
            partial.rename(path)
        return path

    def psnr(self, path: Path) -> float:
        """Of the luma, from the mean squared error of all frames."""
        pairs = zip(_luma(self.reference), _luma(path), strict=True)
        return 10 * math.log10(255**2 / np.mean([np.mean(np.square(a - b)) for a, b in pairs]))


def cut_clips(videos: list[Path], work: Path) -> list[Clip]:
    usual = [each for each in videos if each.stem in USUAL_CLIPS]
    clips = []
    for number, video in enumerate(usual if len(usual) == len(USUAL_CLIPS) else videos):
        reference = work / f"{number}" / "clip.y4m"
        reference.parent.mkdir(parents=True, exist_ok=True)
        scale = f"scale=-2:'2*trunc(min({MOST_LINES},ih)/2)',setsar=1,format=yuv420p"
        ffmpeg("-i", f"file:{video}", "-frames:v", str(FRAMES), "-vf", scale, str(reference))
        clips.append(Clip(reference))
    return clips


def encode_ahead(clips: Sequence[Clip], layouts: Sequence[str]) -> None:
    """Several clips at once, which only saves waiting."""
    with ThreadPoolExecutor(usable_cpus()) as pool:
        list(pool.map(lambda clip: [clip.encoded(each) for each in layouts], clips))


@functools.cache
def _by_recipe(clip: Clip, recipe: str) -> Path:
    path = clip.reference.with_name(f"{recipe}.mp4")
    ffmpeg("-i", str(clip.reference), *RECIPES[recipe], str(path))
    api.index(path)
    return path


@functools.cache
def _at_equal_psnr(clip: Clip, profile: str) -> Path:
    target = clip.psnr(clip.encoded(BASELINE))
    settings = api.load_profile(profile)
    digits, slope = (0, _DB_PER_CRF / 2) if settings.codec == "av1" else (2, _DB_PER_CRF)
    tried: dict[float, tuple[float, Path]] = {}
    crf = float(settings.crf or 0)
    while crf not in tried:
        folder = clip.reference.with_name(f"{profile}-{crf}")
        (result,) = api.transcode(clip.reference, folder, profile=profile, overrides={"crf": crf})
        if result.error:
            raise SystemExit(result.error)
        excess = clip.psnr(Path(result.output or "")) - target
        tried[crf] = excess, Path(result.output or "")
        if 0 <= excess <= _PSNR_TOLERANCE_DB or (len(tried) >= 6 and excess >= 0):
            break
        step = math.floor((excess - _PSNR_TOLERANCE_DB / 2) / slope * 10**digits) / 10**digits
        crf = round(min(max(crf + step, 1), 63 if settings.codec == "av1" else 51), digits)
    return min(each for each in tried.values() if each[0] >= 0)[1]


def _luma(path: Path) -> list[np.ndarray]:
    with av.open(str(path)) as container:
        return [each.to_ndarray()[: each.height].astype(np.float32) for each in container.decode(video=0)]


def ffmpeg(*arguments: str) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-y", "-v", "error", *arguments], check=True)
