"""The commands as functions. They print nothing, and raise a `VidprepError` where a command would exit."""

from vidprep.advise.checklist import Recommendation
from vidprep.advise.compare.compare import compare
from vidprep.advise.compare.results import CompareReport, CompareResult
from vidprep.advise.comparison import Comparison
from vidprep.advise.diagnosis.diagnose import diagnose
from vidprep.advise.diagnosis.result import Diagnosis
from vidprep.advise.gpu_test import GpuTestResult, try_gpu
from vidprep.advise.recommend import recommend
from vidprep.advise.tradeoff import tradeoff
from vidprep.batch.lists import read_lists
from vidprep.batch.progress import Progress
from vidprep.encode.library import builtin_names, load_profile
from vidprep.encode.profile import Profile
from vidprep.hardware import Gpu, known_gpus, resolve_gpus
from vidprep.prepare.check import CheckReport, CheckResult, Finding, check
from vidprep.prepare.dali import dali_list
from vidprep.prepare.extract import ExtractResult, extract
from vidprep.prepare.index import IndexResult, index
from vidprep.prepare.ledger import TranscodeResult
from vidprep.prepare.pack import PackResult, pack
from vidprep.prepare.transcode import transcode
from vidprep.storage.source import StrPath

__all__ = [
    "CheckReport",
    "CheckResult",
    "CompareReport",
    "CompareResult",
    "Comparison",
    "Diagnosis",
    "ExtractResult",
    "Finding",
    "Gpu",
    "GpuTestResult",
    "IndexResult",
    "PackResult",
    "Profile",
    "Progress",
    "Recommendation",
    "TranscodeResult",
    "check",
    "compare",
    "dali_list",
    "diagnose",
    "extract",
    "gpus",
    "index",
    "load_profile",
    "pack",
    "profiles",
    "read_lists",
    "recommend",
    "tradeoff",
    "transcode",
    "try_gpu",
]


def profiles(name: StrPath | None = None) -> list[Profile]:
    """The built-in profiles, or the one with this name or path."""
    return [load_profile(each) for each in ([name] if name else builtin_names())]


def gpus(name: str | None = None) -> list[Gpu]:
    """Every known GPU, or those that a name, a cloud instance or "auto" stands for."""
    return list(resolve_gpus(name).gpus if name else known_gpus())
