"""The commands as functions. They print nothing, and raise a `VidprepError` where a command would exit.

An input that fails does not raise: its result has the `status` "failed", and an `error`. A batch's results
have the fields that `--json` prints, and `Recommendation`, `Comparison` and `Diagnosis` give theirs by
`to_json()`. The types of arguments and results are exported too. The fields of their parts are public, and
the parts' methods are not.

Note: From options to arguments
    `inputs` is a path or URL, or several. Each option of a command is a keyword of the same name, with `_`
    for `-`, and one that can be repeated takes one value or several. These differ:

    - `--set crf=20` is `overrides={"crf": 20}`, and `--scale 0.3,1` is `scale=(0.3, 1.0)`.
    - `--column` and `--manifest-format` are arguments of `read_manifests`, whose result goes to `manifest`.
      `--show-manifest` prints a `Manifest`'s `format`, `known`, `roles`, `rows` and `faults`.
    - `on_result` gets results as they come. With `keep_results=False` a batch returns none, so that memory
      does not grow with the inputs.
    - `on_progress` gets a `Progress` from a batch, and a `Step` from the functions that measure.
    - `recommend` prompts through `ask`, which gets a `Question` and returns a bool, or `Targets` for the GPU.

    Earlier spellings still work: `force` for `overwrite` in `index` and `recommend`, and `profiles`, `gops`
    and `codecs` for `profile`, `gop` and `codec`.

Note: Inputs
    - Folders are searched for the usual video extensions, cameras' own (`.dav`, `.insv`, `.360`, `.osv`) and
      animated WebP. Documents, labels, subtitles, sound and thumbnails are passed over in silence. Name a
      file or folder that a search left out to read it.
    - A folder that holds only outputs named like subsets, such as `train/` and `val/`, stands for them.
    - A file counts as a manifest by its extension; pass any other as `manifest`. Videos that a folder's
      metadata file leaves out are no part of the dataset. `pack` skips them, and the other commands warn and
      still work on them, so that adding their rows later encodes nothing.
    - Of the commands, only `check`, `show` and `diagnose` take shards.
    - Outputs mirror the tree below `root`, or below the deepest folder that holds all inputs. Files that are
      named one by one get labels from their folders only with `root`.
    - The inputs of a batch are kept in `TMPDIR`, so memory does not grow with them. `jobs` respects CPU
      affinity and container quotas, and the threads are split across the jobs.

Note: URLs
    - Inputs, manifests, `output`, `root` and `index_dir` can be URLs. HLS playlists, folders of images and
      LeRobot datasets must be local. A prefix is searched like a folder, at one more request for each
      `.webp`. A URL that is named like a video is taken for one, unless it ends in `/`.
    - `s3://` and `gs://` use their clouds' default credentials. For a public bucket, set
      `FSSPEC_S3_ANON=true` or `FSSPEC_GS_TOKEN=anon`. `hf://datasets/user/name/` uses `HF_TOKEN` or `hf auth
      login`, and `HF_ENDPOINT`; each video costs one request to the Hub, and each upload is a commit.
      `http(s)://` is for input only, has no folders, and takes a password or signature in the URL. These four
      obey `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    - fsspec's other stores need the `http` extra and their own package. They take three requests for each
      range, are listed in one piece, and have no time-out. fsspec's configuration applies to every store.
    - A URL that shares no folder with the other inputs is named in full, as `s3/bucket/a.mp4`. Signatures and
      tokens change no name, and any other query adds a digest. One URL with two different queries is refused,
      unless only tokens differ and the object is the same.
    - Passwords and queries are left out of messages, results and manifests. So a signed URL that one command
      prints cannot be piped into the next; give both the same manifest.
    - A plain pickle of a reader or dataset, such as a checkpoint, leaves them out too: it loads, but such a
      URL must be opened again. Copies, `multiprocessing` (so DataLoader workers) and `executor="ray"` keep
      them. Pass your own Ray tasks the URL, and open it there. A URL that you save as text is saved whole.
    - `gs://` goes through the JSON API, which cannot write to zonal buckets.
    - Opening an object fetches both of its ends. A read fetches its ranges all at once, joined where they are
      less than 32 kB apart. A video with no index is fetched whole at each opening, and so is an object (even
      a whole shard) that is gzip-encoded or whose server ignores `Range`. A separate index takes about four
      more requests than an embedded one.
    - `VIDPREP_STORAGE_CACHE` serves the reader and the dataset, and not the commands. It needs `flock`, and
      keeps videos of up to 32 MiB whole and longer ones in blocks of 4 MiB. `vidprep.open` asks the store
      each time whether the object has changed. A dataset asks once, so it does not notice a later
      replacement. A new signature finds the same cached bytes.

Note: Retries
    - A time-out (`VIDPREP_TIMEOUT`, 30 s), a broken connection, a short reply, or status 408 or 5xx is
      retried `VIDPREP_RETRIES` times (6), with backoff from 0.1 s, and then raises `StorageError`. Each part
      of a large upload is retried by itself.
    - Throttling is retried four times as often, for about six minutes. `Retry-After` is obeyed, up to 500 s
      in all. Missing or expired credentials are looked up again.
    - An object that changes while it is open raises `StaleIndexError`. If the server sends neither an ETag
      nor a date, only an index's CRCs can show a change of equal size.
    - An interrupted upload leaves no object, but S3 bills its parts until a lifecycle rule aborts it.

Note: Several runs with one output
    - Runs can share a folder, given `root` and a file system with `flock`. Stores have no locks: two runs
      that get the same video both encode it, and runs with different settings must not overlap.
    - In a store, each run uploads its rows to `.vidprep-record/` every few seconds, which takes the rights to
      list and write, and consistent listings. It merges them into `manifest.jsonl` about once a minute and at
      its end; after a kill, the next run does. Parts that stay behind do no harm.
    - The merge is a compare-and-swap on Google's store, and on S3 stores that honour `If-Match` atomically.
      Elsewhere (SeaweedFS 4.16, Azure) a stalled upload can overwrite another run's rows. That gives a
      warning, and the same command without `part` restores the rows.

Note: Parts
    `part="K/N"` splits the inputs by a hash of each name within the tree, so parts have about the same number
    of files, not of bytes. `root` keeps the split stable when inputs are added. Every part lists all inputs,
    and has its own results and exit code. `prune`, `write_back`, raw frames and LeRobot datasets need every
    input, and are refused.

Note: Ray
    - vidprep never starts a cluster. It uses the connection that `ray.init` made, and leaves it open; or else
      `address` (`HOST:PORT` or `"auto"`, by default `RAY_ADDRESS`), which has 10 s to answer.
    - A job is an actor that reserves one CPU, or more if there are few files, and neither memory nor GPUs. By
      default there is one for each CPU, also of nodes that join later. `jobs` asks for fewer, to save memory,
      or for more, to make an autoscaler add nodes.
    - The driver lists all inputs before the first task starts; for millions, pass `keep_results=False`. A
      task that is lost with its node runs up to three times. Ctrl-C ends all workers, and running again
      resumes, also after the loss of the driver or the head.
    - The batch stops, and names the node, if one has another version of vidprep or does not see the local
      inputs, outputs, `index_dir` or working directory at the same paths. Nodes also need the batch's extras,
      ffmpeg at the driver's path, and access to the stores.
    - The driver's variables that start with `VIDPREP_`, `FSSPEC_`, `AWS_`, `S3_`, `S3FS_`, `GOOGLE_`, `GCS_`,
      `GCSFS_`, `AZURE_` or `HF_`, and `STORAGE_EMULATOR_HOST`, override the nodes' own. They are sent once,
      so temporary credentials are not renewed. They and signed URLs are not logged, but cross the network
      unencrypted unless Ray's TLS is on. Ray shows the driver's command line, so give URLs with secrets in a
      manifest or on stdin.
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
