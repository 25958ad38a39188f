"""Compares a video with the index that was stored for it, which shows changes that no decoder notices."""

import contextlib
import zlib

from vidprep.commands.check.facts import StoredState, as_ranges
from vidprep.errors import IndexFormatError, StorageError, UnreadableVideoError, collect_warnings
from vidprep.index.base import Index
from vidprep.index.damage import dependent_frames
from vidprep.index.file_format import StoredIndex, open_stored
from vidprep.index.lookup import find_index, open_sidecar
from vidprep.index.survey import Survey
from vidprep.storage.source import ByteSource


def compare_with_stored(
    source: ByteSource, found: Survey, index_dir: str | None, stream: int | None, packed: Index | None
) -> StoredState:
    with contextlib.ExitStack() as stack, collect_warnings() as complaints:
        try:
            if index := packed or find_index(source, index_dir, stream):
                stack.callback(index.close)
                index.all_pts()  # reads the pages that the comparison does not
                changed = dependent_frames(index, _changed_positions(source, found, index))
                return StoredState(usable=True, changed=as_ranges(changed))
            if index := _passed_over(source, stack):
                is_of_stream = index.info.stream_index == found.demuxer.stream_index
                if is_of_stream and (stream is not None or index.info.is_default_stream):
                    return _compare_with_stale(source, found, index)
        except StorageError:  # which says nothing of the index
            raise
        except (IndexFormatError, UnreadableVideoError) as error:
            return StoredState(problem=_problem(error.cause))
        return StoredState(problem=_problem(complaints[0].cause) if complaints else None)


def _passed_over(source: ByteSource, stack: contextlib.ExitStack) -> StoredIndex | None:
    """An index beside or inside the video, whatever its fingerprint."""
    if file := open_sidecar(source):
        return open_stored(stack.enter_context(contextlib.closing(file)))
    return open_stored(source)


def _compare_with_stale(source: ByteSource, found: Survey, index: Index) -> StoredState:
    """The fingerprint differs after damage or a cut as well as after a replacement. The pictures tell."""
    then, now = index.info.picture_count, len(found.crcs)
    changed = _changed_positions(source, found, index)
    if 1 < now < then and min(changed, default=0) >= now - 1:
        return StoredState(cut_from_frames=index.info.frame_count)
    if now == then and 0 < 2 * len(changed) < then:
        return StoredState(changed=as_ranges(dependent_frames(index, changed)))
    return StoredState(problem="its index was made of other bytes, and is not used")


def _changed_positions(source: ByteSource, found: Survey, index: Index) -> set[int]:
    present = set(found.crcs)
    changed = set()
    for position in range(index.info.picture_count):
        picture = index.picture(position)
        if position < len(found.crcs) and found.crcs[position] == picture.crc:
            continue
        # Damage elsewhere can make a scan split or count packets otherwise.
        if index.info.direct:
            is_intact = zlib.crc32(source.read(picture.offset_bytes, picture.size_bytes)) == picture.crc
        else:
            is_intact = picture.crc in present
        if not is_intact:
            changed.add(position)
    return changed


def _problem(cause: str) -> str:
    return f"its index cannot be used ({cause})"
