# SPDX-License-Identifier: GPL-2.0-or-later
"""The parts of QEMU's command line that do not depend on the guest."""

import json
import os
from pathlib import Path

from .. import paths
from ..config import Config
from ..errors import Error, Status
from ..hardware import CARDS, PSERIES, Platform
from ..linux import image
from .properties import escape, with_defaults

# TCG has none of these Spectre mitigations, and would warn of each.
_MACHINE = ('pseries,cap-cfpc=broken,cap-sbbc=broken,cap-ibs=broken,'
            'cap-ccf-assist=off')
# The guest would only spend time on probing the devices that are off.
_Q35 = 'q35,smm=off,sata=off,smbus=off,i8042=off'
# The oldest model that runs every distribution's programs
_X86_CPU = 'Nehalem'
_PAUSING_OPTIONS = {'S', 's', 'gdb', 'qmp', 'mon', 'monitor'}


def emulator(platform: Platform = PSERIES) -> list[str]:
    """The start of every command: the program, with no default device."""
    return [str(image.emulator(platform)), '-nodefaults', '-display', 'none']


def icount_options(properties: str) -> list[str]:
    """Derive every clock of the guest from its count of instructions."""
    return ['-icount', f'shift=3,{properties}',
            '-rtc', 'base=2010-01-01T00:00:00,clock=vm']


def monitor_options(config: Config) -> list[str]:
    """The user's QMP socket; Process adds the one that Machine uses."""
    if not config.qmp_socket:
        return []
    return ['-chardev', 'socket,id=user-qmp,server=on,wait=off,'
                        f'path={escape(config.qmp_socket)}',
            '-mon', 'user-qmp,mode=control']


def user_can_pause(config: Config) -> bool:
    """Whether the user has a debugger or a monitor on the machine."""
    return bool(config.qmp_socket or config.gdb_socket) or any(
        arg.lstrip('-') in _PAUSING_OPTIONS for arg in config.qemu_args)


def may_need_symbols_at_once(config: Config) -> bool:
    """Whether QEMU may read linux-symbols before the guest has booted.

    QEMU reads that file for the first fault or watch that names a function
    (ib_symbols_require).  Until then, the launcher can still be writing it.
    """
    return bool(config.faults or config.watch_memory or config.deterministic
                or config.qemu_args or user_can_pause(config)
                or any('fault' in each for each in config.adapters))


def _adapter(config: Config, index: int, **place: object) -> str:
    name = f'{config.card}{index}'
    parts = [config.card, with_defaults(config.adapters[index], {
        'id': name, **place, 'check': config.check, 'timing': config.timing,
        'seed': config.seed})]
    if config.capture:
        file = paths.sibling(config.capture, name) if index else config.capture
        parts.append(f'capture={escape(file)}')
    if config.record is not None and not index:
        parts.append(f'record={escape(config.record)}')
    return ','.join(parts)


def disk_options(config: Config, platform: Platform) -> list[str]:
    """On pSeries virtual SCSI, which even the oldest kernels can drive."""
    scsi = platform is PSERIES and config.disks
    options = ['-device', 'spapr-vscsi,id=disks'] if scsi else []
    for index, path in enumerate(map(Path, config.disks)):
        if not path.is_file():
            raise Error(Status.USAGE, f'{path}: not a file; --disk takes a '
                        "disk's image")
        # The name tells the format, as a guest can write any header.
        options += ['-blockdev', json.dumps({
            'node-name': f'disk{index}',
            'driver': 'qcow2' if path.suffix == '.qcow2' else 'raw',
            'read-only': not os.access(path, os.W_OK),
            'file': {'driver': 'file', 'filename': str(path.absolute())}}),
            '-device', f'scsi-hd,bus=disks.0,drive=disk{index},'
                       f'scsi-id={index},lun=0' if scsi
            else f'virtio-blk-pci,drive=disk{index}']
    return options


def pseries_options(config: Config, cpu: str, firmware: str) -> list[str]:
    """A pSeries machine and its adapters, with no console and no guest.

    `cpu` and `firmware` suit the guest, and apply unless config names others.
    """
    options = ['-machine', _MACHINE, *_size_options(config)]
    if (config.firmware or firmware) == 'vof':
        options += ['-machine', 'x-vof=on']
    options += _cpu_options(config.cpu or cpu)
    if not CARDS[config.card].is_pci:
        for index in range(len(config.adapters)):
            options += ['-device', _adapter(config, index)]
        return [*options, *_run_options(config)]
    if config.firmware == 'vof':
        raise Error(Status.USAGE, 'VOF gives a PCI card no addresses; use '
                    '--firmware slof')
    # The card's DMA addresses have 40 bits, and a second window lies above.
    options += ['-global', 'spapr-pci-host-bridge.ddw=off']
    # RHEL 5.7 does not reach a card behind a second bridge.
    options += ['-device', 'pci-bridge,id=bridge0,chassis_nr=1']
    for index in range(len(config.adapters)):
        options += ['-device',
                    _adapter(config, index, bus='bridge0', addr=index + 1)]
    return [*options, *_run_options(config)]


def q35_options(config: Config) -> list[str]:
    """A q35 machine and its adapters, with no console and no guest."""
    if config.firmware:
        raise Error(Status.USAGE, '--firmware is for pSeries, and this kernel '
                    'is for x86-64')
    options = ['-machine', _Q35, *_size_options(config),
               *_cpu_options(config.cpu or _X86_CPU), '-device', 'pvpanic']
    for index in range(len(config.adapters)):
        options += [
            '-device', f'pcie-root-port,id=bridge{index},chassis={index + 1}',
            '-device', _adapter(config, index, bus=f'bridge{index}')]
    return [*options, *_run_options(config)]


def _size_options(config: Config) -> list[str]:
    return ['-smp', str(config.cpus), '-m', str(config.memory)]


def _cpu_options(cpu: str) -> list[str]:
    return [] if cpu == 'default' else ['-cpu', escape(cpu)]


def _run_options(config: Config) -> list[str]:
    options = []
    if config.deterministic:
        options += [*icount_options('sleep=off'),
                    '-seed', str(config.seed or 0)]
    elif config.record is not None:
        # No CPU may change memory while an adapter is using it.
        options += ['-icount', 'shift=3,sleep=off']
    if config.commands:
        # The guest powers off after its last command, but Machine still needs
        # the monitor then.
        options += ['-action', 'shutdown=pause']
    if config.gdb_socket:
        options += ['-chardev', 'socket,id=gdb,server=on,wait=off,path='
                    + escape(config.gdb_socket), '-gdb', 'chardev:gdb']
    return options
