# SPDX-License-Identifier: GPL-2.0-or-later
"""A machine that runs a user's kernel: boot it, run commands, reboot it."""

import dataclasses
import re

from .config import Config
from .errors import Error, Status
from .linux import agent
from .machine import Group, Machine
from .qemu.process import Sink

_PANIC = re.compile(rb'(?:^|\d\] )Kernel panic - not syncing: (.*)\n', re.M)
# Panic messages which mean that the initramfs did not run.
_NO_INIT = re.compile(r'No (working )?init found|Unable to mount root')
_NO_INIT_MESSAGE = ('the kernel cannot run the initramfs, which needs '
                    'CONFIG_BLK_DEV_INITRD, CONFIG_BINFMT_ELF and enough '
                    'memory')
# If a kernel without CONFIG_BLOCK finds no /init, it runs /bin/sh, which
# prints this.
_SHELL_AS_INIT = b"sh: can't access tty"


@dataclasses.dataclass(frozen=True)
class Result:
    """The exit status and the output of a shell command."""

    status: int
    stdout: str
    stderr: str


class Guest(Machine):
    """A Linux guest; start() loads its modules and waits for its ports.

    An oops counts as a panic unless panic_on_oops is False.  Problems that do
    not fail the boot are collected in `warnings`.
    """

    def __init__(self, config: Config, *, name: str = '',
                 on_console: Sink | None = None, on_log: Sink | None = None,
                 group: Group | None = None,
                 panic_on_oops: bool = True) -> None:
        super().__init__(config, name=name, on_console=on_console,
                         on_log=on_log, group=group)
        self.warnings: list[str] = []
        self._panic_on_oops = panic_on_oops
        self._replies = agent.Replies()
        scripted = agent.scripted_commands(config)
        self._script = agent.Script(scripted) if scripted else None
        self._boots = 0
        self._boot_console_offset = 0
        self._resets = 0
        self._panic_scan_offset = 0
        self._panic: str | None = None
        self._last_reply_at = 0.0
        self._busy = False

    def _sinks(self) -> dict[str, Sink]:
        # The agent comes before QMP, so that a reply which a reset has
        # truncated is parsed before the RESET event discards it.
        return {'agent': self._got_agent, **super()._sinks()}

    def _got_agent(self, data: bytes) -> None:
        self._last_reply_at = self._clock
        self._replies.feed(data)
        if self._script:
            self._script.feed(data)

    def _got_console(self, data: bytes) -> None:
        super()._got_console(data)
        if panic := _PANIC.search(self._console, self._panic_scan_offset):
            self._panic = self._panic or panic[1].decode(errors='replace')
        self._panic_scan_offset = self._console.rfind(b'\n') + 1

    def _got_event(self, event: str) -> None:
        super()._got_event(event)
        if event == 'RESET':
            self._replies.reset()
            self._boot_console_offset = len(self._console)
        elif event == 'GUEST_PANICKED':
            self._panic = self._panic or 'no reason given'

    def _has_unfinished_commands(self) -> bool:
        return self._script is not None and not self._script.finished

    def _check_panic(self) -> None:
        if self._panic and _NO_INIT.search(self._panic):
            raise self._error(Status.NO_USER_SPACE, _NO_INIT_MESSAGE, 10)
        if self._panic:
            raise self._error(Status.PANIC,
                              f'the kernel panicked: {self._panic}', 60)

    def check(self) -> None:
        self._check_panic()
        self._check_qemu()
        self._check_opensm()

    def _check_guest(self) -> None:
        self._check_panic()
        if self._events['RESET'] > self._resets:
            raise self._error(Status.REBOOTED, 'the guest rebooted', 10)

    def _agent_is_ready(self) -> bool:
        return self._replies.starts > self._boots

    def _shell_is_init(self) -> bool:
        return self._console.find(_SHELL_AS_INIT,
                                  self._boot_console_offset) >= 0

    def _started(self) -> None:
        self._wait(
            lambda: self._agent_is_ready() or self._shell_is_init(),
            self._timeout(self.config.hang_timeout, 'the kernel hangs: it did '
                          'not start user space', Status.HANG))
        if self._shell_is_init():
            raise self._error(
                Status.NO_USER_SPACE, "the kernel did not run the initramfs's "
                '/init but a shell; look for rdinit= in its command line', 10)
        self._boots = self._replies.starts
        self._busy = False
        self.warnings = []
        for command in agent.start_commands(self.config):
            if self._panic_on_oops or command != agent.PANIC_ON_OOPS:
                self._run_start_command(command)

    def _run_start_command(self, command: str) -> None:
        timeout = self.config.hang_timeout
        try:
            result = self.run(command, timeout)
        except Error as error:
            if (command, error.status) != (agent.LOAD_MODULES, Status.TIMEOUT):
                raise
            raise self._error(Status.HANG, 'a module hangs: it did not load '
                              f'within {timeout:g} s', 10) from error
        stderr = result.stderr
        if command == agent.LOAD_MODULES:
            if result.status:
                raise self._error(Status.BAD_MODULES, stderr.strip(), 10)
            self.warnings += stderr.splitlines()
        elif command == agent.WAIT_FOR_PORTS:
            if result.status == 2 and self.config.adapters:
                raise self._error(Status.NO_ADAPTER,
                                  'the driver registered no adapter', 15)
            self.warnings += map('not active: {}'.format, stderr.splitlines())
        elif command == agent.START_IPOIB and result.status:
            if result.status == 2:
                raise self._error(Status.NO_IPOIB, stderr.strip())
            self.warnings += stderr.splitlines()

    def close(self, kill: bool = False) -> None:
        # Let a deterministic guest power itself off; a quit from the host
        # would come at a different instruction each time.
        with self._changed:
            if not kill and self._script and self._script.finished:
                self._changed.wait_for(
                    lambda: self._monitor.stopped or not self.running,
                    self.config.hang_timeout or None)
        super().close(kill)

    def _request(self, command: str) -> None:
        if self._script:
            self._script.expect(command)
        else:
            self._send('agent', agent.request(command))

    def _heartbeat_is_overdue(self) -> bool:
        """The agent sends something each second while a command runs."""
        timeout = self.config.hang_timeout
        return bool(timeout) and self._clock - self._last_reply_at > timeout

    def stream(self, command: str, stdout: Sink, stderr: Sink,
               timeout: float | None = None) -> int:
        """Run a shell command, pass on its output and return its status."""
        if self._busy:
            raise self._error(Status.USAGE,
                              'the previous command has not ended')
        self._request(command)
        self._busy = True
        self._last_reply_at = self._clock
        limit = self._timeout(timeout, 'the command did not end')
        while True:
            with self._changed:
                self._wait(lambda: self._replies.queue
                           or self._heartbeat_is_overdue(), limit)
                if not self._replies.queue:
                    raise self._error(
                        Status.HANG, 'the kernel hangs: no sign of life for '
                        f'{self.config.hang_timeout:g} s', 10)
                kind, number, data = self._replies.queue.popleft()
            if kind == agent.EXIT:
                self._busy = False
                return number
            (stdout if kind == agent.STDOUT else stderr)(data)

    def run(self, command: str, timeout: float | None = 60) -> Result:
        """Run a shell command, and return its result even if it fails."""
        stdout, stderr = bytearray(), bytearray()
        status = self.stream(command, stdout.extend, stderr.extend, timeout)
        return Result(status, stdout.decode(errors='replace'),
                      stderr.decode(errors='replace'))

    def output(self, command: str, timeout: float | None = 60) -> str:
        """Run a shell command that must succeed, and return its output."""
        result = self.run(command, timeout)
        if result.status:
            raise self._error(Status.FAILED, f'{command!r} exited with status '
                              f'{result.status}: {result.stderr.strip()}', 10)
        return result.stdout

    def reboot(self, hard: bool = False) -> None:
        """Reboot the guest, and wait until it is up again.

        With `hard`, reset the machine, which also works after a panic or hang.
        """
        resets = self._events['RESET']
        if hard:
            self.qmp('stop')
            self._panic = None
            self.qmp('system_reset')
        else:
            self._request('reboot')
        self._wait(
            lambda: self._events['RESET'] > resets,
            self._timeout(self.config.hang_timeout,
                          'the kernel hangs: it did not reboot', Status.HANG))
        if hard:
            self.qmp('cont')
        self.follow_reboot()

    def follow_reboot(self) -> None:
        """After Status.REBOOTED, wait until the guest is up again."""
        self._resets = self._events['RESET']
        self._started()
