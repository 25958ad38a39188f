"""Quality as a model sees it: sizes at equal drift, and what drift says of a classifier."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import torch
from transformers import AutoModelForImageClassification

from benchmarks import curves
from benchmarks.clips import PLAIN_GOP_2, Clip
from benchmarks.curves import DINO, PSNR, RESNET
from benchmarks.layouts import frame_types
from benchmarks.timing import mean_and_range, print_table
from vidprep import api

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
        types = np.array(frame_types(path, layout))
        for kind in sorted(set(types)):
            parts = np.array_split(np.flatnonzero(types == kind), _FRAMES_OF_A_TYPE)
            numbers = tuple(int(each[len(each) // 3]) for each in parts if len(each))
            by_type[kind].append(fmean(curves.drifts(clip, path, DINO, numbers)))
    return ", ".join(f"{kind} {geometric_mean(each):.4f}" for kind, each in by_type.items())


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
