# SPDX-License-Identifier: GPL-2.0-or-later
"""Helpers of the functional tests: tables of cases, waits and the launcher."""

import contextlib
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from ehca import Config, Kernel, paths
from ehca.debug.debugger import GDB
from ehca.launch import LinuxLaunch
from kernels import KERNELS, driver_version, has_crash_key

CHECKOUT = Path(__file__).resolve().parents[2]
EHCA_RUN = paths.BUILD / 'ehca-run'
# A stand-in for Linux; tests/standin/standin.c lists its commands.
STANDIN = paths.BUILD / 'tests/standin/standin.elf'

# The driver repeats a call that has worked, and so frees an EQ twice.
FREE_TWICE = 'hcall=H_FREE_RESOURCE,type=eq,status=long-busy,effect=on,count=1'

needs_gdb = pytest.mark.skipif(not shutil.which(GDB), reason=f'no {GDB}')


def named(table):
    """Rows for parametrize, from a dict of ID to a tuple or a single value."""
    return [pytest.param(*row if isinstance(row, tuple) else [row], id=name)
            for name, row in table.items()]


def selected(request, parameter):
    """The values of a parameter in those tests of this file that will run."""
    return [item.callspec.params[parameter] for item in request.session.items
            if item.path == request.path and parameter in item.fixturenames]


def kernel_with_driver(driver, release):
    """A kernel with this version of the driver, or None.

    Many kernels share a driver, so prefer one of this release, such as (3, 6).
    """
    return min(
        (kernel for kernel in KERNELS if driver_version(kernel) == driver),
        key=lambda kernel: Kernel(kernel).version[:len(release)] != release,
        default=None)


def need_crash_key(kernel):
    if not has_crash_key(kernel):
        pytest.skip('the kernel has no SysRq key that panics')


def selected_modules(**fields):
    return LinuxLaunch(Config(**fields)).selection.modules


def children(pid):
    return [int(child) for file in Path(f'/proc/{pid}/task').glob('*/children')
            for child in file.read_text().split()]


def descendants(pid):
    with contextlib.suppress(OSError):
        return [each for child in children(pid)
                for each in [child, *descendants(child)]]
    return []


def is_alive(pid):
    """Whether the process exists and is not a zombie."""
    with contextlib.suppress(OSError):
        return 'State:\tZ' not in Path(f'/proc/{pid}/status').read_text()
    return False


def eventually(get, expected):
    """Assert that get() returns the expected value within 30 seconds."""
    deadline = time.monotonic() + 30
    while (value := get()) != expected and time.monotonic() < deadline:
        time.sleep(0.05)
    assert value == expected


def launch(*args, status=0, program=EHCA_RUN, **options):
    """Run ehca-run or another program, and assert its exit status.

    With status=None, any status is accepted.
    """
    options.setdefault('input', b'')
    options.setdefault('timeout', 180)
    result = subprocess.run([program, *args], capture_output=True,
                            check=False, **options)
    assert status in (None, result.returncode), (
        result.stdout + result.stderr).decode('latin-1')
    return result


def assert_refused(status, cause, *args):
    """ehca-run exits with this status, and its message matches the cause."""
    result = launch(*args, status=status)
    assert re.search(f'(?m)^ehca-run: .*{cause}', result.stderr.decode())
    assert result.stdout == b''
    return result
