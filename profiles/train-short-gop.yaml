# The usual choice for training. Each GOP is a keyframe and two runs of seven B-frames, each run closed by
# a P-frame. Nothing refers to a B-frame, so a frame needs at most the keyframe, two P-frames and itself.
version: 1
description: H.264 for random access; the usual choice
codec: h264
crf: 22
preset: medium
gop: 17
structure: flat
b_frames: 7
max_pictures: 4
audio: drop
options:
  # For less drift at the same size:
  psy: 0  # x264 would otherwise spend bits on texture that pleases the eye but is not the source's
  aq-strength: 1.2  # a model notices errors in flat areas more than PSNR does
  chroma-qp-offset: -4  # shrinking a frame for the model averages out more of luma's errors than of chroma's
  # For faster reads, at a few more bytes:
  cabac: 0  # the simpler entropy coder
  no-deblock: 1  # set it to 0 for a generative model, which would learn the block edges
  weightp: 0
  weightb: 0
