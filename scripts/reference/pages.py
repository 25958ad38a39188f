"""MkDocs hooks that fill each `<!-- generated: NAME -->` of a page from the code."""

import html
import logging
import re
import tomllib
from itertools import groupby
from pathlib import Path

import griffe
import typer

from vidprep import api
from vidprep.cli.app import app
from vidprep.cli.gpus import LEGEND, overview
from vidprep.cli.usage import EXAMPLES, VARIABLES
from vidprep.commands.check.findings import KINDS
from vidprep.datasets.manifests.formats import FORMAT_NAMES
from vidprep.datasets.manifests.formats.known import FORMATS
from vidprep.datasets.manifests.names import SPELLINGS
from vidprep.encode.codecs import CODECS
from vidprep.encode.profile import KEYS
from vidprep.hardware import READERS, known_gpus

_CHECKOUT = Path(__file__).parents[2]
_log = logging.getLogger("mkdocs.hooks")


def on_page_markdown(markdown, page, **_):
    markdown = re.sub(r"<!-- generated: (\w+) -->", lambda match: _PARTS[match[1]](), markdown)
    folder = Path(page.file.abs_src_path).parent

    def within_site(link):
        """The site holds only docs/, so a link to the rest of the checkout is checked and becomes text."""
        target = (folder / link["path"]).resolve()
        if target == _CHECKOUT / "README.md":
            return link[0].replace("../README.md", "index.md")
        if target.is_relative_to(_CHECKOUT / "docs"):
            return link[0]
        if not target.exists():
            _log.warning("%s links to %s, which does not exist", page.file.src_uri, link["path"])
        return link["text"]

    return re.sub(r"\[(?P<text>[^][]+)\]\((?P<path>\.\./[^)#]+)[^)]*\)", within_site, markdown)


def _table(headings, rows):
    """A `|` needs escaping except in code."""

    def cell(value):
        return re.sub(r"(`[^`]*`)|\|", lambda match: match[1] or r"\|", " ".join(str(value).split()))

    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def _code(*words):
    return ", ".join(f"`{each}`" for each in words)


def _plain(text):
    """Text for a terminal as Markdown, with its options set as code."""

    def convert(match):
        return match[1] or (f"`{match[2]}`" if match[2] else html.escape(match[0]).replace("*", r"\*"))

    return re.sub(r"(`[^`]*`)|(?<![\w-])(--[a-z][\w-]*)|[<>&*]", convert, text)


def _readme():
    text = (_CHECKOUT / "README.md").read_text()
    return re.sub(r"\]\((?![a-z]+://|#)", "](../", text).replace("](../docs/", "](")


def _commands():
    program = typer.main.get_command(app)
    parts = [*_help(program, "")]
    for name, command in program.commands.items():
        parts += [f"## {name}", *_help(command, name)]
    return "\n\n".join(parts)


def _help(command, name):
    context = command.context_class(command, info_name=f"vidprep {name}".strip())
    yield f"```text\n{command.get_usage(context)}\n```"
    yield _plain(command.help)
    examples = (f"# {purpose}\nvidprep {arguments}" for purpose, arguments in EXAMPLES[name].items())
    yield "```sh\n" + "\n\n".join(examples) + "\n```"
    shown = [each for each in command.params if not each.hidden]
    panels = list(dict.fromkeys([None, *(each.rich_help_panel for each in shown)]))
    shown.sort(key=lambda each: (panels.index(each.rich_help_panel), each.param_type_name != "argument"))
    for panel, options in groupby(shown, lambda each: each.rich_help_panel):
        yield _table([panel or "Options", ""], map(_option, options))


def _option(option):
    is_argument = option.param_type_name == "argument"
    names = [option.metavar] if is_argument else [*option.opts, *option.secondary_opts]
    if not is_argument and not option.is_flag:
        names[-1] += f" {option.metavar}"
    text = _plain(option.help)
    if option.default not in (None, "") and not isinstance(option.default, bool):
        text += f" Default: `{option.default}`."
    if option.envvar:
        text += f" Also read from `{option.envvar}`."
    return "<br>".join(map(_code, names)), text


