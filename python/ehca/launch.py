# SPDX-License-Identifier: GPL-2.0-or-later
"""Turn a Config into the command and the files of one QEMU process."""

import abc
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import paths
from .config import Config
from .debug.debuginfo import KERNEL, DebugFiles
from .debug.symbolizer import Symbolizer
from .errors import Error, Status
from .fabric import subnet
from .hardware import CARDS, PSERIES, Platform
from .kernel import Kernel
from .linux import cmdline, image, initramfs, modules, parameters, symbols
from .linux.module import Module
from .qemu.command import (disk_options, emulator, monitor_options,
                           pseries_options, q35_options)
from .qemu.process import Process, Sink

# Names in Launch.images()
INITRAMFS_IMAGE, _UNPACKED_KERNEL = 'initramfs.cpio', 'vmlinux.unpacked'
_SYMBOLS = 'symbols'
# The fields of a Config that decide what a Linux guest does, besides its files
_GUEST_FIELDS = ('card', 'adapters', 'cpus', 'memory', 'cpu', 'firmware',
                 'qemu_args', 'timing', 'seed', 'append', 'params')

# How long the built-in guest waits for its ports, and for a path between them
_WAIT_FOR_OPENSM = 'wait=60'


def _command(config: Config, platform: Platform,
             machine: Sequence[str]) -> list[str]:
    return [*emulator(platform), *machine,
            *subnet.builtin_switch_options(config), *monitor_options(config)]


def bare_metal_command(config: Config, program: Path) -> list[str]:
    words = [*([_WAIT_FOR_OPENSM] if config.sm == 'opensm' else []),
             *config.append]
    return [*_command(config, PSERIES,
                      pseries_options(config, 'default', 'vof')),
            '-kernel', str(program), '-action', 'panic=exit-failure',
            *(['-append', ' '.join(words)] if words else [])]


def _machine_options(config: Config, kernel: Kernel) -> list[str]:
    if kernel.platform is not PSERIES:
        return q35_options(config)
    # VOF is seconds faster than SLOF, but gives a PCI card no addresses.
    firmware = config.firmware or ('slof' if CARDS[config.card].is_pci
                                   else 'vof')
    return [
        *pseries_options(config, kernel.cpu, firmware),
        # VOF leaves the NVRAM blank, which Linux takes for corrupt.  QEMU
        # formats it if there is a variable to store.
        *(['-prom-env', 'auto-boot?=true'] if firmware == 'vof' else [])]


def linux_command(config: Config, kernel: Kernel, images: Mapping[str, str],
                  command_line: str) -> list[str]:
    return [
        *_command(config, kernel.platform, _machine_options(config, kernel)),
        *disk_options(config, kernel.platform),
        '-kernel', images.get(_UNPACKED_KERNEL,
                              str(kernel.bzimage or kernel.path)),
        '-initrd', images[INITRAMFS_IMAGE],
        '-append', command_line, '-action', 'panic=pause']


