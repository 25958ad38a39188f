# For a policy's reads: one frame, or a few that lie far apart, from each of several cameras. Such a read pays
# for a keyframe each time, so a longer GOP or CABAC would save fewer bytes than they cost in time.
# It keeps to what LeRobot's own encoder can do, so that a dataset can be recorded with it.
version: 1
description: H.264 for single frames and a few deltas from several cameras
extends: train-short-gop
crf: 20  # for about the drift of LeRobot's default
options:
  qcomp: 0.35  # a still background is coded once and well, in the pictures that the others refer to
  aq-strength: 1.4
  chroma-qp-offset: -2
  # A model notices the faint changes that x264 would otherwise skip:
  dct-decimate: 0
  fast-pskip: 0
