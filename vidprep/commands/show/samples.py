"""The cards of a `VideoDataset`'s own samples."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from vidprep.commands.show.videos import failed
from vidprep.datasets.catalog.pages import Sources
from vidprep.errors import VidprepError, collect_warnings
from vidprep.rendering.cards import Card
from vidprep.torch.dataset import VideoDataset, video_behind
from vidprep.torch.display import Limits, cards_of

_MAX_STRIPS, _EXACT_SIDE, _SHRUNK_SIDE = 32, 512, 384


def open_dataset(sources: Sources, options: Mapping[str, Any]) -> VideoDataset:
    """It tolerates outputs that are gone, but raises for an unreadable item rather than replace it."""
    dataset = VideoDataset(sources, on_error="replace", **options)
    dataset._raises_plainly = True
    return dataset


def sample_cards(dataset: VideoDataset, items: Iterable[int], frames: int) -> Iterator[tuple[int, Card]]:
    limits = Limits(frames, _MAX_STRIPS, _EXACT_SIDE, _SHRUNK_SIDE)
    for item in items:
        with collect_warnings() as caught:
            try:
                (card,) = cards_of([dataset.sample(item, epoch=0)], limits)
            except VidprepError as error:
                video, labels = video_behind(dataset, item), dataset._catalog[item][0].labels
                card = failed(Card(video if isinstance(video, str) else video.shard, labels or {}), error)
        yield item, dataclasses.replace(card, warnings=[*card.warnings, *map(str, caught)])
