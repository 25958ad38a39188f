"""What a node must take over from the driver, and must see, for a task to run there as it would here."""

import contextlib
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vidprep.storage.atomic import claim
from vidprep.storage.locations import is_url

_FORWARDED = (
    *("VIDPREP_", "FSSPEC_", "AWS_", "S3_", "S3FS_", "AZURE_", "HF_"),
    *("GOOGLE_", "GCS_", "GCSFS_", "STORAGE_EMULATOR_HOST"),
)
_AWS_IDENTITY = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"}


@dataclass(frozen=True)
class Setting:
    """It travels as a call's argument, since Ray logs and displays a `runtime_env`."""

    folder: str
    variables: dict[str, str] = field(repr=False)
    stall_seconds: float
    needs_folder: bool
    landmarks: dict[str, str]  # by a path that must exist, the user's path that it stands for

    def fault(self) -> str | None:
        """Why this machine cannot do the work."""
        unseen = [self.folder] if self.needs_folder and not os.path.isdir(self.folder) else []
        unseen += [named for path, named in self.landmarks.items() if not os.path.exists(path)]
        if not unseen:
            return None
        return (
            f"does not see the driver's {unseen[0]}; "
            "mount it at the same path on every node, or use an object store"
        )

    def environment(self, own: Mapping[str, str]) -> dict[str, str]:
        """Halves of two identities make none, and the driver alone says where indexes are."""
        dropped = {"VIDPREP_INDEX_DIR", *(_AWS_IDENTITY if _AWS_IDENTITY & set(self.variables) else ())}
        return {name: value for name, value in own.items() if name not in dropped} | self.variables


@contextlib.contextmanager
def current_setting(stall_seconds: float, reads: Sequence[str], writes: Sequence[str]) -> Iterator[Setting]:
    """Keeps a temporary file in each folder of `writes`, by which a node tells it from one of its own."""
    named = [*reads, *writes]
    needs_folder = not named or not all(is_url(each) or os.path.isabs(each) for each in named)
    variables = {name: value for name, value in os.environ.items() if name.startswith(_FORWARDED)}
    landmarks = {os.path.abspath(each): each for each in reads if not is_url(each) and os.path.exists(each)}
    with contextlib.ExitStack() as stack:
        for folder in (each for each in writes if not is_url(each)):
            landmarks[os.path.abspath(stack.enter_context(claim(Path(folder, uuid.uuid4().hex))))] = folder
        yield Setting(os.getcwd(), variables, stall_seconds, needs_folder, landmarks)
