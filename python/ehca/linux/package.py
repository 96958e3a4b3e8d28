# SPDX-License-Identifier: GPL-2.0-or-later
"""Unpack an .rpm, a .deb or a tar archive into the cache.

The system's tools turn a package into a tar stream.  Only its regular files
are kept, so no link and no path in a package leads out of its folder.  Bad
contents raise ValueError.
"""

import contextlib
import fcntl
import hashlib
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, cast

from .. import files, host, outputs, paths
from ..errors import Error, Status
from ..files import GIB, MIB

MAX_FILE, MAX_TOTAL, MAX_ENTRIES = GIB, 8 * GIB, 200_000
# How many unpacked packages the cache holds
KEPT = 16

# By a package's first bytes: the command that writes its files as a tar
# stream, and Debian's package that has the command.
_TOOLS = {
    b'\xed\xab\xee\xdb': (['rpm2archive', '--nocompression', '-'], 'rpm2cpio'),
    b'!<arch>\ndebian-binary': (['dpkg-deb', '--fsys-tarfile', '-'], 'dpkg'),
}
_TAR_MAGIC = slice(257, 262)


class _Metered(io.RawIOBase):
    """Bounds what tarfile reads for a header, which it holds in memory."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.allowed = MIB

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        self.allowed -= len(data)
        if self.allowed < 0:
            raise ValueError('has a header larger than the limit of 1 MiB')
        return data


def is_package(path: Path) -> bool:
    with files.open_regular(path) as file:
        if file.peek(32).startswith(tuple(_TOOLS)):
            return True
        with contextlib.suppress(ValueError), \
                files.decompressed(file) as stream:
            return stream.read(512)[_TAR_MAGIC] == b'ustar'
    return False


@contextlib.contextmanager
def _converted(path: Path, command: list[str],
               provider: str) -> Iterator[io.BufferedIOBase]:
    """Yield a tool's output; if the tool fails, raise its complaint."""
    if not shutil.which(command[0]):
        raise Error(Status.USAGE, f'{path}: {command[0]} is needed to unpack '
                    f"it; install Debian's package {provider}")
    with (path.open('rb') as file, tempfile.TemporaryFile() as complaints,
          subprocess.Popen(host.with_parent_death_signal(command, 'KILL'),
                           stdin=file, stdout=subprocess.PIPE,
                           stderr=complaints) as tool):
        assert isinstance(tool.stdout, io.BufferedReader)
        try:
            yield tool.stdout
        except tarfile.TarError:
            tool.stdout.close()
            if tool.wait() <= 0:
                raise
        if tool.wait():
            complaints.seek(0)
            text = complaints.read(400).decode(errors='replace')
            raise ValueError(f'a damaged package; {command[0]} says: '
                             + ' '.join(text.split()))


@contextlib.contextmanager
def _tar_stream(path: Path) -> Iterator[io.BufferedIOBase]:
    with files.open_regular(path) as file:
        tool = next((each for magic, each in _TOOLS.items()
                     if file.peek(32).startswith(magic)), None)
        with (_converted(path, *tool) if tool
              else files.decompressed(file)) as stream:
            yield stream


def _inside(folder: Path, name: str) -> Path:
    relative = PurePosixPath(name.lstrip('/'))
    if '..' in relative.parts or len(relative.parts) > 100:
        raise ValueError(f'has the unsafe path {name[:200]!r}')
    return folder / relative


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo,
             folder: Path) -> None:
    target = _inside(folder, member.name)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        if member.islnk():
            with contextlib.suppress(FileNotFoundError):
                target.hardlink_to(_inside(folder, member.linkname))
        elif source := tar.extractfile(member):
            with target.open('wb') as file:
                shutil.copyfileobj(source, file, MIB)
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        raise ValueError(f'has {member.name!r} as a file and as a '
                         'folder') from error


def _unpack(path: Path, folder: Path) -> None:
    total = 0
    with _tar_stream(path) as stream:
        metered = _Metered(stream)
        with tarfile.open(fileobj=cast(IO[bytes], metered), mode='r|') as tar:
            for count, member in enumerate(iter(tar.next, None), 1):
                total += max(member.size, 0)
                if member.size > MAX_FILE:
                    raise ValueError(
                        f'has {member.name!r}, which is larger than the limit '
                        f'of {files.size_text(MAX_FILE)}')
                if total > MAX_TOTAL or count > MAX_ENTRIES:
                    raise ValueError(
                        'unpacks to more than the limit of '
                        f'{files.size_text(MAX_TOTAL)} or {MAX_ENTRIES} files')
                metered.allowed = member.size + MIB
                if member.isreg() or member.islnk():
                    _extract(tar, member, folder)
                    metered.allowed = MIB
                # Or else tarfile would keep every header.
                getattr(tar, 'members').clear()
        # Read the padding, so that the checksum at the end is verified.
        while metered.read(tarfile.RECORDSIZE):
            pass


def _evict(cache: Path) -> None:
    entries = sorted((each for each in cache.iterdir() if each.is_dir()),
                     key=lambda each: each.stat().st_mtime, reverse=True)
    for old in entries[KEPT:]:
        # Rename it first, as a half-removed folder must not pass for whole.
        shutil.rmtree(old.rename(cache / 'partial'))


def unpacked(path: Path) -> Path:
    """The folder with a package's files; unpacks it unless it is cached."""
    info, cache = path.stat(), paths.cache() / 'packages'
    identity = (info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns,
                info.st_ctime_ns)
    folder = cache / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    partial = cache / 'partial'
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with open(cache / 'lock', 'wb') as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                try:
                    _unpack(path, partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
                os.utime(folder)
                _evict(cache)
            os.utime(folder)
    except (tarfile.TarError, RecursionError) as error:
        raise ValueError(f'a damaged archive ({error})') from error
    except OSError as error:
        if not error.errno:
            raise ValueError(f'a damaged archive ({error})') from error
        raise Error(Status.OUTPUT, f'{path} is not unpacked: '
                    + outputs.failure(cache, error)) from error
    return folder


def opened(path: Path) -> Path:
    """The folder with a package's files; any other path stays as it is."""
    return unpacked(path) if path.is_file() and is_package(path) else path
