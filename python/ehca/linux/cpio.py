# SPDX-License-Identifier: GPL-2.0-or-later
"""Write the "newc" archives that Linux unpacks as its initramfs."""

import errno
import io
import os
import posixpath
import stat
from pathlib import Path
from typing import NamedTuple

_MAGIC, _TRAILER = b'070701', 'TRAILER!!!'
_HEADER_SIZE, _FIELD_SIZE = 110, 8
_MAX_LINKS, _MAX_DEPTH = 40, 100


class Entry(NamedTuple):
    """A host's file stays there until it is needed; its `size` is known."""

    mode: int
    source: bytes | Path = b''
    size: int = 0
    device: tuple[int, int] = (0, 0)

    def read(self, count: int | None = None) -> bytes:
        if isinstance(self.source, bytes):
            return self.source[:count]
        with self.source.open('rb') as file:
            return file.read(self.size if count is None else count)

    @property
    def link(self) -> str | None:
        return os.fsdecode(self.read()) if stat.S_ISLNK(self.mode) else None


def link_to(target: str) -> Entry:
    data = os.fsencode(target)
    return Entry(stat.S_IFLNK | 0o777, data, len(data))


def _padding(size: int) -> bytes:
    return bytes(-size % 4)


def _write(output: io.BytesIO, name: str, entry: Entry) -> None:
    path, data = os.fsencode(name) + b'\0', entry.read()
    # Inode, mode, owner, group, links, time, size, the file system's device,
    # the device, name size, checksum.
    fields = (0, entry.mode, 0, 0, 1, 0, len(data), 0, 0, *entry.device,
              len(path), 0)
    output.writelines([_MAGIC, *(b'%08x' % field for field in fields), path,
                       _padding(_HEADER_SIZE + len(path)), data,
                       _padding(len(data))])


def parse(data: bytes) -> dict[str, Entry]:
    """The entries of an archive that Archive has made."""
    entries: dict[str, Entry] = {}
    at = 0
    while True:
        fields = [int(data[start:start + _FIELD_SIZE], 16) for start in range(
            at + len(_MAGIC), at + _HEADER_SIZE, _FIELD_SIZE)]
        mode, size, name_size = fields[1], fields[6], fields[11]
        at += _HEADER_SIZE + name_size
        name = os.fsdecode(data[at - name_size:at - 1])
        if name == _TRAILER:
            return entries
        at += -at % 4
        entries[name] = Entry(mode, data[at:at + size], size,
                              (fields[9], fields[10]))
        at += size + -size % 4


class TooLarge(Exception):
    """An Archive has passed its limit."""


class Archive:
    """All files belong to root.  A later file replaces one of its name.

    A path follows the archive's own symbolic links, as it would in the guest.
    """

    def __init__(self, limit: int = 1 << 32) -> None:
        self.entries: dict[str, Entry] = {}
        self.size = 0
        self._limit = limit

    def resolve(self, name: str) -> str:
        """The name of the entry that a path leads to, if it exists or not."""
        done, rest, links = '', name.split('/'), 0
        while rest:
            part = rest.pop(0)
            here = posixpath.normpath(f'/{done}/{part}').lstrip('/')
            if here in self.entries and (target := self.entries[here].link):
                links += 1
                if links > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name)
                rest[:0] = target.split('/')
                here = '' if target.startswith('/') else done
            done = here
        return done

    def find(self, name: str) -> Entry | None:
        return self.entries.get(self.resolve(name))

    def _remove(self, name: str) -> None:
        below = (stat.S_ISDIR(self.entries[name].mode)
                 and [each for each in self.entries
                      if each.startswith(f'{name}/')])
        for each in [name, *(below or ())]:
            self.size -= self._cost(each, self.entries.pop(each))

    @staticmethod
    def _cost(name: str, entry: Entry) -> int:
        # The guest and this process both need some memory for any entry.
        return 1024 + len(name) + entry.size

    def add(self, name: str, entry: Entry, replace: bool = True) -> None:
        is_folder = stat.S_ISDIR(entry.mode)
        parent, last = posixpath.split(posixpath.normpath(f'/{name}'))
        path = (self.resolve(name) if is_folder
                else posixpath.join(self.resolve(parent), last))
        if path.count('/') > _MAX_DEPTH:
            raise OSError(errno.ENAMETOOLONG, 'Too many levels of folders',
                          name[:200])
        old = self.entries.get(path)
        if not path or old and (not replace
                                or is_folder and stat.S_ISDIR(old.mode)):
            return
        self.add_folder(posixpath.dirname(path))
        if old:
            self._remove(path)
        self.entries[path] = entry
        self.size += self._cost(path, entry)
        if self.size > self._limit:
            raise TooLarge

    def add_folder(self, name: str) -> None:
        self.add(name, Entry(stat.S_IFDIR | 0o755))

    def add_file(self, name: str, data: bytes, mode: int = 0o644) -> None:
        self.add(name, Entry(stat.S_IFREG | mode, data, len(data)))

    def add_link(self, name: str, target: str) -> None:
        self.add(name, link_to(target))

    def add_device(self, name: str, major: int, minor: int,
                   kind: int = stat.S_IFCHR) -> None:
        self.add(name, Entry(kind | 0o666, device=(major, minor)))

    def add_copy(self, name: str, source: Path) -> None:
        """Copy a host file, or a folder with its links, devices and pipes."""
        info = source.stat()
        if not (stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode)):
            raise OSError(0, 'Not a file or a folder', str(source))
        self._add_from_host(name, source, info)

    def _add_from_host(self, name: str, source: Path,
                       info: os.stat_result) -> None:
        mode = info.st_mode
        if stat.S_ISREG(mode):
            self.add(name, Entry(mode, source, info.st_size))
        elif stat.S_ISLNK(mode):
            self.add_link(name, str(source.readlink()))
        elif stat.S_ISDIR(mode):
            self.add(name, Entry(mode))
            for child in sorted(source.iterdir()):
                self._add_from_host(f'{name}/{child.name}', child,
                                    child.lstat())
        elif not stat.S_ISSOCK(mode):
            self.add(name, Entry(mode, device=(os.major(info.st_rdev),
                                               os.minor(info.st_rdev))))

    def finish(self) -> bytes:
        output = io.BytesIO()
        for name, entry in self.entries.items():
            _write(output, name, entry)
        _write(output, _TRAILER, Entry(0))
        return output.getvalue()
