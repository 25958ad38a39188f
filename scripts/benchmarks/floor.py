"""The floor of the reader's time: a bare decoder, which is given exactly the planned pictures."""

from pathlib import Path

import av

import vidprep
from vidprep.index.base import MARKED
from vidprep.media.decode import Decoder
from vidprep.read.plan import join_runs, needed_positions, plan_runs
from vidprep.read.video import index_behind

Runs = list[list[av.Packet]]  # a packet's pts is the number of its frame


class BareDecoder:
    """FFmpeg's decoder, set up as the reader's is, with none of the reader's code around it."""

    def __init__(self, video: vidprep.Video) -> None:
        self._index, self._bytes = index_behind(video), Path(video.path).read_bytes()
        self._context = Decoder(self._index.info.setup)._context

    def plan(self, numbers: list[int]) -> Runs:
        runs = []
        for run in join_runs(self._index, plan_runs(self._index, numbers)):
            packets, parameters_id = [], None
            for position in needed_positions(self._index, run.root, run.targets.values()):
                picture = self._index.picture(position)
                data = self._bytes[picture.offset_bytes : picture.offset_bytes + picture.size_bytes]
                if picture.parameters_id != parameters_id:
                    parameters_id = picture.parameters_id
                    data = self._index.info.parameter_sets[parameters_id] + data
                packet = av.Packet(len(data))
                packet.update(data)
                packet.pts, packet.is_keyframe = picture.frame_number, bool(picture.flags & MARKED)
                packets.append(packet)
            runs.append(packets)
        return runs

    def decode(self, runs: Runs) -> None:
        for packets in runs:
            for packet in (*packets, None):
                self._context.decode(packet)
            self._context.flush_buffers()
