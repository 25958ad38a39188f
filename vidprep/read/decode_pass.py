"""One forward pass of a decoder: feeds it pictures, and judges what comes out. It never seeks."""

from collections.abc import Callable, Sequence

from vidprep.index.base import DAMAGED, LEADING, MARKED, NO_FRAME, OUTPUT, REFERENCED, Index, Picture
from vidprep.media.decode import AcquireDecoder, DecodedFrame, PacketRejected, frame_checksum
from vidprep.read.packets import Fetcher
from vidprep.read.plan import Run, dependencies, needed_positions

Emit = Callable[[int, DecodedFrame], None]

# Decoders hold back at most 16 frames, plus one for each thread. An unseen frame is lost well before this.
_MAX_LOOKAHEAD_PICTURES = 64
_MAX_REMEMBERED_PICTURES = 4096


class DecodePass:
    def __init__(
        self, index: Index, fetcher: Fetcher, root: int, threads: int, acquire: AcquireDecoder
    ) -> None:
        self._index = index
        self._fetcher = fetcher
        self._start_parameters_id = index.picture(root).parameters_id
        parameters = index.info.parameter_sets[self._start_parameters_id]
        self._decoder = acquire(index.info.setup, threads, parameters)
        self._is_mixed = False  # it was fed a keyframe that `_is_foreign`
        self._start = self._root = self._next_position = root
        # From the first picture on there is nothing to prove, even if this CPU rounds unlike the indexer's.
        self._verifies_frames = index.info.decoded and root > 0
        self._fed: set[int] = set()
        self._forget_at = _MAX_REMEMBERED_PICTURES
        self._parameters_id = -1
        self._awaited: dict[int, Picture] = {}  # fed, but not yet output
        self._ahead: dict[int, DecodedFrame] = {}  # output before they were asked for, by frame number
        self._last_output = NO_FRAME
        self._damaged: set[int] = set()
        self._drained = False
        self.pictures_fed = 0

    @property
    def is_live(self) -> bool:
        """Whether it has more to give. Once drained, that is only the frames that came out last."""
        is_spent = self._drained and not self._ahead
        return not (is_spent or self._damaged or self._is_mixed or self._decoder.inherited)

    @property
    def met_damage(self) -> bool:
        return bool(self._damaged)

    def continuation(self, run: Run) -> list[int] | None:
        """What is left to feed for `run`, or None if this pass cannot give it or would gain nothing."""
        if not self.is_live or not self._root <= run.root <= self._next_position:
            return None
        if self._is_foreign(run.root, self._index.picture(run.root)):
            return None
        for number, position in run.targets.items():
            if position in self._fed and position not in self._awaited and number not in self._ahead:
                return None
        positions = needed_positions(self._index, run.root, run.targets.values(), self._fed)
        return None if positions and (self._drained or positions[0] < self._next_position) else positions

    def read(
        self, targets: dict[int, int], positions: Sequence[int], emit: Emit, *, keep_decoder: bool
    ) -> dict[int, int]:
        """Feeds `positions` and emits the targets. Returns those that failed, even after being emitted.

        With `keep_decoder`, frames are pushed out by feeding later pictures, so the pass can continue.
        """
        unseen = dict(targets)
        last_number, last_position = max(targets), max(targets.values())

        def take(number: int, frame: DecodedFrame) -> None:
            if number in unseen:
                if not self._verifies_frames or frame_checksum(frame) == self._index.frame(number).checksum:
                    del unseen[number]
                    emit(number, frame)
            elif keep_decoder and number > last_number:
                self._ahead[number] = frame

        ahead, self._ahead = self._ahead, {}
        for number, frame in ahead.items():
            take(number, frame)
        self._feed(self._with_fillers(positions, last_number) if keep_decoder else positions, take)

        lookahead_end = self._next_position + _MAX_LOOKAHEAD_PICTURES + self._decoder.threads
        while self._awaits(unseen, last_position):
            position = self._next_position
            can_continue = keep_decoder and position < min(lookahead_end, self._index.info.picture_count)
            if can_continue and self._may_push_with(position):
                self._next_position += 1
                if self._is_useful(position, last_number, self._fed):
                    self._feed([position], take)
            else:
                self._drain(take)
        if len(self._fed) > self._forget_at:
            self._forget_gops_before(min(targets.values()))
        if not self._damaged:
            return unseen
        return {
            number: each for number, each in targets.items() if number in unseen or self.damage_behind(each)
        }

    def damage_behind(self, position: int) -> list[int]:
        """The damaged pictures among those that this one depends on, itself included."""
        if not self._damaged:
            return []
        return [each for each in dependencies(self._index, position) if each in self._damaged]

    def close(self) -> None:
        self._drained = True
        self._ahead.clear()
        if not (self._damaged or self._is_mixed):  # do not hand a confused decoder to another video
            self._decoder.release()

    def _is_foreign(self, position: int, picture: Picture) -> bool:
        """A keyframe with other parameter sets. Decoders put its colour tags on any frame that has none."""
        return picture.parameters_id != self._start_parameters_id and position == picture.keyframe_position

    def _may_push_with(self, position: int) -> bool:
        """A damaged picture can make the decoder drop or reorder the sound frames that it holds."""
        picture = self._index.picture(position)
        return not (picture.flags & DAMAGED or self._is_foreign(position, picture))

    def _awaits(self, unseen: dict[int, int], last_position: int) -> bool:
        """A reference that is shown later tells of its damage only when it comes out, so those count too."""
        for position, picture in self._awaited.items():
            if position <= last_position and (picture.flags & REFERENCED or picture.frame_number in unseen):
                return True
        return False

    def _with_fillers(self, positions: Sequence[int], last_number: int) -> list[int]:
        """Adds what later frames will need: a picture that has been passed cannot be fed any more."""
        chosen = set(positions)
        known = _Either(self._fed, chosen)
        for position in range(self._next_position, positions[-1] if positions else 0):
            if position not in chosen and self._is_useful(position, last_number, known):
                chosen.add(position)
        return sorted(chosen)

    def _is_useful(self, position: int, last_number: int, known: "set[int] | _Either") -> bool:
        picture = self._index.picture(position)
        if picture.flags & (REFERENCED | OUTPUT) == OUTPUT and picture.frame_number <= last_number:
            return False
        return not picture.flags & DAMAGED and all(
            each < self._root or each in known for each in picture.references
        )

    def _feed(self, positions: Sequence[int], take: Emit) -> None:
        """Each decode evicts the interpreter from the CPU's caches, so this loop makes few calls."""
        for position, picture, data, side_data in self._fetcher.fetch(positions):
            flags, parameters_id = picture.flags, picture.parameters_id
            if parameters_id != self._parameters_id:
                data = self._index.info.parameter_sets[parameters_id] + data
                self._parameters_id = parameters_id
            if parameters_id != self._start_parameters_id and self._is_foreign(position, picture):
                self._is_mixed = True
            self._fed.add(position)
            self._next_position = position + 1
            self.pictures_fed += 1
            # The first GOP's leading pictures lack their references, and are fed only to keep the count.
            expendable = flags & LEADING and picture.keyframe_position == self._start
            if flags & OUTPUT and not expendable:
                self._awaited[position] = picture
            if flags & DAMAGED and not expendable:
                self._damaged.add(position)
            try:
                # No name keeps the frames, so the next picture reuses a buffer that is still in the cache.
                self._collect(self._decoder.decode(data, position, flags & MARKED != 0, side_data), take)
            except PacketRejected:
                if self._decoder.threads > 1:  # the error may be any recent picture's
                    self._damaged |= self._fed
                elif not expendable and (flags & OUTPUT or not self._index.info.decoded):
                    self._damaged.add(position)

    def _drain(self, take: Emit) -> None:
        self._drained = True
        try:
            frames = self._decoder.drain()
        except PacketRejected:
            frames = []
        self._collect(frames, take)
        self._damaged.update(self._awaited)
        self._awaited.clear()

    def _collect(self, frames: list[DecodedFrame], take: Emit) -> None:
        for frame in frames:
            position = -1 if frame.pts is None else frame.pts
            picture = self._awaited.pop(position, None)
            if picture is None:
                continue
            number = picture.frame_number
            if frame.is_corrupt or NO_FRAME < number <= self._last_output:
                self._damaged.add(position)
            elif number != NO_FRAME:
                self._last_output = number
                take(number, frame)

    def _forget_gops_before(self, position: int) -> None:
        keyframe = self._index.picture(position).keyframe_position
        self._root = max(self._root, self._index.picture(max(0, keyframe - 1)).keyframe_position)
        self._fed = {each for each in self._fed if each >= self._root}
        self._forget_at = 2 * len(self._fed) + _MAX_REMEMBERED_PICTURES


class _Either:
    """The union of two sets, without building it."""

    def __init__(self, first: set[int], second: set[int]) -> None:
        self._first, self._second = first, second

    def __contains__(self, position: int) -> bool:
        return position in self._first or position in self._second
