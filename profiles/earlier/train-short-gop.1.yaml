# The first tuning of train-short-gop, by which `transcode` knows the folders that it wrote. Never edit it.
version: 1
codec: h264
crf: 22
preset: medium
gop: 17
structure: flat
b_frames: 7
max_pictures: 4
audio: drop
options:
  psy: 0
  cabac: 0
