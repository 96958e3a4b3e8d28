# SPDX-License-Identifier: GPL-2.0-or-later
"""A journal: QEMU's log of one machine's inputs, and the files it booted.

The original run and its reruns load the same files, from the journal's folder.
The index is written last, and has a digest of every other file.
"""

import functools
import hashlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import files, outputs
from .config import Config
from .debug.debuginfo import KERNEL, DebugFiles
from .errors import Error, Status
from .hardware import PLATFORMS, PSERIES
from .launch import (INITRAMFS_IMAGE, Launch, LinuxLaunch, bare_metal_command,
                     linux_command)
from .linux import image
from .qemu.command import icount_options
from .qemu.properties import escape
from .replay import qemu_options

_FORMAT, _VERSION = 'ehca-journal', 1
INDEX, _EVENTS, _GUEST, _INITRAMFS = (
    'journal.json', 'events', 'guest.elf', 'initramfs.cpio')
# The fields of Config that the index stores; the guest is stored as files.
_FIELDS = ('adapters', 'memory', 'cpu', 'firmware', 'gateway', 'faults',
           'check', 'timing', 'seed', 'append', 'qemu_args', 'strict',
           'allow', 'pkeys', 'card', 'sm')
_MAX_INDEX = 4 * files.MIB
# The index's room on the disk is taken before the run, under this name.
_RESERVED, _ROOM_FOR_THE_ENDING = 'journal.reserved', 1 << 16
# A rerun ends as its run did after these, which the guest's log does not show.
_ENDINGS = {Status.BAD_MODULES, Status.NO_USER_SPACE, Status.NO_ADAPTER,
            Status.NO_IPOIB, Status.REBOOTED, Status.POWERED_OFF, Status.LEAK,
            Status.HANG, Status.TIMEOUT}


class JournalLaunch(Launch):
    """Boots the files in a journal's folder, under QEMU's record and replay.

    `mode` is 'record' or 'replay'.  config.append is the whole kernel command
    line.
    """

    def __init__(self, config: Config, folder: Path, mode: str,
                 files_channel: bool) -> None:
        super().__init__(config)
        self._folder, self._mode = folder, mode
        self._files_channel = files_channel

    @property
    def has_files_channel(self) -> bool:
        return self._files_channel

    @functools.cached_property
    def debug_files(self) -> DebugFiles:
        return DebugFiles([self._folder])

    def guest_elf(self) -> bytes:
        return (self._folder / _GUEST).read_bytes()

    def module_elfs(self) -> dict[str, bytes]:
        return {path.stem: path.read_bytes()
                for path in self._folder.glob('*.ko')}

    def command(self, images: Mapping[str, str]) -> list[str]:
        config, folder = self.config, self._folder
        linux = config.kernel is not None
        if linux:
            command = linux_command(
                config, self.kernel,
                {INITRAMFS_IMAGE: str(folder / _INITRAMFS)},
                ' '.join(config.append))
        else:
            command = bare_metal_command(config, folder / _GUEST)
        # With sleep=off, QEMU would deliver no input to the guest.
        command += icount_options(
            f'sleep=on,rr={self._mode},rrfile={escape(folder / _EVENTS)}')
        for number, netdev in enumerate(
                qemu_options.netdev_ids([*command, *config.qemu_args])):
            command += ['-object', f'filter-replay,id=journal{number},'
                                   f'netdev={escape(netdev)}']
        # QEMU logs a chardev's input only if an option such as -serial or
        # -parallel names the chardev.  pSeries makes no device for -parallel.
        channels = ['console', *(['agent'] if linux else []),
                    *(['files'] if self._files_channel else [])]
        for channel in () if self.platform.has_uarts else channels:
            command += ['-parallel', f'chardev:{channel}']
        return command


