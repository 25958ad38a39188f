"""The CPUs and memory that this process may use."""
