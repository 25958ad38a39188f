"""Runs any per-item work in worker processes, here or on Ray."""
