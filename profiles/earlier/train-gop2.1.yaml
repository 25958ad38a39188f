# The first tuning of train-gop2, by which `transcode` knows the folders that it wrote. Never edit it.
version: 1
codec: h264
crf: 21
preset: medium
gop: 2
structure: flat
b_frames: 7
audio: drop
options:
  psy: 0
  cabac: 0
max_pictures: 2
