"""`diagnose`: why a GPU waits for video, and what to change. Only `result` and `job` work without torch."""
