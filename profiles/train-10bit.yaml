# For tasks whose targets are the pixels. Ten bits avoid banding even from an 8-bit source, and HDR stays HDR.
# Read it with dtype="uint16" or "float32" to keep the precision.
version: 1
description: HEVC Main 10 at high quality, for generation and super-resolution
extends: train-hevc
bit_depth: 10
crf: 14
max_pictures: 6
options: null  # x265's defaults, with its loop filters: a generative model would learn block edges
