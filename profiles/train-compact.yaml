# train-short-gop with four runs of 12 frames in a GOP instead of two of 8: a third of the keyframes, for two
# more pictures at worst. A strided clip needs fewer P-frames too.
# It takes two to three times as long to encode.
version: 1
description: H.264, smaller than train-short-gop and slower to encode
extends: train-short-gop
crf: 23
gop: 49
b_frames: 11
max_pictures: 6
options:
  qcomp: 0.5  # more of the bytes go to the pictures that many others refer to
  # A P-frame is twelve frames from its reference, so motion is looked for farther off:
  me: umh
  merange: 32
  # A closer search for each block's cheapest coding:
  subme: 10
  trellis: 2
  direct: auto
