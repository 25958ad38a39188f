"""Warns of what an encode does to the picture and the sound, beyond what its profile was chosen for."""

from vidprep.encode.command import Encode
from vidprep.errors import warn
from vidprep.media.format import MATRIX_BT709


def warn_of_changes(encode: Encode) -> None:
    source, output, path = encode.source.appearance, encode.picture, encode.source_path
    for tag in source.ignored_tags:
        warn(f"its {tag} is not supported, and is ignored", path=path)
    if output.tone_mapped:
        warn(
            "it is HDR, and is tone-mapped to fit 8 bits",
            "use train-10bit to keep it",
            path=path,
            recurs=True,
        )
    elif source.bit_depth > output.bit_depth:
        # Grey of many bits holds measurements, such as depth, which any lossy encoding falsifies.
        needs_lossless = source.bit_depth > 10 or source.chroma == "gray"
        kind = "grey" if source.chroma == "gray" else "video"
        warn(
            f"its {source.bit_depth}-bit {kind} is reduced to {output.bit_depth} bits",
            f"--profile {'lossless' if needs_lossless else 'train-10bit'} keeps the bit depth",
            path=path,
            recurs=True,
        )
    is_guessed = source.matrix_is_guessed and not encode.profile.untagged_matrix and source.chroma != "gray"
    if is_guessed and source.matrix == MATRIX_BT709:
        warn(
            "it is HD without a colour tag, so its output is tagged BT.709; readers that take untagged video "
            "as BT.601, as FFmpeg's libraries do, will see other colours than in the source",
            "--set untagged_matrix=bt601 keeps those colours, and bt709 confirms the guess",
            path=path,
            recurs=True,
        )
    if encode.source.audio_streams and encode.profile.audio == "drop":
        remedy = "--profile train-audio or --set audio=keep keeps it"
        warn("its sound is dropped", remedy, path=path, recurs=True)
    elif len(encode.audio.tracks if encode.audio else ()) < encode.source.audio_streams:
        warn("a sound track that is empty or has no decoder is left out", path=path, recurs=True)
