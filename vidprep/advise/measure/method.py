"""How a study measures: what `tradeoff` and `recommend --measure` are both told."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from vidprep.advise.measure.crop import TrainingCrop
from vidprep.advise.measure.search import Target
from vidprep.drift.loading import DEFAULT_MODEL, ModelLike, load_model
from vidprep.read.patterns import Pattern
from vidprep.storage.locations import StrPath

if TYPE_CHECKING:
    from vidprep.drift.model import FeatureModel


class Step(NamedTuple):
    """What is being done, and how far it has come."""

    title: str  # what is being done
    done: int  # how much of it is finished
    total: int  # how much there is, in the same unit


@dataclass(frozen=True, slots=True)
class Method:
    target: Target | None
    pattern: Pattern
    budget_seconds: float
    crop: TrainingCrop | None = None
    train_size: int | None = None  # every figure of quality is taken at this size
    model: "FeatureModel | None" = None
    seed: int = 0
    segments: int | None = None
    start_step: int = 1  # samples start on multiples of this
    jobs: int | None = None
    cache_dir: StrPath | None = None
    index_dir: str | None = None
    ffmpeg: str | None = None
    on_progress: Callable[[Step], None] = lambda step: None

    @property
    def input_side(self) -> int | None:
        """Of the frames that the model is fed, if any figure is taken of those."""
        return self.model.side if self.model else self.train_size

    def with_model(self, model: ModelLike | None) -> "Method":
        """Loading takes seconds, so it comes after the other checks. Drift needs a model, named or not."""
        if model is None and not (self.target and self.target.metric == "drift"):
            return self
        self.on_progress(Step("Loading the model", 0, 1))
        loaded = load_model(DEFAULT_MODEL if model is None else model, self.train_size)
        return dataclasses.replace(self, model=loaded)
