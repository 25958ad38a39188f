"""What the tests of `check` share."""

import av

from vidprep import api


def check_one(path, **options):
    (result,) = api.check(path, **options)
    return result


def codes(result):
    return {each.code for each in result.findings}


def only(result, code):
    (found,) = (each for each in result.findings if each.code == code)
    return found


def packet_ranges(path):
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip_bit(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))
