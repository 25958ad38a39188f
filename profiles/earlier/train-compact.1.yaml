# The first tuning of train-compact, by which `transcode` knows the folders that it wrote. Never edit it.
version: 1
codec: h264
crf: 23
preset: medium
gop: 33
structure: flat
b_frames: 7
audio: drop
options:
  psy: 0
  cabac: 0
  aq-mode: 0
  qcomp: 0.5
  me: umh
  merange: 32
  subme: 10
  trellis: 2
  direct: auto
max_pictures: 6
