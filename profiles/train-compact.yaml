# train-short-gop with four runs in a GOP instead of two: half the keyframes, for two more pictures at worst.
# It takes longer to encode.
version: 1
description: H.264, smaller than train-short-gop and slower to sample
extends: train-short-gop
crf: 24  # for the same PSNR
gop: 33
max_pictures: 6
options:
  cabac: 1  # the fewest bytes
  no-deblock: 1  # a little more bytes, and less time to read; block edges show sooner at a high CRF
  aq-mode: 0  # flat areas are quantised like any other, which gives the least error for the bytes
  # A closer search for each block's cheapest coding:
  subme: 9
  trellis: 2
  direct: auto
