"""The commands as functions. They print nothing, and raise a `VidprepError` where a command would exit."""

from vidprep.advise.checklist import Recommendation
from vidprep.advise.comparison import Comparison
from vidprep.commands.check import CheckReport, CheckResult, Finding, check
from vidprep.commands.compare.command import compare
from vidprep.commands.compare.results import CompareReport, CompareResult
from vidprep.commands.dali_list import dali_list
from vidprep.commands.diagnose.command import diagnose
from vidprep.commands.diagnose.result import Diagnosis
from vidprep.commands.extract import ExtractResult, extract
from vidprep.commands.gpu_test import GpuTestResult, try_gpu
from vidprep.commands.index import IndexResult, index
from vidprep.commands.pack import PackResult, pack
from vidprep.commands.recommend import recommend
from vidprep.commands.tradeoff import tradeoff
from vidprep.commands.transcode.batch import TranscodeResult
from vidprep.commands.transcode.command import transcode
from vidprep.datasets.manifests import read_manifests
from vidprep.encode.library import builtin_names, load_profile
from vidprep.encode.profile import Profile
from vidprep.hardware import Gpu, known_gpus, resolve_gpus
from vidprep.jobs.progress import Progress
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
    "read_manifests",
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


read_lists = read_manifests  # its name in the first release
