"""Drop-in replacements for other libraries' readers, over vidprep's (docs/drop-ins.md)."""

from vidprep.compat.substitution import install

__all__ = ["install"]
