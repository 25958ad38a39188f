# Two pyramids of sixteen frames in each GOP. A100 and H100 have no AV1 decoder, and decord cannot open it.
version: 1
description: AV1 for random access; the smallest, for GPUs that decode it
codec: av1
crf: 34
preset: 10  # at slower presets or 10 bits, SVT-AV1 refers across the pyramid and the bound becomes the GOP
gop: 32
structure: pyramid
b_frames: 15
max_pictures: 6
audio: drop
options:
  # The loop filters and motion fields cost more time to read than they save bytes:
  enable-dlf: 0  # set it to 1 for a generative model, which would learn the block edges
  enable-cdef: 0
  enable-restoration: 0
  enable-mfmv: 0
  enable-tf: 0  # filtering over time would leave the pyramid's top frames furthest from their source
