# SPDX-License-Identifier: GPL-2.0-or-later
"""Run a recording under qtest, with no guest, and check the answers."""

import collections
import itertools
import json
import os
from collections.abc import Mapping, Sequence

from ..config import Config
from ..errors import Error, Status
from ..launch import Launch
from ..machine import Machine
from ..qemu.command import emulator
from ..qemu.process import Sink
from .recording import Recording, Step

# How many qtest commands are sent before their answers are read.
_BATCH = 2000
_SHOWN_BYTES = 16

# qtest's command that starts the reports of interrupts, and how each begins
_REPORT_INTERRUPTS = 'irq_report_sources'
_INTERRUPT = 'IRQ source '
_NO_INTERRUPTS: collections.Counter[int] = collections.Counter()


class _ReplayLaunch(Launch):
    """The recording's machine under qtest, which runs no guest."""

    def __init__(self, config: Config, recording: Recording) -> None:
        super().__init__(config)
        self._recording = recording

    def command(self, images: Mapping[str, str]) -> list[str]:
        command = [*emulator(), '-machine', 'pseries,x-vof=on,ic-mode=xics',
                   '-accel', 'qtest', '-qtest-log', 'none',
                   '-m', f'{self._recording.memory}B']
        # Use JSON, so that a comma in a value cannot start another property.
        for properties in self._recording.adapters:
            command += ['-device',
                        json.dumps({'driver': 'ehca', **properties})]
        return command


def _difference(step: Step, cause: str, got: str) -> str:
    """Describe a wrong answer.  `cause` names the last named step."""
    expected, what = step.answer or 'OK', step.name
    if not what:
        address = int(step.command.split()[1], 16)
        if expected.startswith('OK 0x') and got.startswith('OK 0x'):
            expected, got = expected[5:], got[5:]
            same = len(os.path.commonprefix([expected, got])) // 2
            shown = slice(2 * same, 2 * (same + _SHOWN_BYTES))
            address += same
            expected, got = expected[shown], got[shown]
        what = f'memory at {address:#x} after {cause}'
    if not expected.isprintable():
        expected = repr(expected)
    return f'{what} differs\n  expected {expected}\n  got      {got}'


def _describe_interrupts(counts: Mapping[int, int]) -> str:
    return ', '.join(f'{count} from source {source:#x}'
                     for source, count in sorted(counts.items())) or 'none'


class _Player(Machine):
    def __init__(self, recording: Recording, qemu_args: Sequence[str],
                 on_log: Sink | None) -> None:
        super().__init__(Config(qemu_args=qemu_args, keep_output=1),
                         on_log=on_log)
        self._recording = recording
        self._input = b''
        self._answers: collections.deque[bytes] = collections.deque()
        self._interrupts: collections.Counter[int] = collections.Counter()
        self._cause = 'the start'

    def _make_launch(self) -> Launch:
        return _ReplayLaunch(self.config, self._recording)

    def _sinks(self) -> dict[str, Sink]:
        return {'replay': self._got_answers, 'log': self._got_log,
                'qmp': self._monitor.feed}

    def _got_answers(self, data: bytes) -> None:
        *lines, self._input = (self._input + data).split(b'\n')
        self._answers.extend(lines)

    def _prepare(self) -> None:
        if self._recording.version > 1:
            # With clock_skip, only the recording's own steps run timers.
            self._run_qtest([Step(1, command, command) for command
                             in ('clock_skip 0', _REPORT_INTERRUPTS)])

    def _at(self, step: Step, status: Status, message: object) -> Error:
        if warning := self._recording.warning[:200]:
            shown = warning if warning.isprintable() else repr(warning)
            message = f'{message}\n  the recorder warned: {shown}'
        return Error(status,
                     f'{self._recording.path}: line {step.line}: {message}')

    def _line(self) -> str:
        if not self._answers:
            self._wait(lambda: bool(self._answers), self._timeout(
                self.config.hang_timeout, 'QEMU did not answer', Status.HANG))
        return self._answers.popleft().decode(errors='replace')

    def _answer(self, step: Step) -> str:
        """qtest's next answer.  Count the interrupts that come before it."""
        try:
            while (line := self._line()).startswith(_INTERRUPT):
                self._interrupts[int(line.removeprefix(_INTERRUPT), 16)] += 1
        except Error as error:
            raise self._at(step, error.status, error) from error
        return line

    def _check_interrupts(self, step: Step) -> None:
        expected = step.interrupts or _NO_INTERRUPTS
        if self._interrupts != expected:
            raise self._at(
                step, Status.FAILED,
                f'the interrupts after {self._cause} differ\n'
                f'  expected {_describe_interrupts(expected)}\n'
                f'  got      {_describe_interrupts(self._interrupts)}')
        self._interrupts.clear()

    def _run_qtest(self, steps: list[Step]) -> None:
        self._send('replay',
                   ''.join(f'{step.command}\n' for step in steps).encode())
        for step in steps:
            got = self._answer(step)
            if (got != step.answer if step.needs_answer
                    else not got.startswith('OK')):
                raise self._at(step, Status.FAILED,
                               _difference(step, self._cause, got))
            self._cause = step.name or self._cause
            self._check_interrupts(step)

    def _run_qmp(self, step: Step) -> None:
        resets = self._events['RESET']
        try:
            self.qmp(step.command, **step.arguments or {})
            if step.command == 'system_reset':
                self._wait(lambda: self._events['RESET'] > resets,
                           self._timeout(self.config.hang_timeout,
                                         'QEMU did not reset', Status.HANG))
        except Error as error:
            raise self._at(step, error.status, error) from error
        self._cause = step.name
        if self._recording.version > 1:
            # The command's interrupts come before qtest's next answer.
            self._send('replay', f'{_REPORT_INTERRUPTS}\n'.encode())
            self._answer(step)
            self._check_interrupts(step)

    def play(self) -> None:
        for is_qtest, steps in itertools.groupby(
                self._recording.steps, lambda step: step.arguments is None):
            if is_qtest:
                while batch := list(itertools.islice(steps, _BATCH)):
                    self._run_qtest(batch)
            else:
                for step in steps:
                    self._run_qmp(step)


def replay(recording: Recording, qemu_args: Sequence[str] = (),
           on_log: Sink | None = None) -> None:
    """Run the recording; raise Status.FAILED at the first wrong answer."""
    with _Player(recording, qemu_args, on_log) as player:
        player.play()
