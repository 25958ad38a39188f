"""A Griffe extension that decides what the API reference shows of each class.

A class gets one list of its fields and properties, inherited ones included. Each is described by the class's
`Attributes:` section, by its own docstring, or by the comment above or beside it.
"""

import itertools
import re

import griffe

_PUBLIC_MODULES = ("api", "torch", "compat")
#: Results and their parts promise their fields, and of their methods only these.
_METHODS_OF_RESULTS = ("to_json", "settings")


class Members(griffe.Extension):
    def on_package(self, *, pkg, **_):
        modules = [pkg, *(pkg[name] for name in _PUBLIC_MODULES)]
        exported = [module[str(name)] for module in modules for name in module.exports]
        exported = [each.final_target if each.is_alias else each for each in exported]
        classes = [each for each in exported if each.is_class]
        fields = [list(_fields(each)) for each in classes]  # before any class loses those that others inherit
        for cls, attributes in zip(classes, fields, strict=True):
            _show(cls, attributes)
        for each in exported:
            if each.is_attribute:
                each.docstring = griffe.Docstring(f"The earlier name of `{each.value}`.", parent=each)
            elif each.is_function:
                _hide_private_arguments(each)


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
    for name in dict.fromkeys([*(name for name, each in members.items() if each.is_attribute), *described]):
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
    beside = re.findall(r"  # (?!type:|noqa)(.+)", lines[-1])
    return " ".join([*reversed([line[2:].strip() for line in above]), *beside])


def _show(cls, attributes):
    cls.docstring = cls.docstring or griffe.Docstring("", parent=cls)
    sections = [each for each in _sections(cls) if not isinstance(each, griffe.DocstringSectionAttributes)]
    cls.docstring.parsed = sections + [griffe.DocstringSectionAttributes(attributes)] * bool(attributes)
    is_result = "dataclass" in cls.labels or any(
        str(base) in ("NamedTuple", "BaseModel") for base in cls.bases
    )
    for owner in (cls, *cls.mro()):
        for name, member in list(owner.members.items()):
            if member.is_attribute or (is_result and name not in _METHODS_OF_RESULTS):
                del owner.members[name]
            elif member.is_function:
                _hide_private_arguments(member)


def _hide_private_arguments(function):
    function.parameters = griffe.Parameters(*(each for each in function.parameters if each.name[0] != "_"))