def _profiles():
    rows = [(_code(each.name), each.description, each.max_pictures, each.gop) for each in api.profiles()]
    return "The numbers are the most pictures that are decoded for one frame.\n\n" + _table(
        ["Profile", "What it is", "By vidprep", "By other readers"], rows
    )


def _keys():
    sections = griffe.Docstring(api.Profile.__doc__).parse("google", warnings=False)
    (attributes,) = (each.value for each in sections if isinstance(each, griffe.DocstringSectionAttributes))
    described = {each.name: each.description for each in attributes}
    keys = _table(["Key", "Meaning"], [(_code(key), described[key]) for key in KEYS])
    rows = [
        (_code(key), *(codec.defaults.get(key, "") for codec in CODECS.values()))
        for key in KEYS
        if any(key in codec.defaults for codec in CODECS.values())
    ]
    defaults = _table(["Key", *(codec.label for codec in CODECS.values())], rows)
    return f"{keys}\n\nThese defaults depend on the codec:\n\n{defaults}"


def _formats():
    general = _code(*(each for each in FORMAT_NAMES if each not in FORMATS))
    rows = [
        (
            _code(name),
            _code(each.template.strip()) if each.template else _code(*each.columns.split(",")),
            each.about,
        )
        for name, each in FORMATS.items()
    ]
    return (
        "A manifest's format is detected, or named with `--manifest-format`. The general ones "
        f"are {general}. The following datasets' own files are read as they are published. Give `--root` if "
        "the videos are not under the file's folder; they can be at any depth.\n\n"
    ) + _table(["Format", "Lines or columns", "Items"], rows)


def _columns():
    rows = [(_code(role), _code(*names.split()) or "Only by `--column`") for role, names in SPELLINGS.items()]
    return (
        "A column gets a role by its name, whatever its case and spacing, and earlier names win. "
        "`--column ROLE=NAME` names another.\n\n"
    ) + _table(["Role", "Names"], rows)


def _findings():
    rows = [
        (_code(code), kind.severity, _plain(kind.title), _plain(kind.remedy or ""))
        for code, kind in KINDS.items()
    ]
    return "`vidprep check` reports these, and `--fail-on` and `--ignore` take their codes.\n\n" + _table(
        ["Code", "Severity", "Meaning", "Remedy"], rows
    )


def _variables():
    return _table(["Variable", "Meaning"], [(_code(name), _plain(text)) for name, text in VARIABLES.items()])


def _extras():
    text = (_CHECKOUT / "pyproject.toml").read_text()
    purposes = {name: purpose for purpose, name in re.findall(r"^# (.+)\n(\w+) = \[", text, re.MULTILINE)}
    extras = tomllib.loads(text)["project"]["optional-dependencies"]
    rows = [(_code(name), _plain(purposes[name]), _code(*extras[name])) for name in extras if name != "dev"]
    return "Install them in a clone, as in `pip install '.[torch,s3]'`.\n\n" + _table(
        ["Extra", "For", "Installs"], rows
    )


def _gpus():
    headings, rows = overview(known_gpus())
    return (
        "The codec columns give the highest bit depth of 4:2:0 video that the hardware decodes, and "
        f"`vidprep gpus NAME` shows the rest. {_plain(LEGEND)}\n\n"
    ) + _table(headings, [map(_plain, row) for row in rows])


def _readers():
    rows = [
        (
            _code(name),
            ", ".join(sorted(each.codecs)),
            ", ".join(["CPU"] * each.on_cpu + sorted(each.gpu_makers)),
            "Only the pictures that it needs" if each.skips_pictures else "Everything from the keyframe",
        )
        for name, each in READERS.items()
    ]
    return (
        "`--reader` takes these. Other libraries' facts are second-hand, and for their usual wheels.\n\n"
    ) + _table(["Reader", "Codecs", "Decodes on", "For a frame, decodes"], rows)


_PARTS = {
    each.__name__.removeprefix("_"): each
    for each in (
        _readme,
        _commands,
        _profiles,
        _keys,
        _formats,
        _columns,
        _findings,
        _variables,
        _extras,
        _gpus,
        _readers,
    )
}
