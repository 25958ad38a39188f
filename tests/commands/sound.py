import av
import numpy as np

from tests.clips import linear_frames


def sounding_tenths(path):
    """The tenths of a second after the first frame in whose middle there is sound."""
    start = next(linear_frames(path)).time
    found = set()
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            samples = np.abs(frame.to_ndarray()[0].astype(float)) / (
                1 if "flt" in frame.format.name else 2**15
            )
            tenths = (frame.time - start + np.flatnonzero(samples > 0.05) / frame.rate) * 10
            found.update(tenths[np.abs(tenths % 1 - 0.5) < 0.1].astype(int).tolist())
    return sorted(found)
