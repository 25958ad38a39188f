"""A dataset as training sees it: rows of a video, a part of it, and labels with class numbers."""
