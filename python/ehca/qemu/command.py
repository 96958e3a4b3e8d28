# SPDX-License-Identifier: GPL-2.0-or-later
"""The parts of QEMU's command line that do not depend on the guest."""

import json
import os
from pathlib import Path

from .. import paths
from ..config import Config
from ..errors import Error, Status
from .properties import escape, with_defaults

# TCG has none of these Spectre mitigations, and would warn of each.
_MACHINE = ('pseries,cap-cfpc=broken,cap-sbbc=broken,cap-ibs=broken,'
            'cap-ccf-assist=off')
_PAUSING_OPTIONS = {'S', 's', 'gdb', 'qmp', 'mon', 'monitor'}


def emulator() -> list[str]:
    """The start of every command: the program, with no default device."""
    return [str(paths.existing(paths.QEMU)), '-nodefaults', '-display', 'none']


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


def _adapter(config: Config, index: int) -> str:
    name = f'ehca{index}'
    parts = ['ehca', with_defaults(config.adapters[index], {
        'id': name, 'check': config.check, 'timing': config.timing,
        'seed': config.seed})]
    if config.capture:
        file = paths.sibling(config.capture, name) if index else config.capture
        parts.append(f'capture={escape(file)}')
    if config.record is not None and not index:
        parts.append(f'record={escape(config.record)}')
    return ','.join(parts)


def disk_options(config: Config) -> list[str]:
    """Virtual SCSI, for which even the oldest kernels have a driver."""
    options = ['-device', 'spapr-vscsi,id=disks'] if config.disks else []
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
                       f'scsi-id={index},lun=0']
    return options


def pseries_options(config: Config, cpu: str, firmware: str) -> list[str]:
    """A pSeries machine and its adapters, with no console and no guest.

    `cpu` and `firmware` suit the guest, and apply unless config names others.
    """
    cpu, firmware = config.cpu or cpu, config.firmware or firmware
    options = ['-machine', _MACHINE,
               '-smp', str(config.cpus), '-m', str(config.memory)]
    if firmware == 'vof':
        options += ['-machine', 'x-vof=on']
    if cpu != 'default':
        options += ['-cpu', escape(cpu)]
    for index in range(len(config.adapters)):
        options += ['-device', _adapter(config, index)]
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
