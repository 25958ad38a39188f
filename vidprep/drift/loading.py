"""Turns the `model` and `train_size` arguments into a model that has been tried."""

import importlib.util
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from vidprep.errors import ModelError, UsageError
from vidprep.storage.locations import StrPath

if TYPE_CHECKING:
    from vidprep.drift.model import FeatureModel

#: A Hugging Face name or folder, or a function from N x 3 x height x width floats (0 to 1) to features.
ModelLike: TypeAlias = StrPath | Callable[[Any], Any]

DEFAULT_MODEL = "facebook/dinov2-small"

_DEFAULT_SIDE = 224
_SIDES = range(32, 4097)  # from VMAF's smallest


def check_train_size(train_size: object) -> None:
    if train_size is not None and (type(train_size) is not int or train_size not in _SIDES):
        raise UsageError(
            f"--train-size {train_size!r} is not valid",
            f"give the side of the model's input, from {_SIDES[0]} to {_SIDES[-1]}",
        )


def load_model(model: ModelLike, train_size: int | None = None) -> "FeatureModel":
    """Without `train_size`, frames have the size that the model's preprocessor gives them, or 224."""
    check_train_size(train_size)
    if not (isinstance(model, str | os.PathLike) or callable(model)):
        raise UsageError(f"model={model!r} is not valid", "give a Hugging Face name, a folder or a function")
    for package in ("torch",) if callable(model) else ("torch", "transformers"):
        if importlib.util.find_spec(package) is None:
            raise ModelError(f"drift needs {package}", "run `pip install torch transformers`")
    if not callable(model):
        from vidprep.drift.hub import load_from_hub

        return load_from_hub(os.path.expanduser(model), train_size, _DEFAULT_SIDE)

    import torch

    from vidprep.drift.model import FeatureModel

    module = getattr(model, "__self__", model)  # a method such as vae.encode runs where its module is
    weight = next(module.parameters(), None) if isinstance(module, torch.nn.Module) else None
    device = torch.device("cpu") if weight is None else weight.device
    name = getattr(model, "__name__", type(model).__name__)
    parts = module.modules() if isinstance(module, torch.nn.Module) else ()
    if any(each.training and getattr(each, "track_running_stats", False) for each in parts):
        raise ModelError("running it would change its batch norms' statistics", "call its eval()", path=name)
    dtype = weight.dtype if weight is not None and weight.is_floating_point() else torch.float32
    return FeatureModel(name, lambda batch: model(batch.to(dtype)), train_size or _DEFAULT_SIDE, device)
