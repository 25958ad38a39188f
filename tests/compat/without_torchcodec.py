"""`python -m tests.compat.without_torchcodec ARGUMENT...` is pytest, where only the stand-ins can be found.

It swaps site-packages for a folder of links to everything there but the real TorchCodec and decord.
"""

import importlib.metadata
import importlib.util
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

_HIDDEN = ("decord", "torchcodec")


def main():
    site = sysconfig.get_path("purelib")
    with tempfile.TemporaryDirectory() as links:
        for each in Path(site).iterdir():
            if not each.name.startswith(_HIDDEN):
                Path(links, each.name).symlink_to(each)
        sys.path[sys.path.index(site)] = links
        for name in _HIDDEN:
            assert importlib.util.find_spec(name) is None
            assert not list(importlib.metadata.distributions(name=name))
        return pytest.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
