"""The shard writers. Each takes a sample's members one by one, and then keeps or drops them all."""

import abc
import importlib.util
import json
import struct
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from vidprep.errors import UnreadableVideoError, UsageError, suggest
from vidprep.storage.source import ByteSource

_CHUNK_BYTES = 4 << 20
_MOST_PROTOBUF_BYTES = 2**31 - (1 << 20)
_FIRST_MAP_BYTES = 1 << 20


class Writer(abc.ABC):
    library: ClassVar[str | None] = None  # which is also the name of the extra

    @abc.abstractmethod
    def __init__(self, path: Path) -> None: ...

    @abc.abstractmethod
    def add(self, key: str, suffix: str, source: ByteSource) -> int:
        """Gives the offset of its data, if the format has such a thing."""

    @abc.abstractmethod
    def keep(self, key: str) -> None: ...

    @abc.abstractmethod
    def drop(self) -> None: ...

    def finish(self) -> None:  # noqa: B027
        pass

    @abc.abstractmethod
    def close(self) -> None: ...


class TarWriter(Writer):
    """POSIX.1-2001 (pax), with no times or owners."""

    def __init__(self, path: Path) -> None:
        self._file = open(path, "wb")  # noqa: SIM115
        self._kept_bytes = 0

    def add(self, key: str, suffix: str, source: ByteSource) -> int:
        header = tarfile.TarInfo(f"{key}.{suffix}")
        header.size = source.size_bytes
        self._file.write(header.tobuf(tarfile.PAX_FORMAT))
        offset_bytes = self._file.tell()
        self._file.writelines(_chunks(source))
        self._file.write(bytes(-source.size_bytes % tarfile.BLOCKSIZE))
        return offset_bytes

    def keep(self, key: str) -> None:
        self._kept_bytes = self._file.tell()

    def drop(self) -> None:
        self._file.seek(self._kept_bytes)
        self._file.truncate()

    def finish(self) -> None:
        self._file.write(bytes(2 * tarfile.BLOCKSIZE))

    def close(self) -> None:
        self._file.close()


class _SampleWriter(Writer):
    """For libraries that take a whole sample at once."""

    _members: dict[str, bytes]

    def add(self, key: str, suffix: str, source: ByteSource) -> int:
        self._members[suffix] = b"".join(_chunks(source))
        return 0

    def drop(self) -> None:
        self._members = {}


class LmdbWriter(_SampleWriter):
    library = "lmdb"

    def __init__(self, path: Path) -> None:
        import lmdb

        self._lmdb: Any = lmdb
        self._members = {}
        self._keys: list[str] = []
        try:
            self._store = self._lmdb.open(str(path), _FIRST_MAP_BYTES, subdir=False, lock=False, sync=False)
        except lmdb.Error as error:
            raise OSError(str(error)) from error

    def keep(self, key: str) -> None:
        self._put({f"{key}.{suffix}": data for suffix, data in self._members.items()})
        self._keys.append(key)
        self.drop()

    def finish(self) -> None:
        self._put({"__keys__": json.dumps(self._keys).encode(), "__len__": b"%d" % len(self._keys)})

    def close(self) -> None:
        self._store.close()

    def _put(self, values: dict[str, bytes]) -> None:
        while True:
            try:
                with self._store.begin(write=True) as transaction:
                    for name, data in values.items():
                        transaction.put(name.encode(), data)
                return
            except self._lmdb.MapFullError:
                self._store.set_mapsize(2 * self._store.info()["map_size"])
            except self._lmdb.Error as error:
                raise OSError(str(error)) from error


class TfrecordWriter(_SampleWriter):
    library = "tfrecord"

    def __init__(self, path: Path) -> None:
        self._members = {}
        self._file = open(path, "wb")  # noqa: SIM115

    def add(self, key: str, suffix: str, source: ByteSource) -> int:
        if source.size_bytes + sum(map(len, self._members.values())) > _MOST_PROTOBUF_BYTES:
            raise UnreadableVideoError(
                "a TFRecord holds at most 2 GiB", "cut it with `transcode --segment`, or use --format tar"
            )
        return super().add(key, suffix, source)

    def keep(self, key: str) -> None:
        from tfrecord import TFRecordWriter, example_pb2

        example = example_pb2.Example()
        features = example.features.feature
        features["key"].bytes_list.value.append(key.encode())
        for suffix, data in self._members.items():
            name = {"json": "json", "vpidx": "index"}.get(suffix, "images" if "." in suffix else "video")
            features[name].bytes_list.value.append(data)
        # The library's own `write` orders the features anew in each process.
        record = example.SerializeToString(deterministic=True)
        for part in (struct.pack("<Q", len(record)), record):
            self._file.writelines([part, TFRecordWriter.masked_crc(part)])
        self.drop()

    def close(self) -> None:
        self._file.close()


WRITERS: dict[str, type[Writer]] = {"tar": TarWriter, "lmdb": LmdbWriter, "tfrecord": TfrecordWriter}


def checked_format(name: str) -> str:
    if name.lower() not in WRITERS:
        raise UsageError(f"there is no format '{name}'", suggest(name, WRITERS))
    library = WRITERS[name.lower()].library
    if library and importlib.util.find_spec(library) is None:
        raise UsageError(f"--format {name} needs {library}", f"run `pip install {library}`")
    return name.lower()


def _chunks(source: ByteSource) -> Iterator[bytes]:
    for offset in range(0, source.size_bytes, _CHUNK_BYTES):
        size_bytes = min(_CHUNK_BYTES, source.size_bytes - offset)
        if len(data := source.read(offset, size_bytes)) < size_bytes:
            raise UnreadableVideoError("it shrank while it was packed", "pack again", path=source.name)
        yield data
