"""A Griffe extension that decides what the API reference shows of each class.

A class gets one list of its fields and properties, inherited ones included. Each is described by the class's
`Attributes:` section, by its own docstring, or by the comment above or beside it.
"""

import itertools
import re

import griffe

_PUBLIC_MODULES = ("api", "torch", "compat", "compat.lerobot")
#: Results and their parts promise their fields, and of their methods only these.
_METHODS_OF_RESULTS = ("to_json", "settings")


class Members(griffe.Extension):
    def on_package(self, *, pkg, **_):
        modules = [pkg, *(pkg[name] for name in _PUBLIC_MODULES)]
        exported = [_target(module[str(name)]) for module in modules for name in module.exports]
        classes = [each for each in exported if each.is_class]
        # All are gathered first, since classes share their bases.
        shown = [(each, list(_fields(each)), _methods(each)) for each in classes]
        for cls, fields, methods in shown:
            _describe(cls, fields)
            cls.members = methods
            # Internal bases mean nothing to a reader, and their members are shown as the class's own.
            internal = {each.name for each in cls.mro() if each not in classes}
            cls.bases = [each for each in cls.bases if str(each) not in internal]
        for each in exported:
            if each.is_function:
                _tidy_arguments(each)
            elif each.is_attribute:
                each.docstring = griffe.Docstring(f"The earlier name of `{each.value}`.", parent=each)


def _target(member):
    return member.final_target if member.is_alias else member


def _sections(cls):
    return cls.docstring.parse("google", warn_missing_types=False) if cls.docstring else []


def _fields(cls):
    lineage = [cls, *cls.mro()]
    described = {
        name.strip(): each.description
        for owner in reversed(lineage)
        for section in _sections(owner)
        if isinstance(section, griffe.DocstringSectionAttributes)
        for each in section.value
        for name in each.name.split(",")
    }
    members = {name: each for owner in reversed(lineage) for name, each in owner.members.items()}
    for name in dict.fromkeys([*described, *(name for name, each in members.items() if each.is_attribute)]):
        if not name.startswith(("_", "model_")):
            member = members.get(name)
            texts = (_description(owner.members[name]) for owner in lineage if name in owner.members)
            description = described.get(name) or next(filter(None, texts), "")
            yield griffe.DocstringAttribute(name, annotation=_type(member), description=description)


def _type(member):
    annotation = getattr(member, "annotation", None)
    return annotation.slice.elements[0] if str(annotation).startswith("Annotated[") else annotation


def _description(member):
    if member.docstring:
        return member.docstring.value
    lines = [each.strip() for each in member.module.lines[: member.lineno]]
    above = itertools.takewhile(lambda line: line.startswith("#:"), reversed(lines[:-1]))
    beside = re.findall(r"  #:? (?!type:|noqa)(.+)", lines[-1])
    return " ".join([*reversed([line[2:].strip() for line in above]), *beside])


def _methods(cls):
    """An error's subclasses leave the methods to their base."""
    is_result = "dataclass" in cls.labels or {"NamedTuple", "BaseModel"} & set(map(str, cls.bases))
    owners = [cls] if any(each.name == "VidprepError" for each in cls.mro()) else [*reversed(cls.mro()), cls]
    found = {name: each for owner in owners for name, each in owner.members.items() if each.is_function}
    for name, method in found.items():
        _tidy_arguments(method)
        if method.parent is not cls:
            found[name] = griffe.Alias(name, method, parent=cls)
    return {name: each for name, each in found.items() if not is_result or name in _METHODS_OF_RESULTS}


def _describe(cls, fields):
    """The fields come after the opening text, and before the notes."""
    cls.docstring = cls.docstring or griffe.Docstring("", parent=cls)
    sections = [each for each in _sections(cls) if not isinstance(each, griffe.DocstringSectionAttributes)]
    sections += [griffe.DocstringSectionAttributes(fields)] * bool(fields)
    cls.docstring.parsed = sorted(
        sections, key=lambda each: isinstance(each, griffe.DocstringSectionAdmonition)
    )


def _tidy_arguments(function):
    """Hides the private ones, and shows a constant's value in place of its name."""
    function.parameters = griffe.Parameters(*(each for each in function.parameters if each.name[0] != "_"))
    for each in function.parameters:
        name = str(each.default)
        if name.isupper() and name in function.module.members:
            each.default = function.module[name].value
