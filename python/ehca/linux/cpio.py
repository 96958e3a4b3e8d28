# SPDX-License-Identifier: GPL-2.0-or-later
"""Write the "newc" archives that Linux unpacks as its initramfs."""

import stat
from pathlib import Path, PurePosixPath


def _entry(name: str, mode: int, data: bytes = b'',
           device: tuple[int, int] = (0, 0)) -> bytes:
    def padded(part: bytes) -> bytes:
        return part + bytes(-len(part) % 4)

    path = name.encode(errors='surrogateescape') + b'\0'
    # Inode, mode, owner, group, links, time, size, the file system's device,
    # the device, name size, checksum.
    fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, *device, len(path), 0)
    header = b'070701' + b''.join(b'%08x' % field for field in fields)
    return padded(header + path) + padded(data)


class Archive:
    """All files belong to root.  A later file replaces one of its name."""

    def __init__(self) -> None:
        self._entries: dict[str, bytes] = {}

    def _add(self, name: str, mode: int, data: bytes = b'',
             device: tuple[int, int] = (0, 0)) -> None:
        path = PurePosixPath(name.lstrip('/'))
        if path.name:
            self.add_folder(str(path.parent))
            self._entries[str(path)] = _entry(str(path), mode, data, device)

    def add_folder(self, name: str) -> None:
        self._add(name, stat.S_IFDIR | 0o755)

    def add_file(self, name: str, data: bytes, mode: int = 0o644) -> None:
        self._add(name, stat.S_IFREG | mode, data)

    def add_link(self, name: str, target: str) -> None:
        self._add(name, stat.S_IFLNK | 0o777,
                  target.encode(errors='surrogateescape'))

    def add_device(self, name: str, major: int, minor: int) -> None:
        self._add(name, stat.S_IFCHR | 0o666, device=(major, minor))

    def add_copy(self, name: str, source: Path) -> None:
        """Copy a host file or folder; symbolic links in a folder are kept."""
        mode = source.stat().st_mode
        if stat.S_ISREG(mode):
            self.add_file(name, source.read_bytes(), stat.S_IMODE(mode))
        elif stat.S_ISDIR(mode):
            self.add_folder(name)
            for child in sorted(source.iterdir()):
                inner = f'{name}/{child.name}'
                if child.is_symlink():
                    self.add_link(inner, str(child.readlink()))
                else:
                    self.add_copy(inner, child)
        else:
            raise OSError(0, 'Not a file or a folder', str(source))

    def finish(self) -> bytes:
        return b''.join(self._entries.values()) + _entry('TRAILER!!!', 0)
