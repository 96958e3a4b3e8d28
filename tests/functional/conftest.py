# SPDX-License-Identifier: GPL-2.0-or-later
"""The fixtures that every functional test can use."""

import contextlib
import tempfile
from pathlib import Path

import pytest

from ehca import Kernel
from ehca.qemu import command
from kernels import EVENTS, KERNEL_FOLDER, KERNELS

pytest.register_assert_rewrite('pseudo_terminal', 'real_driver', 'support')

NO_KERNEL = f'no NAME/vmlinux in {KERNEL_FOLDER}'
FAILURES = pytest.StashKey[int]()


@pytest.fixture(scope='session', autouse=True)
def default_events():
    """Give EVENTS to each eHCA that this process starts without a mode."""
    with_defaults = command.with_defaults

    def with_events(own, defaults):
        is_ehca = defaults['id'].startswith('ehca')
        return with_defaults(own, {**defaults,
                                   'events': EVENTS if is_ehca else None})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(command, 'with_defaults', with_events)
        yield


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def new_folder(cleanup):
    """Make a temporary folder whose name needs every kind of quoting.

    pytest's tmp_path would be too long to hold a unix socket.
    """
    return lambda: Path(cleanup.enter_context(
        tempfile.TemporaryDirectory(prefix="ehca a,b'$c ")))


@pytest.fixture
def folder(new_folder):
    """One folder from new_folder()."""
    return new_folder()


@pytest.fixture
def cache(new_folder, monkeypatch):
    """An empty cache for the packages that this test's launchers unpack."""
    folder = new_folder()
    monkeypatch.setenv('EHCA_CACHE', str(folder))
    return folder


@pytest.fixture(scope='module', params=[
    pytest.param(kernel, id=kernel.parent.name) for kernel in KERNELS
] or [pytest.param(None, id='no-kernel', marks=pytest.mark.skip(NO_KERNEL))])
def kernel(request):
    """Each vmlinux in EHCA_KERNELS: the test runs once with each."""
    return request.param


@pytest.fixture(scope='session')
def kernels():
    """Every vmlinux, for a fixture that picks one.  Skips if there is none."""
    if not KERNELS:
        pytest.skip(NO_KERNEL)
    return KERNELS


@pytest.fixture(scope='session')
def newest_kernel(kernels):
    """For a test that needs any one kernel: the newest boots fastest."""
    return max(kernels, key=lambda path: Kernel(path).version)


def pytest_runtest_makereport(item, call):
    """Count failures for shared_boot: expected ones too, and in teardown."""
    if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
        stash = item.session.stash
        stash[FAILURES] = stash.get(FAILURES, 0) + 1


@pytest.fixture(scope='module')
def shared_boot(request, kernel):
    """Let the tests of a file share one boot of each kernel.

    shared_boot(boot) enters the context manager boot(kernel) and returns its
    value, such as a Guest.  Later calls return that same value, until a test
    fails or another boot function is given.
    """
    booted = value = None

    def share(boot):
        nonlocal booted, value
        wanted = boot, request.session.stash.get(FAILURES, 0)
        if booted != wanted:
            booted = None
            stack.close()
            value = stack.enter_context(boot(kernel))
            booted = wanted
        return value

    with contextlib.ExitStack() as stack:
        yield share


@pytest.fixture
def console_start(guest):
    """Where this test's part of a shared guest's console begins."""
    return len(guest.console)
