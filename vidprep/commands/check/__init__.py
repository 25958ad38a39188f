"""Tells, before training, what in a dataset would break it."""

from vidprep.commands.check.command import CheckReport, check
from vidprep.commands.check.findings import Finding
from vidprep.commands.check.labels import ItemGroup
from vidprep.commands.check.result import CheckResult
from vidprep.commands.check.summary import Summary

__all__ = ["CheckReport", "CheckResult", "Finding", "ItemGroup", "Summary", "check"]
