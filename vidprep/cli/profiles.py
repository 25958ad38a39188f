from typing import Annotated

import typer

from vidprep.cli import completion, console
from vidprep.cli.options import Json, Overrides


def profiles(
    name: Annotated[
        str | None,
        typer.Argument(
            help="A built-in profile, or a YAML file or its URL.",
            autocompletion=completion.profiles,
            metavar="NAME",
        ),
    ] = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """List the built-in profiles, or show one with every key decided."""
    from vidprep.encode.library import builtin_names, load_profile, parse_overrides, profile_text

    changes = parse_overrides(overrides or [])
    found = [load_profile(each, changes) for each in ([name] if name else builtin_names())]
    if as_json:
        rows = [
            {
                "name": each.name,
                "description": each.description,
                **each.settings(),
                "forward_pictures": each.gop,
            }
            for each in found
        ]
        console.out_json(rows[0] if name else {"profiles": rows})
    elif name:
        profile = found[0]
        comments = [
            f"{profile.name}: {profile.description}" if profile.description else profile.name,
            f"Most pictures decoded for a frame: {profile.max_pictures} by vidprep, {profile.gop} by others.",
        ]
        console.out(profile_text(None, profile.settings(), comments), end="")
    else:
        headings = ("profile", "vidprep", "others", "what")
        cells = [(each.name, each.max_pictures, each.gop, each.description) for each in found]
        console.table(headings, cells, right=headings[1:3])
        console.out(
            "\nThe numbers are the most pictures decoded for a frame, by vidprep and by other readers."
        )
