import re
from pathlib import Path

from vidprep.commands.check.findings import KINDS


def test_the_manual_lists_every_finding_with_its_severity():
    manual = (Path(__file__).parents[3] / "docs" / "checking.md").read_text()
    listed = re.findall(r"^\| `([a-z-]+)` \| (error|warning|note) \|", manual, re.MULTILINE)
    assert listed == [(code, kind.severity) for code, kind in KINDS.items()]
