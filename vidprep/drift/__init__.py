"""Quality as a model sees it (docs/encoding.md). `framing` and `loading` can be imported without torch."""
