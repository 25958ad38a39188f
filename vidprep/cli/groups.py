"""Options that several commands take together, and pass on to `vidprep.api` under the same names."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from vidprep.cli import options


class InputOptions(NamedTuple):
    inputs: options.Inputs = None
    manifest: options.Manifest = None
    column: options.Column = None
    manifest_format: options.ManifestFormat = None
    root: options.Root = None
    null: options.Null = False

    def keywords(self, *, required: bool = True) -> dict[str, Any]:
        """Reads stdin and the manifests. Where inputs are not `required`, only `-` reads stdin."""
        is_wanted = required or self.inputs
        return {
            "inputs": options.gather_inputs(self.inputs, self.null, self.manifest) if is_wanted else (),
            "manifest": options.gather_manifests(
                self.manifest, self.column, self.manifest_format, self.root, self.inputs, self.null
            ),
            "root": self.root,
        }


class RunOptions(NamedTuple):
    jobs: options.Jobs = None
    executor: options.Executor = "local"
    address: options.Address = None
    part: options.Part = None
    stall_timeout: options.StallTimeout = 600
    index_dir: options.IndexDir = None


class TrialOptions(NamedTuple):
    fps: options.Fps = None
    short_side: options.ShortSide = None
    model: options.Model = None
    train_size: options.TrainSize = None
    budget: options.Budget = "5m"
    seed: options.Seed = 0
    report: options.Report = None
    size: options.Size = None
    crop: options.Crop = None
    scale: options.Scale = None
    ratio: options.Ratio = None
    cache_dir: options.CacheDir = None
    ffmpeg: options.Ffmpeg = None


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each group that a command takes, in the group's place."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, each in inspect.signature(command).parameters.items():
        if each.annotation in (InputOptions, RunOptions, TrialOptions):
            groups[name] = each.annotation
            parameters += inspect.signature(each.annotation).parameters.values()
        else:
            parameters.append(each)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        given = {name: group(*map(values.pop, group._fields)) for name, group in groups.items()}
        command(**given, **values)

    vars(run)["__signature__"] = inspect.Signature(
        [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    )
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
