"""Drop-in replacements for other libraries' readers, over vidprep's."""

from vidprep.compat.substitution import install

__all__ = ["install"]
