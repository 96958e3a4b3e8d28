# SPDX-License-Identifier: GPL-2.0-or-later
"""Run the host's OpenSM as a fabric's subnet manager."""

import contextlib
import os
import re
import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from .. import files, host
from ..config import Config
from ..errors import Error, Status
from ..host import private_folder
from . import umad

_SWEEP_DONE = re.compile(r'SUBNET UP|Entering STANDBY')
# After these errors, OpenSM would carry on without the user's partitions.  The
# second comes alone if a file has no definition.
_BAD_PARTITIONS = re.compile(r'PARSE ERROR.*|configuration in error')
_FOLDER_VARIABLES = {'OSM_CACHE_DIR': '.', 'OSM_TMP_DIR': '.'}
_POLL_SECONDS = 0.02
_EXIT_SECONDS = 15


def _socket(config: Config) -> str:
    return umad.socket_name(config.fabric or '')


def _command(config: Config) -> list[str]:
    partitions = 'no-partitions.conf'
    if config.partitions is not None:
        partitions = os.path.abspath(config.partitions)
        try:
            files.open_regular(Path(partitions)).close()
        except (OSError, ValueError) as error:
            raise Error(Status.USAGE, f'cannot read {config.partitions}: '
                        + files.cause(error)) from error
    # Ignore the host's opensm.conf, which is for a real fabric.  -d2 flushes
    # the log after each line.
    return [umad.program('opensm', 'opensm'), '--config', os.devnull, '-d2',
            '--Pconfig', partitions, '--log_file', 'stdout',
            *config.opensm_args]


def shell_line(config: Config) -> str:
    """OpenSM's command for --dry-run.  It writes to the current folder."""
    variables = umad.variables(_socket(config)) | _FOLDER_VARIABLES
    return shlex.join(['env', *map('='.join, variables.items()),
                       *_command(config)])


class OpenSM:
    """An OpenSM process that can be stopped and started again.

    Its cache lasts until close(), so that a restart keeps the LIDs.
    can_answer() tells whether the fabric's QEMU is running and not paused.
    """

    def __init__(self, config: Config, can_answer: Callable[[], bool]) -> None:
        self._config, self._can_answer = config, can_answer
        # Report a missing program or partitions file before QEMU starts.
        _command(config)
        self._environment = (umad.environment(_socket(config))
                             | _FOLDER_VARIABLES)
        self._process: host.Child | None = None
        with contextlib.ExitStack() as stack:
            self.folder = stack.enter_context(private_folder())
            path = config.opensm_log or self.folder / 'opensm.log'
            try:
                self._log = stack.enter_context(open(path, 'a+b'))
                self._log.truncate(0)
            except OSError as error:
                raise Error(Status.USAGE, f'cannot write {path}: '
                            f'{error.strerror}') from error
            self._cleanup = stack.pop_all()

    @property
    def log(self) -> str:
        """OpenSM's log and output, over all its runs."""
        return self._log_from(0)

    def _log_size(self) -> int:
        return os.fstat(self._log.fileno()).st_size

    def _log_from(self, offset: int) -> str:
        """Of a long log, only the end that config.keep_output allows."""
        size = self._log_size()
        offset = max(offset, size - 2 * self._config.keep_output * files.MIB)
        return os.pread(self._log.fileno(), max(size - offset, 0),
                        offset).decode(errors='replace')

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.returncode is None

    def start(self) -> None:
        """Start OpenSM, and wait for its first sweep unless QEMU is paused."""
        if self.running:
            raise Error(Status.USAGE, 'OpenSM is already running')
        log_offset = self._log_size()
        try:
            self._process, _ = host.start(
                _command(self._config), 'KILL', subprocess.Popen.wait,
                cwd=self.folder, env=self._environment, stdout=self._log,
                stderr=self._log)
        except (OSError, ValueError) as error:
            raise Error(Status.OPENSM,
                        f'cannot start OpenSM: {error}') from error
        try:
            self._await_sweep(log_offset)
        except BaseException:
            self.stop(kill=True)
            raise

    def _await_sweep(self, log_offset: int) -> None:
        limit, begin = self._config.hang_timeout, time.monotonic()
        while self._can_answer():
            log = self._log_from(log_offset)
            self._check_partitions(log)
            if _SWEEP_DONE.search(log):
                return
            self.check()
            if limit and time.monotonic() - begin > limit:
                raise self._error('did not bring the subnet up within '
                                  f'{limit:g} s')
            time.sleep(_POLL_SECONDS)
        self._check_partitions(self._log_from(log_offset))

    def _check_partitions(self, log: str) -> None:
        if error := _BAD_PARTITIONS.search(log):
            cause = (error[0] if error[0].startswith('PARSE')
                     else 'OpenSM finds no partition in it')
            raise Error(Status.USAGE,
                        f'{self._config.partitions}: {cause}; OpenSM reads '
                        'lines such as "Default=0x7fff,ipoib: ALL=full;", in '
                        'ASCII and without carriage returns')

    def _error(self, what: str) -> Error:
        tail = self.log.strip().splitlines()[-10:]
        return Error(Status.OPENSM, '\n  '.join(
            [f'OpenSM {what}; its log ends with:', *tail]))

    def check(self) -> None:
        """Raise if OpenSM has ended without a call of stop()."""
        process = self._process
        # Read _process again, as another thread may have called stop().
        if (process and process.returncode is not None
                and process is self._process):
            raise self._error(f'ended with status {process.returncode}')

    def stop(self, kill: bool = False) -> None:
        """End OpenSM, with SIGKILL if `kill` is set."""
        process, self._process = self._process, None
        if not process:
            return
        if not kill:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
        process.kill()
        process.wait()

    def close(self) -> None:
        with self._cleanup:
            self.stop(kill=True)
