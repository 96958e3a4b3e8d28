# SPDX-License-Identifier: GPL-2.0-or-later
"""Run a machine again from its journal, without its peers."""

from .config import Config
from .errors import Error, Status
from .guest import Guest
from .journal import Journal, digest
from .launch import Launch
from .linux import agent
from .qemu.process import Sink

_PROGRESS_POLL_SECONDS = 1
# QEMU exits with this message if the guest needs an event that is not the next
# one in the log.
_DIVERGED_MESSAGE = 'event in the replay log'


class Rerun(Guest):
    """A machine that takes all its input from a journal; call play().

    To set other fields, pass the result of journal.config() as `config`.
    """

    def __init__(self, journal: Journal, config: Config | None = None, *,
                 on_console: Sink | None = None,
                 on_log: Sink | None = None) -> None:
        super().__init__(config or journal.config(), on_console=on_console,
                         on_log=on_log)
        self._journal = journal
        self._output: list[agent.Reply] = []

    def _make_launch(self) -> Launch:
        return self._journal.launch(self.config)

    def _started(self) -> None:
        """Send nothing: the commands of the boot are in the journal."""

    def _got_agent(self, data: bytes) -> None:
        # Move the replies out at once, because a reboot empties their queue.
        self._replies.feed(data)
        self._output += self._replies.queue
        self._replies.queue.clear()

    def _check_guest(self) -> None:
        """Raise nothing: a journal continues after a reboot or a panic."""

    def check(self) -> None:
        self._check_qemu()

    def _ended(self) -> bool:
        # A panic of the built-in guest ends QEMU; one of Linux only pauses it.
        return self._exit_status is not None or bool(
            self.config.kernel and self._events['GUEST_PANICKED']
            and not self._pausable)

    def _instructions(self) -> int:
        """How many instructions have run, or -1 if QEMU has exited."""
        try:
            return int(self.qmp('query-replay')['icount'])
        except Error:
            if self._exit_status is None:
                raise
            return -1

    def _next_output(self) -> list[agent.Reply]:
        """Wait for the agent's next replies; return none at the run's end.

        A rerun that has diverged stops executing instructions, so raise if
        their count stands still for hang_timeout.
        """
        count, moved_at = -1, self._clock
        while True:
            poll_at = self._clock + _PROGRESS_POLL_SECONDS
            self._wait(lambda: self._output or self._ended()
                       or self._clock > poll_at)
            with self._changed:
                if self._output or self._ended():
                    output, self._output = self._output, []
                    return output
            previous, count = count, self._instructions()
            if count != previous:
                moved_at = self._clock
            elif 0 < self.config.hang_timeout < self._clock - moved_at:
                raise self._error(Status.DIVERGED, 'the run diverged from '
                                  f'the journal at instruction {count}', 10)

    def play(self, stdout: Sink = len, stderr: Sink = len) -> int:
        """Pass on the user's commands' output; return the last's status."""
        status, ended = 0, 0
        while output := self._next_output():
            for kind, number, data in output:
                if kind == agent.EXIT:
                    status, ended = number, ended + 1
                elif ended >= self._journal.start_commands:
                    (stdout if kind == agent.STDOUT else stderr)(data)
        if self._exit_status and _DIVERGED_MESSAGE in self.qemu_log:
            raise self._error(Status.DIVERGED,
                              'the run diverged from the journal', 10)
        if self._exit_status and not self._events['GUEST_PANICKED']:
            self._check_qemu()
        if digest(self.console) != self._journal.console_digest:
            raise self._error(Status.DIVERGED, "the rerun's console differs "
                              'from that of the recorded run', 10)
        if self.config.kernel is None:
            # QEMU exits at the log's end entry, and so not with the guest's
            # status.
            return Status.FAILED if self._events['GUEST_PANICKED'] else 0
        self._check_panic()
        return status
