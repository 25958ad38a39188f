from tests.cli_runs import json_lines
from vidprep.storage.files import read_bytes


def read_manifest(path):
    """The rows of the file itself, without those of parts that are not merged."""
    return iter(json_lines(read_bytes(path)))
