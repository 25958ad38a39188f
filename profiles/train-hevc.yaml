# Smaller than H.264, but slower to read on a CPU.
version: 1
description: HEVC for random access; smaller, for GPUs that decode it
codec: hevc
crf: 22
preset: fast
gop: 33
structure: flat
b_frames: 7
max_pictures: 6
audio: drop
options:
  # For less drift at the same size, as in train-short-gop:
  psy-rd: 0
  aq-mode: 1
  aq-strength: 1.2
  cbqpoffs: -3
  crqpoffs: -3
  # For faster reads:
  no-deblock: 1  # set it to 0 for a generative model, which would learn the block edges
  sao: 0
  weightp: 0