def _file_digest(path: Path) -> str:
    with path.open('rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()


def _index_digest(index: Mapping[str, Any]) -> str:
    text = json.dumps({**index, 'digest': ''}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _is_finished(events: Path) -> bool:
    """Whether the log has its header, which QEMU writes as it exits."""
    with events.open('rb') as file:
        return any(file.read(4))


def _stored_config(folder: Path, linux: bool, **fields: Any) -> Config:
    return Config(kernel=folder / _GUEST if linux else None, **fields)


def _files_of(launch: Launch) -> dict[str, bytes | Path]:
    """What a rerun boots and debugs with, by the name in the journal."""
    images = {KERNEL: launch.guest_elf(), **launch.module_elfs()}
    contents: dict[str, bytes | Path] = {}
    for name, data in images.items():
        contents[f'{name}.ko' if name else _GUEST] = data
        if debug_file := launch.debug_files.find(name, data):
            contents[f'{name}.ko.debug' if name else 'vmlinux.debug'] = (
                debug_file)
    if isinstance(launch, LinuxLaunch):
        contents[_INITRAMFS] = launch.images(with_agent=True)[INITRAMFS_IMAGE]
        if launch.kernel.bzimage:
            contents[f'vmlinuz-{launch.kernel.release}'] = (
                launch.kernel.bzimage)
        if launch.kernel.system_map:
            contents['System.map'] = launch.kernel.system_map
    return contents


class Writer:
    """Makes a journal.  Start `launch`, then call finish() or discard()."""

    def __init__(self, launch: Launch, folder: Path) -> None:
        config = launch.config
        qemu_options.check_recordable(config.qemu_args)
        linux = config.kernel is not None
        contents = _files_of(launch)
        fields = {name: getattr(config, name) for name in _FIELDS}
        if isinstance(launch, LinuxLaunch):
            fields['append'] = [launch.kernel_command_line()]

        self._folder = folder.absolute()
        # Machine.start() sets how many agent commands were part of the boot.
        self.start_commands = 0
        self._names = [*contents, _EVENTS]
        emulator = image.emulator(launch.platform)
        self._index = {
            'format': _FORMAT, 'version': _VERSION, 'linux': linux,
            'architecture': launch.platform.architecture,
            'qemu': _file_digest(emulator), 'machine': fields,
            'files-channel': launch.has_files_channel}
        self.launch = JournalLaunch(
            _stored_config(self._folder, linux, capture=config.capture,
                           qmp_socket=config.qmp_socket, **fields),
            self._folder, 'record', launch.has_files_channel)
        try:
            self._folder.mkdir(parents=True)
        except OSError as error:
            raise Error(Status.USAGE, f'cannot make the journal {folder}: '
                        f'{error.strerror}') from error
        room = (len(json.dumps(self._index, indent=2)) + 512 * len(self._names)
                + _ROOM_FOR_THE_ENDING)
        contents[_RESERVED] = b' ' * room
        try:
            for name, source in contents.items():
                self._store(self._folder / name, source)
        except BaseException:
            self.discard()
            raise

    @staticmethod
    def _store(path: Path, source: bytes | Path) -> None:
        try:
            if isinstance(source, Path):
                shutil.copyfile(source, path)
            else:
                path.write_bytes(source)
        except OSError as error:
            raise Error(Status.OUTPUT, outputs.failure(path, error)) from error

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def finish(self, console_digest: str, failure: Error | None) -> None:
        """Write the index if QEMU, which must have ended, closed its log.

        `failure` is the error that ended the run.
        """
        try:
            if not _is_finished(self._folder / _EVENTS):
                return
            index = {**self._index, 'console': console_digest,
                     'start-commands': self.start_commands,
                     'files': {name: _file_digest(self._folder / name)
                               for name in self._names}}
            if failure and failure.status in _ENDINGS:
                index['ending'] = [failure.status, str(failure)[:8192]]
            index['digest'] = _index_digest(index)
            with (self._folder / _RESERVED).open('r+') as file:
                file.write(json.dumps(index, indent=2) + '\n')
                file.truncate()
            os.replace(self._folder / _RESERVED, self._folder / INDEX)
        except OSError as error:
            raise Error(Status.OUTPUT, outputs.failure(self._folder / INDEX,
                                                       error)) from error


class Journal:
    """One machine's journal, verified against its digests.

    Given the folder of a whole run, this opens the journal of node 1.
    """

    def __init__(self, folder: Path | str, any_build: bool = False) -> None:
        folder = Path(folder)
        first = folder / 'node1'
        self.folder = first if first.is_dir() else folder
        self._index = self._read_index()
        for name, expected in self._index['files'].items():
            if not (self.folder / name).is_file():
                raise self._error(f'{name} is missing')
            if _file_digest(self.folder / name) != expected:
                raise self._error(f'{name} is cut short or altered')
        platform = next((each for each in PLATFORMS if each.architecture
                         == self._index.get('architecture')), PSERIES)
        if not any_build and self._index['qemu'] != _file_digest(
                image.emulator(platform)):
            raise self._error('made by another build of QEMU, which may run '
                              'differently; --any-build tries it anyway')
        self.console_digest: str = self._index['console']
        self.start_commands: int = self._index['start-commands']

    @property
    def ending(self) -> Error | None:
        """The error with which the launcher gave up on the recorded run."""
        if 'ending' not in self._index:
            return None
        status, message = self._index['ending']
        return Error(Status(status), f'the recorded run ended here: {message}')

    def _error(self, message: str) -> Error:
        return Error(Status.USAGE, f'{self.folder}: {message}')

    def _read_index(self) -> dict[str, Any]:
        if not self.folder.exists():
            raise self._error('no such folder')
        if self.folder.is_file():
            raise self._error('not a journal, which is a folder; "ehca-run '
                              'replay" takes the file of --record')
        if not (self.folder / INDEX).is_file():
            raise self._error(
                'the journal is unfinished: its run is still going, or QEMU '
                'or the launcher was killed or crashed'
                if (self.folder / _EVENTS).exists() else 'not a journal')
        try:
            index = json.loads(files.read(self.folder / INDEX, _MAX_INDEX))
        except (ValueError, RecursionError) as error:
            raise self._error(f'{INDEX} is cut short or altered') from error
        if not isinstance(index, dict) or index.get('format') != _FORMAT:
            raise self._error('not a journal')
        if index.get('version') != _VERSION:
            raise self._error(f"the journal has version "
                              f"{index.get('version')!r}, and this launcher "
                              f'reads version {_VERSION}')
        if index.get('digest') != _index_digest(index):
            raise self._error(f'{INDEX} is cut short or altered')
        return index

    def config(self, *, qemu_args: Sequence[str] = (),
               **fields: Any) -> Config:
        """The recorded machine's Config, with no network and no output files.

        The arguments set fields of Config.  Use only those that observe the
        machine, such as capture, check, gdb_socket, qmp_socket, out,
        timeline and hang_timeout.
        """
        stored = self._index['machine']
        folder, linux = self.folder.absolute(), self._index['linux']
        return _stored_config(folder, linux, **{
            **stored, **fields,
            'adapters': [qemu_options.without_outputs(properties)
                         for properties in stored['adapters']],
            'qemu_args': [*qemu_options.for_rerun(stored['qemu_args']),
                          *qemu_args]})

    def launch(self, config: Config) -> Launch:
        """How to start the rerun, given what config() has returned."""
        return JournalLaunch(config, self.folder.absolute(), 'replay',
                             self._index.get('files-channel', False))
