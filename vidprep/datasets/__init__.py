"""Turns any input into one table of items."""
