# SPDX-License-Identifier: GPL-2.0-or-later
"""Check that a user's kernel can run here, and choose its CPU and firmware."""

import functools
import re
from pathlib import Path

from . import files
from .errors import Error, Status
from .linux import elf, package, symbols, tree

MAX_SIZE = 512 * files.MIB

# Strings that a kernel contains only if it has a feature that the launcher
# needs, each with that feature.
_REQUIREMENTS = {
    b'hvterm': 'the pSeries console (CONFIG_PPC_PSERIES, CONFIG_HVC_CONSOLE)',
    b'TRAILER!!!': 'initramfs support (CONFIG_BLK_DEV_INITRD)',
    b'instantiate-rtas': 'the code that starts it from the firmware '
                         '(CONFIG_PPC_OF_BOOT_TRAMPOLINE)',
}
_DRIVER_BANNER = b'eHCA Infiniband Device Driver'
_ZIMAGE_SECTION = '.kernel:vmlinux.strip'


class Kernel:
    """A big-endian ppc64 Linux kernel, plain, compressed or in a zImage.

    `source` is that file, or a package or a folder that holds it; `path` is
    the file.
    """

    def __init__(self, path: Path | str) -> None:
        self.source = Path(path).absolute()
        try:
            self.path = package.opened(self.source)
            if self.path.is_dir():
                self.path = tree.find_kernel(self.path)
            stored = files.read(self.path, MAX_SIZE)
            self._image = image = self._open(stored)
        except (OSError, ValueError) as error:
            raise self._error(Status.NOT_A_KERNEL,
                              files.cause(error)) from error

        if image.machine != elf.PPC64:
            machine = elf.MACHINES.get(image.machine,
                                       f'ELF machine {image.machine}')
            raise self._error(Status.WRONG_ARCHITECTURE,
                              f'built for {machine}, not for ppc64')
        if not image.big_endian:
            raise self._error(Status.LITTLE_ENDIAN, 'little-endian; the eHCA '
                              'driver needs a big-endian kernel')
        banner = re.search(rb'Linux version ((\d{1,9}\.\d{1,9}(?:\.\d{1,9})?)'
                           rb'[!-.0-~]{0,64})', image.data)
        if image.section('.modinfo') and image.type == elf.RELOCATABLE:
            raise self._error(Status.NOT_A_KERNEL, 'not a Linux kernel but a '
                              'module; --with-module takes it')
        if not banner or image.type == elf.RELOCATABLE:
            raise self._error(Status.NOT_A_KERNEL, 'not a Linux kernel'
                              + files.describe(self.path))
        for text, feature in _REQUIREMENTS.items():
            if text not in image.data:
                raise self._error(Status.NO_USER_SPACE, f'lacks {feature}')

        self.release = banner[1].decode()
        self.version = tuple(map(int, banner[2].split(b'.')))
        self.has_driver = _DRIVER_BANNER in image.data
        self.data = image.data
        # The ELF image to give QEMU, or None if QEMU can load the file itself.
        self.unpacked = None if image.data is stored else image.data

    def _open(self, data: bytes) -> elf.Elf:
        if data[0x202:0x206] == b'HdrS':
            raise self._error(Status.WRONG_ARCHITECTURE,
                              'built for x86, not for ppc64')
        data = files.unpack(data, MAX_SIZE)
        if not data.startswith(elf.MAGIC):
            raise ValueError('not an ELF file or a kernel package'
                             + files.describe(self.path))
        image = elf.Elf(data)
        wrapped = image.section(_ZIMAGE_SECTION)
        return elf.Elf(files.unpack(wrapped, MAX_SIZE)) if wrapped else image

    def _error(self, status: Status, cause: object) -> Error:
        return Error(status, f'{self.source}: {cause}')

    @functools.cached_property
    def root(self) -> Path | None:
        """The installed root that has the kernel and its modules, if any."""
        folder = self.path.parent
        among_modules = folder.parts[-3:] == ('lib', 'modules', self.release)
        return next((root for root in (folder.parents[2:3] if among_modules
                                       else self.path.parents[:2])
                     if tree.installed_modules(root, self.release)), None)

    @property
    def module_folder(self) -> Path:
        """The kernel's lib/modules tree if it has one, else its own folder."""
        return (self.root and tree.installed_modules(self.root, self.release)
                or self.path.resolve().parent)

    @property
    def system_map(self) -> Path | None:
        return next((path for name in (f'System.map-{self.release}',
                                       'System.map')
                     if (path := self.path.with_name(name)).is_file()), None)

    @functools.cached_property
    def symbols(self) -> symbols.Table:
        """The kernel's own symbols, or if it is stripped its System.map's."""
        own = symbols.table(self.data)
        if own.module_list is None and self.system_map:
            return symbols.system_map(self.system_map)
        return own

    @functools.cached_property
    def exports(self) -> set[str]:
        """The symbols that the kernel offers to modules."""
        return self._image.exports()

    @property
    def cpu(self) -> str:
        """The CPU model that suits this kernel.

        The oldest kernels assume 64 SLB entries, where POWER7 and later have
        32.  From 3.10 on, distributions build for POWER7 or POWER8.
        """
        return 'power5+' if self.version < (3, 10) else 'power8'

    def firmware(self, cpus: int) -> str:
        """The fastest firmware that boots this kernel.

        VOF is several seconds faster than SLOF.  But VOF cannot start further
        CPUs in the way that these kernels ask for, and kernels before 2.6.24
        misread its initrd properties.
        """
        return 'vof' if cpus == 1 and self.version >= (2, 6, 24) else 'slof'
