"""Small datasets in LeRobot's two layouts, written without LeRobot."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from tests.clips import make_clip

FPS, LENGTHS = 30, (20, 25)
FRONT, DEPTH = "observation.images.front", "observation.images.depth"
_PATHS = {
    "v2.1": (
        "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    ),
    "v3.0": (
        "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    ),
}
_ENCODINGS = {
    FRONT: ("-c:v", "libsvtav1", "-g", 2, "-preset", 12),
    DEPTH: ("-c:v", "libx265", "-pix_fmt", "gray12le", "-x265-params", "lossless=1:log-level=error"),
}


def make_dataset(folder, version):
    data_path, video_path = _PATHS[version]
    files = [[0], [1]] if version == "v2.1" else [[0, 1]]
    for episodes in files:
        fields = {"episode_index": episodes[0], "episode_chunk": 0, "chunk_index": 0, "file_index": 0}
        numbers = np.repeat(episodes, [LENGTHS[each] for each in episodes])
        times = np.concatenate([np.arange(LENGTHS[each]) / FPS for each in episodes]).astype(np.float32)
        write_table(folder / data_path.format(**fields), {"episode_index": numbers, "timestamp": times})
        for camera, arguments in _ENCODINGS.items():
            make_clip(
                folder / video_path.format(video_key=camera, **fields),
                *arguments,
                frames=len(times),
                rate=FPS,
            )
    rows = [{"episode_index": number, "length": length} for number, length in enumerate(LENGTHS)]
    (folder / "meta").mkdir()
    if version == "v2.1":
        (folder / "meta/episodes.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
    else:
        columns = {key: [row[key] for row in rows] for key in rows[0]}
        for prefix in ("data", f"videos/{FRONT}", f"videos/{DEPTH}"):
            columns |= {f"{prefix}/chunk_index": [0, 0], f"{prefix}/file_index": [0, 0]}
            columns[f"{prefix}/from_timestamp"] = [0, LENGTHS[0] / FPS]
        write_table(folder / "meta/episodes/chunk-000/file-000.parquet", columns)
    features = {
        FRONT: _feature(
            3, {"video.codec": "av1", "video.pix_fmt": "yuv420p", "video.g": 2, "video.preset": 12}
        ),
        DEPTH: _feature(1, {"video.codec": "hevc", "video.is_depth_map": True}),
    }
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 1000, "features": features}
    (folder / "meta/info.json").write_text(
        json.dumps(info | {"data_path": data_path, "video_path": video_path})
    )
    (folder / "README.md").write_text("A card.")
    return folder


def write_table(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), path)


def _feature(channels, info):
    names = ["height", "width", "channels"]
    return {
        "dtype": "video",
        "shape": [120, 160, channels],
        "names": names,
        "info": {"video.fps": FPS, **info},
    }
