"""Several datasets in one loader."""

import pytest
from torch.utils.data import ConcatDataset

from tests.torch.samples import contents
from vidprep import UsageError, VidprepWarning
from vidprep.torch import VideoDataset, collate, loader


@pytest.fixture
def make(prepared):
    def dataset(*rows, **options):
        paths = (str(prepared / f"{name}.mp4") for name in "abcd")
        rows = [{"path": path} | row for path, row in zip(paths, rows, strict=False)]
        return VideoDataset(rows, size=16, **options)

    return dataset


def columns_of(batches):
    own = ("video", "frames", "times", "crop_box", "item")
    return contents([{key: value for key, value in each.items() if key not in own} for each in batches])


@pytest.mark.parametrize("batch_size", [2, 4])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"label": "cat", "note": "A cat."}, {"score": 3}),
        ({"label": 7, "id": 1, "box": [1, 2]}, {"label": 0.5, "id": "x", "box": [0.5, 1]}),
        ({"box": [1, 2]}, {"label": 7, "score": 0.5}),
    ],
)
def test_batches_have_the_columns_that_one_dataset_of_all_rows_has(make, first, second, batch_size):
    mixed = ConcatDataset([make(first, first), make(second, second, seed=1)])
    whole = make(first, first, second, second)
    found, wanted = (loader(each, batch_size, shuffle=False, num_workers=0) for each in (mixed, whole))
    assert columns_of(found) == columns_of(wanted)


def test_workers_fill_in_the_columns_of_a_weighted_mix(make):
    mixed = ConcatDataset([make({"label": "cat"}), make({"caption": "A dog."}, seed=1)])
    (batch,) = loader(mixed, 4, source_weights=[3, 1], num_samples=4, num_workers=1)
    found = zip(batch["label"].tolist(), batch["label_name"], batch["caption"], strict=True)
    assert sorted(found) == [(-1, "", "A dog."), *[(0, "cat", "")] * 3]


def test_a_subclass_keeps_the_columns_that_it_makes(prepared):
    class Tokenised(VideoDataset):
        def __getitem__(self, item):
            sample = super().__getitem__(item)
            return sample | {"note": len(sample.get("note", ""))}

    rows = [{"path": str(prepared / "a.mp4"), "note": "A cat."}, {"path": str(prepared / "b.mp4")}]
    (batch,) = loader(ConcatDataset([Tokenised([each]) for each in rows]), 2, shuffle=False, num_workers=0)
    assert batch["note"].tolist() == [6, 0]


def test_columns_that_cannot_be_filled_in_are_refused(make):
    plain, captioned = make({}), make({"caption": "A cat."})
    for samples in ([plain[0], captioned[0]], [captioned[0], plain[0]]):
        with pytest.raises(UsageError, match=r"only one of .* has caption"):
            collate(samples)
    with pytest.raises(UsageError, match="a column 'flipped'"):
        loader(ConcatDataset([plain, make({"flipped": True})]), 2)
    with pytest.raises(UsageError, match=f"its id of {2**60 + 1} would be rounded"):
        list(loader(ConcatDataset([plain, make({"id": 2**60 + 1}, seed=1)]), 2, num_workers=0))


def test_class_numbers_with_two_meanings_are_warned_of(make):
    pets, dogs = [{"label": "cat"}, {"label": "dog"}], [{"label": "dog"}]
    for other, message in [
        (make(*dogs), "0 is 'cat' in one dataset and 'dog'"),
        (make({"label": 1}), "no class"),
    ]:
        with pytest.warns(VidprepWarning, match=message):
            loader(ConcatDataset([make(*pets), other]), source_weights=[1, 1])
    agreed = ConcatDataset([make(*pets), make(*dogs, classes=["cat", "dog"])])
    (batch,) = loader(agreed, 3, shuffle=False, num_workers=0)
    assert batch["label"].tolist() == [0, 1, 1]


def test_two_datasets_that_give_the_same_samples_are_warned_of(make):
    with pytest.warns(VidprepWarning, match="same videos, options and seed"):
        loader(ConcatDataset([make({}, {}), make({}, {})]))
    for other in (make({}, {}, seed=1), make({}, {}, pattern="clip:2"), make({}, {"start": 1, "end": 2})):
        assert len(loader(ConcatDataset([make({}, {}), other]))) == 4
