# For models that also hear. Whisper and most omni models take 16 kHz mono, and reading that needs no
# resampling. For music or for generating sound, set audio_rate and audio_channels to "source".
version: 1
description: train-short-gop with sound, as 16 kHz mono AAC
extends: train-short-gop
audio: aac
audio_rate: 16000
audio_channels: 1
