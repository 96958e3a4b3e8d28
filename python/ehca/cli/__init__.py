# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run: choose the command, and turn its failure into an exit status."""

import argparse
import signal
import sys

from ..errors import Error, Status
from . import diag, qmp, replay, rerun, run, sweep
from .parser import Parser
from .terminal import say

_COMMANDS = {'sweep': sweep.main, 'replay': replay.main,
             'rerun': rerun.main, 'diag': diag.main, 'qmp': qmp.main}

# packaging/ehca-run.bash reads the names of the commands from this text.
_USAGE = """\
[OPTION...] [-- QEMU-OPTION...]
       %(prog)s sweep --kernel FILE [OPTION...]
       %(prog)s replay FILE
       %(prog)s rerun DIR [OPTION...]
       %(prog)s diag [--fabric NAME] TOOL [ARG...]
       %(prog)s qmp SOCKET COMMAND [NAME=VALUE...]"""

_DESCRIPTION = """\
Run a pSeries machine with an eHCA InfiniBand adapter.  With no kernel, run
the built-in guest and exit with its result.

commands, each with a --help of its own:
  sweep                 fail each of a driver's hcall sites in turn
  replay                check the adapter against what --record wrote
  rerun                 run a machine again from what --journal wrote
  diag                  run a tool of infiniband-diags on a running fabric
  qmp                   send a QMP command to a running machine"""

_EPILOG = """\
examples:
  ehca-run --kernel vmlinux
  ehca-run --kernel vmlinux --param debug_level=1 --exec 'ibports; dmesg'
  ehca-run --kernel vmlinux --qmp qmp.sock -- -d guest_errors -trace 'ehca_*'
  ehca-run --kernel vmlinux --nodes 2 --exec 'ping -c 3 10.77.0.2'
  ehca-run --kernel vmlinux --fault hcall=H_MODIFY_QP,nth=2,status=H_HARDWARE
  ehca-run --kernel vmlinux --nodes 2 --journal flaky --exec ./test
  ehca-run rerun flaky --gdb
  ehca-run sweep --kernel vmlinux
  ehca-run --kernel vmlinux --nodes 2 --sm opensm
  ehca-run diag ibnetdiscover
  ehca-run qmp qmp.sock ehca-set-link port=2 up=false

The exit status is the command's, or 0 or 1 from the built-in guest.  2 is a
bad option, and 107 to 125 are failures of the run, each with a message."""


def _run(argv: list[str], version: str) -> int:
    if argv and argv[0] in _COMMANDS:
        return _COMMANDS[argv[0]](argv[1:])
    parser = Parser('', _USAGE, others=_COMMANDS, description=_DESCRIPTION,
                    epilog=_EPILOG,
                    formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--version', action='version',
                        version=f'%(prog)s (qemu-ehca) {version}')
    return run.main(parser, argv)


def _exit_on_signal(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def main(version: str) -> int:
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _exit_on_signal)
    try:
        return _run(sys.argv[1:], version)
    except Error as error:
        say(error)
        return error.status
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        say(f'{error.filename}: {error.strerror}' if error.filename
            else error.strerror or error)
        return Status.USAGE
