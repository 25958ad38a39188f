"""What a node must inherit from the driver, and must see, to run a task as the driver would."""

import contextlib
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vidprep.storage.atomic import claim
from vidprep.storage.locations import is_absolute, is_url

_FORWARDED = (
    *("VIDPREP_", "FSSPEC_", "AWS_", "S3_", "S3FS_", "AZURE_", "HF_"),
    *("GOOGLE_", "GCS_", "GCSFS_", "STORAGE_EMULATOR_HOST"),
)
_AWS_IDENTITY = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"}


@dataclass(frozen=True)
class DriverEnvironment:
    """It travels as a call's argument, since Ray logs and displays a `runtime_env`."""

    folder: str
    variables: dict[str, str] = field(repr=False)
    stall_seconds: float
    needs_folder: bool
    required_paths: dict[str, str]  # by a path that must exist, the user's path that it stands for

    def problem(self) -> tuple[str, str] | None:
        """The cause and the remedy, if this machine cannot do the work."""
        unseen = [self.folder] if self.needs_folder and not os.path.isdir(self.folder) else []
        unseen += [named for path, named in self.required_paths.items() if not os.path.exists(path)]
        if not unseen:
            return None
        return (
            f"does not see the driver's {unseen[0]}",
            "mount it at the same path on every node, or use an object store",
        )

    def applied_to(self, own: Mapping[str, str]) -> dict[str, str]:
        """Never mixes two sets of AWS credentials, and only the driver says where indexes are."""
        dropped = {"VIDPREP_INDEX_DIR", *(_AWS_IDENTITY if _AWS_IDENTITY & set(self.variables) else ())}
        return {name: value for name, value in own.items() if name not in dropped} | self.variables


@contextlib.contextmanager
def driver_environment(
    stall_seconds: float, reads: Sequence[str], writes: Sequence[str]
) -> Iterator[DriverEnvironment]:
    """Keeps a temporary file in each folder of `writes`, by which a node proves that it shares it."""
    named = [*reads, *writes]
    needs_folder = not named or not all(map(is_absolute, named))
    variables = {name: value for name, value in os.environ.items() if name.startswith(_FORWARDED)}
    required_paths = {os.path.abspath(each): each for each in reads if os.path.exists(each)}
    with contextlib.ExitStack() as stack:
        for folder in (each for each in writes if not is_url(each)):
            proof = stack.enter_context(claim(Path(folder, uuid.uuid4().hex)))
            required_paths[os.path.abspath(proof)] = folder
        yield DriverEnvironment(os.getcwd(), variables, stall_seconds, needs_folder, required_paths)
