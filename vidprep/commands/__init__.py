"""One package or module a command. None imports another."""
