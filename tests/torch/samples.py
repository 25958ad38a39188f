import torch

from tests.clips import numbers_in


def shown(video):
    """The numbers drawn into a tensor of ... x 3 x height x width."""
    return numbers_in(video.flatten(0, -4).permute(0, 2, 3, 1).numpy())


def contents(samples):
    """All but their paths, in a form that compares, NaN and types included."""

    def plain(value):
        return (value.dtype, value.shape, value.numpy().tobytes()) if torch.is_tensor(value) else repr(value)

    return [{key: plain(value) for key, value in each.items() if key != "path"} for each in samples]
