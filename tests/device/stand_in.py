"""A GPU's part, played by the CPU: the same kernel, a driver that states its limits, and software decoders.

Those are TorchCodec's where it loads. Otherwise they are PyAV's, with frames laid out as NVDEC's.
"""

import contextlib
import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from vidprep.device import kernel, nvdec
from vidprep.device.engines import DECODERS_AT_ONCE, Engines
from vidprep.media.decode import Decoder, PacketRejected, plane_rows

_ON_THE_CPU = """
#include <math.h>
#define __device__
#include "to_rgb.cu"
extern "C" void to_rgb(const Job *job, int frame_count) {
    for (int frame = 0; frame < frame_count; frame++)
        for (int row = 0; row < job->rows.window_length; row++)
            for (int column = 0; column < job->columns.window_length; column++)
                convert_pixel(*job, job->frames[frame], row, column);
}
"""
# A board with H.264 at 8 bits, and HEVC, VP9 and AV1 up to 12. The layout is that of cuviddec.h.
_DRIVER = """
struct Caps {
    unsigned codec, chroma, depth_minus_8, reserved[3];
    unsigned char is_supported, engines;
    unsigned short formats;
    unsigned max_width, max_height, max_macroblocks;
    unsigned short min_width, min_height;
    unsigned rest[11];
};
extern "C" int cuvidGetDecoderCaps(Caps *caps) {
    bool is_newer = caps->codec == 8 || caps->codec == 10 || caps->codec == 11;
    bool has_codec = is_newer || caps->codec == 4;
    caps->is_supported = has_codec && caps->chroma == 1 && caps->depth_minus_8 <= 4 * is_newer;
    caps->engines = 5, caps->formats = 3;
    caps->max_width = 4096, caps->max_height = 2304, caps->max_macroblocks = 32768;
    caps->min_width = 48, caps->min_height = 16;
    return 0;
}
"""


def build_library(folder):
    include = Path(kernel.__file__).parent
    command = ["c++", "-O1", "-shared", "-fPIC", f"-I{include}", "-x", "c++", "-", "-o", folder / "to_rgb.so"]
    subprocess.run(command, input=_ON_THE_CPU + _DRIVER, text=True, check=True)
    return ctypes.CDLL(folder / "to_rgb.so")


class CpuEngines(Engines):
    missing_library = None

    def __init__(self, library):
        self.device, self.refusals = torch.device("cpu"), {}
        self._driver, self._to_rgb = library, library.to_rgb
        self.threads = ThreadPoolExecutor(DECODERS_AT_ONCE)
        self._has_torchcodec = not nvdec.missing_library()

    def current_stream(self):
        return None

    def using(self, stream):
        return contextlib.nullcontext()

    def decoder(self, index, wanted):
        return super().decoder(index, wanted) if self._has_torchcodec else _SemiPlanarDecoder(index)

    def convert(self, jobs, surfaces, stream):
        for job, frame_count in jobs:
            self._to_rgb(ctypes.byref(job), frame_count)


class _SemiPlanarDecoder(Decoder):
    def __init__(self, index):
        super().__init__(index.info.setup)
        self._bit_depth = index.info.appearance.bit_depth

    def decode(self, *packet):
        try:
            return self._surfaces(super().decode(*packet))
        except PacketRejected as error:
            raise RuntimeError("Failed to send packet to decoder") from error

    def drain(self):
        return self._surfaces(super().drain())

    def release(self):
        pass

    def _surfaces(self, frames):
        return [nvdec.Surface(each.pts, SimpleNamespace(planes=self._planes(each))) for each in frames]

    def _planes(self, frame):
        dtype, shift = (np.uint8, 0) if self._bit_depth == 8 else (np.uint16, 16 - self._bit_depth)
        luma, *chroma = (plane_rows(each).view(dtype)[:, : each.width] << shift for each in frame.planes[:3])
        return torch.from_numpy(luma), *torch.from_numpy(np.stack(chroma, -1)).unbind(2)
