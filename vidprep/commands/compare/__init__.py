"""`compare`: measures finished outputs against their sources (docs/encoding.md)."""
