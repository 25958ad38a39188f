"""Frames and their sound from a ten-minute file that is opened for each sample, against TorchCodec."""

import random
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torchcodec.decoders import AudioDecoder, VideoDecoder

import vidprep
from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from vidprep import api

SECONDS, WINDOW_SECONDS, FRAMES, RATE, FPS = 600, 4, 16, 16000, 30
SAMPLES = 8

_PIECE_SECONDS = 10  # is encoded, and then repeated
_PICTURE = ("-vf", f"fps={FPS},scale=-2:360", "-pix_fmt", "yuv420p")

torch.set_num_threads(1)


def frames_and_sound(videos: Sequence[Path], kept: Path, effort: float) -> None:
    source = max(videos, key=_loudness)
    rows = []
    for name, path in _files(source, kept / f"sound-{source.stem}").items():
        rivals: dict[str, Callable[[int], tuple]] = {
            "vidprep": lambda first, path=path: _by_vidprep(path, first),
            "TorchCodec": lambda first, path=path: _by_torchcodec(path, first),
        }
        rng, count = random.Random(0), max(1, round(SAMPLES * effort))
        _require_same(*(read(1000) for read in rivals.values()))
        firsts = [
            [rng.randrange((SECONDS - 2 * WINDOW_SECONDS) * FPS) for _ in range(count)] for _ in range(ROUNDS)
        ]
        rounds = [take_turns(rivals, each, clock=time.process_time) for each in firsts]
        times = [spread((1000 * each[rival] for each in rounds), 1) for rival in rivals]
        rows.append([name, *times, spread(each["TorchCodec"] / each["vidprep"] for each in rounds)])
    title = (
        f"{FRAMES} frames at 360p and their {WINDOW_SECONDS} s of sound as 16 kHz mono, from {source.name}"
    )
    print_table(title, ["file", "vidprep, CPU ms", "TorchCodec, CPU ms", "speed"], rows)


def _frame_numbers(first: int) -> list[int]:
    return [first + each * WINDOW_SECONDS * FPS // FRAMES for each in range(FRAMES)]


def _by_vidprep(path: Path, first: int) -> tuple[np.ndarray, np.ndarray]:
    with vidprep.open(path) as video:
        start = video.times_of([first])[0]
        frames = video.get_batch(_frame_numbers(first))
        return frames, video.get_audio(start, start + WINDOW_SECONDS, rate=RATE, channels=1)


def _by_torchcodec(path: Path, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Approximate seeking is its fastest: the exact mode reads the whole file when it opens."""
    decoder = VideoDecoder(path, seek_mode="approximate", dimension_order="NHWC", num_ffmpeg_threads=1)
    frames = decoder.get_frames_at(_frame_numbers(first))
    start = float(frames.pts_seconds[0])
    sound = AudioDecoder(path, sample_rate=RATE, num_channels=1)
    return frames.data.numpy(), sound.get_samples_played_in_range(start, start + WINDOW_SECONDS).data.numpy()


def _require_same(ours: tuple, theirs: tuple) -> None:
    count = min(ours[1].shape[1], theirs[1].shape[1])
    likeness = np.corrcoef(ours[1][0, :count], theirs[1][0, :count])[0, 1]  # they mix at different levels
    error = np.abs(ours[0].astype(np.int16) - theirs[0]).mean()
    if error > 2 or count < WINDOW_SECONDS * RATE - 2 or not likeness > 0.95:
        raise SystemExit(
            f"the readers disagree: pixels by {error:.1f}, and sound correlates at {likeness:.2f}"
        )


def _loudness(path: Path) -> float:
    """Some footage has a silent track, which is unusually cheap to decode."""
    with vidprep.open(path) as video:
        return float(video.get_audio(0, WINDOW_SECONDS, missing="silence").std())


def _files(source: Path, folder: Path) -> dict[str, Path]:
    """Only a piece is encoded, and then copied again and again. The sound is encoded in one go."""
    folder.mkdir(parents=True, exist_ok=True)
    plain, prepared = folder / "plain.mp4", folder / "prepared" / "plain.mp4"
    if not prepared.exists():
        _ffmpeg("-stream_loop", -1, "-i", source, "-t", _PIECE_SECONDS, *_PICTURE, "-an", plain)
        api.transcode(plain, prepared.parent, jobs=1)
    files = {}
    for name, piece, rate, channels in (
        ("train-audio", prepared, RATE, 1),
        ("train-short-gop, AAC at 48 kHz stereo", prepared, 48000, 2),
        ("x264's defaults, AAC at 48 kHz stereo, indexed", plain, 48000, 2),
    ):
        sound = folder / f"{rate}.m4a"
        if not sound.exists():
            coding = ("-ar", rate, "-ac", channels, "-aac_coder", "fast")
            _ffmpeg("-stream_loop", -1, "-i", source, "-vn", "-t", SECONDS, *coding, sound)
        files[name] = path = folder / f"{len(files)}.mp4"
        if not path.exists():
            copying = ("-t", SECONDS, "-c", "copy", "-movflags", "+faststart")
            _ffmpeg("-stream_loop", -1, "-i", piece, "-i", sound, *copying, path)
    api.index(list(files.values()), jobs=1)
    return files


def _ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)], check=True)
