# SPDX-License-Identifier: GPL-2.0-or-later
"""Write a run's results, so that a full disk or a signal spoils none."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from .config import Config
from .errors import Error, Status
from .files import cause
from .host import signals_deferred

OnFailure = Callable[[str], object]
# The launcher's own files in config.out
OUT_FILES = ('console.log', 'qemu.log', 'checker.log')


def failure(path: Path | str, error: Exception) -> str:
    return f'cannot write {path}: {cause(error)}'


class Stream:
    """A file that grows during a run, and ends at its first failed write."""

    def __init__(self, path: Path, on_failure: OnFailure) -> None:
        self._path, self._on_failure = path, on_failure
        self._file = path.open('wb', buffering=0)
        self.failed = False

    def write(self, data: bytes) -> None:
        try:
            while data and not self._file.closed:
                data = data[self._file.write(data):]
        except OSError as error:
            self._fail(error)
            self.close()

    def close(self) -> None:
        try:
            self._file.close()
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        self.failed = True
        self._on_failure(failure(self._path, error))


def _is_special(path: Path) -> bool:
    """Whether this is a device, a pipe or an open file, as /dev/stdout is."""
    return (path.is_relative_to('/dev') and path.is_symlink()
            or path.exists() and not stat.S_ISREG(path.stat().st_mode))


def replace(path: Path, data: bytes) -> None:
    """Write a whole file.  If that fails, the older file stays as it was."""
    try:
        if _is_special(path):
            with path.open('ab') as file:
                file.write(data)
            return
        target = Path(os.path.realpath(path))
        partial = target.with_name(f'.ehca-{os.getpid()}.partial')
        with signals_deferred():
            try:
                partial.write_bytes(data)
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(Status.OUTPUT, failure(path, error)) from error


def check_writable(path: Path | str) -> None:
    """Raise if replace() would fail; an older file stays as it is."""
    existed = os.path.lexists(path)
    try:
        # Closing a pipe would end its reader.
        if not Path(path).is_fifo():
            open(path, 'ab').close()
    except OSError as error:
        raise Error(Status.USAGE, f'{path}: {cause(error)}') from error
    if not existed:
        Path(path).unlink(missing_ok=True)


def _identity(path: Path | str) -> object:
    """Equal for two names of one file; None for one that can be shared."""
    with contextlib.suppress(OSError, ValueError):
        info = os.stat(path)
        return (None if stat.S_ISCHR(info.st_mode)
                else (info.st_dev, info.st_ino))
    return os.path.realpath(path)


def coverage_file(config: Config) -> Path | str | None:
    coverage = config.coverage
    return coverage if isinstance(coverage, (Path, str)) else None


def check_config(config: Config,
                 more: Mapping[str, Path | str | None] | None = None) -> None:
    """Refuse an output that would ruin an input or another output.

    `more` has outputs that are no part of the Config, by their options.
    """
    inputs: dict[str, Iterable[Path | str | None]] = {
        '--kernel': [config.kernel, *config.kernels.values()],
        '--debuginfo': config.debuginfo,
        '--modules': [config.module_folder, *config.module_folders],
        '--with-module': config.with_modules, '--copy': config.files.values(),
        '--disk': config.disks, '--partitions': [config.partitions]}
    users = {_identity(path): option for option, paths in inputs.items()
             for path in paths if path and not os.path.isdir(path)}
    for option, path in {
            '--capture': config.capture, '--record': config.record,
            '--timeline': config.timeline, '--opensm-log': config.opensm_log,
            '--journal': config.journal, '--out': config.out,
            '--coverage': coverage_file(config),
            **{f"--out's {name}": Path(config.out, name)
               for name in OUT_FILES if config.out},
            **(more or {})}.items():
        if path and (identity := _identity(path)):
            if identity in users:
                raise Error(Status.USAGE, f'{users[identity]} and {option} '
                            f'both name {path}')
            users[identity] = option
