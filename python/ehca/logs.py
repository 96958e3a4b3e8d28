# SPDX-License-Identifier: GPL-2.0-or-later
"""What one machine prints: kept, searched for trouble, and written out."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import outputs
from .config import Config
from .debug import timeline
from .debug.symbolizer import Symbolizer
from .debug.timeline import Timeline
from .errors import Error, Status
from .files import MIB
from .findings import Findings, Kind
from .linux import console
from .linux.receiver import Receiver
from .linux.symbols import Table

_CONSOLE, _QEMU, _CHECKER = outputs.OUT_FILES
_UNFIRED = re.compile(rb"warning: .*?: fault '(.*)' never fired")
_UNWRITTEN = re.compile(rb"cannot write \w+ file '.*")
_STACKS = {'stack': 'at', 'allocated': 'allocated at', 'freed': 'freed at'}
# A longer line counts as several.
_MAX_LINE, _MAX_CONSOLE_LINE = 1 << 16, 2048
_MAX_FAILURES = 20


class Transcript:
    """Text that loses its beginning, once it is twice as long as `keep`."""

    def __init__(self, keep: int) -> None:
        self._keep, self._data = keep, bytearray()
        self.is_whole = True

    def add(self, data: bytes) -> None:
        self._data += data
        if len(self._data) > 2 * self._keep:
            del self._data[:-self._keep]
            self.is_whole = False

    def __str__(self) -> str:
        return self._data.decode(errors='replace')


class Splitter:
    """Cuts a stream into lines; `rest` is the unfinished one."""

    def __init__(self, longest: int = _MAX_LINE) -> None:
        self._longest = longest
        self.rest = b''

    def feed(self, data: bytes) -> list[bytes]:
        *whole, rest = (self.rest + data).split(b'\n')
        cut = len(rest) - len(rest) % self._longest
        self.rest = rest[cut:]
        return [line[at:at + self._longest]
                for line in [*whole, *([rest[:cut]] if cut else [])]
                for at in range(0, len(line) or 1, self._longest)]


class Logs:
    """The machine's lock guards all of this."""

    def __init__(self, config: Config, name: str) -> None:
        self._config, self._name = config, name
        self.console = Transcript(config.keep_output * MIB)
        self.console_digest = hashlib.sha256()
        self.qemu = Transcript(config.keep_output * MIB)
        self.symbolizer = Symbolizer(Table, {})
        self.findings = Findings(name, config.allow)
        self.scanner = console.Scanner(self._got_kernel_report)
        self.last_broken_rule = ['']
        # A message for each output that could not be written
        self.failures: list[str] = []
        self.receiver = Receiver(None, (), self.fail)
        self.timeline: Timeline | None = None
        self._files: dict[str, outputs.Stream] = {}
        self._console_lines = Splitter(_MAX_CONSOLE_LINE)
        self._log_lines, self._file_lines = Splitter(), Splitter()
        self._event_lines = Splitter()
        self._line_began = 0.0

    def fail(self, message: str) -> None:
        if len(self.failures) < _MAX_FAILURES:
            self.failures.append(message)

    def open(self) -> None:
        """Create the files of config.out."""
        if self._config.out is None:
            return
        folder = Path(self._config.out)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name in outputs.OUT_FILES:
                self._files[name] = outputs.Stream(folder / name, self.fail)
        except OSError as error:
            raise Error(Status.USAGE,
                        outputs.failure(error.filename, error)) from error
        self.receiver = Receiver(folder, outputs.OUT_FILES, self.fail)

    def close(self) -> None:
        """Call this after the last output."""
        if self._console_lines.rest:
            self._scan(b'\n')
        self.scanner.flush()
        self.receiver.close()
        for file in self._files.values():
            file.close()

    def _write(self, name: str, data: bytes) -> None:
        if file := self._files.get(name):
            file.write(data)

    def _scan(self, data: bytes) -> None:
        arrival = timeline.now()
        began = self._line_began if self._console_lines.rest else arrival
        for line in self._console_lines.feed(data):
            text = line.decode(errors='replace')
            self.scanner.feed(text)
            if self.timeline:
                self.timeline.add_console(self._name or 'node1', text, began)
            began = arrival
        self._line_began = began
        if self.timeline:
            self.timeline.flush()

    def got_console(self, data: bytes) -> None:
        data = data.replace(b'\r', b'')
        self.console.add(data)
        self.console_digest.update(data)
        self._write(_CONSOLE, data)
        self._scan(data)

    def console_since(self, count: int) -> list[str]:
        """The last few lines, of those after the first `count`."""
        new = self.scanner.count - count
        lines = [*(list(self.scanner.recent)[-new:] if new else []),
                 self._console_lines.rest.decode(errors='replace')]
        return [line for line in lines if line.strip()]

    def _got_kernel_report(self, report: console.Report) -> bool:
        return self.findings.add(Kind.WARNING, report.title,
                                 '\n'.join(report.own_lines))

    def got_log(self, data: bytes) -> bytes:
        """Return the complete lines, rewritten.  b'' flushes a partial one."""
        lines = self._log_lines.feed(data)
        for line in lines:
            if b'never fired' in line and (match := _UNFIRED.search(line)):
                spec = match[1].decode(errors='replace')
                self.findings.add(Kind.FAULT, spec, spec)
            elif match := _UNWRITTEN.search(line):
                self.fail(match[0].decode(errors='replace'))
        text = b''.join(map(self.symbolizer.log_line, lines))
        if not data:
            text, self._log_lines.rest = self._log_lines.rest, b''
        self.qemu.add(text)
        self._write(_QEMU, text)
        return text

    def got_broken_rule(self, event: Mapping[str, Any]) -> None:
        """Take the data of QMP's event IB_RULE_BROKEN."""
        title = f"{event['rule']}: {event['message']}"
        rows = [title]
        for member, label in _STACKS.items():
            if frames := self.symbolizer.stack(event[member]):
                rows += [label, *(f'  {frame}' for frame in frames)]
        self.last_broken_rule = rows
        self.findings.add(Kind.RULE, title, '\n'.join(rows))
        self._write(_CHECKER, (f"{event['node']}: " + '\n  '.join(rows)
                               + '\n').encode(errors='replace'))

    def got_files(self, data: bytes) -> None:
        for line in self._file_lines.feed(data):
            self.receiver.feed(line)

    def got_timeline(self, data: bytes) -> None:
        if self.timeline:
            for line in self._event_lines.feed(data):
                self.timeline.add_from_qemu(self._name or 'node1', line)
            self.timeline.flush()
