"""`compare`: measures finished outputs against their sources (docs/quality.md)."""
