# SPDX-License-Identifier: GPL-2.0-or-later
"""Parse an untrusted recording; accept only what the recorder writes."""

import collections
import dataclasses
import functools
import io
import json
import lzma
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from ..errors import Error, Status

VERSION = 2

# Only the eHCA's hcalls are allowed; others would act on the whole machine.
HCALLS = {
    0x15c: 'H_RESET_EVENTS', 0x160: 'H_ALLOC_RESOURCE',
    0x164: 'H_FREE_RESOURCE', 0x168: 'H_MODIFY_QP', 0x16c: 'H_QUERY_QP',
    0x170: 'H_REREGISTER_PMR', 0x174: 'H_REGISTER_SMR', 0x178: 'H_QUERY_MR',
    0x17c: 'H_QUERY_MW', 0x180: 'H_QUERY_HCA', 0x184: 'H_QUERY_PORT',
    0x188: 'H_MODIFY_PORT', 0x18c: 'H_DEFINE_AQP1', 0x194: 'H_DEFINE_AQP0',
    0x19c: 'H_ATTACH_MCQP', 0x1a0: 'H_DETACH_MCQP', 0x1ac: 'H_REGISTER_RPAGES',
    0x1b0: 'H_DISABLE_AND_GETC', 0x1b4: 'H_ERROR_DATA',
    0x1e4: 'H_QUERY_INT_STATE',
}
_FORMAT1_PROPERTIES = {
    'id', 'model', 'ports', 'guid', 'link', 'link2', 'timing', 'seed', 'fault',
    'always-solicit', 'always-fence', 'full-flush', 'max-qp', 'max-cq',
    'max-mr', 'max-mw', 'max-eq', 'max-pages', 'max-memory',
}
PROPERTIES = _FORMAT1_PROPERTIES | {
    'check', 'compat', 'events', 'width', 'speed'}
_QMP_COMMANDS: dict[str, set[str]] = {
    'ehca-inject-event': {'adapter', 'event', 'qp', 'cq', 'port'},
    'ehca-set-link': {'adapter', 'port', 'up'},
    'ehca-add-fault': {'adapter', 'spec'},
    'ehca-remove-fault': {'adapter', 'id'},
    'system_reset': set(),
}

_PAGE = 4096
_REGISTERS = range(0x3f00_0000_0000, 1 << 46)
_MAX_LINE = 1 << 16
# The steps of a recording with more text than this are not kept in memory.
_MAX_KEPT = 16 << 20
_MAX_ADAPTERS, _MAX_SOURCES = 64, 4096
_XZ_MAGIC = b'\xfd7zXZ\0'

# Numbers are checked strictly, because qtest aborts on one that it cannot
# parse and reads 010 as octal.
_HEX = '0x[0-9a-f]{1,16}'
_DECIMAL = '[1-9][0-9]{0,17}'
# By the recording's version
_CLOCK = {1: re.compile(f'clock_set {_DECIMAL}'),
          2: re.compile(f'clock_(?:set|skip) (?:0|{_DECIMAL})')}
_INTERRUPTS = re.compile(rf'\^ ({_HEX}) ({_DECIMAL})')
_HCALL = re.compile(f'hcall ({_HEX})(?: {_HEX}){{9}}')
_REGISTER = re.compile(f'read[bwlq] ({_HEX})|write[bwlq] ({_HEX}) {_HEX}')
_MEMORY = re.compile(f'(read|write) ({_HEX}) ({_DECIMAL})(?: 0x([0-9a-f]+))?')


@dataclasses.dataclass(slots=True)
class Step:
    """A qtest command, or a QMP command if `arguments` is not None."""

    line: int
    command: str
    # The step's name in error messages; empty if it reads or writes memory.
    name: str = ''
    arguments: dict[str, Any] | None = None
    needs_answer: bool = False
    answer: str | None = None
    # How often the step raises each interrupt source, if it raises any
    interrupts: collections.Counter[int] | None = None


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError('this is not JSON') from None


