"""What `transcode` does otherwise when its input is a LeRobot dataset."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from vidprep.commands.transcode.lerobot_copy import Mirror
from vidprep.commands.transcode.task import TranscodeOptions
from vidprep.datasets.inputs import Input, Paths, each_path
from vidprep.datasets.lerobot.layout import Dataset, datasets_above, datasets_among, is_dataset_in_store
from vidprep.datasets.manifests import Manifest
from vidprep.encode.profile import Profile
from vidprep.errors import UsageError, VidprepWarning
from vidprep.storage.locations import is_url, join, location_of
from vidprep.storage.source import StrPath


def sort_out(
    inputs: Paths, listings: Sequence[Manifest], root: StrPath | None
) -> tuple[Dataset | None, Iterator[str]]:
    """The dataset, if one is the only input, and the inputs, which raise at a dataset among others."""
    paths = map(location_of, each_path(inputs))
    anchor = None if root is None else location_of(root)
    first = list(islice(paths, 2))
    if len(first) == 1 and not listings:
        return _dataset_at(first[0], anchor), iter(first)

    def checked() -> Iterator[str]:
        for path in chain(first, paths):
            if dataset := _dataset_at(path, anchor):
                raise UsageError(
                    "a LeRobot dataset fills a folder of its own", "transcode it alone", path=dataset.folder
                )
            yield path

    return None, checked()


def _dataset_at(path: str, root: str | None) -> Dataset | None:
    if root and is_url(root) and not is_url(path):
        path = root if path == os.curdir else join(root, path)
    if not is_url(path):
        return next(iter(datasets_among([path], root)), None)
    if is_dataset_in_store(path):
        raise UsageError("a LeRobot dataset is not transcoded in a store", "download it first", path=path)
    return None


def mirror_for(dataset: Dataset, options: TranscodeOptions, part: str | None) -> Mirror:
    profile = options.encoding.profile
    if is_url(options.folder):
        raise UsageError(
            "a LeRobot dataset is not written to a store",
            "give a local folder, and upload that",
            path=options.folder,
        )
    if part is not None:
        raise UsageError(
            "a LeRobot dataset is complete only with all of its videos",
            "drop --part, or use --executor ray",
            path=dataset.folder,
        )
    changes = {
        "another rate": profile.fps,
        "--segment": options.segmenting,
        "--salvage": options.salvage,
        f"container {profile.container}": profile.container != "mp4",
    }
    if asked := [name for name, is_asked in changes.items() if is_asked]:
        raise UsageError(
            f"a LeRobot dataset's tables name each frame by its file and time, which {' and '.join(asked)} "
            "would undo",
            "drop that",
            path=dataset.folder,
        )
    return Mirror(dataset, Path(options.folder), overwrite=options.overwrite)


def with_their_colours(options: TranscodeOptions) -> TranscodeOptions:
    """LeRobot writes and reads BT.601 at every size, and tags nothing."""

    def in_bt601(profile: Profile) -> Profile:
        return profile.model_copy(update={"untagged_matrix": profile.untagged_matrix or "bt601"})

    encoding = dataclasses.replace(options.encoding, profile=in_bt601(options.encoding.profile))
    return dataclasses.replace(
        options, encoding=encoding, equivalents=tuple(map(in_bt601, options.equivalents))
    )


def warn_of_loose_videos(items: Iterable[Input]) -> None:
    for dataset in datasets_above(each.path for each in items):
        warnings.warn(
            f"{dataset}: its videos are taken as plain ones, depth included; "
            "name that folder alone to get a LeRobot dataset",
            VidprepWarning,
            stacklevel=3,
        )
