# The first tuning of train-hevc, by which `transcode` knows the folders that it wrote. Never edit it.
version: 1
codec: hevc
crf: 23
preset: fast
gop: 33
structure: flat
b_frames: 7
max_pictures: 6
audio: drop
