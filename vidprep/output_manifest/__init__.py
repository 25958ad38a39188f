"""`manifest.jsonl`: its rows, and how several runs append to it and merge it."""
