# SPDX-License-Identifier: GPL-2.0-or-later
"""Find the kernel and its modules in a build tree or an installed root."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_KERNELS = ('vmlinu[xz]*', 'boot/vmlinu[xz]*', 'lib/modules/*/vmlinuz',
            'usr/lib/modules/*/vmlinuz')
_KERNEL_NAME = re.compile(
    r'vmlinu[xz](?:(?:-kbuild)?-(.+?))?(?:\.(?:gz|xz|bz2))?')
_NO_KERNEL = ('.debug', '.hmac', '.old', '.sig')
MAX_FILES = 1_000_000


def _kernels(folder: Path) -> dict[str, list[Path]]:
    """The kernel images by the release in their names, or else by ''."""
    found: dict[str, list[Path]] = {}
    for pattern in _KERNELS:
        for path in sorted(folder.glob(pattern)):
            name = _KERNEL_NAME.fullmatch(path.name)
            # An absolute link in an installed root leads to the host's kernel.
            if (name and path.is_file() and not path.name.endswith(_NO_KERNEL)
                    and not path.is_symlink()):
                release = (path.parent.name if 'modules' in pattern
                           else name[1] or '')
                found.setdefault(release, []).append(path)
    return found


def find_kernel(folder: Path) -> Path:
    """The one kernel in a folder; raises ValueError if there is not one."""
    if (folder / 'vmlinux').is_file():
        return folder / 'vmlinux'
    found = _kernels(folder)
    if len(found) > 1:
        found.pop('', None)
    if len(found) > 1:
        raise ValueError('holds several kernels; name one of ' + ', '.join(
            str(paths[0]) for paths in found.values()))
    for paths in found.values():
        # Of one kernel's images, the largest is the one with symbols.
        return max(paths, key=lambda path: path.stat().st_size)
    if (folder / 'usr/lib/debug').is_dir():
        raise ValueError('holds only debug information; give it to '
                         '--debuginfo, and the kernel to --kernel')
    if (folder / 'Kconfig').exists() or (folder / '.config').exists():
        raise ValueError('a kernel tree with no vmlinux; it is not built yet')
    children = list(folder.iterdir())
    if (len(children) == 1 and children[0].is_dir()
            and not children[0].is_symlink()
            and children[0].name not in ('boot', 'lib', 'usr')):
        return find_kernel(children[0])
    raise ValueError('holds no kernel, neither vmlinux nor boot/vmlinuz-*')


def installed_modules(root: Path, release: str) -> Path | None:
    """The folder in which a root has the modules of that release."""
    return next((folder for top in ('lib', 'usr/lib')
                 if (folder := root / top / 'modules' / release).is_dir()),
                None)


def walk(folder: Path) -> Iterator[tuple[str, str]]:
    """The folder and name of each file below; skips hidden folders.

    Raises ValueError after MAX_FILES, as when given the host's root.
    """
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders
                            if not name.startswith('.'))
        count += len(names) + 1
        if count > MAX_FILES:
            raise ValueError(f'holds more than the limit of {MAX_FILES} files')
        for name in sorted(names):
            yield parent, name
