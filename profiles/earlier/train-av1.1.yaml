# The first tuning of train-av1, by which `transcode` knows the folders that it wrote. Never edit it.
version: 1
codec: av1
crf: 34
preset: 10
gop: 32
structure: pyramid
b_frames: 15
max_pictures: 6
audio: drop
options:
  enable-dlf: 0
  enable-mfmv: 0
  enable-tf: 0
