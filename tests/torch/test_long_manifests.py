"""A dataset keeps no object for each row, and its workers share what it keeps."""

import gc
import os
import pickle
import tracemalloc
from fractions import Fraction

import pytest
from torch.utils.data import DataLoader

from tests.clips import make_clip
from tests.torch.test_catalog import listed
from vidprep.datasets.manifests import Span, spool
from vidprep.torch import VideoDataset, packed


@pytest.fixture(autouse=True)
def spill_early(monkeypatch):
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 10)
    monkeypatch.setattr(spool, "PAGE_ITEMS", 40)
    monkeypatch.setattr(packed, "_BLOCK_ROWS", 15)
    monkeypatch.setattr(packed, "_MOST_IN_MEMORY_BYTES", 5000)


def manifest(folder, count):
    """Each video has two rows that are far apart. Only the last rows have a score."""
    rows = [
        {"path": f"{at % (count // 2)}.mp4", "start": at / 1000, "label": f"class {at % 3}"}
        | {"split": "val" if at % 3 == 1 else "train", "caption": f"{at:<100}"}
        | ({"score": at} if at > count - 5 else {})
        for at in range(count)
    ]
    if not (folder / "0.mp4").exists():
        make_clip(folder / "0.mp4", frames=10, size=(32, 32))
    return listed(folder / f"{count}.jsonl", rows)


def test_every_row_is_found_again_also_in_a_copy(tmp_path):
    dataset = VideoDataset(manifest(tmp_path, 302), subset="train")
    rows = [at for at in range(302) if at % 3 != 1]
    assert (dataset.classes, dataset.video_count) == (["class 0", "class 1", "class 2"], 151)
    copy = pickle.loads(pickle.dumps(dataset._catalog))
    for catalog in (dataset._catalog, copy):
        assert catalog.labels().tolist() == [at % 3 for at in rows]
        for item, at in enumerate(rows):
            entry, _ = catalog[item]
            assert catalog.videos[entry.video_numbers[0]] == str(tmp_path / f"{at % 151}.mp4")
            assert entry.span == Span(Fraction(at, 1000), None, "seconds")
            assert entry.labels["caption"].strip() == str(at)
            assert repr(entry.labels["score"]) == (f"{at}.0" if at > 297 else "nan")


def test_memory_grows_by_a_few_numbers_a_row(tmp_path):
    def peak_bytes(count):
        path = manifest(tmp_path, count)
        gc.collect()
        tracemalloc.start()
        try:
            VideoDataset(path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_bytes(20)  # fills caches
    assert peak_bytes(6000) - peak_bytes(2000) < 4000 * 80  # a row's text alone takes 200
    assert gc.isenabled()


def captions_and_files(samples):
    """Runs in the worker."""
    descriptors = [int(each) for each in os.listdir("/dev/fd") if os.path.exists(f"/dev/fd/{each}")]
    return [each["caption"].strip() for each in samples], {os.fstat(each).st_ino for each in descriptors}


@pytest.mark.filterwarnings("ignore:.*it has no index")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_the_same_file(tmp_path, method):
    dataset = VideoDataset(manifest(tmp_path, 300))
    options = {"num_workers": 1, "multiprocessing_context": method, "collate_fn": captions_and_files}
    ((captions, files),) = DataLoader(dataset, batch_sampler=[[0, 150]], **options)
    assert captions == ["0", "150"]
    assert os.fstat(dataset._catalog._sections[0]._rows._descriptor).st_ino in files
