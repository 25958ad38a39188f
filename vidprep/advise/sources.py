"""What a few of the user's videos tell a recommendation, from their first frames alone."""

import dataclasses
import random
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from vidprep.advise.answers import Answers
from vidprep.advise.measure.dataset import Videos
from vidprep.advise.measure.sample import draw_files
from vidprep.datasets.inputs import Paths
from vidprep.datasets.items import Input
from vidprep.datasets.manifests import Manifest
from vidprep.datasets.manifests.manifest import Span
from vidprep.datasets.table import find_items
from vidprep.encode.picture import plan_picture
from vidprep.encode.profile import Profile
from vidprep.errors import StorageError, UnreadableVideoError
from vidprep.hardware import Size
from vidprep.jobs.pool import run_tasks
from vidprep.jobs.worker import Reporter
from vidprep.machine import share_cpus
from vidprep.media.demux import Demuxer
from vidprep.media.format import Appearance
from vidprep.read.sources import watched_source
from vidprep.storage import files
from vidprep.storage.locations import StrPath, is_url

_FILES_LOOKED_AT = 64
_MOST_SIZES_ASKED = 256


@dataclass(frozen=True, slots=True)
class Sources:
    looks: Sequence[Appearance]
    errors: Mapping[str, str]  # by path
    with_audio: int

    def frame_sizes(self, profile: Profile) -> tuple[Size, ...]:
        return tuple(sorted({plan_picture(profile, each).size for each in self.looks}))

    def warnings(self, chosen: Profile, answers: Answers) -> Iterator[str]:
        def share(count: int) -> str:
            return f"{count} of the {len(self.looks)} videos looked at {'is' if count == 1 else 'are'}"

        hdr = sum(each.is_hdr for each in self.looks)
        deep = sum(each.bit_depth > 8 and not each.is_hdr for each in self.looks)
        keeping = "the other answers allow no more" if answers.reconstruction else "--reconstruction keeps {}"
        if hdr and chosen.bit_depth == 8:
            yield f"{share(hdr)} HDR, and will be tone-mapped to 8 bits; {keeping.format('HDR')}."
        elif hdr:
            yield f"{share(hdr)} HDR, and will stay so; read them with dtype='uint16' or 'float32'."
        if deep and chosen.bit_depth == 8:
            yield f"{share(deep)} deeper than 8 bits, and will get 8; {keeping.format(10)}."
        if self.with_audio and chosen.audio == "drop" and answers.audio is None:
            count = f"{self.with_audio} of the {len(self.looks)} videos looked at"
            yield f"The sound of {count} will be dropped; --audio keeps it."
        elif answers.audio and not self.with_audio:
            yield "None of the videos looked at has sound."


def find_videos(inputs: Paths, manifests: Sequence[Manifest], root: StrPath | None) -> Videos:
    """See `with_sizes`."""
    items = find_items(inputs, manifests, root, with_sizes=False)
    spans: dict[str, list[Span | None]] = {each.input.path: [] for each in items if each.span}
    for path, span in dict.fromkeys(
        (each.input.path, each.span) for each in items if each.input.path in spans
    ):
        spans[path].append(span)
    return Videos(list(dict.fromkeys(each.input for each in items)), spans)


def with_sizes(videos: Videos) -> Videos:
    """A URL that no listing gave has no size yet. Of many, a sample is asked, and the rest get its mean."""
    unknown = [each.path for each in videos.items if is_url(each.path) and not each.size_bytes]
    if not unknown:
        return videos
    asked = random.Random(0).sample(unknown, min(len(unknown), _MOST_SIZES_ASKED))
    sizes = dict(zip(asked, files.concurrently(_size_of, asked), strict=True))
    sizes = dict.fromkeys(unknown, round(statistics.fmean(sizes.values()))) | sizes
    items = [dataclasses.replace(e, size_bytes=sizes[e.path]) if e.path in sizes else e for e in videos.items]
    return Videos(items, videos.spans)


def _size_of(url: str) -> int:
    try:
        entry = files.stat(url)
    except StorageError:  # it fails by name if it is drawn
        return 0
    return max(0, entry.size_bytes) if entry else 0


def look_at(items: Sequence[Input], seed: int) -> Sources:
    paths = [items[each.place].path for each in draw_files([1] * len(items), _FILES_LOOKED_AT, seed)]
    outcomes = dict(run_tasks(_first_frame, paths, share_cpus(len(paths))[0]))
    found = [outcomes[path].value for path in paths if outcomes[path].value]
    errors = {path: error for path in paths if (error := outcomes[path].error_about(path))}
    if not found:
        raise UnreadableVideoError(f"no sampled file is readable ({next(iter(errors.values()))})")
    return Sources([look for look, _ in found], errors, sum(has_audio for _, has_audio in found))


def _first_frame(path: str, report: Reporter) -> tuple[Appearance, bool]:
    """With whether the file has sound."""
    with watched_source(path, report) as source, Demuxer(source, quick=True) as demuxer:
        for _ in demuxer.packets(describe=True):
            if demuxer.appearance:
                break
        if demuxer.appearance is None:
            raise UnreadableVideoError("no frame of its video decodes", "fetch it again", path=path)
        return demuxer.appearance, demuxer.audio_streams > 0
