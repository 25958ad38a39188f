"""The table beside tar shards, and reading samples through it (docs/shard-format.md)."""