class Launch(abc.ABC):
    """How to start QEMU for a Config; there is a subclass for each guest.

    The defaults suit a process with no guest.  Files are read on first use.
    """

    def __init__(self, config: Config) -> None:
        self.config = config

    @functools.cached_property
    def kernel(self) -> Kernel:
        if self.config.kernel is None:
            raise Error(Status.USAGE, 'the Config names no kernel')
        return image.kernel(self.config.kernel, self.config.card)

    @property
    def platform(self) -> Platform:
        return PSERIES if self.config.kernel is None else self.kernel.platform

    def images(self, with_agent: bool) -> dict[str, bytes]:
        """The contents, by name, of the generated files that QEMU loads."""
        return {}

    @abc.abstractmethod
    def command(self, images: Mapping[str, str]) -> list[str]:
        """QEMU's command, given a path for each of images().

        The caller adds a console and config.qemu_args.
        """

    def guest_elf(self) -> bytes:
        """The kernel or program that the machine boots."""
        return b''

    def module_elfs(self) -> dict[str, bytes]:
        """The kernel modules that the guest can load, by name."""
        return {}

    def module_elf(self, name: str) -> bytes | None:
        """One of module_elfs(), or another that the kernel comes with."""
        return self.module_elfs().get(name)

    def symbols(self) -> symbols.Table:
        """The symbols of guest_elf()."""
        if self.config.kernel is None:
            return symbols.table(self.guest_elf())
        return self.kernel.symbols

    @functools.cached_property
    def debug_files(self) -> DebugFiles:
        return DebugFiles()

    def symbolizer(self) -> Symbolizer:
        return Symbolizer(self.symbols, self.module_elfs(), self.guest_elf(),
                          self.debug_files)

    def notes(self) -> list[str]:
        """What a user should know of the guest before it starts."""
        return []

    @property
    def has_files_channel(self) -> bool:
        """Whether the guest has a terminal for linux/receiver.py."""
        return False

    def start(self, sinks: Mapping[str, Sink],
              on_exit: Callable[[int], object],
              options: Sequence[str] = (),
              symbols_later: bool = False) -> Process:
        """Start QEMU with its CPUs stopped; Process explains the arguments.

        With `symbols_later`, the file of linux-symbols is empty at first; call
        send_symbols() before QEMU reads it.
        """
        config = self.config
        return Process(
            self.run_images(symbols_later), self.run_command,
            [*config.qemu_args, *options], sinks, on_exit, config.qmp_socket,
            self.platform)

    def send_symbols(self, process: Process) -> None:
        if self._has_symbols_image:
            process.fill(_SYMBOLS, self._symbol_listing())

    @property
    def _has_symbols_image(self) -> bool:
        return self.config.kernel is not None and bool(self.config.adapters)

    def _symbol_listing(self) -> bytes:
        drivers = CARDS[self.config.card].drivers
        return (self.symbols().listing + ''.join(
            f"[{name}]{' driver' * (name in drivers)}\n"
            + symbols.table(data).listing
            for name, data in self.module_elfs().items())).encode(
                errors='replace')

    def run_images(self, symbols_later: bool = False) -> dict[str, bytes]:
        """The images of a run by the launcher, for run_command()"""
        images = self.images(with_agent=True)
        if self._has_symbols_image:
            images[_SYMBOLS] = b'' if symbols_later else self._symbol_listing()
        return images

    def run_command(self, images: Mapping[str, str]) -> list[str]:
        """command(), and what QEMU needs to name the frames of a stack."""
        command, card = self.command(images), self.config.card
        if _SYMBOLS in images:
            command += ['-global', f'{card}.linux-symbols={images[_SYMBOLS]}']
            if address := self.kernel.module_list:
                command += ['-global', f'{card}.linux-modules={address}']
        return command


class BareMetalLaunch(Launch):
    """Boots an ELF program, by default the built-in guest."""

    def __init__(self, config: Config, program: Path | None = None) -> None:
        super().__init__(config)
        self._program = program or paths.existing(paths.BUILTIN_GUEST)

    def command(self, images: Mapping[str, str]) -> list[str]:
        return bare_metal_command(self.config, self._program)

    def guest_elf(self) -> bytes:
        return self._program.read_bytes()


