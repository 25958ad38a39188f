"""The hidden note that says which files vidprep wrote, and from what (docs/formats.md)."""
