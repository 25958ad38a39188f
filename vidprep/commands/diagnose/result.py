"""What `diagnose` finds."""

import dataclasses
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Bottleneck = Literal["io", "decode", "transform", "transfer", "none"]


class Stages(NamedTuple):
    """Mean milliseconds for one sample, on one thread."""

    storage: float = 0
    open: float = 0
    decode: float = 0
    convert: float = 0
    transform: float = 0
    collate: float = 0
    transfer: float | None = None  # None without a GPU

    @property
    def in_worker(self) -> float:
        return self.storage + self.reading + self.transform + self.collate

    @property
    def reading(self) -> float:
        return self.open + self.decode + self.convert

    @property
    def largest(self) -> Bottleneck:
        groups: dict[Bottleneck, float] = {
            "io": self.storage,
            "decode": self.reading,
            "transform": self.transform + self.collate,
        }
        return max(groups, key=groups.__getitem__)


@dataclass(frozen=True, slots=True)
class Remedy:
    kind: Literal["storage", "cpu", "gpu"]
    name: str  # for scripts, so never changed
    title: str
    how: str  # the command or setting
    gain: float | None = None  # times the samples a second; None if it could not be tried


@dataclass(frozen=True, slots=True)
class WatchedJob:
    """A running job, as it was watched. Shares are from 0 to 1."""

    pid: int
    workers: int
    cpus: int
    cpu_share: float  # of those CPUs
    worker_share: float | None  # of its own core, for the mean worker
    blocked_share: float  # of the time that its processes waited for a disk
    gpu_shares: tuple[float, ...] = ()  # over time
    decoder_share: float | None = None  # None unless NVDEC is in use


@dataclass(frozen=True, slots=True)
class Diagnosis:
    bottleneck: Bottleneck
    verdict: str
    stages: Stages | None = None
    remedies: list[Remedy] = field(default_factory=list)
    loader: dict[str, int | bool] = field(default_factory=dict)  # arguments for a DataLoader
    supply: dict[int, float] = field(default_factory=dict)  # samples a second, by workers
    demand: float | None = None
    cold_storage_ms: float | None = None
    job: WatchedJob | None = None
    notes: list[str] = field(default_factory=list)
    failed_inputs: dict[str, str] = field(default_factory=dict)
    pixel_kernels: str | None = None  # "avx2" or "portable"; "none" without the C extension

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
