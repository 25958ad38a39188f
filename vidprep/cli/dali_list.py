from typing import Annotated

from vidprep.cli import console, options
from vidprep.cli.groups import InputOptions
from vidprep.cli.options import option
from vidprep.cli.progress import ProgressBar
from vidprep.text import count_text


def dali_list(
    *,
    output: Annotated[str | None, option("--output -o FILE", "Where to write. By default, stdout.")] = None,
    subset: Annotated[list[str] | None, option("NAME", "Only these rows. Repeatable.")] = None,
    overwrite: Annotated[bool, option("--overwrite --force", "Let -o replace a file.")] = False,
    given: InputOptions,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write the file_list that DALI's video reader takes."""
    from vidprep import api
    from vidprep.phases import phase
    from vidprep.storage.locations import location_of

    output = output and location_of(output)
    with ProgressBar(quiet=quiet), phase("Listing the videos"):
        made = api.dali_list(**given.keywords(), output=output, subset=subset, overwrite=overwrite)
    if as_json:
        console.out_json({"output": output, "lines": made.lines, "classes": made.classes})
    elif output is None:
        console.out("\n".join(made.lines))
    elif not quiet:
        console.say(f"{output}: {count_text(len(made.lines), 'line')}")
