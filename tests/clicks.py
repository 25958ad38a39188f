"""Videos whose sound clicks at known times, and the ffmpeg command's view of that sound."""

import numpy as np

from tests.clips import ffmpeg, make_clip

SECONDS, FPS = 3, 25
CLICKS = np.arange(0.25, SECONDS, 0.5)  # their peaks, in seconds from the first frame

# A quiet sweep, so that no two windows are alike, under clicks of 2 ms.
_SOUND = "0.05*sin(2*PI*(300+40*t)*t)+0.8*max(0,1-1000*abs(mod(t,0.5)-0.25))"


def make_clicks(path, *output_args, rate=44100, seconds=SECONDS):
    sound = ("-f", "lavfi", "-i", f"aevalsrc='{_SOUND}':s={rate}:d={seconds}:c=stereo")
    return make_clip(path, *sound, *output_args, frames=round(seconds * FPS), size=(64, 48), rate=FPS)


def clicks_in(samples, rate=16000):
    """The time of each peak in the first channel."""
    loud = np.flatnonzero(np.asarray(samples)[0] > 0.3)
    groups = np.split(loud, np.flatnonzero(np.diff(loud) > rate / 20) + 1)
    return np.array([each[np.asarray(samples)[0, each].argmax()] for each in groups if len(each)]) / rate


def ffmpeg_sound(path, start_seconds, rate):
    """Stereo from a decode of the whole file, placed by its timestamps from this time of the container on."""
    # Gaps are filled from 5 ms on, so that timestamps in milliseconds cause none.
    filters = f"asetpts=PTS-{start_seconds}/TB,aresample={rate}:async=1:min_hard_comp=0.005:first_pts=0"
    data = ffmpeg("-copyts", "-i", path, "-vn", "-af", filters, "-f", "f32le", "-")
    return np.frombuffer(data, np.float32).reshape(-1, 2).T
