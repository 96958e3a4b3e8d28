# SPDX-License-Identifier: GPL-2.0-or-later
"""Merge a user's files, the build's initramfs, and a run's modules."""

import posixpath
import stat
from pathlib import Path

from .. import files, paths
from ..config import Config
from ..errors import Error, Status
from ..hardware import CARDS, Platform
from ..kernel import Kernel
from ..validation import MEMORY_BLOCK_MIB
from . import agent, cpio, elf, image, modules, parameters, programs, tree
from .cpio import Archive
from .module import FILE_NAME, canonical

MAX_SIZE = 512 * files.MIB
# Under a user's own root, the launcher's /bin and /sbin move to this folder.
_TOOLS = 'ehca'
_SCSI_DISK_MAJOR, _MINORS_PER_DISK = 8, 16


def _add_text(archive: Archive, name: str, text: str = '') -> None:
    archive.add_file(name, text.encode(errors='surrogateescape'))


def _add_built(archive: Archive, platform: Platform,
               beside_a_root: bool) -> None:
    """Add the build's files where the user has none of that name."""
    built = cpio.parse(image.path(platform).read_bytes())
    # A root's own C library may be too old for the launcher's busybox.
    loader = elf.Elf(built['bin/busybox'].read()).interpreter()
    if beside_a_root and loader and archive.find(loader):
        data = paths.STATIC_BUSYBOX.read_bytes()
        built['bin/busybox'] = cpio.Entry(stat.S_IFREG | 0o755, data,
                                          len(data))
    for name, entry in built.items():
        if beside_a_root and name.partition('/')[0] in ('bin', 'sbin'):
            name = f'{_TOOLS}/{name}'
            if entry.link:
                entry = cpio.link_to(f'/{_TOOLS}{entry.link}')
        archive.add(name, entry, replace=name.startswith(('init', 'dev/')))
    if beside_a_root and not archive.find('bin/sh'):
        archive.add_link('bin/sh', f'/{_TOOLS}/bin/busybox')


def _add_modules(archive: Archive, config: Config, release: str,
                 selection: modules.Selection) -> None:
    """Add the modules, and the files that load-modules and modprobe read."""
    folder, chosen = f'lib/modules/{release}', selection.modules
    # A root's own modprobe must not find the module that was replaced.
    for path in list(archive.entries):
        match = FILE_NAME.fullmatch(posixpath.basename(path))
        if (match and canonical(match[1]) in chosen
                and path.startswith(f'{archive.resolve(folder)}/')):
            archive.add_link(path, f'/{folder}/{canonical(match[1])}.ko')
    for name, module in chosen.items():
        archive.add_file(f'{folder}/{name}.ko', module.for_guest)
    _add_text(archive, f'{folder}/modules.dep',
              modules.dependency_file(chosen))
    _add_text(archive, 'etc/modules', ''.join(f'{name}\n' for name in chosen))
    _add_text(archive, 'etc/essential-modules', ''.join(
        f'{name}\n' for name in [selection.driver, *selection.replacements]))
    _add_text(archive, 'etc/modprobe.conf', ''.join(
        f'options {name} {setting}\n' for name, setting
        in parameters.parse_all(config.params, selection.driver)))


def _add_disks(archive: Archive, count: int) -> None:
    names = [f"sd{chr(ord('a') + index)}" for index in range(count)]
    _add_text(archive, 'etc/disks', ''.join(f'{name}\n' for name in names))
    for index, name in enumerate(names):
        for partition in range(_MINORS_PER_DISK):
            archive.add_device(
                f"dev/{name}{partition or ''}", _SCSI_DISK_MAJOR,
                index * _MINORS_PER_DISK + partition, stat.S_IFBLK)


def _add_settings(archive: Archive, config: Config, with_agent: bool) -> None:
    """Add the files that guest/linux/root/init acts on."""
    if config.interface:
        _add_text(archive, 'etc/ipoib', config.interface.settings())
    if not config.load_modules:
        _add_text(archive, 'etc/no-load')
    if config.sm == 'none':
        _add_text(archive, 'etc/no-manager')
    if config.disks:
        _add_disks(archive, len(config.disks))
    if with_agent:
        _add_text(archive, 'etc/launcher')
        if config.out is not None:
            _add_text(archive, 'etc/out')
        if script := agent.scripted_commands(config):
            archive.add_file('etc/requests',
                             b''.join(map(agent.request, script)))


def layers(config: Config) -> list[Path]:
    """The user's root and overlays, the lowest first."""
    folders = [Path(each) for each in [config.root, *config.overlays]
               if each is not None]
    for folder in folders:
        if not folder.is_dir():
            raise Error(Status.USAGE, f'{folder}: not a folder')
    return folders


def users_files(config: Config) -> bytes:
    """An archive of the root, the overlays and the copied files alone."""
    archive = Archive(MAX_SIZE)
    for name, source in [*(('/', folder) for folder in layers(config)),
                         *config.files.items()]:
        archive.add_copy(name, Path(source))
    return archive.finish()


def select_modules(config: Config, kernel: Kernel) -> modules.Selection:
    laid_over = [tree.installed_modules(layer, kernel.release)
                 for layer in reversed(layers(config))]
    platform = kernel.platform
    return modules.Selection(
        kernel, [Path(each) for each in
                 [config.module_folder, *config.module_folders] if each],
        more_folders=list(filter(None, laid_over)),
        replacements=list(map(Path, config.with_modules)),
        extra=config.extra_modules, card=CARDS[config.card],
        optional=[*platform.modules,
                  *(platform.disk_modules if config.disks else ())])


class Initramfs:
    """The files for that kernel; they must fit config.memory.

    Without the agent, the guest opens a shell on its console by itself.
    """

    def __init__(self, config: Config, kernel: Kernel,
                 selection: modules.Selection, with_agent: bool) -> None:
        self._archive = archive = Archive(MAX_SIZE)
        try:
            for folder in layers(config):
                archive.add_copy('/', folder)
            _add_built(archive, kernel.platform, config.root is not None)
            _add_modules(archive, config, kernel.release, selection)
            _add_settings(archive, config, with_agent)
            for name, source in config.files.items():
                archive.add_copy(name, Path(source))
            self._check_size(config.memory)
            problems = programs.complete(archive, kernel)
            self._check_size(config.memory)
        except OSError as error:
            raise self._unreadable(error) from error
        except cpio.TooLarge as error:
            raise Error(Status.USAGE, 'the modules and copied files are '
                        'larger than the limit of '
                        f'{files.size_text(MAX_SIZE)}; --disk takes an image '
                        'of any size') from error
        if problem := problems.get(archive.resolve('bin/sh')):
            raise Error(Status.USAGE,
                        f"the guest's /bin/sh will not run: {problem}")
        self.notes = programs.notes(problems)

    @staticmethod
    def _unreadable(error: OSError) -> Error:
        return Error(Status.USAGE,
                     f'cannot copy {error.filename}: {error.strerror}')

    def _check_size(self, memory: int) -> None:
        # The image is in memory twice, packed and unpacked, and the root file
        # system may use only half of the memory.
        needed = 4 * self._archive.size // files.MIB
        if needed > memory:
            needed += -needed % MEMORY_BLOCK_MIB
            raise Error(Status.USAGE, 'the modules and copied files need '
                        f'--memory {needed} or more')

    def image(self) -> bytes:
        try:
            return self._archive.finish()
        except OSError as error:
            raise self._unreadable(error) from error
