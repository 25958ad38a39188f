"""Keeps an output folder to the settings that it was begun with, where a profile can mean several.

A built-in profile may have been retuned since, and `encoder: auto` may have had no NVENC then. Neither is a
reason to encode a dataset again, or to mix encodings in it.
"""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import islice

from vidprep.encode.library import earlier_tunings, load_profile
from vidprep.encode.profile import Profile
from vidprep.errors import StorageError, warn
from vidprep.output_manifest.rows import Row
from vidprep.outputs.destination import Destination
from vidprep.outputs.videos import VideoFiles, batch_settings
from vidprep.storage.locations import join

_MAX_PROBED_VIDEOS = 32
# These are decided after the profile is chosen: by --stream, for a LeRobot dataset, and by NVENC's limits.
_DECIDED_LATER = ("stream", "untagged_matrix")
_FITTED_TO_NVENC = ("encoder", "b_frames", "structure", "max_pictures")


def as_begun(
    wanted: Profile, destination: Destination, files: VideoFiles
) -> tuple[Profile, tuple[Profile, ...]]:
    """The meaning of `wanted` that most outputs have, and all its meanings, which count as done."""
    meanings = [each for tuning in (wanted, *earlier_tunings(wanted)) for each in _encoder_choices(tuning)]
    if len(meanings) == 1:
        return wanted, ()
    folder, counts = destination.folder, _count_outputs(meanings, destination.manifest.settings_counts())
    if not any(counts):  # a kill may have lost the rows
        counts = _count_outputs(meanings, [(each, 1) for each in _stored_settings(folder, files)])
    chosen = meanings[counts.index(max(counts))]
    today = [each.settings() for each in _encoder_choices(wanted)]
    concerns = []
    if chosen.settings() not in today:
        concerns.append(f"{folder} was written with an earlier tuning of this profile, and keeps to it")
    elif any(count and each.settings() not in today for each, count in zip(meanings, counts, strict=True)):
        concerns.append(
            f"some outputs in {folder} have an earlier tuning of this profile, and stay as they are"
        )
    if chosen.encoder != wanted.encoder:
        concerns.append(f"encoder: auto keeps to software, which wrote {folder}")
    if concerns:
        warn(f"{wanted.name}: {'; '.join(concerns)}", "--overwrite encodes everything anew")
    return chosen, tuple(meanings)


def _encoder_choices(profile: Profile) -> list[Profile]:
    return (
        [profile, load_profile(profile, {"encoder": "software"})] if profile.encoder == "auto" else [profile]
    )


def _count_outputs(meanings: Sequence[Profile], found: Sequence[tuple[Row, int]]) -> list[int]:
    return [sum(count for settings, count in found if _could_give(each, settings)) for each in meanings]


def _could_give(profile: Profile, settings: Row) -> bool:
    is_nvenc = profile.encoder != "software" and settings.get("encoder") == "nvenc"
    ignored = {*_DECIDED_LATER, *(_FITTED_TO_NVENC if is_nvenc else ())}
    own = profile.settings()
    return all(own.get(key) == settings.get(key) for key in {*own, *settings} - ignored)


def _stored_settings(folder: str, files: VideoFiles) -> Iterator[Row]:
    """From the indexes of the folder's first videos."""
    with contextlib.suppress(StorageError):  # a lasting fault is reported by the batch
        for name in islice(files.find(folder), _MAX_PROBED_VIDEOS):
            if provenance := files.provenance(join(folder, name)):
                yield batch_settings(provenance)
