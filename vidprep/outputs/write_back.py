"""Writes a user's manifest into the output folder, for the outputs. Its note names the original."""

import contextlib
from collections.abc import Iterable

from vidprep.datasets.manifests.formats import write_table
from vidprep.datasets.manifests.formats.output_manifest import OWN_FORMAT
from vidprep.datasets.manifests.manifest import Manifest, ManifestRow, Written
from vidprep.datasets.manifests.writing import table_for_outputs
from vidprep.errors import OutputError, UsageError
from vidprep.outputs.noted import NotedOutput
from vidprep.storage import files
from vidprep.storage.locations import Place, StrPath, join, path_or_url, resolved


def check_write_back(manifest: Manifest, folder: StrPath) -> NotedOutput:
    if manifest.format == OWN_FORMAT:
        cause = "the output folder gets a manifest like it in any case"
        raise UsageError(cause, "leave out --write-back", path=manifest.path)
    target, source = join(folder, manifest.name), str(resolved(manifest.path))
    files.check_writable(target)
    output = NotedOutput(target)
    found = output.inspect()
    if not found.entries:
        return output
    if str(resolved(target)) == source:
        cause = "writing it back would replace the manifest itself"
        raise OutputError(cause, "use another output folder", path=target)
    if not (found.note and all(map(found.is_as_written, found.entries))):
        cause = "vidprep did not write it, or it was edited"
        raise OutputError(cause, "move it, or use another output folder", path=target)
    if (origin := found.note.about.get("list")) != source:
        raise OutputError(
            f"it was written from {origin}", f"remove it, or rename {manifest.path}", path=target
        )
    return output


def was_written_back(manifest: Manifest, folder: StrPath) -> bool:
    """And is unedited. It would then outvote the output manifest, so every run keeps it up to date."""
    with contextlib.suppress(UsageError, OutputError):
        return files.is_file(join(folder, manifest.name)) and bool(check_write_back(manifest, folder))
    return False


def write_back(manifest: Manifest, done: Iterable[tuple[ManifestRow, Written]], folder: StrPath) -> Place:
    output = check_write_back(manifest, folder)
    target = path_or_url(output.location)
    with output.stage() as staged:
        with staged.open("wb") as file:
            try:
                write_table(table_for_outputs(manifest, done, target), file)
            except UnicodeError as error:
                cause = f"a name is not Unicode, as this format needs ({error})"
                raise OutputError(cause, "rename that video", path=target) from error
        output.commit(staged, {"list": str(resolved(manifest.path))})
    return target
