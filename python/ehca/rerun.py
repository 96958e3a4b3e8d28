# SPDX-License-Identifier: GPL-2.0-or-later
"""Run a machine again from its journal, without its peers."""

from collections.abc import Callable

from .config import Config
from .errors import Error, Status
from .guest import Guest
from .journal import Journal
from .launch import Launch
from .linux import agent
from .nodes import Node
from .qemu.process import Sink

_PROGRESS_POLL_SECONDS = 1
# QEMU exits with this message if the guest needs an event that is not the next
# one in the log.
_DIVERGED_MESSAGE = 'event in the replay log'
# And with this one at the end of a log that a full disk has cut short.
_CUT_MESSAGE = 'the replay log ends here'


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
        self._replies = agent.Replies(over_boots=True)

    @staticmethod
    def _choose_kernel(config: Config) -> Node:
        """The journal has the kernel that was chosen."""
        return Node(config, [])

    def _make_launch(self) -> Launch:
        return self._journal.launch(self.config)

    def _started(self) -> None:
        """Send nothing: the commands of the boot are in the journal."""

    @property
    def _keeps_replies(self) -> bool:
        return True

    def _check_guest(self) -> None:
        """Raise nothing: a journal continues after a reboot or a panic."""

    def _catch_late(self, step: Callable[[], None]) -> None:
        """play() has followed the journal to its end."""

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

    def _next_output(self) -> agent.Reply | None:
        """Wait for the agent's next reply; return None at the run's end.

        A rerun that has diverged stops executing instructions, so raise if
        their count stands still for hang_timeout.
        """
        count, moved_at = -1, self._clock
        while True:
            poll_at = self._clock + _PROGRESS_POLL_SECONDS
            self._wait(lambda: self._replies.queue or self._ended()
                       or self._clock > poll_at)
            with self._changed:
                if self._replies.queue:
                    return self._next_reply()
                if self._ended():
                    return None
            previous, count = count, self._instructions()
            if count != previous:
                moved_at = self._clock
            elif 0 < self.config.hang_timeout < self._clock - moved_at:
                raise self._console_error(
                    Status.DIVERGED, 'the run diverged from the journal at '
                    f'instruction {count}')

    def play(self, stdout: Sink = len, stderr: Sink = len) -> int:
        """Pass on the user's commands' output; return the last's status."""
        status, ended = 0, 0
        while reply := self._next_output():
            kind, number, data = reply
            if kind == agent.EXIT:
                status, ended = number, ended + 1
            elif ended >= self._journal.start_commands:
                (stdout if kind == agent.STDOUT else stderr)(data)
        if _CUT_MESSAGE in self.qemu_log:
            raise self._console_error(
                Status.OUTPUT, f'{self._journal.folder} ends here, as the '
                'recorded run could not write more of it')
        if self._exit_status and _DIVERGED_MESSAGE in self.qemu_log:
            raise self._console_error(Status.DIVERGED,
                                      'the run diverged from the journal')
        if self._exit_status and not self._events['GUEST_PANICKED']:
            self._check_qemu()
        if (self._logs.console_digest.hexdigest()
                != self._journal.console_digest):
            raise self._console_error(
                Status.DIVERGED, "the rerun's console differs from that of "
                'the recorded run')
        if ending := self._journal.ending:
            raise ending
        if self.config.kernel is None:
            # QEMU exits at the log's end entry, and so not with the guest's
            # status.
            return Status.FAILED if self._events['GUEST_PANICKED'] else 0
        self._check_panic()
        return status
