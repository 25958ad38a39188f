"""Puts the drop-ins where `import decord` and `import torchcodec` find them."""

import importlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from vidprep.errors import UsageError, suggest

# Functions in which libraries remember which readers they found.
_CACHED_CHECKS = {
    "qwen_omni_utils.v2_5.vision_process": ("get_video_reader_backend",),
    "qwen_vl_utils.vision_process": ("get_video_reader_backend",),
    "transformers.utils.import_utils": (
        *("is_decord_available", "is_torchcodec_available"),
        *("is_torchcodec_greater_or_equal", "is_torchcodec_usable"),
    ),
}


def install(*libraries: str) -> None:
    """Makes "decord", "torchcodec" or both read through vidprep, in this process and those forked from it.

    Call it at the top of the main script, where spawned workers run it too. Modules that imported the real
    readers before are changed as well.

    Args:
        libraries: Which ones. By default both, or only "decord" where PyTorch is not installed.

    Note: What is covered
        - decord 0.6: `VideoReader` (path or file object, `width`, `height`, indexing, `get_batch`,
          `get_avg_fps`, `get_key_indices`, `get_frame_timestamp`, `seek`, `seek_accurate`, `skip_frames`,
          `next`), `cpu`, `gpu`, and `bridge` for torch. Its audio readers and `VideoLoader` raise when used.
        - TorchCodec 1.0: `VideoDecoder` (path, bytes, tensor or file object), `AudioDecoder`, `WavDecoder`,
          the four `samplers`, `transforms`, the image decoders, `get_container_metadata` with the fields that
          all streams share, and `AudioEncoder` for WAV. Other encoders and packet-level classes raise when
          used.

        decord is replaced whole, and of a working TorchCodec only `VideoDecoder`. Readers and subclasses made
        before this call stay the real ones.

    Note: What differs
        - Frames are exact, so `seek_mode`, `custom_frame_mappings` and the `..._from_header` fields add
          nothing, and decord's `seek` lands on the frame rather than on a keyframe.
        - A damaged frame raises, whatever `fault_tol` says.
        - `file://` and the URLs of stores work. For FFmpeg's streaming protocols, pass a file object.
        - Pixels can differ by a level or two, and more after resizing, which is always bilinear. As in both
          libraries, untagged video is BT.601 at any size. A container's mirror and crop are applied.
        - `transforms` can be one `Resize((height, width))` and then `CenterCrop` or `RandomCrop`.
        - `gpu(0)`, `device="cuda"` and a default device of CUDA decode on NVDEC, which needs the real
          TorchCodec and has not been run on a GPU. `set_cuda_backend` and the NVDEC cache capacity do
          nothing.
        - A gap in the sound is silence. Pillow decodes images, on the CPU and without 16-bit colour.
        - `asnumpy()` makes no copy.
        - qwen-omni-utils still reads sound by itself, with librosa and the `ffmpeg` command.

    Note: Variable frame rates
        Much code takes a frame's time to be its number over the mean rate. Where that is off by over 0.1 s,
        the video loaders of transformers, qwen-vl-utils, qwen-omni-utils, vLLM and SGLang get as frame N the
        one on screen at that time, with one warning. That makes their cuts and timestamps true, and also
        moves frame numbers that you give them. They are known by their modules' names. Any other code gets
        the real frame N, and a warning when it reads `average_fps` or `get_avg_fps()`.

    Note: vLLM and SGLang
        Neither was run. vLLM passes bytes, so an index file beside the video is not used. SGLang asks for
        NVDEC where there is a GPU; send it files, since for Qwen3-VL it gives decoded frames no metadata.
    """
    installers = {"decord": _install_decord, "torchcodec": _install_torchcodec}
    for name in libraries:
        if name not in installers:
            raise UsageError(f"there is no stand-in for '{name}'", suggest(name, installers))
    has_torch = importlib.util.find_spec("torch") is not None
    for name in libraries or ["decord", *["torchcodec"] * has_torch]:
        installers[name]()
    for module, checks in _CACHED_CHECKS.items():
        for name in checks:
            if clear := getattr(getattr(sys.modules.get(module), name, None), "cache_clear", None):
                clear()


def rebind(*changes: tuple[object, object], sparing: str | None = None) -> None:
    """Puts each new object wherever a module holds the old one by name, as `from ... import` leaves it."""
    new_by_id = {id(old): new for old, new in changes}
    for module_name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and module_name.partition(".")[0] != sparing:
            names = object.__getattribute__(module, "__dict__")  # without waking a lazy module
            held = list(names.items())
            names.update({name: new_by_id[id(value)] for name, value in held if id(value) in new_by_id})


def _install_decord() -> None:
    """The real one is never loaded: its bridge and contexts would not fit our reader."""
    from vidprep.compat import decord

    real: Any = sys.modules.get("decord") or decord
    if real is not decord:
        # Libraries choose their bridge as they are imported.
        if getattr(real.bridge._CURRENT_BRIDGE, "type", None) == "torch":
            decord.bridge.set_bridge("torch")
        changes = [
            (getattr(theirs, name), getattr(ours, name))
            for ours, theirs in ((decord, real), (decord.bridge, real.bridge))
            for name in ours.__all__
        ]
        rebind((real, decord), (real.nd.NDArray, decord.nd.NDArray), *changes, sparing="decord")
    _register_as_real(decord)


def _install_torchcodec() -> None:
    """Where the real one loads, it keeps all but its video decoder."""
    from vidprep.compat import torchcodec

    try:
        real = importlib.import_module("torchcodec")
    except (ImportError, OSError, RuntimeError):  # the last two where it does not fit torch or FFmpeg
        real = None
    if real:
        rebind((real.decoders.VideoDecoder, torchcodec.decoders.VideoDecoder))
    # From 0.16 it imports without FFmpeg's libraries, and then decodes neither video nor sound.
    if real is None or getattr(real, "ffmpeg_major_version", "unstated") is None:
        _register_as_real(torchcodec)
    if config := sys.modules.get("datasets.config"):
        vars(config)["TORCHCODEC_AVAILABLE"] = True


def _register_as_real(package: ModuleType) -> None:
    prefix = "vidprep.compat."
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{package.__name__}."):
            sys.modules[name.removeprefix(prefix)] = module
    sys.meta_path.append(_Release(package.__name__.removeprefix(prefix), package.__version__))


class _Release(importlib.metadata.Distribution):
    """Libraries such as transformers take a package for missing unless `importlib.metadata` has its version.

    It is its own finder, and the last one asked, so a real installation's version wins.
    """

    def __init__(self, name: str, version: str) -> None:
        self._name, self._version = name, version

    def find_spec(self, *details: object, **more: object) -> None:
        return None

    def find_distributions(self, context: object = None) -> Iterator["_Release"]:
        if getattr(context, "name", None) == self._name:
            yield self

    def read_text(self, filename: str) -> str | None:
        fields = f"Metadata-Version: 2.1\nName: {self._name}\nVersion: {self._version}\n"
        return fields if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path
