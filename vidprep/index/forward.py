"""An index in which each picture needs the one before it, so that a read decodes whole GOP prefixes."""

import numpy as np
from numpy.typing import NDArray

from vidprep.index.base import REFERENCED, Costs, Frame, Index, Picture, VideoInfo
from vidprep.index.costs import measure_costs


class IndexView(Index):
    """Another index's pictures, under an `info` of its own."""

    def __init__(self, index: Index, info: VideoInfo | None = None) -> None:
        self._index = index
        self.info = info or index.info

    def picture(self, position: int) -> Picture:
        return self._index.picture(position)

    def frame(self, frame_number: int) -> Frame:
        return self._index.frame(frame_number)

    def costs(self) -> Costs:
        return measure_costs(self)

    def keyframes(self) -> list[int]:
        return self._index.keyframes()

    def pts_in(self, frames: range) -> NDArray[np.int64]:
        return self._index.pts_in(frames)

    def close(self) -> None:
        self._index.close()


class ForwardIndex(IndexView):
    def picture(self, position: int) -> Picture:
        picture = self._index.picture(position)
        starts_afresh = position == picture.keyframe_position and not picture.references
        references = () if starts_afresh else (position - 1,)
        return picture._replace(references=references, flags=picture.flags | REFERENCED)
