"""A dataset and helpers for the tests of which samples come when."""

from vidprep.torch import VideoDataset, collate, loader


class Drawn(VideoDataset):
    """Gives each draw's random number in place of pixels, so no two draws are alike by chance."""

    def _samples(self, draws):
        return [{"item": each.item, "drawn": each.rng.getrandbits(62), "seed": self.seed} for each in draws]


def in_process(dataset, batch_size=2, **options):
    return loader(dataset, batch_size, **{"num_workers": 0, "collate_fn": collate} | options)


def pairs(batch):
    return list(zip(batch["item"].tolist(), batch["drawn"].tolist(), strict=True))


def draws(batches):
    """The item and random number of each sample of a pass."""
    return [pair for batch in batches for pair in pairs(batch)]


def are_distinct(values):
    return len(set(values)) == len(values)
