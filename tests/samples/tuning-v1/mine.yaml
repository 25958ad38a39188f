version: 1
extends: train-compact
crf: 30
options:
  ref: 2
