# SPDX-License-Identifier: GPL-2.0-or-later
"""Live migration of a running machine to a new QEMU process."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from .errors import Status
from .host import private_folder
from .machine import Machine
from .qemu import qmp
from .qemu.process import Process

_POLL_SECONDS = 0.01
# The return path tells the source whether the destination loaded the stream.
_RETURN_PATH = [{'capability': 'return-path', 'state': True}]


def migrate(machine: Machine, timeout: float = 120,
            downtime: float = 1) -> None:
    """Move a running guest to a new QEMU, which `machine` then controls.

    If this raises, the guest continues in the old QEMU.  No other thread may
    use the machine meanwhile.  `downtime` is the longest pause of the guest to
    aim for, in seconds.
    """
    config = machine.config
    if (config.capture or config.record is not None or config.qmp_socket
            or config.gdb_socket or config.fabric):
        raise machine._error(Status.USAGE, 'cannot migrate a machine with a '
                             'capture, a recording or a socket, as two '
                             'processes cannot share one')
    deadline = time.monotonic() + timeout
    was_running = machine.qmp('query-status')['running']
    with (private_folder() as folder,
          _destination(machine, folder / 'stream', timeout) as destination):
        machine.qmp('migrate-set-capabilities', capabilities=_RETURN_PATH)
        machine.qmp('migrate-set-parameters', max_bandwidth=1 << 40,
                    downtime_limit=round(downtime * 1000))
        machine.qmp('migrate', uri=f"unix:{folder / 'stream'}")
        _await_completion(machine, deadline)

    machine._switch_to(destination)
    while machine.qmp('query-status')['status'] == 'inmigrate':
        time.sleep(_POLL_SECONDS)
    if was_running:
        machine.qmp('cont')


@contextlib.contextmanager
def _destination(machine: Machine, socket: Path,
                 timeout: float) -> Iterator[Process]:
    """Start a QEMU that waits for the stream; kill it if the block raises."""
    answered, ended = threading.Event(), threading.Event()
    replies = bytearray()

    def monitor(data: bytes) -> None:
        replies.extend(data)
        if b'"return"' in replies and replies.endswith(b'\n'):
            answered.set()

    def exited(_: int) -> None:
        ended.set()
        answered.set()

    process = machine._start_second_process(
        monitor, exited, ['-global', 'migration.x-return-path=on',
                          '-incoming', f'unix:{socket}'])
    try:
        process.send('qmp', qmp.request('qmp_capabilities', {}))
        if not answered.wait(timeout) or ended.is_set():
            raise machine._error(Status.QEMU, 'the destination did not start\n'
                                 + machine.qemu_log[-2000:])
        yield process
    except BaseException:
        process.close(kill=True)
        raise


def _await_completion(machine: Machine, deadline: float) -> None:
    while (info := machine.qmp('query-migrate'))['status'] != 'completed':
        if info['status'] == 'failed':
            raise machine._error(Status.QEMU, 'the migration failed: '
                                 f"{info.get('error-desc', '')}\n"
                                 + machine.qemu_log[-2000:])
        if info['status'] == 'cancelled':
            raise machine._error(Status.TIMEOUT,
                                 'the migration did not end in time')
        if time.monotonic() > deadline:
            machine.qmp('migrate_cancel')
        time.sleep(_POLL_SECONDS)
