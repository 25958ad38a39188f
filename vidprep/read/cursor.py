"""The seek policy: when to continue decoding, when to restart, and what to try when a frame fails."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest

from vidprep.errors import DamagedFrameError, UnreadableVideoError
from vidprep.index.base import CONTINUED, DAMAGED, Index
from vidprep.media.decode import AcquireDecoder, DecodedFrame, acquire_decoder
from vidprep.read.decode_pass import DecodePass, Emit
from vidprep.read.packets import open_fetcher
from vidprep.read.plan import Run, dependencies, join_runs, needed_positions, plan_runs, root_of
from vidprep.storage.source import ByteSource

# Keeping a decoder going costs it some pictures of lookahead, which pays only if the next read is near:
# within a few frames, or deep in a GOP that is longer than the training profiles' are.
_NEAR_FRAMES = 4
_SHORT_GOP_PICTURES = 50
# A decoder that waits in a long GOP for a read that may never come holds its pictures, so few are kept.
_MAX_WAITING_CURSORS = 8

_Plan = tuple[list[Run], dict[int, list[int]]]  # the runs, and by its root the positions that each needs


class Cursor:
    """Not thread-safe."""

    def __init__(
        self, source: ByteSource, index: Index, threads: int = 1, acquire: AcquireDecoder = acquire_decoder
    ) -> None:
        self._source, self._name = source, source.name
        self._index = index
        self._fetcher = open_fetcher(source, index)
        self._threads, self._acquire = threads, acquire
        self._pass: DecodePass | None = None
        self._last_number: int | None = None
        self._last_root = -1
        self._planned: dict[frozenset[int], _Plan] = {}  # ahead, for the next read alone
        self.pictures_fed = 0

    def read(self, frame_numbers: Sequence[int], emit: Emit, *, keep_decoder: bool | None = None) -> None:
        """Emits each frame, in any order. One that fails its checks afterwards is emitted again, or raises.

        `keep_decoder` says that the next read will follow closely. By default, that is if this one did.
        """
        if not frame_numbers:
            return
        needed: dict[int, list[int]] = {}
        planned, self._planned = self._planned.get(frozenset(frame_numbers)), {}
        if self._pass:  # a continued pass needs fewer pictures, and the source is reading ahead
            runs = join_runs(self._index, plan_runs(self._index, frame_numbers))
        else:
            runs, needed = planned or self._plan_and_prefetch(frame_numbers)
        last_root = root_of(self._index, max(runs[-1].targets.values()))
        if keep_decoder is None:
            keep_decoder = self._last_number is not None and (
                self.is_near(self._last_number, min(frame_numbers)) or self._may_wait(last_root)
            )
        self._last_root = last_root
        self._last_number = max(frame_numbers)
        try:
            for run, following in zip_longest(runs, runs[1:]):
                # Draining between two GOPs would leave a decoder's threads idle.
                keeps_decoder = keep_decoder and (
                    not following or min(following.targets) == max(run.targets) + 1
                )
                self._read_run(run, needed.get(run.root), emit, keep_decoder=keeps_decoder)
        except BaseException:
            self._pass = None  # in an unknown state, so neither continued nor pooled
            raise
        finally:
            if not self._pass:
                _waiting.discard(self)

    def plan_ahead(self, frame_numbers: Sequence[int]) -> None:
        if not (self._pass or self._planned):
            self._planned = {frozenset(frame_numbers): self._plan_and_prefetch(frame_numbers)}

    def prefetch(self, frame_numbers: Sequence[int]) -> None:
        """Starts fetching all that these frames need from a remote source. Unlike `read`, thread-safe."""
        if self._source.is_remote and self._index.info.direct:
            self._plan_and_prefetch(frame_numbers)

    def stream(self, frame_numbers: Iterable[int], *, keep_decoder: bool = False) -> Iterator[DecodedFrame]:
        """The frames one at a time, for numbers that never fall. A repeated number gives the same object.

        `keep_decoder` says that the next read will follow the last of them closely.
        """
        numbers = iter(frame_numbers)
        decoded: dict[int, DecodedFrame] = {}
        number = next(numbers, None)
        while number is not None:
            following = next(numbers, None)
            if number not in decoded:
                decoded.clear()
                keeps_decoder = (
                    keep_decoder
                    if following is None
                    else following == number or self.is_near(number, following)
                )
                self.read([number], decoded.__setitem__, keep_decoder=keeps_decoder)
            yield decoded[number]
            number = following

    def close(self) -> None:
        self._end_pass()
        _waiting.discard(self)
        self._fetcher.close()

    def is_near(self, number: int, later_number: int) -> bool:
        gap = later_number - number
        if gap <= _NEAR_FRAMES:
            return gap > 0
        position = self._index.frame(later_number).position
        depth = position - self._index.picture(position).keyframe_position
        return depth > _SHORT_GOP_PICTURES and depth >= gap

    def _plan_and_prefetch(self, frame_numbers: Sequence[int]) -> _Plan:
        """Done before decoding starts, since between two decodes the CPU's caches are cold."""
        index = self._index
        index.prefetch(frame_numbers)
        runs = join_runs(index, plan_runs(index, frame_numbers))
        needed = {run.root: needed_positions(index, run.root, run.targets.values()) for run in runs}
        self._fetcher.prefetch(list(chain.from_iterable(needed.values())))
        return runs, needed

    def _may_wait(self, root: int) -> bool:
        """After two reads in one long GOP, the third is as likely to lie ahead as behind."""
        deep = min(root + _SHORT_GOP_PICTURES, self._index.info.picture_count - 1)
        if (
            root != self._last_root
            or deep - self._index.picture(deep).keyframe_position < _SHORT_GOP_PICTURES
        ):
            return False
        if len(_waiting) < _MAX_WAITING_CURSORS:
            _waiting.add(self)
        return self in _waiting

    def _read_run(self, run: Run, needed: list[int] | None, emit: Emit, *, keep_decoder: bool) -> None:
        positions = self._pass.continuation(run) if self._pass else None
        if positions is None:
            positions = needed or needed_positions(self._index, run.root, run.targets.values())
            self._begin_pass(run.root, self._threads)
        failed = self._run_pass(run.targets, positions, emit, keep_decoder=keep_decoder)
        if failed:
            # Pictures that are fed only to keep a decoder going may be what spoilt these frames.
            met_damage = self._pass is not None and self._pass.met_damage
            self._retry(failed, emit, keep_decoder=keep_decoder and not met_damage)
        if not (keep_decoder and self._pass and self._pass.is_live):
            self._end_pass()

    def _retry(self, failed: dict[int, int], emit: Emit, *, keep_decoder: bool) -> None:
        """Each frame gets the verdict that it would if it were read alone, whatever was decoded with it."""
        index, by_root = self._index, dict[int, dict[int, int]]()
        for number, position in sorted(failed.items()):
            if damage := [
                each for each in dependencies(index, position) if index.picture(each).flags & DAMAGED
            ]:
                raise self._damaged(number, damage)
            by_root.setdefault(root_of(index, position), {})[number] = position
        for root, targets in by_root.items():
            if any(index.picture(each).flags & DAMAGED for each in range(root, max(targets.values()))):
                self._begin_pass(root, threads=1)
                needed = needed_positions(index, root, targets.values())
                targets = self._run_pass(targets, needed, emit, keep_decoder=False)
            if targets:
                self._recover(Run(root, targets), emit, keep_decoder=keep_decoder)

    def _recover(self, run: Run, emit: Emit, *, keep_decoder: bool) -> None:
        """Decodes every picture: from the keyframe, then from earlier ones, and at last from the start."""
        index, failed = self._index, run.targets
        for root in self._roots_back_from(run.root):
            last = max(failed.values())
            last += bool(index.picture(last).flags & CONTINUED)
            attempt = self._begin_pass(root, threads=1)
            failed = self._run_pass(failed, range(root, last + 1), emit, keep_decoder=keep_decoder)
            if not failed:
                return
            number, position = min(failed.items())
            damage = attempt.damage_behind(position)
            # Keyframes that the bitstream proves cannot be the cause, so one step back is enough.
            if root == 0 or (damage and root < run.root and not index.info.decoded):
                raise self._damaged(number, damage)

    def _roots_back_from(self, root: int) -> Iterator[int]:
        yield root
        distance = 1
        while root > 0:
            previous, root = root, self._index.picture(max(0, root - distance)).keyframe_position
            distance = 4 * (previous - root)
            yield root

    def _begin_pass(self, root: int, threads: int) -> DecodePass:
        self._end_pass()
        try:
            self._pass = DecodePass(self._index, self._fetcher, root, threads, self._acquire)
        except UnreadableVideoError as error:
            raise error.replace(path=self._name) from error
        return self._pass

    def _run_pass(
        self, targets: dict[int, int], positions: Sequence[int], emit: Emit, *, keep_decoder: bool
    ) -> dict[int, int]:
        assert self._pass is not None
        before = self._pass.pictures_fed
        failed = self._pass.read(targets, positions, emit, keep_decoder=keep_decoder)
        self.pictures_fed += self._pass.pictures_fed - before
        return failed

    def _end_pass(self) -> None:
        ended, self._pass = self._pass, None
        if ended:
            ended.close()

    def _damaged(self, number: int, damage: list[int]) -> DamagedFrameError:
        cause = "does not come out of the decoder"
        if damage:
            picture = self._index.picture(damage[0])
            relation = "is damaged" if picture.frame_number == number else "depends on a damaged picture"
            cause = f"{relation} (at byte {picture.offset_bytes})"
        following = self._index.keyframes_in(range(number + 1, self._index.info.frame_count))
        remedy = "fetch the file again" + (f", or go on from frame {following[0]}" if following else "")
        return DamagedFrameError(f"frame {number} {cause}", remedy, path=self._name)


_waiting: weakref.WeakSet[Cursor] = weakref.WeakSet()
