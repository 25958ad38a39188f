import argparse
import functools
import importlib
import importlib.metadata
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.clips import cut_clips
from vidprep.datasets.table import find_items
from vidprep.machine import usable_cpus

#: Each table's module and function, and what that takes. A module is imported only for its tables.
TABLES = {
    "training-job": ("training", "on_one_thread", ["clips", "fast profiles", "work", "effort", "chart"]),
    "training-floor": ("training", "above_the_floor", ["clips", "usual profile", "work", "effort"]),
    "training-threads": ("training", "on_two_threads", ["clips", "usual profile", "work", "effort"]),
    "training-loader": ("training", "through_a_loader", ["clips", "usual profile", "work", "effort"]),
    "kohakuclip": ("kohaku", "fixed_scale_crops", ["clips", "first profile", "work", "effort"]),
    "train-size": ("train_size", "against_full_size", ["videos", "kept", "work", "effort"]),
    "drift-sizes": ("quality", "sizes_at_equal_drift", ["clips", "profiles"]),
    "drift-defaults": ("quality", "at_default_crfs", ["clips", "profiles"]),
    "drift-classifier": ("quality", "against_a_classifier", ["clips"]),
    "layouts": ("layouts", "layouts", ["clips", "profiles", "effort"]),
    "same-file": ("reads", "same_file", ["clips", "effort"]),
    "start-to-end": ("reads", "start_to_end", ["clips", "effort"]),
    "hard-cases": ("reads", "hard_cases", ["clips", "videos", "work", "effort"]),
    "sound": ("sound", "frames_and_sound", ["videos", "kept", "effort"]),
    "transcode": ("commands", "transcoding", ["videos", "work"]),
    "scores": ("commands", "scoring", ["videos", "work"]),
    "index": ("commands", "indexing", ["videos", "work"]),
    "projection": ("projection", "projected_sizes", ["videos", "work"]),
    "many-files": ("scale", "many_files", ["work"]),
    "long-video": ("scale", "long_video", ["work"]),
    "clips": ("scale", "many_clips", ["work"]),
    "extract-rate": ("extraction", "at_a_rate", ["clips", "work"]),
    "extract-all": ("extraction", "every_frame", ["clips", "work"]),
    "extract-pipe": ("extraction", "to_a_pipe", ["clips", "work"]),
    "growth": ("growth", "worker_growth", ["work"]),
    "catalog": ("catalog", "million_rows", ["work"]),
    "shards": ("shards", "against_loose_files", ["clips", "work"]),
    "table": ("shards", "ten_million", ["work"]),
    "s3": ("stores", "from_a_store", ["clips"]),
    "ray": ("cluster", "against_local_jobs", ["clips", "work"]),
    "driver": ("driver", "alone", ["work"]),
    "diagnose": ("diagnosis", "staged_bottlenecks", ["work"]),
    "gpu": ("gpu", "on_a_gpu", ["videos", "work"]),
    "lerobot": ("robots", "cameras", ["clips", "kept", "effort"]),
}
GROUPS = {group: [each for each in TABLES if each.startswith(f"{group}-")] for group in ("training", "drift")}
#: Those of the manual that need no environment of their own. The rest run when they are named.
USUAL = (
    *GROUPS["training"],
    *GROUPS["drift"],
    "layouts",
    "train-size",
    "same-file",
    "start-to-end",
    "sound",
    "s3",
    "catalog",
)
PROFILES = ("train-compact", "train-short-gop", "train-hevc", "train-av1", "train-all-intra")
PEERS = ("av", "torchcodec", "torchvision", "decord", "opencv-python-headless", "video_reader-rs", "spdl_io")
PACKAGES = ("vidprep", *PEERS, "lerobot", "s3fs", "ray")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description="Measures vidprep beside its peers.")
    parser.add_argument("folder", help="of videos to measure on")
    parser.add_argument("--only", action="append", choices=[*GROUPS, *TABLES], help="can be repeated")
    parser.add_argument("--keep", metavar="DIR", help="keep the encoded clips here, for the next run")
    parser.add_argument("--clips", default="usual", help="usual, others, all, or names such as dog,juggle")
    parser.add_argument(
        "--profile",
        action="append",
        help="a name or a file, for layouts, training, drift and kohakuclip; can be repeated",
    )
    parser.add_argument("--effort", type=float, default=1, help="a factor on the samples of the read tables")
    parser.add_argument("--chart", metavar="FILE.png", help="have training-job draw the README's chart")
    arguments = parser.parse_args()
    sys.path.append(str(Path(__file__).resolve().parents[2]))  # for the servers in tests/

    versions = {each.name: each.version for each in importlib.metadata.distributions()}
    print(", ".join(f"{name} {versions[name]}" for name in PACKAGES if name in versions))
    print(
        f"{usable_cpus()} CPUs, load {os.getloadavg()[0]:.1f}. In brackets: the range over rounds, or clips."
    )
    videos = list(dict.fromkeys(Path(each.input.path) for each in find_items(arguments.folder)))
    with tempfile.TemporaryDirectory() as work:
        given = {
            "clips": functools.cache(
                lambda: cut_clips(videos, Path(arguments.keep or work), arguments.clips)
            ),
            "profiles": lambda: arguments.profile or PROFILES,
            "fast profiles": lambda: arguments.profile or PROFILES[:2],
            "first profile": lambda: (arguments.profile or PROFILES)[0],
            "usual profile": lambda: (arguments.profile or ["train-short-gop"])[0],
            "effort": lambda: arguments.effort,
            "chart": lambda: arguments.chart,
            "kept": lambda: Path(arguments.keep or work).absolute(),
            "videos": lambda: videos,
            "work": lambda: Path(tempfile.mkdtemp(dir=work)),
        }
        named = [table for each in arguments.only or () for table in GROUPS.get(each, [each])]
        for table in named or USUAL:
            module, function, takes = TABLES[table]
            getattr(importlib.import_module(f"benchmarks.{module}"), function)(*(given[e]() for e in takes))


if __name__ == "__main__":
    main()
