"""The filters on a clip's scores."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from vidprep.errors import UsageError


@dataclass(frozen=True, slots=True)
class ScoreLimits:
    """Each is named after its option. A score that equals its limit passes."""

    min_motion: float | None = None
    max_motion: float | None = None
    max_frozen: float | None = None
    max_black: float | None = None
    max_borders: float | None = None

    def __post_init__(self) -> None:
        for side, name, limit in self._given():
            if name == "motion" and not 0 <= limit <= 255:
                raise UsageError(f"--{side}-motion: {limit:g} is not valid", "give a level from 0 to 255")
            if name != "motion" and not 0 <= limit <= 1:
                remedy = "give a share from 0 to 1, such as 0.1 for 10%"
                raise UsageError(f"--{side}-{name}: {limit:g} is not valid", remedy)
        if (self.min_motion or 0) > (math.inf if self.max_motion is None else self.max_motion):
            raise UsageError("--min-motion is above --max-motion, so nothing would pass", "swap them")

    def __bool__(self) -> bool:
        return bool(self._given())

    def reason_against(self, scores: Mapping[str, float] | None) -> str | None:
        """Why a clip with these scores is left out. None if it passes, or has not been scored."""
        reasons = [
            f"its {name} score is {scores[name]:g}, and --{side}-{name} is {limit:g}"
            for side, name, limit in self._given()
            if scores and (scores[name] < limit if side == "min" else scores[name] > limit)
        ]
        return "; ".join(reasons) or None

    def _given(self) -> list[tuple[str, str, float]]:
        return [(key[:3], key[4:], limit) for key, limit in asdict(self).items() if limit is not None]
