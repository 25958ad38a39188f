"""Byte ranges, listings and atomic writes, for files and object stores alike."""
