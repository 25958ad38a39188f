"""Loads the image encoder of a Hugging Face model, by its name or from a folder."""

import contextlib
import inspect
import os
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from vidprep.drift.model import FeatureModel
from vidprep.errors import ModelError, warn

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_OR_A_FUNCTION = "or in Python load it yourself and give a function of the frames"


def load_from_hub(name: str, side: int | None, default_side: int) -> FeatureModel:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with _quiet():
        encoder, preprocessing = _load_encoder(name).to(device).eval(), _load_preprocessing(name)
    mean, std = (
        torch.tensor(preprocessing.get(key, usual), device=device).reshape(-1, 1, 1)
        for key, usual in zip(("image_mean", "image_std"), _IMAGENET, strict=True)
    )
    options = {}
    if "interpolate_pos_encoding" in inspect.signature(encoder.forward).parameters:
        options["interpolate_pos_encoding"] = True
    patch_side = getattr(encoder.config, "patch_size", None)

    def features(frames: torch.Tensor) -> torch.Tensor:
        pixels = (frames - mean) / std if preprocessing.get("do_normalize", True) else frames
        found: torch.Tensor = encoder(pixel_values=pixels, **options).last_hidden_state
        # Class and register tokens come before the patches.
        if found.ndim == 3 and isinstance(patch_side, int):
            return found[:, -((frames.shape[-1] // patch_side) ** 2) :]
        return found

    return FeatureModel(name, features, side or _input_side(preprocessing) or default_side, device)


def _load_encoder(name: str) -> Any:
    try:
        model, report = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:  # the hub, the config and each weight format have errors of their own
        if "trust_remote_code" in str(error):
            cause = "it needs its repository's own code, which vidprep never runs"
            raise ModelError(cause, f"name another model, {_OR_A_FUNCTION}", path=name) from None
        cause = str(error).partition("\n")[0].rstrip(".")
        remedy = "check the folder" if os.path.exists(name) else "check the name, the network and your login"
        raise ModelError(f"the model cannot be loaded ({cause})", remedy, path=name) from error
    # transformers fills in missing weights at random. The pooler plays no part in the features.
    if missing := sorted(each for each in report["missing_keys"] if "pooler" not in each):
        raise ModelError(f"its checkpoint lacks weights, such as {missing[0]}", "fetch it again", path=name)
    encoder = getattr(model, "vision_model", model)  # of CLIP and its like
    if encoder.main_input_name != "pixel_values" or hasattr(encoder.config, "num_frames"):
        raise ModelError(
            "it is no image encoder", f"name one such as facebook/dinov2-small, {_OR_A_FUNCTION}", path=name
        )
    return encoder


def _load_preprocessing(name: str) -> dict[str, Any]:
    try:
        return transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    except OSError:
        warn("it has no preprocessor_config.json, so frames get ImageNet's mean and deviation", path=name)
        return {}


def _input_side(preprocessing: dict[str, Any]) -> int | None:
    crop = preprocessing.get("crop_size") if preprocessing.get("do_center_crop", True) else None
    size = crop or preprocessing.get("size")
    return (size.get("height") or size.get("shortest_edge")) if isinstance(size, dict) else size


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Or transformers draws progress bars, and lists the head's weights as unexpected."""
    logging: Any = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
