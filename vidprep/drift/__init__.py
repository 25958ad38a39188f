"""Quality as a model sees it (docs/quality.md). `framing` and `loading` can be imported without torch."""
