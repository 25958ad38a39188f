# Other readers decode everything from the keyframe, so for them only a very short GOP makes single frames
# cheap. With vidprep's reader, train-short-gop is several times smaller.
version: 1
description: H.264 for single frames through other readers
extends: train-short-gop
crf: 22
gop: 2
max_pictures: 2
