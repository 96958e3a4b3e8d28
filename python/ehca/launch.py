# SPDX-License-Identifier: GPL-2.0-or-later
"""Turn a Config into the command and the files of one QEMU process."""

import abc
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import paths
from .config import Config
from .errors import Error, Status
from .fabric import subnet
from .kernel import Kernel
from .linux import cmdline, initramfs, modules, symbols
from .qemu.command import emulator, monitor_options, pseries_options
from .qemu.process import Process, Sink

# Names in Launch.images()
INITRAMFS_IMAGE, _UNPACKED_KERNEL = 'initramfs.cpio', 'vmlinux.unpacked'


def _pseries_command(config: Config, cpu: str, firmware: str) -> list[str]:
    return [*emulator(), *pseries_options(config, cpu, firmware),
            *subnet.builtin_switch_options(config), *monitor_options(config)]


def bare_metal_command(config: Config, program: Path) -> list[str]:
    return [*_pseries_command(config, 'default', 'vof'),
            '-kernel', str(program), '-action', 'panic=exit-failure',
            *(['-append', ' '.join(config.append)] if config.append else [])]


def linux_command(config: Config, kernel: Kernel, images: Mapping[str, str],
                  command_line: str) -> list[str]:
    return [
        *_pseries_command(config, kernel.cpu, kernel.firmware(config.cpus)),
        '-kernel', images.get(_UNPACKED_KERNEL, str(kernel.path)),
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
        return Kernel(self.config.kernel)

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

    def symbols(self) -> symbols.Table:
        """The symbols of guest_elf()."""
        if self.config.kernel is None:
            return symbols.table(self.guest_elf())
        return self.kernel.symbols

    def start(self, sinks: Mapping[str, Sink],
              on_exit: Callable[[int], object],
              options: Sequence[str] = ()) -> Process:
        """Start QEMU with its CPUs stopped; Process explains the arguments."""
        config = self.config
        return Process(
            self.images(with_agent=True), self._command_with_module_list,
            [*config.qemu_args, *options], sinks, on_exit, config.qmp_socket)

    def _command_with_module_list(self,
                                  images: Mapping[str, str]) -> list[str]:
        """With this address, QEMU logs for Symbolizer where modules are."""
        command = self.command(images)
        if self.config.kernel is not None and self.config.adapters:
            if address := self.symbols().module_list:
                command += ['-global', f'ehca.linux-modules={address}']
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
    def selected_modules(self) -> dict[str, modules.Module]:
        folder = self.config.module_folder
        return modules.select(self.kernel, Path(folder) if folder else None,
                              self.config.extra_modules)

    def kernel_command_line(self) -> str:
        return cmdline.build(self.config, self.selected_modules)

    def images(self, with_agent: bool) -> dict[str, bytes]:
        images = {INITRAMFS_IMAGE: initramfs.build(
            self.config, self.kernel.release, self.selected_modules,
            with_agent)}
        if self.kernel.unpacked:
            images[_UNPACKED_KERNEL] = self.kernel.unpacked
        return images

    def command(self, images: Mapping[str, str]) -> list[str]:
        return linux_command(self.config, self.kernel, images,
                             self.kernel_command_line())

    def guest_elf(self) -> bytes:
        return self.kernel.data

    def module_elfs(self) -> dict[str, bytes]:
        return modules.loadable(self.selected_modules,
                                self.config.files.values())


class SwitchLaunch(Launch):
    """A QEMU with no machine, whose devices are all in config.qemu_args."""

    def command(self, images: Mapping[str, str]) -> list[str]:
        return [*emulator(), '-machine', 'none', *monitor_options(self.config)]


def guest_launch(config: Config) -> Launch:
    """Boots config.kernel, or without one the built-in guest."""
    if config.kernel is None:
        return BareMetalLaunch(config)
    return LinuxLaunch(config)
