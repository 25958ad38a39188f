# Every frame is a keyframe: the fastest single frames in any reader, and the largest lossy files.
version: 1
description: H.264 keyframes only; the fastest single frames
extends: train-short-gop
crf: 18  # for about the drift of train-gop2
all_intra: true
max_pictures: 1