class LinuxLaunch(Launch):
    """Boots config.kernel, with an initramfs that holds its modules."""

    @functools.cached_property
    def selection(self) -> modules.Selection:
        return initramfs.select_modules(self.config, self.kernel)

    def with_config(self, config: Config) -> 'LinuxLaunch':
        """A launch that shares this one's kernel and modules."""
        other = LinuxLaunch(config)
        other.kernel, other.selection = self.kernel, self.selection
        other.debug_files = self.debug_files
        return other

    @functools.cached_property
    def _copied_modules(self) -> list[Module]:
        return modules.copied([*self.config.files.values(),
                               *self.config.overlays], self.platform)

    @functools.cached_property
    def _initramfs(self) -> initramfs.Initramfs:
        return initramfs.Initramfs(self.config, self.kernel, self.selection,
                                   with_agent=True)

    @functools.cached_property
    def debug_files(self) -> DebugFiles:
        given, kernel = list(map(Path, self.config.debuginfo)), self.kernel
        installed = [folder for root in filter(None, [kernel.root])
                     if (folder := root / 'usr/lib/debug').is_dir()]
        return DebugFiles(given or installed)

    def _lacks_debuginfo(self) -> bool:
        images = {KERNEL: self.kernel.data, **self.module_elfs()}
        return bool(self.config.debuginfo) and not any(
            self.debug_files.find(*each) for each in images.items())

    def notes(self) -> list[str]:
        # The initramfs comes first, as it checks the size of what is copied.
        notes = [*self.selection.notes, *self._initramfs.notes]
        if self._lacks_debuginfo():
            notes.append('--debuginfo has no debug information for this build '
                         f'of Linux {self.kernel.release} or for its modules')
        chosen = self.selection.modules
        return notes + [
            f'{module.path} is only copied, and {chosen[module.name].path} '
            'is loaded; --with-module replaces a module'
            for module in self._copied_modules
            if self.config.load_modules and module.name in chosen
            and module.data != chosen[module.name].data
            and not any(note.endswith(f' replaces {module.path}')
                        for note in notes)]

    @property
    def has_files_channel(self) -> bool:
        return self.config.out is not None or bool(self.config.disks)

    def digest(self, *more: object) -> str:
        """A hash of the user's options and files, but not of their paths."""
        config, digest = self.config, hashlib.sha256(self.kernel.data)
        for module in self.selection.modules.values():
            digest.update(module.data)
        digest.update(initramfs.users_files(config))
        for value in (*(getattr(config, name) for name in _GUEST_FIELDS),
                      *more):
            digest.update(repr(list(value) if isinstance(value, tuple)
                               else value).encode())
        return digest.hexdigest()

    def kernel_command_line(self) -> str:
        config, driver = self.config, self.selection.driver
        if config.params:
            parameters.check(config.params, self.kernel, driver, {
                **{name: self.selection.best(name) for name, _
                   in parameters.parse_all(config.params, driver)
                   if self.selection.offers(name)},
                **{module.name: module for module in self._copied_modules},
                **self.selection.modules})
        return cmdline.build(config, self.platform, self.selection)

    def images(self, with_agent: bool) -> dict[str, bytes]:
        contents = self._initramfs if with_agent else initramfs.Initramfs(
            self.config, self.kernel, self.selection, with_agent)
        images = {INITRAMFS_IMAGE: contents.image()}
        if self.kernel.unpacked:
            images[_UNPACKED_KERNEL] = self.kernel.unpacked
        return images

    def command(self, images: Mapping[str, str]) -> list[str]:
        return linux_command(self.config, self.kernel, images,
                             self.kernel_command_line())

    def guest_elf(self) -> bytes:
        return self.kernel.data

    def module_elfs(self) -> dict[str, bytes]:
        found = {name: module.data
                 for name, module in self.selection.modules.items()}
        for module in self._copied_modules:
            # The guest may load either of two files with one name, so use no
            # symbols rather than wrong ones.
            if found.setdefault(module.name, module.data) != module.data:
                found[module.name] = b''
        return found

    def module_elf(self, name: str) -> bytes | None:
        data = super().module_elf(name)
        if data is None and self.selection.offers(name):
            return self.selection.best(name).data
        return data


class SwitchLaunch(Launch):
    """A QEMU with no machine, whose devices are all in config.qemu_args."""

    def command(self, images: Mapping[str, str]) -> list[str]:
        return [*emulator(), '-machine', 'none', *monitor_options(self.config)]


def guest_launch(config: Config) -> Launch:
    """Boots config.kernel, or without one the built-in guest."""
    if config.kernel is None:
        return BareMetalLaunch(config)
    return LinuxLaunch(config)
