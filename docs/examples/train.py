"""Trains a small video classifier with a usual recipe. Stop it at any time, and it resumes exactly.

    python train.py                # on generated clips, which it writes into ./moving-texture
    python train.py prepared/      # on your videos, with labels and the subsets train and val

It needs no GPU, and uses one if there is one.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn

import vidprep
from vidprep.torch import VideoDataset, loader, normalize

PATTERN = "clip:8@8fps"
CHECKPOINT_STEPS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", help="a folder, manifest or URL")
    parser.add_argument("--size", type=int, default=32, help="the side of the crops")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--stop-at", type=int, metavar="STEP", help="save and stop after this step")
    args = parser.parse_args()
    data = args.data or generate(Path("moving-texture"))
    device = "cuda" if torch.cuda.is_available() else "cpu"

    options = {"size": args.size, "clips": 8}
    train = VideoDataset(data, PATTERN, subset="train", scale=(0.3, 1.0), flip=True, **options)
    val = VideoDataset(data, PATTERN, subset="val", train=False, **options)
    training = loader(train, 16, weights="balanced", device=device, batch_transform=augment)
    validation = loader(val, 32, device=device)

    torch.manual_seed(0)
    model = make_model(len(train.classes)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    stateful = {"model": model, "optimizer": optimizer, "loader": training}
    step = load(stateful, args.checkpoint) if args.checkpoint.exists() else 0

    print(f"step {step}: accuracy {accuracy(model, validation):.2f}")
    for _ in range(training.state_dict()["epoch"], args.epochs):
        for batch in training:  # after a resume, the rest of the epoch
            loss = nn.functional.cross_entropy(model(batch["video"].transpose(1, 2)), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if step % CHECKPOINT_STEPS == 0 or step == args.stop_at:
                save(stateful, step, args.checkpoint)
            if step == args.stop_at:
                return
        print(f"step {step}: accuracy {accuracy(model, validation):.2f}")
    save(stateful, step, args.checkpoint)


def augment(batch: dict) -> dict:
    """Contrast and brightness for each clip, on the device. The loader seeds the random numbers."""
    video = normalize(batch["video"])
    contrast, brightness = torch.rand(2, len(video), 1, 1, 1, 1, device=video.device) - 0.5
    return batch | {"video": video * (1 + contrast) + brightness}


def make_model(classes: int) -> nn.Module:
    """It has no dropout. With that, the checkpoint would need `torch.get_rng_state()` too."""
    return nn.Sequential(
        nn.Conv3d(3, 16, (3, 5, 5), stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(16, classes),
    )


@torch.no_grad()
def accuracy(model: nn.Module, batches: torch.utils.data.DataLoader) -> float:
    right = [model(normalize(each["video"]).transpose(1, 2)).argmax(1) == each["label"] for each in batches]
    return torch.cat(right).float().mean().item()


def save(stateful: dict, step: int, path: Path) -> None:
    """Renamed into place, so that a kill leaves the last checkpoint whole."""
    partial = path.with_suffix(".partial")
    torch.save({"step": step} | {name: each.state_dict() for name, each in stateful.items()}, partial)
    partial.replace(path)


def load(stateful: dict, path: Path) -> int:
    checkpoint = torch.load(path, map_location="cpu")
    for name, each in stateful.items():
        each.load_state_dict(checkpoint[name])
    return checkpoint["step"]


def generate(folder: Path) -> Path:
    """Textures that move up, down or sideways, which a flip leaves true. Most in `train` move sideways."""
    rng = np.random.default_rng(0)
    motions = {"down": [(1, 0)], "up": [(-1, 0)], "sideways": [(0, 1), (0, -1)]}
    for subset, counts in {"train": (3, 3, 10), "val": (2, 2, 2)}.items():
        for (name, steps), count in zip(motions.items(), counts, strict=True):
            for number in range(count):
                picture = rng.integers(16, 235, (12, 16), np.uint8).repeat(8, 0).repeat(8, 1)
                frames = (
                    np.roll(picture, np.multiply(steps[number % len(steps)], n), (0, 1)) for n in range(48)
                )
                data = b"".join(b"FRAME\n" + each.tobytes() for each in frames)
                path = folder / "raw" / subset / name / f"{number}.y4m"
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(b"YUV4MPEG2 W128 H96 F24:1 Cmono\n" + data)
    vidprep.api.transcode(manifest=folder / "raw", output=folder / "prepared")
    return folder / "prepared"


if __name__ == "__main__":
    main()
