"""The files that are read: short pieces of the footage, encoded in each layout.

Each file is named after a digest of its settings, so a folder that is kept is never encoded twice.
"""

import contextlib
import functools
import math
import os
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vidprep import api
from vidprep.encode.encoders import encoder_for
from vidprep.index.lookup import embed_index, save_index
from vidprep.index.scan import scan_fully
from vidprep.machine import usable_cpus
from vidprep.storage.source import open_source

FRAMES = 132
MOST_LINES = 360
#: Those of the public footage that are measured. In another folder, every video is.
USUAL_CLIPS = ("bedroom", "bikes_cuts", "bunny_animation", "cars_static", "dog", "juggle")
BASELINE = "fast -g 2"  # x264 without the tools that slow decoding most
_FAST_GOP_2 = "keyint=2:scenecut=0:psy=0:cabac=0:no-deblock=1:weightp=0"
PLAIN_GOP_2 = "x264 -g 2 -crf 27"
RECIPES = {
    BASELINE: ("-c:v", "libx264", "-crf", "27", "-x264-params", _FAST_GOP_2),
    PLAIN_GOP_2: ("-c:v", "libx264", "-g", "2", "-crf", "27"),
    "x264 default": ("-c:v", "libx264"),
    "x265 default": ("-c:v", "libx265", "-x265-params", "log-level=error"),
    "SVT-AV1 default": ("-c:v", "libsvtav1"),
}
_STREAM_COPY = ("-c", "copy", "-movflags", "+faststart")


@dataclass(frozen=True)
class Clip:
    name: str
    reference: Path  # uncompressed

    def encoded(self, layout: str) -> Path:
        """By a recipe; or by a profile, at a CRF that gives the drift of plain `-g 2`."""
        if layout in RECIPES:
            return _by_recipe(self, layout)
        from benchmarks import curves  # which is built on this module

        return curves.matching_file(self, layout, self.encoded(PLAIN_GOP_2), curves.DINO)

    def looped(self, layout: str, seconds: int) -> Path:
        """Repeated by stream copy, with its header in front. A profile's file gets its index, as ever."""
        short = self.encoded(layout)
        path = self.reference.with_name(f"{layout}, {seconds} s, {zlib.crc32(short.read_bytes()):08x}.mp4")
        if not path.exists():
            with av.open(str(short)) as container:
                repeats = math.ceil(seconds * av.time_base / container.duration)
            with writing(path) as partial:
                ffmpeg("-stream_loop", str(repeats - 1), "-i", str(short), *_STREAM_COPY, str(partial))
                if layout not in RECIPES:
                    with contextlib.closing(open_source(partial)) as source:
                        embed_index(scan_fully(source), source)
        return path

    def unindexed(self, recipe: str) -> Path:
        """A copy, beside which no index lies."""
        indexed = self.encoded(recipe)
        return Path(shutil.copyfile(indexed, indexed.with_stem(f"{indexed.stem}, no index")))

    def errors(self, path: Path) -> np.ndarray:
        """The mean squared error of each frame's luma."""
        pairs = zip(_luma(self.reference), _luma(path), strict=True)
        return np.array([np.mean(np.square(a - b)) for a, b in pairs])


def psnr(errors: np.ndarray) -> float:
    """From the mean squared error of all these frames."""
    return 10 * math.log10(255**2 / max(float(np.mean(errors)), 1e-6))


def choose_videos(videos: list[Path], choice: str) -> list[Path]:
    """`choice` is "usual", "others", "all", or names without extension, separated by commas."""
    usual = [each for each in videos if each.stem in USUAL_CLIPS]
    usual = usual if len(usual) == len(USUAL_CLIPS) else videos
    groups = {"usual": usual, "others": [each for each in videos if each not in usual], "all": videos}
    chosen = groups.get(choice, [each for each in videos if each.stem in choice.split(",")])
    if not chosen or (choice not in groups and set(choice.split(",")) - {each.stem for each in chosen}):
        raise SystemExit(f"--clips {choice} does not fit; choose from {', '.join(e.stem for e in videos)}")
    return chosen


def cut_clips(videos: list[Path], work: Path, choice: str = "usual") -> list[Clip]:
    scale = f"scale=-2:'2*trunc(min({MOST_LINES},ih)/2)',setsar=1,format=yuv420p"
    clips = []
    for video in choose_videos(videos, choice):
        with video.open("rb") as file:
            key = digest(video.stat().st_size, file.read(2**16), FRAMES, scale)
        reference = work / f"{video.stem}-{key}" / "clip.y4m"
        if not reference.exists():
            with writing(reference) as partial:
                ffmpeg("-i", f"file:{video}", "-frames:v", str(FRAMES), "-vf", scale, str(partial))
        clips.append(Clip(video.stem, reference))
    return clips


def encode_ahead(clips: Sequence[Clip], layouts: Sequence[str]) -> None:
    """Several clips at once, which only saves waiting."""
    with ThreadPoolExecutor(usable_cpus()) as pool:
        list(pool.map(lambda clip: [clip.encoded(each) for each in layouts], clips))


def index_afresh(path: Path) -> None:
    """A kept index may be that of an earlier vidprep."""
    with contextlib.closing(open_source(path)) as source:
        save_index(scan_fully(source), source)


@functools.cache
def _by_recipe(clip: Clip, recipe: str) -> Path:
    path = clip.reference.with_name(f"{recipe}, {digest(RECIPES[recipe])}.mp4")
    if not path.exists():
        with writing(path) as partial:
            ffmpeg("-i", str(clip.reference), *RECIPES[recipe], str(partial))
    index_afresh(path)
    return path


def settings_but_crf(layout: str) -> tuple[object, ...]:
    profile = api.load_profile(layout).model_copy(update={"crf": 1})
    return profile.settings(), encoder_for(profile).options(profile, Fraction(25), 1)


def encode_at(clip: Clip, layout: str, crf: float, folder: Path) -> Path:
    (result,) = api.transcode(clip.reference, folder, profile=layout, overrides={"crf": crf})
    if result.error:
        raise SystemExit(result.error)
    return Path(result.output or "")


def _luma(path: Path) -> Iterator[np.ndarray]:
    with av.open(str(path)) as container:
        for each in container.decode(video=0):
            yield each.to_ndarray()[: each.height].astype(np.float32)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    """So that an interrupted run leaves nothing that the next would take for whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).rename(path)


def digest(*settings: object) -> str:
    return f"{zlib.crc32(repr((_ffmpeg_version(), settings)).encode()):08x}"


@functools.cache
def _ffmpeg_version() -> bytes:
    programs = filter(None, ("ffmpeg", os.environ.get("VIDPREP_FFMPEG")))
    return b"".join(subprocess.check_output([each, "-version"]).splitlines()[0] for each in programs)


def ffmpeg(*arguments: str) -> None:
    quiet = {**os.environ, "SVT_LOG": "1"}  # SVT-AV1 ignores -v
    subprocess.run(["ffmpeg", "-nostdin", "-y", "-v", "error", *arguments], check=True, env=quiet)
