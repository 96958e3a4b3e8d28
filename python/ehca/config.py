# SPDX-License-Identifier: GPL-2.0-or-later
"""What to boot, and the QEMU command that follows from it."""

import dataclasses
import functools
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from . import paths
from .debug.symbolizer import Symbolizer
from .errors import Error, Status
from .fabric import network, umad
from .kernel import Kernel
from .linux import agent, modules, symbols
from .linux.initramfs import MEMORY_BLOCK, Initramfs
from .qemu.properties import escape, has_property, with_defaults
from .replay import qemu_options

# Old ppc64 kernels cut a longer command line short without a word.
_COMMAND_LINE_SIZE = 512
# TCG has none of these Spectre mitigations, and would warn of each.
_MACHINE = ('pseries,cap-cfpc=broken,cap-sbbc=broken,cap-ibs=broken,'
            'cap-ccf-assist=off')
MANAGERS = ('builtin', 'opensm')
_PAUSING_OPTIONS = {'S', 's', 'gdb', 'qmp', 'mon', 'monitor'}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """One machine.  Without a kernel, it runs the built-in guest."""

    kernel: Path | str | None = None
    # The properties of each adapter, as -device takes them.
    adapters: Sequence[str] = ('',)
    cpus: int = 1
    memory: int = 512
    # None is what suits the kernel.  The CPU 'default' is QEMU's own choice.
    cpu: str | None = None
    firmware: str | None = None
    qmp_socket: Path | str | None = None
    # The machine waits until a debugger on this socket continues it.
    gdb_socket: Path | str | None = None
    qemu_args: Sequence[str] = ()
    hang_timeout: float = 90
    capture: Path | str | None = None
    gateway: bool = False

    # See docs/opensm.rst.  A fabric with a name is open to the host's tools.
    sm: str = 'builtin'
    fabric: str | None = None
    partitions: Path | str | None = None
    opensm_args: Sequence[str] = ()
    opensm_log: Path | str | None = None

    # For the first adapter, in the syntax of docs/faults.rst.
    faults: Sequence[str] = ()
    # For each adapter that does not set its own; None is the device's default.
    check: str | None = None
    timing: str | None = None
    seed: int | None = None
    record: Path | str | None = None

    # See docs/repeating.rst.  A deterministic Linux runs only `commands`.
    deterministic: bool = False
    commands: Sequence[str] = ()
    journal: Path | str | None = None

    append: Sequence[str] = ()
    module_folder: Path | str | None = None
    extra_modules: Sequence[str] = ()
    # Each is [MODULE.]NAME=VALUE; the module is ib_ehca unless named.
    params: Sequence[str] = ()
    load_modules: bool = True
    # Host files and folders, by their paths in the guest.
    files: Mapping[str, Path | str] = dataclasses.field(default_factory=dict)
    # A Cluster sets this for each of its nodes.
    interface: network.Interface | None = None

    def __post_init__(self) -> None:
        if self.memory < 1 or self.memory % MEMORY_BLOCK:
            raise Error(Status.USAGE, 'the memory must be a positive multiple '
                        f'of {MEMORY_BLOCK} MiB, not {self.memory}')
        self._check_host_tools()
        self._check_repeating()

    def _check_repeating(self) -> None:
        if self.commands and not (self.deterministic and self.kernel):
            raise Error(Status.USAGE, 'only a deterministic Linux takes its '
                        'commands in advance')
        if self.cpus > 1 and (self.deterministic or self.journal is not None):
            raise Error(Status.USAGE, 'a run that repeats can have only one '
                        'CPU: the host decides when several take turns')
        if self.deterministic and any(
                has_property(properties, name) for properties in self.adapters
                for name in ('netdev', 'netdev2')):
            raise Error(Status.USAGE, 'several processes are not '
                        'deterministic together; record them with --journal')
        if self.deterministic and self.gateway:
            raise Error(Status.USAGE, "the host's network is not "
                        'deterministic; record the run with --journal')
        if self.journal is not None:
            for option, given in [('--deterministic', self.deterministic),
                                  ('--record', self.record is not None)]:
                if given:
                    raise Error(Status.USAGE,
                                f'--journal does not go with {option}')
            if self.gdb_socket:
                raise Error(Status.USAGE, 'a journal would lack what gdb '
                            'does; give --gdb to the rerun')

    def _check_host_tools(self) -> None:
        if self.sm not in MANAGERS:
            raise Error(Status.USAGE, f'there is no manager {self.sm!r}')
        if self.sm != 'opensm' and (self.partitions is not None
                                    or self.opensm_args or self.opensm_log):
            raise Error(Status.USAGE, "partitions and OpenSM's options need "
                        '--sm opensm')
        if self.fabric is not None:
            umad.socket_name(self.fabric)
        if (self.sm == 'opensm' or self.fabric) and (
                self.deterministic or self.record is not None):
            raise Error(Status.USAGE, 'OpenSM and the diagnostics do not '
                        'repeat themselves; record the run with --journal')

    def named(self) -> Self:
        """The same, with a name for the fabric if OpenSM needs one."""
        if self.sm != 'opensm' or self.fabric:
            return self
        return dataclasses.replace(self, fabric=secrets.token_hex(4))

    @functools.cached_property
    def linux(self) -> Kernel:
        if self.kernel is None:
            raise Error(Status.USAGE, 'this needs a kernel')
        return Kernel(self.kernel)

    @functools.cached_property
    def _modules(self) -> dict[str, modules.Module]:
        folder = Path(self.module_folder) if self.module_folder else None
        return modules.select(self.linux, folder, self.extra_modules)

    @property
    def driver_is_module(self) -> bool:
        return modules.DRIVER in self._modules

    def _built_in_guest(self) -> Path:
        return paths.existing(paths.BUILTIN_GUEST)

    @property
    def start_commands(self) -> list[str]:
        """What a Guest asks for as it starts."""
        commands = [agent.PANIC_ON_OOPS]
        if self.load_modules:
            commands += [agent.LOAD_MODULES, agent.WAIT_FOR_PORTS]
            if self.interface:
                commands.append(agent.START_IPOIB)
        return commands

    @property
    def script(self) -> list[str]:
        """All that a deterministic Linux runs; empty for any other guest."""
        if self.kernel is None or not self.deterministic:
            return []
        return [*self.start_commands, *self.commands]

    def code(self) -> tuple[bytes, dict[str, bytes]]:
        """The guest's ELF image, and those of the modules that it has."""
        if self.kernel is None:
            return self._built_in_guest().read_bytes(), {}
        return self.linux.data, modules.loadable(self._modules,
                                                 self.files.values())

    def symbolizer(self) -> Symbolizer:
        if not self.adapters:
            return Symbolizer(symbols.Table(), {})
        image, found = self.code()
        return Symbolizer(
            symbols.table(image) if self.kernel is None
            else self.linux.symbols, found)

    def symbol_options(self) -> list[str]:
        """What makes QEMU tell symbolizer() where the modules are."""
        address = (self.kernel is not None and self.adapters
                   and self.linux.symbols.module_list)
        return ['-global', f'ehca.linux-modules={address}'] if address else []

    @property
    def pausable(self) -> bool:
        """Whether the user has a debugger or a monitor to stop it with."""
        return bool(self.qmp_socket or self.gdb_socket) or any(
            arg.lstrip('-') in _PAUSING_OPTIONS for arg in self.qemu_args)

    def command_line(self) -> str:
        built_in = [f'{module}.{setting}'
                    for module, setting in map(modules.parameter, self.params)
                    if module not in self._modules]
        # After an oops, xmon would wait for a key.
        line = ' '.join(['console=hvc0', 'xmon=off', *built_in, *self.append])
        if len(line.encode(errors='replace')) >= _COMMAND_LINE_SIZE:
            raise Error(Status.USAGE, 'the kernel command line must be '
                        f'shorter than {_COMMAND_LINE_SIZE} bytes')
        return line

    def _initramfs(self, with_agent: bool) -> bytes:
        image = Initramfs()
        image.add_modules(self.linux.release, self._modules,
                          list(map(modules.parameter, self.params)))
        # guest/linux/root/init acts on these.
        if self.interface:
            image.add_text('etc/ipoib', self.interface.settings())
        if not self.load_modules:
            image.add_text('etc/no-load')
        if with_agent:
            image.add_text('etc/launcher')
            if self.script:
                image.add_text('etc/requests', b''.join(
                    map(agent.request, self.script)).decode())
        image.add_copies(self.files)
        return image.finish(self.memory)

    def images(self, with_agent: bool) -> dict[str, bytes]:
        """The files, by name, that must be made for QEMU to load."""
        if self.kernel is None:
            return {}
        images = {'initramfs.cpio': self._initramfs(with_agent)}
        if self.linux.unpacked:
            images['vmlinux.unpacked'] = self.linux.unpacked
        return images

    def command(self, images: Mapping[str, str]) -> list[str]:
        """QEMU's command, given where images() are; it has no console."""
        if self.kernel is None:
            cpu, firmware = 'default', 'vof'
            guest = ['-kernel', str(self._built_in_guest()),
                     '-action', 'panic=exit-failure']
            if self.append:
                guest += ['-append', ' '.join(self.append)]
        else:
            cpu, firmware = self.linux.cpu, self.linux.firmware(self.cpus)
            guest = ['-kernel',
                     images.get('vmlinux.unpacked', str(self.linux.path)),
                     '-initrd', images['initramfs.cpio'],
                     '-append', self.command_line(), '-action', 'panic=pause']
        cpu, firmware = self.cpu or cpu, self.firmware or firmware

        command = [*emulator(), '-machine', _MACHINE,
                   '-smp', str(self.cpus), '-m', str(self.memory)]
        if firmware == 'vof':
            command += ['-machine', 'x-vof=on']
        if cpu != 'default':
            command += ['-cpu', escape(cpu)]
        for index in range(len(self.adapters)):
            command += ['-device', self._adapter(index)]
        if self.deterministic:
            command += [*qemu_options.counted_time('sleep=off'),
                        '-seed', str(self.seed or 0)]
        elif self.record is not None:
            # Timers must fire on time, as they will in the replay.
            command += ['-icount', 'shift=3,sleep=off']
        if self.kernel is not None and self.commands:
            # The guest turns itself off, and the monitor is still needed.
            command += ['-action', 'shutdown=pause']
        if self.gdb_socket:
            command += ['-chardev', 'socket,id=gdb,server=on,wait=off,path='
                        + escape(self.gdb_socket), '-gdb', 'chardev:gdb']
        if self.gateway:
            command += network.gateway_options(None)
        if self.sm == 'opensm':
            command += ['-global', 'ib-switch.managed=off']
        if self.fabric:
            command += umad.device_options(self.fabric, None)
        return command + self._monitor() + guest

    def _adapter(self, index: int) -> str:
        name = f'ehca{index}'
        parts = ['ehca', with_defaults(self.adapters[index], {
            'id': name, 'check': self.check, 'timing': self.timing,
            'seed': self.seed})]
        if self.capture:
            file = sibling(self.capture, name) if index else self.capture
            parts.append(f'capture={escape(file)}')
        if self.record is not None and not index:
            parts.append(f'record={escape(self.record)}')
        return ','.join(parts)

    def standalone(self) -> Self:
        """The same machine, with no launcher to arm its faults by QMP."""
        if not self.faults:
            return self
        first, *others = self.adapters
        if has_property(first, 'fault') or ';' in ''.join(self.faults):
            raise Error(Status.USAGE, 'give each fault a --fault of its own')
        first += f"{first and ','}fault={escape(';'.join(self.faults))}"
        return dataclasses.replace(self, adapters=[first, *others], faults=())

    def _monitor(self) -> list[str]:
        if not self.qmp_socket:
            return []
        return ['-chardev', f'socket,id=user-qmp,server=on,wait=off,'
                            f'path={escape(self.qmp_socket)}',
                '-mon', 'user-qmp,mode=control']


def emulator() -> list[str]:
    return [str(paths.existing(paths.QEMU)), '-nodefaults', '-display', 'none']


def sibling(path: Path | str, owner: str) -> Path:
    """The like of a user's file for another owner: a.pcap, a-owner.pcap."""
    path = Path(path)
    return path.parent / f'{path.stem}-{owner}{path.suffix}'
