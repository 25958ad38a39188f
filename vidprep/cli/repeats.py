"""Keeps a summary from counting an output once for each row that names it."""


class Repeats:
    """A video's results come one after another, so only its own outputs are remembered."""

    def __init__(self) -> None:
        self._input: str | None = None
        self._outputs: set[str] = set()

    @property
    def outputs_of_input(self) -> int:
        return len(self._outputs)

    def has_seen(self, video: str, output: str) -> bool:
        if video != self._input:
            self._input, self._outputs = video, set()
        was_seen = output in self._outputs
        self._outputs.add(output)
        return was_seen
