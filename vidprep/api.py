"""The commands as functions. They print nothing, and raise a `VidprepError` where a command would exit.

Their argument and result types are exported too. The modules that define them are internal.
"""

from vidprep.advise.answers import Question
from vidprep.advise.checklist import Recommendation
from vidprep.advise.comparison import Comparison
from vidprep.advise.judge import Variant
from vidprep.advise.measure.crop import TrainingCrop
from vidprep.advise.measure.method import Step
from vidprep.advise.measure.quality import Quality
from vidprep.advise.measure.reads import ReadCost
from vidprep.advise.measure.results import Candidate
from vidprep.advise.measure.sample import Estimate, SampledSegment
from vidprep.advise.measure.search import Target
from vidprep.advise.tuning import Tuned
from vidprep.commands.check import CheckReport, CheckResult, Finding, ItemGroup, check
from vidprep.commands.check.steps import NextStep
from vidprep.commands.check.summary import Summary
from vidprep.commands.compare.command import compare
from vidprep.commands.compare.results import CompareReport, CompareResult, FrameScore
from vidprep.commands.dali_list import DaliList, dali_list
from vidprep.commands.diagnose.command import diagnose
from vidprep.commands.diagnose.result import Diagnosis, Remedy, Stages, WatchedJob
from vidprep.commands.extract import ExtractResult, extract
from vidprep.commands.gpu_test import GpuTestResult, try_gpu
from vidprep.commands.index import IndexResult, index
from vidprep.commands.pack import PackResult, pack
from vidprep.commands.recommend import recommend
from vidprep.commands.show.command import ShowResult, show
from vidprep.commands.tradeoff import tradeoff
from vidprep.commands.transcode.batch import Clip, TranscodeResult
from vidprep.commands.transcode.command import transcode
from vidprep.datasets.manifests import Manifest, read_manifests
from vidprep.encode.library import builtin_names, load_profile
from vidprep.encode.profile import Profile
from vidprep.hardware import Gpu, Targets, known_gpus, resolve_gpus
from vidprep.hardware.gpu import Decoder, Fact, Instance
from vidprep.index.exports import Keyframe
from vidprep.jobs.progress import Progress
from vidprep.read.patterns import Pattern
from vidprep.storage.locations import StrPath

__all__ = [
    "Candidate",
    "CheckReport",
    "CheckResult",
    "Clip",
    "CompareReport",
    "CompareResult",
    "Comparison",
    "DaliList",
    "Decoder",
    "Diagnosis",
    "Estimate",
    "ExtractResult",
    "Fact",
    "Finding",
    "FrameScore",
    "Gpu",
    "GpuTestResult",
    "IndexResult",
    "Instance",
    "ItemGroup",
    "Keyframe",
    "Manifest",
    "NextStep",
    "PackResult",
    "Pattern",
    "Profile",
    "Progress",
    "Quality",
    "Question",
    "ReadCost",
    "Recommendation",
    "Remedy",
    "SampledSegment",
    "ShowResult",
    "Stages",
    "Step",
    "Summary",
    "Target",
    "Targets",
    "TrainingCrop",
    "TranscodeResult",
    "Tuned",
    "Variant",
    "WatchedJob",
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
    "show",
    "tradeoff",
    "transcode",
    "try_gpu",
]


def profiles(name: StrPath | None = None) -> list[Profile]:
    """The built-in profiles, or the one with this name or path.

    Args:
        name: A built-in name, or a YAML file or its URL.
    """
    return [load_profile(each) for each in ([name] if name else builtin_names())]


def gpus(name: str | None = None) -> list[Gpu]:
    """Every known GPU, or those that a name, a cloud instance or "auto" stands for.

    Args:
        name: A board ("H100", "rtx4090", "MI300X", "M3", "TPU"), the driver's name for it ("NVIDIA
            A100-SXM4-80GB"), a cloud machine ("p5.48xlarge", "a2-highgpu-1g", "Standard_NC24ads_A100_v4"),
            several with commas, "none" or "auto". An unknown name is an error that lists near ones.

    Note: Detection
        "auto" asks `nvidia-smi`, `rocminfo`, `hl-smi` or macOS's `sysctl`, and has been tested only against
        stand-ins for those. It places an unlisted NVIDIA board by its compute capability. It ignores
        `CUDA_VISIBLE_DEVICES` and MIG slices. The smallest slices of an A100 or A30 have no decoder, so name
        yours, as in "A100 1g.5gb".
    """
    return list(resolve_gpus(name).gpus if name else known_gpus())


read_lists = read_manifests  # its name in the first release
