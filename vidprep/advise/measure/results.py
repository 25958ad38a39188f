"""A study's figures for each candidate, projected to the whole dataset."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vidprep.advise.measure.candidates import SOURCE
from vidprep.advise.measure.quality import Quality
from vidprep.advise.measure.reads import ReadCost, Reads
from vidprep.advise.measure.sample import Estimate, SampledSegment, project
from vidprep.advise.measure.study import Point, Study
from vidprep.advise.measure.survey import FileFacts
from vidprep.encode.command import copies_audio
from vidprep.encode.profile import Profile
from vidprep.hardware import Gpu
from vidprep.machine import usable_cpus

ENCODED_AUDIO_BITS_PER_SECOND = 128_000  # for a stream: ffmpeg's default for stereo AAC
_TABLE_BYTES_PER_FRAME = 12  # in a source's container


@dataclass(frozen=True, slots=True)
class Demands:
    """What the figures are held against. Each is optional."""

    gpus: Sequence[Gpu] = ()
    samples_per_second: float | None = None
    price_per_tb: float | None = None  # a month


@dataclass(frozen=True, slots=True)
class Candidate:
    """One encoding's size, quality and read cost, projected to the whole dataset.

    In the JSON, the fields of `quality` and `read` stand beside the others.

    Attributes:
        name: The profile's name, with any keys that were searched.
        profile: The profile at the CRF that was measured, or None for the source; `settings` and `crf` in the
            JSON.
        size: In bytes; `projected_bytes` and `projected_bytes_range` in the JSON.
        encode_seconds: To encode it all on this machine; `projected_encode_seconds` in the JSON.
        quality: Its scores. None for the source.
        on_target: Whether it met the quality. None without a target, and for what loses nothing.
        was_cut_short: Whether more time might have brought it on target.
        shortfall: By how much it stayed under the target, or 0.
        audio_is_guessed: Whether its size counts re-encoded sound at a nominal bitrate.
        read: The cost of a sample with vidprep's reader.
        forward_read: The same when everything is decoded from the keyframe, as other readers do; `forward` in
            the JSON.
        hardware_decode: Whether every `gpu` decodes it, if one was named.
        cores: How many cores `samples_per_second` needs, if that was given.
        monthly_cost: Its storage at `price_per_tb`, if that was given.
        beaten_by: The candidates that are both smaller and faster. `pareto` is true if there is none.
    """

    name: str
    profile: Profile | None
    size: Estimate
    encode_seconds: float
    quality: Quality | None
    on_target: bool | None
    was_cut_short: bool
    shortfall: float
    audio_is_guessed: bool
    read: ReadCost
    forward_read: ReadCost
    hardware_decode: bool | None
    cores: float | None
    monthly_cost: float | None
    beaten_by: tuple[str, ...] = ()

    @property
    def is_poorer(self) -> bool:
        """Then its size and speed are not earned."""
        return self.shortfall > 0

    @property
    def crf(self) -> float | None:
        """That of `profile`, or None."""
        return self.profile.crf if self.profile else None

    @property
    def projected_bytes(self) -> int:
        """The value of `size`."""
        return round(self.size.value)

    @property
    def read_ms(self) -> float:
        """The median time of a sample."""
        return self.read.median_ms

    @property
    def pareto(self) -> bool:
        """Whether no other candidate is both smaller and faster."""
        return not self.beaten_by

    def to_json(self) -> dict[str, object]:
        scores = dict.fromkeys(each.name for each in dataclasses.fields(Quality))
        return {
            "name": self.name,
            "crf": self.crf,
            "projected_bytes": self.projected_bytes,
            "projected_bytes_range": [round(self.size.low), round(self.size.high)],
            "projected_encode_seconds": self.encode_seconds,
            **(dataclasses.asdict(self.quality) if self.quality else scores),
            "on_target": self.on_target,
            **_read_json(self.read),
            "forward": _read_json(self.forward_read),
            "hardware_decode": self.hardware_decode,
            "cores": self.cores,
            "monthly_cost": self.monthly_cost,
            "pareto": self.pareto,
            "beaten_by": list(self.beaten_by),
            "settings": self.profile.settings() if self.profile else None,
        }


def compare(study: Study, reads: Mapping[str, Reads], demands: Demands) -> list[Candidate]:
    """From the smallest to the largest."""
    found = [_candidate(study, name, each, demands) for name, each in reads.items()]
    found.sort(key=lambda each: each.size.value)
    return [
        dataclasses.replace(each, beaten_by=tuple(other.name for other in found if _beats(other, each)))
        for each in found
    ]


def _beats(one: Candidate, other: Candidate) -> bool:
    is_better = one.projected_bytes < other.projected_bytes and one.read_ms < other.read_ms
    return is_better and not one.is_poorer


def _candidate(study: Study, name: str, reads: Reads, demands: Demands) -> Candidate:
    point = None if name == SOURCE else study.points[name]
    sample = study.sample
    if point is None:
        total = sum(each.size_bytes for each in sample.videos.items if each.path not in sample.failed_inputs)
        size, encode_seconds = Estimate(total, total, total), 0.0
        looks = [(each.codec, each.appearance) for each in sample.drawn_files]
        formats = {(codec, look.bit_depth, look.chroma, (look.width, look.height)) for codec, look in looks}
    else:
        size, encode_seconds = _projections(point, sample.files)
        formats = {
            (point.profile.codec, each.bit_depth, each.chroma, each.size) for each in point.trials.values()
        }
    rate, price = demands.samples_per_second, demands.price_per_tb
    target, on_target = study.method.target, study.on_target.get(name)
    excess = target.excess(point.score(target)) if point and target and on_target is False else 0
    is_decoded = all(gpu.decodes(*each) for gpu in demands.gpus for each in formats)
    return Candidate(
        name=name,
        profile=point.profile if point else None,
        size=size,
        encode_seconds=encode_seconds,
        quality=point.quality if point else None,
        on_target=on_target,
        was_cut_short=study.was_cut_short(name),
        shortfall=max(0, -excess),
        audio_is_guessed=point is not None
        and any(_encodes_audio(point.profile, sample.files[each.path], each) for each in sample.segments),
        read=reads.vidprep,
        forward_read=reads.forward,
        hardware_decode=is_decoded if demands.gpus else None,
        cores=None if rate is None else rate * reads.vidprep.mean_ms / 1000,
        monthly_cost=None if price is None else price * size.value / 1e12,
    )


def _encodes_audio(profile: Profile, file: FileFacts, segment: SampledSegment) -> bool:
    is_copied = copies_audio(profile, file.audio_codecs) and len(segment.clip) == len(file.frame_bytes)
    return profile.audio != "drop" and bool(file.audio_codecs) and not is_copied


def _audio_bytes(profile: Profile, file: FileFacts, segment: SampledSegment) -> float:
    """Trials have no sound. What is copied is as large as all in the source that is not its video."""
    if profile.audio == "drop" or not file.audio_codecs:
        return 0
    if _encodes_audio(profile, file, segment):
        seconds = file.seconds * len(segment.clip) / len(file.frame_bytes)
        pairs = len(file.audio_codecs) * (profile.audio_channels or 2) / 2
        return pairs * seconds * ENCODED_AUDIO_BITS_PER_SECOND / 8
    video_bytes = file.frame_bytes.sum(dtype=float) + _TABLE_BYTES_PER_FRAME * len(file.frame_bytes)
    return max(0, file.size_bytes - float(video_bytes))


def _projections(point: Point, files: Mapping[str, FileFacts]) -> tuple[Estimate, float]:
    segments, trials, profile = list(point.trials), point.trials.values(), point.profile
    per_file = [
        trial.file_bytes(profile.gop) + _audio_bytes(profile, files[segment.path], segment)
        for segment, trial in point.trials.items()
    ]
    size = project(segments, per_file)
    cpu = project(
        segments, [each.cpu_seconds * each.file_frames / len(each.source_frames) for each in trials]
    )
    return size, cpu.value / usable_cpus()


def _read_json(cost: ReadCost) -> dict[str, float]:
    return {
        "pictures_per_read": cost.pictures,
        "bytes_per_read": cost.bytes,
        "read_ms": cost.median_ms,
        "read_ms_p95": cost.p95_ms,
        "read_ms_mean": cost.mean_ms,
        "max_pictures": cost.max_pictures,
        "worst_frame_ms": cost.worst_frame_ms,
    }
