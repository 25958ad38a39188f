"""Quality as a model sees it: sizes at equal drift, and what drift says of a classifier."""

import bisect
import contextlib
import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, geometric_mean

import av
import numpy as np
import torch
from transformers import AutoModelForImageClassification

import vidprep
from benchmarks import curves
from benchmarks.clips import PLAIN_GOP_2, Clip
from benchmarks.curves import DINO, PSNR, RESNET
from benchmarks.timing import mean_and_range, print_table
from vidprep import api
from vidprep.index.base import REFERENCED
from vidprep.index.scan import scan_fully
from vidprep.storage.source import open_source

#: With and without adaptive quantisation, on which PSNR and drift disagree.
_CLASSIFIED_LAYOUTS = (
    "train-compact",
    str(Path(__file__).parents[2] / "profiles/earlier/train-compact.1.yaml"),
)
_CLASSIFIED_CRFS = (22, 26, 30, 34)
_CLASSIFIED_FRAME_STEP = 5
_IMAGENET_MEAN, _IMAGENET_STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
_FRAMES_OF_A_TYPE = 3


def sizes_at_equal_drift(clips: Sequence[Clip], profiles: Sequence[str]) -> None:
    rivals = {each: each.encoded(PLAIN_GOP_2) for each in clips}

    def row(profile: str) -> list[str]:
        sizes, psnr, crf = curves.against(rivals, profile, DINO)
        others = (mean_and_range(curves.against(rivals, profile, each)[0]) for each in (RESNET, PSNR))
        return [Path(profile).stem, mean_and_range(sizes, 3), f"{crf:.1f}", f"{psnr:.1f}", *others]

    _, psnr, drift = curves.describe(rivals)
    print_table(
        f"Size against {PLAIN_GOP_2}, which has a {DINO} drift of {drift} and a PSNR of {psnr} dB",
        [
            "profile",
            f"at its {DINO} drift",
            "median CRF",
            "PSNR there",
            f"at its {RESNET} drift",
            "at its PSNR",
        ],
        map(row, profiles),
    )


def at_default_crfs(clips: Sequence[Clip], profiles: Sequence[str]) -> None:
    def row(profile: str) -> list[str]:
        crf = api.load_profile(profile).crf
        files = {each: curves.file_at(each, profile, crf) for each in clips}
        return [Path(profile).stem, f"{crf:g}", *curves.describe(files), _drift_by_type(files, profile)]

    print_table(
        f"Each profile at its own CRF. Size is against {PLAIN_GOP_2}",
        ["profile", "CRF", *curves.HEADINGS, "drift by frame type"],
        map(row, profiles),
    )


def against_a_classifier(clips: Sequence[Clip]) -> None:
    """The classifier is another model than the one whose drift is taken."""
    rows = []
    for layout in _CLASSIFIED_LAYOUTS:
        for crf in _CLASSIFIED_CRFS:
            files = {each: curves.file_at(each, layout, crf) for each in clips}
            changed = np.concatenate([_top_1(path) != _top_1(each.reference) for each, path in files.items()])
            rows.append([Path(layout).stem, str(crf), *curves.describe(files), f"{100 * changed.mean():.1f}"])
    print_table(
        f"How often {RESNET}'s top-1 class is not the one for the source, in {len(changed)} frames. "
        f"Size is against {PLAIN_GOP_2}",
        ["profile", "CRF", *curves.HEADINGS, "answers changed, %"],
        rows,
    )


def _drift_by_type(files: dict[Clip, Path], layout: str) -> str:
    by_type = defaultdict(list)
    for clip, path in files.items():
        types = np.array(_frame_types(path, layout))
        for kind in sorted(set(types)):
            parts = np.array_split(np.flatnonzero(types == kind), _FRAMES_OF_A_TYPE)
            numbers = tuple(int(each[len(each) // 3]) for each in parts if len(each))
            by_type[kind].append(fmean(curves.drifts(clip, path, DINO, numbers)))
    return ", ".join(f"{kind} {geometric_mean(each):.4f}" for kind, each in by_type.items())


def _frame_types(path: Path, layout: str) -> list[str]:
    with vidprep.open(path) as video:
        if video.codec == "av1":
            run = api.load_profile(layout).b_frames + 1
            keyframes = video.keyframes
            places = (each - keyframes[bisect.bisect(keyframes, each) - 1] for each in range(len(video)))
            return [f"layer {_layer(each, run)}" if each else "I" for each in places]
    with av.open(str(path)) as container:
        types = [av.video.frame.PictureType(each.pict_type).name for each in container.decode(video=0)]
    with contextlib.closing(open_source(path)) as source:
        index = scan_fully(source)
        flags = [index.picture(index.frame(number).position).flags for number in range(len(types))]
    return [
        kind if kind != "B" else "referenced B" if each & REFERENCED else "unreferenced B"
        for kind, each in zip(types, flags, strict=True)
    ]


def _layer(place: int, run: int) -> int:
    """Of the frame so far into its GOP, in pyramids of `run` frames: 0 ends one, and 1 is its middle."""
    return max(0, run.bit_length() - (place & -place).bit_length())


@functools.cache
def _top_1(path: Path) -> np.ndarray:
    @torch.inference_mode()
    def classify() -> list[float]:
        frames = np.stack(curves.model_inputs(path, slice(None, None, _CLASSIFIED_FRAME_STEP)))
        pixels = (torch.from_numpy(frames).permute(0, 3, 1, 2) / 255 - _IMAGENET_MEAN) / _IMAGENET_STD
        return torch.cat([_classifier()(each).logits.argmax(-1) for each in pixels.split(4)]).tolist()

    return np.array(
        curves.kept(path, f"top-1 of {curves.MODELS[RESNET]}, step {_CLASSIFIED_FRAME_STEP}", classify)
    )


@functools.cache
def _classifier() -> torch.nn.Module:
    return AutoModelForImageClassification.from_pretrained(curves.MODELS[RESNET]).eval()
