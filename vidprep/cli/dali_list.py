from typing import Annotated

import typer

from vidprep.cli import console, options
from vidprep.cli.progress import ProgressBar
from vidprep.text import count_text


def dali_list(
    inputs: options.Inputs = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="A new file. By default, stdout.")
    ] = None,
    subset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only these rows. Repeatable.")
    ] = None,
    manifest: options.Manifest = None,
    column: options.Column = None,
    manifest_format: options.ManifestFormat = None,
    root: options.Root = None,
    null: options.Null = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write the file_list that DALI's video reader takes."""
    from vidprep import api
    from vidprep.phases import phase
    from vidprep.storage.locations import location_of

    output = output and location_of(output)
    with ProgressBar(quiet=quiet), phase("Listing the videos"):
        listings = options.gather_lists(manifest, column, manifest_format, root)
        made = api.dali_list(
            options.gather_inputs(inputs, null, manifest), output, manifest=listings, subset=subset, root=root
        )
    if as_json:
        console.out_json({"output": output, "lines": made.lines, "classes": made.classes})
    elif output is None:
        console.out("\n".join(made.lines))
    elif not quiet:
        console.say(f"{output}: {count_text(len(made.lines), 'line')}")
