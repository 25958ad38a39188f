"""Each picture's byte range and references, and each frame's time: the scan, the format and exports."""
