"""How commands present themselves: the examples that end each `--help`, and help with a wrong option."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from vidprep.cli import completion
from vidprep.errors import UsageError

#: By command, what each example does and its arguments. "" is the program itself.
EXAMPLES = {
    "": {
        "Find what would break training": "check videos/",
        "Choose a profile": "recommend videos/",
        "Encode with it": "transcode videos/ --profile train-short-gop -o prepared/",
    },
    "check": {
        "Decode every frame, and fail what an H100 cannot decode": "check videos/ --deep --gpu H100",
        "List only the files that pass": "check videos/ --good",
    },
    "show": {
        "Look at a dataset, with its labels and captions": "show videos/ -o sheet.html",
        "See what the model gets": "show videos/ -o samples.png --pattern clip:8x4 --size 224 --scale 0.3,1",
    },
    "recommend": {
        "Answer with flags": "recommend --gpu H100 --random-access --storage-bound",
        "Try your videos, and save the choice": "recommend videos/ --measure --budget 2m -o mine.yaml",
    },
    "tradeoff": {
        "Compare the usual candidates": "tradeoff videos/ --pattern clip:8x4 --report report.html",
        "Compare two at one PSNR": "tradeoff videos/ -p train-compact -p train-av1 --quality psnr:40",
    },
    "transcode": {
        "Encode a folder; run it again to resume": "transcode videos/ -o prepared/ --short-side 256",
        "Cut the clips that a manifest names": "transcode --manifest clips.csv -p train-compact --set crf=20",
        "Cut 81 frames at 16 fps, as Wan takes them": "transcode videos/ --fps 16 --output-frames 81 --chunk",
    },
    "compare": {
        "See what a model notices": "compare prepared/ --model facebook/dinov2-small --report quality.html",
        "Stop a pipeline at a poor video": "compare prepared/ --min-vmaf 85 --budget 1m",
    },
    "index": {
        "Write an index beside each video": "index videos/",
        "Keep them apart, with keyframe tables": "index videos/ --index-dir indexes/ --export keyframes",
    },
    "extract": {
        "Two JPEGs a second": "extract videos/ -o frames/ --fps 2 --short-side 256",
        "Chosen frames, without loss": "extract clip.mp4 --frames 0,100:110,-1 --format png",
    },
    "pack": {
        "Pack what transcode wrote": "pack prepared/ -o shards/ --shard-size 500MB",
        "Keep short and long videos apart": "pack prepared/ -o shards/ --group-by duration:2,5,10",
    },
    "diagnose": {
        "Try the loader for a step of 120 ms": "diagnose videos/ --pattern clip:8x4 --size 224 --step-ms 120",
        "Watch a job that is running": "diagnose --pid 12345",
    },
    "dali-list": {
        "List the training rows of a manifest": "dali-list --manifest clips.csv --subset train -o train.txt",
    },
    "profiles": {
        "List them": "profiles",
        "Print one with a change, as YAML that --profile takes": "profiles train-compact --set crf=20",
    },
    "gpus": {"Show what one decodes": "gpus H100", "Try this machine's": "gpus --test"},
}

#: The environment variables, which the library obeys too.
VARIABLES = {
    "VIDPREP_INDEX_DIR": "Where indexes are kept, if not beside the videos. The default of --index-dir.",
    "VIDPREP_FFMPEG": "The ffmpeg program to run. The default of --ffmpeg.",
    "VIDPREP_CACHE_DIR": "Where trial encodes are kept, if not in ~/.cache/vidprep.",
    "VIDPREP_STORAGE_CACHE": "A local folder that keeps what is read from URLs. By default nothing is kept.",
    "VIDPREP_STORAGE_CACHE_SIZE": "The most that this folder holds. By default 20GB.",
    "VIDPREP_RETRIES": "How often a failed request to a store is tried again. By default 6.",
    "VIDPREP_TIMEOUT": "The seconds of silence after which a request fails. By default 30.",
}

#: The context's `obj` where vidprep is the program, and so knows that forking is safe.
OWN_PROCESS = object()

# What people who know ffmpeg try as options.
_PROFILE_KEYS = ("bit-depth", "bitrate", "codec", "crf", "encoder", "fit", "gop", "preset", "size")


def examples_text(command: str) -> str:
    lines = (f"{purpose}:\n  vidprep {arguments}" for purpose, arguments in EXAMPLES[command].items())
    return "\n\n".join(["Examples", *lines])


def variables_text() -> str:
    return "\n\n".join(["Environment variables", *(f"{name}:\n  {text}" for name, text in VARIABLES.items())])


def _plain_flags(parameters: list[Any]) -> list[Any]:
    """Some versions of Typer show <bool> after a flag, as if it took a value."""
    for each in parameters:
        if getattr(each, "is_flag", False):
            each.metavar = ""
    return parameters


class Program(TyperGroup):
    def main(self, *args: Any, **keywords: Any) -> Any:
        with completion.joined_values():
            return super().main(*args, **keywords)

    def get_params(self, ctx: Any) -> list[Any]:
        return _plain_flags(super().get_params(ctx))


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _plain_flags(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        if ctx.obj is OWN_PROCESS and "jobs" in ctx.params:
            from vidprep.jobs.fork_server import fork_server_from_here

            fork_server_from_here()
        return super().invoke(ctx)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # the class of an unknown option is Click's in some versions, and private
            name = str(getattr(error, "option_name", "")).removeprefix("--")
            is_unknown = hasattr(error, "possibilities")
            if is_unknown and name in _PROFILE_KEYS and self.name in ("transcode", "tradeoff", "profiles"):
                key = name.replace("-", "_")
                raise UsageError(
                    f"--{name}: it is a key of the profile", f"write --set {key}=VALUE"
                ) from None
            raise
