# SPDX-License-Identifier: GPL-2.0-or-later
"""Write what all machines do, on one clock, in Chrome's trace event format.

QEMU stamps its events with the host's CLOCK_MONOTONIC, and a console line gets
the time of its arrival.  The file is a whole JSON array after every write.
"""

import contextlib
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from .. import files, outputs
from ..errors import Error, Status

MAX_SIZE = 256 * files.MIB
_END = b'\n]\n'
# The order of a device's rows
_CATEGORIES = ('console', 'hcall', 'doorbell', 'packet', 'completion', 'event',
               'interrupt', 'state', 'fault', 'report')


def now() -> float:
    return time.monotonic() * 1e6


class Timeline:
    """The caller serializes all calls."""

    def __init__(self, path: Path | str,
                 on_failure: outputs.OnFailure) -> None:
        self._path, self._on_failure = path, on_failure
        self._start, self._size = now(), 0
        self._processes: dict[str, int] = {}
        self._rows: dict[tuple[str, str], int] = {}
        self._last_line: dict[str, float] = {}
        self._pending: list[dict[str, Any]] = []
        try:
            self._file = open(path, 'wb', buffering=0)
        except OSError as error:
            raise Error(Status.USAGE, outputs.failure(path, error)) from error
        if not self._file.seekable():
            self._file.close()
            raise Error(Status.USAGE, f'{path}: a timeline needs a file, and '
                        'not a pipe or a terminal')
        self._write(b'[')

    def _describe(self, what: str, name: str, rank: int, **ids: int) -> None:
        self._pending += [
            {'ph': 'M', 'name': f'{what}_name', **ids, 'args': {'name': name}},
            {'ph': 'M', 'name': f'{what}_sort_index', **ids,
             'args': {'sort_index': rank}}]

    def _ids(self, machine: str, event: dict[str, Any]) -> dict[str, int]:
        """Adapters have their rows first, and each device's are together."""
        if machine not in self._processes:
            pid = self._processes[machine] = len(self._processes) + 1
            number = int(re.sub(r'\D', '', machine)[:4] or 0)
            rank = number + 100 * machine.startswith('switch')
            self._describe('process', machine, rank, pid=pid)
        pid, row = self._processes[machine], 'console'
        category, node = event['cat'], event.get('node')
        if node:
            cpu = f", CPU {event['cpu']}" if 'cpu' in event else ''
            row = f'{node} {category}s{cpu}'
        if (machine, row) not in self._rows:
            tid = self._rows[machine, row] = 1000 + len(self._rows)
            adapter = re.fullmatch(r'(?:ehca|ipath)(\d+)', node or 'ehca0')
            rank = (100 * (int(adapter[1]) if adapter else 99)
                    + (*_CATEGORIES, category).index(category))
            self._describe('thread', row, rank, pid=pid, tid=tid)
        return {'pid': pid, 'tid': self._rows[machine, row]}

    def _add(self, machine: str, event: dict[str, Any]) -> None:
        ids = self._ids(machine, event)
        shape = ({'ph': 'X', 'dur': event['dur']} if 'dur' in event
                 else {'ph': 'i', 's': 't'})
        self._pending.append({
            'name': event['name'], 'cat': event['cat'], **shape,
            'ts': round(event['ts'] - self._start, 3), **ids,
            'args': event.get('args', {})})

    def add_console(self, machine: str, line: str, when: float) -> None:
        if line.strip() and not self._file.closed:
            # A viewer would stack lines that have one time.
            when = max(when, self._last_line.get(machine, 0) + 1)
            self._last_line[machine] = when
            self._add(machine, {'name': line, 'cat': 'console', 'ts': when})

    def add_from_qemu(self, machine: str, line: bytes) -> None:
        """A line of ib-timeline; that of a killed QEMU may be cut short."""
        if self._file.closed:
            return
        with contextlib.suppress(ValueError):
            self._add(machine, json.loads(line))

    def _write(self, data: bytes) -> None:
        """Write over the array's end; on failure, put that end back."""
        fd, done = self._file.fileno(), 0
        try:
            while done < len(data + _END):
                done += os.pwrite(fd, (data + _END)[done:], self._size + done)
            self._size += len(data)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.ftruncate(fd, self._size and self._size + len(_END))
                os.pwrite(fd, _END if self._size else b'[]', self._size)
            self._fail(outputs.failure(self._path, error))

    def _fail(self, message: str) -> None:
        self._file.close()
        self._on_failure(f'{message}; the timeline ends there')

    def flush(self) -> None:
        events, self._pending = self._pending, []
        if not events or self._file.closed:
            return
        data = ''.join(f',\n{json.dumps(each)}' for each in events).encode()
        if self._size == len(b'['):
            data = data.removeprefix(b',')
        if self._size + len(data) > MAX_SIZE:
            self._fail(f'{self._path} has reached the limit of '
                       + files.size_text(MAX_SIZE))
        else:
            self._write(data)

    def close(self) -> None:
        self.flush()
        self._file.close()
