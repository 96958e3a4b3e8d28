# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run: choose the command, and turn its failure into an exit status."""

import argparse
import gc
import importlib
import itertools
import signal
import sys

from .. import host
from ..errors import BISECT_ABORT, Error, Status
from . import run, terminal
from .parser import Parser
from .terminal import say

# Each command is a module with a main(), imported only when it is chosen.
_COMMANDS = ('selftest', 'sweep', 'explore', 'merge', 'coverage', 'replay',
             'rerun', 'diag', 'qmp', 'monitor')

# packaging/ehca-run.bash reads the names of the commands from this text.
_USAGE = """\
[OPTION...] [-- QEMU-OPTION...]
       %(prog)s selftest --kernel FILE [OPTION...] [CASE...]
       %(prog)s sweep --kernel FILE [OPTION...]
       %(prog)s explore --kernel FILE [OPTION...]
       %(prog)s merge PATH... [OPTION...]
       %(prog)s coverage FILE... [OPTION...]
       %(prog)s replay FILE
       %(prog)s rerun DIR [OPTION...]
       %(prog)s diag [--fabric NAME] TOOL [ARG...]
       %(prog)s qmp SOCKET COMMAND [NAME=VALUE...]
       %(prog)s monitor SOCKET COMMAND..."""

_DESCRIPTION = """\
Run a pSeries machine with an eHCA InfiniBand adapter.  With no kernel, run
the built-in guest and exit with its result.  With --card ipath, run Debian's
kernel on an InfiniPath card.

commands, each with a --help of its own:
  selftest              exercise the whole driver, and show its coverage
  sweep                 fail each of a driver's hcall sites in turn
  explore               search for a driver's bugs, guided by its coverage
  merge                 put the shards of one of those three together
  coverage              add up files of --coverage, or make HTML of them
  replay                check the adapter against what --record wrote
  rerun                 run a machine again from what --journal wrote
  diag                  run a tool of infiniband-diags on a running fabric
  qmp                   send a QMP command to a running machine
  monitor               send it a monitor command, such as info ehca qps"""

_EPILOG = """\
examples:
  ehca-run --kernel vmlinux
  ehca-run --card ipath --exec ibv_devinfo
  ehca-run --kernel vmlinux --nodes 2 --card 2=ipath --kernel 2=stock
  ehca-run --kernel kernel.rpm --with-module ib_ehca.ko --strict --exec ./test
  ehca-run --kernel vmlinux --param debug_level=1 --exec 'ibports; dmesg'
  ehca-run --kernel vmlinux --qmp qmp.sock -- -d guest_errors -trace 'ehca_*'
  ehca-run --kernel vmlinux --nodes 2 --exec 'ping -c 3 10.77.0.2'
  ehca-run --kernel vmlinux --fault hcall=H_MODIFY_QP,nth=2,status=H_HARDWARE
  ehca-run --kernel vmlinux --nodes 2 --journal flaky --exec ./test
  ehca-run rerun flaky --gdb
  ehca-run selftest --kernel vmlinux
  ehca-run sweep --kernel vmlinux
  ehca-run explore --kernel vmlinux --minutes 10
  ehca-run --kernel vmlinux --nodes 2 --sm opensm
  ehca-run diag ibnetdiscover
  ehca-run qmp qmp.sock ehca-set-link port=2 up=false

The exit status is the command's, or 0 or 1 from the built-in guest.  2 is a
bad option, and 104 to 125 are failures of the run, each with a message."""


def _run(argv: list[str], version: str) -> int:
    if argv and argv[0] in _COMMANDS:
        command = importlib.import_module(f'.{argv[0]}', __name__)
        return int(command.main(argv[1:]))
    # A kernel's symbols are many objects, and none is garbage.  The commands
    # keep the default, as only the collector frees their finished guests.
    gc.set_threshold(200_000)
    parser = Parser('', _USAGE, others=_COMMANDS, description=_DESCRIPTION,
                    epilog=_EPILOG,
                    formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--version', action='version',
                        version=f'%(prog)s (qemu-ehca) {version}')
    return run.main(parser, argv)


def _exit_on_signal(number: int, _frame: object) -> None:
    """Raise once: no later signal may break into the cleanup."""
    for each in host.ENDING_SIGNALS:
        signal.signal(each, lambda *_: None)
    host.interrupted.set()
    sys.exit(128 + number)


def _failure(error: OSError | MemoryError) -> Error:
    if isinstance(error, MemoryError):
        return Error(Status.USAGE, 'the launcher has run out of memory')
    return Error(Status.USAGE, f'{error.filename}: {error.strerror}'
                 if error.filename else error.strerror or str(error))


def _status(argv: list[str], version: str) -> int:
    # Even a mistake in the options must not pass for a verdict on a commit.
    bisect = '--bisect' in itertools.takewhile('--'.__ne__, argv)
    try:
        status = _run(argv, version)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (Error, OSError, MemoryError) as caught:
        error = caught if isinstance(caught, Error) else _failure(caught)
        say(error)
        status = error.bisect_status if bisect else error.status
    for failure in terminal.failures():
        say(failure)
        status = status or (BISECT_ABORT if bisect else Status.OUTPUT)
    return status


def main(version: str) -> int:
    terminal.reserve_descriptors()
    terminal.watch_signals()
    for number in host.ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _exit_on_signal)
    try:
        return _status(sys.argv[1:], version)
    finally:
        # As it exits, Python would give the signals their default action.
        for number in host.ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
