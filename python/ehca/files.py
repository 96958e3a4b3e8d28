# SPDX-License-Identifier: GPL-2.0-or-later
"""Read users' files within limits.  Bad contents raise ValueError."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import stat
import subprocess
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

MIB, GIB = 1 << 20, 1 << 30

_Reader = Callable[[io.BufferedReader], io.BufferedIOBase]
_FORMATS: dict[bytes, tuple[str, _Reader | None]] = {
    b'\x1f\x8b': ('gzip', lambda file: gzip.GzipFile(fileobj=file)),
    b'BZh': ('bzip2', bz2.BZ2File),
    b'\xfd7zXZ': ('xz', lzma.LZMAFile),
    b'\x5d\0\0': ('lzma', lzma.LZMAFile),
    b'\x28\xb5\x2f\xfd': ('zstd', None),
    b'\x02\x21\x4c\x18': ('lz4', None),
    b'\x04\x22\x4d\x18': ('lz4', None),
    b'\x89LZO': ('lzop', None),
}


def size_text(size: int) -> str:
    return (f'{size // GIB} GiB' if not size % GIB
            else f'{size // MIB} MiB' if not size % MIB else f'{size} bytes')


def open_regular(path: Path) -> io.BufferedReader:
    """Refuse a pipe or a device, whose reading might never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise ValueError('not a file')
    return path.open('rb')


@contextlib.contextmanager
def decompressed(file: io.BufferedReader) -> Iterator[io.BufferedIOBase]:
    """Yield the decompressed stream, or `file` if it is not compressed."""
    start = file.peek(8)
    name, reader = next((each for magic, each in _FORMATS.items()
                         if start.startswith(magic)), ('', None))
    if not name:
        yield file
        return
    if not reader:
        raise ValueError(f'compressed with {name}; unpack it first')
    try:
        with reader(file) as stream:
            yield stream
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        if getattr(error, 'errno', None):
            raise
        raise ValueError(f'damaged {name} data ({error})') from error


def _read_stream(stream: io.BufferedIOBase, limit: int) -> bytes:
    data = io.BytesIO()
    try:
        while chunk := stream.read1(MIB):
            if data.tell() + len(chunk) > limit:
                raise ValueError('unpacks to more than the limit of '
                                 + size_text(limit))
            data.write(chunk)
    except gzip.BadGzipFile as error:
        # A signature or padding may follow the compressed data.
        if not str(error).startswith('Not a gzipped file'):
            raise
    return data.getvalue()


def read(path: Path, limit: int) -> bytes:
    with open_regular(path) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise ValueError(f'larger than the limit of {size_text(limit)}')
        return file.read()


def unpack(data: bytes, limit: int) -> bytes:
    """Decompress data; return the same object if it is not compressed."""
    file = io.BufferedReader(cast(io.RawIOBase, io.BytesIO(data)))
    with decompressed(file) as stream:
        return data if stream is file else _read_stream(stream, limit)


def cause(error: Exception) -> str:
    """An exception's text, without the errno and the name of an OSError."""
    return getattr(error, 'strerror', None) or str(error)


def describe(path: Path) -> str:
    """What file(1) takes a file for, as ' (it is ...)', or else ''."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        kind = subprocess.run(
            ['file', '--brief', '--dereference', '--uncompress', '--', path],
            stdin=subprocess.DEVNULL, capture_output=True, check=True,
            errors='replace', timeout=10).stdout.strip()
        return f' (it is {kind[:160]})'
    return ''
