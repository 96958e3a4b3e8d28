# SPDX-License-Identifier: GPL-2.0-or-later
"""Check that a user's kernel can run here, and choose its CPU."""

import contextlib
import functools
import re
from pathlib import Path

from . import files
from .errors import Error, Status
from .hardware import CARDS, EHCA, PSERIES, Q35, Platform
from .linux import bzimage, elf, package, symbols, tree

MAX_SIZE = 512 * files.MIB

_ZIMAGE_SECTION = '.kernel:vmlinux.strip'
_X86_HINT = '; an x86-64 kernel needs --card ipath'


class Kernel:
    """A big-endian ppc64 Linux kernel, plain, compressed or in a zImage.

    For the card 'ipath', it may also be an x86-64 vmlinux or bzImage.
    `source` is that file, or a package or a folder that holds it; `path` is
    the file.
    """

    def __init__(self, path: Path | str, card: str = EHCA.name) -> None:
        self._card = CARDS[card]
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

        self.platform = self._platform_of(image)
        banner = re.search(rb'Linux version ((\d{1,9}\.\d{1,9}(?:\.\d{1,9})?)'
                           rb'[!-.0-~]{0,64})', image.data)
        if image.section('.modinfo') and image.type == elf.RELOCATABLE:
            raise self._error(Status.NOT_A_KERNEL, 'not a Linux kernel but a '
                              'module; --with-module takes it')
        if not banner or image.type == elf.RELOCATABLE:
            raise self._error(Status.NOT_A_KERNEL, 'not a Linux kernel'
                              + files.describe(self.path))
        for text, feature in self.platform.requirements.items():
            if image.find(text) < 0:
                raise self._error(Status.NO_USER_SPACE, f'lacks {feature}')

        self.release = banner[1].decode()
        self.version = tuple(map(int, banner[2].split(b'.')))
        self.built_in_driver = next(
            (name for name, text in self._card.drivers.items()
             if image.find(text) >= 0), None)
        self.has_driver = self.built_in_driver is not None
        self.data = image.data
        # The ELF image to give QEMU, or None if QEMU can load a file itself.
        self.unpacked = None if image.data is stored else image.data
        # The file to boot, if QEMU cannot start the ELF image
        self.bzimage: Path | None = None
        if self.platform is Q35 and not bzimage.has_pvh_entry(image):
            self.unpacked = None
            self.bzimage = (self.path if bzimage.is_bzimage(stored)
                            else self._find_bzimage())

    def _platform_of(self, image: elf.Elf) -> Platform:
        if self._card.is_pci and Q35.runs(image):
            return Q35
        if image.machine != elf.PPC64:
            machine = elf.MACHINES.get(image.machine,
                                       f'ELF machine {image.machine}')
            raise self._error(
                Status.WRONG_ARCHITECTURE,
                f'built for {machine}, not for ppc64'
                + (' or x86-64' if self._card.is_pci
                   else _X86_HINT if Q35.runs(image) else ''))
        if not image.big_endian:
            raise self._error(
                Status.LITTLE_ENDIAN, 'little-endian; '
                + ('the ppc64 guest' if self._card.is_pci
                   else 'the eHCA driver') + ' needs a big-endian kernel')
        return PSERIES

    def _find_bzimage(self) -> Path:
        """The bzImage that was built from this vmlinux."""
        for name in 'arch/x86/boot/bzImage', f'vmlinuz-{self.release}':
            if (path := self.path.parent / name).is_file():
                return path
        raise self._error(Status.NO_USER_SPACE, 'lacks the entry by which '
                          'QEMU starts a vmlinux (CONFIG_PVH); give its '
                          'bzImage')

    def _open(self, data: bytes) -> elf.Elf:
        if bzimage.is_bzimage(data):
            if not self._card.is_pci:
                raise self._error(Status.WRONG_ARCHITECTURE,
                                  f'built for x86, not for ppc64{_X86_HINT}')
            return elf.Elf(bzimage.unpack(data, MAX_SIZE))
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
        """The kernel's lib/modules tree, build tree or own folder."""
        folder = self.path.resolve().parent
        if folder.parts[-3:] == ('arch', 'x86', 'boot'):
            folder = folder.parents[2]
        return (self.root and tree.installed_modules(self.root, self.release)
                or folder)

    @property
    def system_map(self) -> Path | None:
        return next((path for name in (f'System.map-{self.release}',
                                       'System.map')
                     if (path := self.path.with_name(name)).is_file()), None)

    @functools.cached_property
    def symbols(self) -> symbols.Table:
        """A stripped kernel's come from its System.map, or from kallsyms."""
        found = symbols.table(self.data)
        if found.module_list is None and self.system_map:
            found = symbols.system_map(self.system_map)
        if self.platform is Q35 and found.address('panic') is None:
            found = symbols.built_in(self.data)
        return found

    @property
    def module_list(self) -> int | None:
        """The address of Linux's list of modules.

        Only a stripped kernel has all of its symbols read for this.
        """
        with contextlib.suppress(ValueError):
            if address := symbols.module_list(self._image):
                return address
        return self.symbols.module_list

    @functools.cached_property
    def exports(self) -> set[str]:
        """The symbols that the kernel offers to modules."""
        return self._image.exports()

    @property
    def cpu(self) -> str:
        """The pSeries CPU model that suits this kernel.

        The oldest kernels assume 64 SLB entries, where POWER7 and later have
        32.  From 3.10 on, distributions build for POWER7 or POWER8.
        """
        return 'power5+' if self.version < (3, 10) else 'power8'
