"""Options that several commands take together, and pass on to `vidprep.api` under the same names."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any, NamedTuple

import typer

from vidprep.cli import completion, console, options
from vidprep.cli.options import INPUTS, RUNNING, option
from vidprep.cli.progress import ProgressBar
from vidprep.errors import UsageError
from vidprep.phases import phase
from vidprep.storage.locations import location_of

_CROP = "Training's crop, as in VideoDataset"


class InputOptions(NamedTuple):
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT",
            help="Files, folders, manifests, URLs, or - for a list on stdin.",
            show_default=False,
        ),
    ] = None
    manifest: Annotated[
        list[str] | None,
        option(
            "FILE",
            "A CSV, JSON, Parquet or text file of videos. Piped paths (-) select its rows. Repeatable.",
            INPUTS,
        ),
    ] = None
    column: Annotated[
        list[str] | None,
        option("ROLE=NAME", "Which column of a manifest is the path, start, end, label…", INPUTS),
    ] = None
    manifest_format: Annotated[
        str | None,
        option(
            "NAME",
            "The manifest's format, such as csv, dali or ucf101, where it cannot be told.",
            INPUTS,
            complete=completion.manifest_formats,
        ),
    ] = None
    show_manifest: Annotated[
        bool, option("--show-manifest", "Show how each manifest is understood, and do nothing else.", INPUTS)
    ] = False
    root: Annotated[
        str | None, option("DIR", "Where relative paths and the mirrored tree start.", INPUTS)
    ] = None
    null: Annotated[bool, option("--null -0", "The list on stdin is separated by NUL.", INPUTS)] = False

    def keywords(self, *, required: bool = True) -> dict[str, Any]:
        """Reads stdin and the manifests. Where inputs are not `required`, only `-` reads stdin."""
        paths, manifests = self._paths() if required or self.inputs else (), self._manifests()
        if manifests and "-" in (self.inputs or ()):
            paths, manifests = self._select_rows(list(paths), manifests)
        return {"inputs": paths, "manifest": manifests, "root": self.root}

    def show(self, *, as_json: bool, quiet: bool) -> None:
        """Manifests and folders that are named as inputs are shown too."""
        from vidprep.cli.show_manifest import show_manifests
        from vidprep.datasets.manifests import read_manifests
        from vidprep.datasets.resolve import Kind, resolve

        found = (resolve(location_of(each), self.root) for each in self.inputs or () if each != "-")
        named = [each.location for each in found if each.kind is not Kind.VIDEO]
        if not (named or self.manifest):
            raise UsageError("--show-manifest describes a --manifest", "give one")
        with ProgressBar(quiet=quiet), phase("Reading the manifests"):
            manifests = [*self._manifests(), *read_manifests(named, root=self.root)]
        show_manifests(manifests, as_json=as_json)

    def warn_of_output_as_input(self, *, has_output: bool) -> None:
        """`transcode videos out` is how cp and ffmpeg are used."""
        last = self.inputs[-1] if self.inputs and len(self.inputs) > 1 and not has_output else "-"
        root = self.root or ""
        if last != "-" and "://" not in f"{root} {last}" and not os.path.lexists(os.path.join(root, last)):
            console.warn(f"{last} is taken as an input; if it is where to write, give it after -o")

    def _paths(self) -> Iterable[str]:
        """The arguments, with the paths on stdin in place of `-`, or of no input at all."""
        if self.manifest and not self.inputs:
            return ()
        if not self.inputs and (sys.stdin is None or sys.stdin.isatty()):
            raise UsageError("no input", "name files or folders, or pipe in a list of them")
        if self.inputs and "-" not in self.inputs:
            return self.inputs
        from vidprep.cli.piped import read_piped

        return read_piped(self.inputs or ["-"], null=self.null)

    def _manifests(self) -> list[Any]:
        from vidprep.cli.piped import has_piped_data
        from vidprep.datasets.manifests import parse_columns, read_manifests

        if not self.manifest:
            if self.column or self.manifest_format:
                raise UsageError("--column and --manifest-format describe a --manifest", "give one")
            return []
        columns = parse_columns(self.column or [])
        # Reading stdin unasked would hang under srun or ssh, and would empty a shell loop's input.
        if not self.inputs and has_piped_data(self.manifest):
            console.warn(
                "stdin is not read, so all rows are used; add - to use only those of the piped videos"
            )
        with phase("Reading the manifests"):
            return read_manifests(self.manifest, root=self.root, columns=columns, format=self.manifest_format)

    def _select_rows(self, paths: list[str], manifests: list[Any]) -> tuple[list[str], list[Any]]:
        """Piped paths select rows, unless some have none: then they are further inputs."""
        from vidprep.datasets.manifests.selection import selected

        named = [each for each in self.inputs or () if each != "-"]
        try:
            return named, selected(manifests, set(paths).difference(named), self.root)
        except UsageError as error:
            console.warn(f"{error.replace(error.cause + ', so all rows and all piped videos are used')}")
            return paths, manifests


class RunOptions(NamedTuple):
    jobs: options.Jobs = None
    executor: Annotated[
        str,
        option(
            "local|ray", "Run here, or on a Ray cluster.", RUNNING, complete=completion.words("local", "ray")
        ),
    ] = "local"
    address: Annotated[
        str | None, option("HOST:PORT", "The Ray cluster to join, with --executor ray.", RUNNING)
    ] = None
    part: Annotated[
        str | None, option("K/N", "Do only share K of N, counted from 0, as in a job array.", RUNNING)
    ] = None
    stall_timeout: Annotated[
        float, option("SECONDS", "Fail a file that makes no progress for this long.", RUNNING, min=0.1)
    ] = 600
    index_dir: options.IndexDir = None


class TrialOptions(NamedTuple):
    fps: options.Fps = None
    short_side: options.ShortSide = None
    model: options.Model = None
    train_size: options.TrainSize = None
    budget: options.Budget = "5m"
    seed: options.Seed = 0
    report: options.Report = None
    size: Annotated[
        int | None, option("N", "The shorter side to resize to. By default --train-size.", _CROP)
    ] = None
    crop: Annotated[int | None, option("N", "The side of the square that is kept.", _CROP)] = None
    scale: Annotated[
        str | None, option("MIN,MAX", "A random resized crop's share of the area, as 0.3,1.", _CROP)
    ] = None
    ratio: Annotated[str | None, option("MIN,MAX", "Its width over its height, as 3/4,4/3.", _CROP)] = None
    cache_dir: Annotated[
        str | None, option("DIR", "Where trial encodes are kept.", RUNNING, envvar="VIDPREP_CACHE_DIR")
    ] = None
    ffmpeg: options.Ffmpeg = None
    jobs: options.Jobs = None
    index_dir: options.IndexDir = None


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
        for group in given.values():
            if isinstance(group, InputOptions) and group.show_manifest:
                return group.show(as_json=values["as_json"], quiet=values["quiet"])
        return command(**given, **values)

    vars(run)["__signature__"] = inspect.Signature(
        [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    )
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
