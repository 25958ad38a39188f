"""Errors that the `except` clauses written for TorchCodec catch."""

from vidprep.errors import FrameRangeError, VidprepError


class DecoderError(VidprepError, RuntimeError, ValueError):
    """TorchCodec raises either of these."""


class DecoderRangeError(DecoderError, FrameRangeError):
    """Or this, for a time outside the video."""
