"""What `diagnose` finds."""

import dataclasses
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Bottleneck = Literal["io", "decode", "transform", "transfer", "none"]


class Stages(NamedTuple):
    """Mean milliseconds for one sample, on one thread."""

    storage: float = 0  #: Fetching the bytes.
    open: float = 0  #: Opening the video, as often as a worker finds it closed.
    decode: float = 0  #: Decoding the pictures.
    convert: float = 0  #: Cropping, resizing and converting to RGB.
    transform: float = 0  #: Your `transform`.
    collate: float = 0  #: Joining samples into a batch.
    transfer: float | None = None  #: None without a GPU.

    @property
    def in_worker(self) -> float:
        """All stages but `transfer`."""
        return self.storage + self.reading + self.transform + self.collate

    @property
    def reading(self) -> float:
        """Opening, decoding and converting."""
        return self.open + self.decode + self.convert

    @property
    def largest(self) -> Bottleneck:
        """The group of stages that takes longest."""
        groups: dict[Bottleneck, float] = {
            "io": self.storage,
            "decode": self.reading,
            "transform": self.transform + self.collate,
        }
        return max(groups, key=groups.__getitem__)


@dataclass(frozen=True, slots=True)
class Remedy:
    """A change that would speed up loading. They come by kind, and then by gain, from a gain of 1.1.

    Attributes:
        kind: What it changes.
        name: A stable name for scripts. For storage: "preload", "storage-cache", "workers", "local-copy",
            "archive" (over 1,000 files that average under 2 MB) and "prefetch". For the CPU: "index",
            "profile", "short-side", "stride", "size", "workers" and "frame-cache" (if all frames fit in
            memory). For the GPU: "gpu-transform", "send-less", and "nvdec" and "dali" if it decodes every
            sampled video.
        title: The change in words.
        how: The command or setting. It says `INPUT...` for URLs with credentials, and for the videos behind
            shards.
        gain: The factor on the samples a second, counting the loader's own cost, or None if it was not tried.
            Indexing and transcoding are tried on two videos in a temporary folder, but not on packed ones,
            nor on remote ones over 50 MB or with a password or query.
    """

    kind: Literal["storage", "cpu", "gpu"]
    name: str
    title: str
    how: str
    gain: float | None = None


@dataclass(frozen=True, slots=True)
class WatchedJob:
    """A running job, as it was watched. Shares are from 0 to 1."""

    pid: int  #: Of the training process.
    workers: int  #: How many worker processes it has.
    cpus: int  #: How many it may use.
    cpu_share: float  #: Of those CPUs.
    worker_share: float | None  #: Of its own core, for the mean worker.
    blocked_share: float  #: Of the time that its processes waited for a disk.
    gpu_shares: tuple[float, ...] = ()  #: Over time.
    decoder_share: float | None = None  #: None unless NVDEC is in use.


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """What `diagnose` found.

    `--json` prints these fields and `samples_per_second`. There, `supply` is a list of `workers` and
    `samples_per_second`, and `failed_inputs` is `failed`, a list of `input` and `error`.

    Attributes:
        bottleneck: "io", "decode", "transform", "transfer" or "none".
        verdict: The same as a sentence.
        stages: The milliseconds for a sample.
        remedies: What to change.
        loader: The arguments for a DataLoader or `vidprep.torch.loader`.
        supply: Samples a second, by the number of workers.
        demand: The samples a second that the step can take.
        cold_storage_ms: The storage stage without the page cache.
        job: What was seen of `pid`.
        notes: Sentences on a missing C extension, a CPU quota, remote storage, or too small a /dev/shm.
        failed_inputs: The error of each unreadable input.
        pixel_kernels: "avx2" or "portable"; "none" without the C extension; None if no videos were named.
    """

    bottleneck: Bottleneck
    verdict: str
    stages: Stages | None = None
    remedies: list[Remedy] = field(default_factory=list)
    loader: dict[str, int | bool] = field(default_factory=dict)
    supply: dict[int, float] = field(default_factory=dict)
    demand: float | None = None
    cold_storage_ms: float | None = None
    job: WatchedJob | None = None
    notes: list[str] = field(default_factory=list)
    failed_inputs: dict[str, str] = field(default_factory=dict)
    pixel_kernels: str | None = None

    @property
    def samples_per_second(self) -> float | None:
        """With `loader`."""
        return self.supply.get(self.loader.get("num_workers", -1))

    def to_json(self) -> dict[str, object]:
        return {
            "bottleneck": self.bottleneck,
            "verdict": self.verdict,
            "stages": self.stages._asdict() if self.stages else {},
            "remedies": [dataclasses.asdict(each) for each in self.remedies],
            "loader": self.loader,
            "samples_per_second": self.samples_per_second,
            "supply": [{"workers": n, "samples_per_second": rate} for n, rate in self.supply.items()],
            "demand": self.demand,
            "cold_storage_ms": self.cold_storage_ms,
            "job": self.job and dataclasses.asdict(self.job),
            "pixel_kernels": self.pixel_kernels,
            "notes": self.notes,
            "failed": [{"input": path, "error": error} for path, error in self.failed_inputs.items()],
        }