def _settings(value: Any, known: set[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError('a JSON object is expected')
    for name, setting in value.items():
        if name not in known:
            raise ValueError(f'a recording cannot set {name!r}')
        if not isinstance(setting, (str, int)):
            raise ValueError(f'{name!r} is not a string, integer or boolean')
    return value


def _qmp_step(line: int, text: str) -> Step:
    request = _json(text)
    if (not isinstance(request, dict)
            or request.keys() - {'execute', 'arguments'}):
        raise ValueError('this is not a QMP command')
    command = str(request.get('execute'))
    if command not in _QMP_COMMANDS:
        raise ValueError(f'a recording cannot run {command!r}')
    return Step(line, command, command,
                _settings(request.get('arguments', {}),
                          _QMP_COMMANDS[command]))


def _qtest_step(line: int, text: str, memory: int, version: int) -> Step:
    if _CLOCK[version].fullmatch(text):
        return Step(line, text, 'the timers')
    if match := _HCALL.fullmatch(text):
        if name := HCALLS.get(int(match[1], 16)):
            return Step(line, text, name, needs_answer=True)
    elif match := _REGISTER.fullmatch(text):
        address = match[1] or match[2]
        if int(address, 16) in _REGISTERS:
            return Step(line, text, f'register {address}',
                        needs_answer=bool(match[1]))
    elif match := _MEMORY.fullmatch(text):
        read, size = match[1] == 'read', int(match[3])
        if (size <= _PAGE and int(match[2], 16) + size <= memory
                and len(match[4] or '') == (0 if read else 2 * size)):
            return Step(line, text, needs_answer=read)
    raise ValueError(f'a recording cannot run {text[:60]!r}')


def _lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    pieces = iter(functools.partial(text.readline, _MAX_LINE), '')
    for number, line in enumerate(pieces, 1):
        if len(line) == _MAX_LINE:
            raise ValueError(f'not a recording: line {number} is too long')
        if line := line.strip():
            yield number, line


def _answered(step: Step) -> Step:
    if step.needs_answer and step.answer is None:
        raise ValueError(f"line {step.line}: the command's answer is missing")
    return step


class Recording:
    """A recording, plain or xz, checked to its end before any step runs."""

    def __init__(self, path: Path | str) -> None:
        self.path = path
        self.version = 0
        self.memory = 0
        # The first thing that the recorder has said the file cannot hold
        self.warning = ''
        self.adapters: list[dict[str, Any]] = []
        # How many steps have an answer to check
        self.answers = 0
        self._last: Step | None = None
        self._kept: list[Step] | None = []
        size = 0
        for step in self._read():
            self.answers += step.needs_answer
            size += 64 + len(step.command) + len(step.answer or '')
            size += 64 * len(step.interrupts or ()) + len(str(step.arguments))
            if size > _MAX_KEPT:
                self._kept = None
            elif self._kept is not None:
                self._kept.append(step)
        if self._kept is None and not Path(path).is_file():
            raise Error(Status.USAGE, f'{path}: a recording of over '
                        f'{_MAX_KEPT >> 20} MiB is read twice, so it must be '
                        'a file')

    @property
    def steps(self) -> Iterable[Step]:
        return self._read() if self._kept is None else self._kept

    def _read(self) -> Iterator[Step]:
        path, self.adapters, self._last = self.path, [], None
        try:
            with open(path, 'rb') as file:
                packed = file.peek().startswith(_XZ_MAGIC)
                with io.TextIOWrapper(lzma.open(file) if packed else file,
                                      'utf-8-sig', 'replace') as text:
                    yield from self._parse(_lines(text))
        except EOFError:
            cause = 'the recording is cut short'
        except lzma.LZMAError as error:
            cause = f'the xz data is damaged: {error}'
        except OSError as error:
            cause = error.strerror or str(error)
        except ValueError as error:
            cause = str(error)
        else:
            return
        raise Error(Status.USAGE, f'{path}: {cause}')

    def _parse(self, lines: Iterator[tuple[int, str]]) -> Iterator[Step]:
        first = re.fullmatch(f'# ehca-recording ({_DECIMAL})',
                             next(lines, (0, ''))[1])
        if not first:
            raise ValueError('not a recording')
        self.version = int(first[1])
        if self.version > VERSION:
            raise ValueError(f'the recording has version {first[1]}, and this '
                             f'ehca-run knows only up to version {VERSION}')
        for number, text in lines:
            if text == '# end':
                break
            last = self._last
            try:
                self._parse_line(number, text)
            except ValueError as error:
                # Report a bad last line as a truncated file.
                if not next(lines, None):
                    raise EOFError from None
                raise ValueError(f'line {number}: {error}') from None
            if last and last is not self._last:
                yield _answered(last)
        else:
            raise EOFError
        if extra := next(lines, None):
            raise ValueError(f'line {extra[0]} comes after the end')
        if not (self.memory and self.adapters):
            raise ValueError('the header lacks the memory or an adapter')
        if self._last:
            yield _answered(self._last)

    def _parse_line(self, number: int, text: str) -> None:
        if text.startswith(('# memory ', '# adapter ')):
            self._parse_header(*text.split(' ', 2)[1:])
        elif text.startswith('# warning ') and self.version > 1:
            self.warning = self.warning or text.removeprefix('# warning ')
        elif text.startswith('^') and self.version > 1:
            self._parse_interrupts(text)
        elif text.startswith('='):
            last = self._last
            if not last or not last.needs_answer or last.answer is not None:
                raise ValueError('this answer follows no command that needs '
                                 'one')
            last.answer = text[1:].strip()
        elif text.startswith('!'):
            self._last = _qmp_step(number, text[1:])
        elif not text.startswith('#'):
            self._last = _qtest_step(number, text, self.memory, self.version)

    def _parse_interrupts(self, text: str) -> None:
        match = _INTERRUPTS.fullmatch(text)
        if not match:
            raise ValueError('this is not an interrupt source and a count')
        last = self._last
        if not last or not last.name:
            raise ValueError('these interrupts follow no step that could '
                             'raise them')
        last.interrupts = last.interrupts or collections.Counter()
        last.interrupts[int(match[1], 16)] += int(match[2])
        if len(last.interrupts) > _MAX_SOURCES:
            raise ValueError(f'a step can raise up to {_MAX_SOURCES} sources')

    def _parse_adapter(self, value: Any) -> dict[str, Any]:
        if self.version == 1:
            return {**_settings(value, _FORMAT1_PROPERTIES), 'compat': 1}
        properties = _settings(value, PROPERTIES)
        if properties.get('check', 'off') != 'off':
            raise ValueError("a recording can only turn 'check' off")
        # The default would change with the emulator's version.
        if 'compat' not in properties:
            raise ValueError("the adapter lacks 'compat'")
        return properties

    def _parse_header(self, name: str, value: str) -> None:
        if self._last:
            raise ValueError('the header must come first')
        if name == 'adapter':
            if len(self.adapters) == _MAX_ADAPTERS:
                raise ValueError(f'there can be {_MAX_ADAPTERS} adapters')
            self.adapters.append(self._parse_adapter(_json(value)))
        elif re.fullmatch(_DECIMAL, value):
            self.memory = int(value)
        else:
            raise ValueError('the memory is not a number of bytes')
