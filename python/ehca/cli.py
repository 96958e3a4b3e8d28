# SPDX-License-Identifier: GPL-2.0-or-later
"""The ehca-run command."""

import argparse
import dataclasses
import json
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Any

from . import (debugger, diag, network, opensm, options, qmp, replay, rerun,
               sweep_cli, terminal)
from .config import MANAGERS, Config
from .errors import Error, Status
from .session import Session, assign
from .subnet import Subnet, SwitchConfig
from .terminal import STDIN, STDOUT, say

_DESCRIPTION = """\
Run a pSeries machine with an eHCA InfiniBand adapter.  With no kernel, run
the built-in guest and exit with its result."""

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
  ehca-run qmp qmp.sock ehca-set-link port=2 up=false"""


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog='ehca-run', description=_DESCRIPTION, epilog=_EPILOG,
        usage='%(prog)s [OPTION...] [-- QEMU-OPTION...]\n'
              '       %(prog)s sweep --kernel FILE [OPTION...]\n'
              '       %(prog)s replay FILE\n'
              '       %(prog)s rerun DIR [OPTION...]\n'
              '       %(prog)s diag [--fabric NAME] TOOL [ARG...]\n'
              '       %(prog)s qmp SOCKET COMMAND [NAME=VALUE...]',
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False)

    add = parser.add_argument_group('your kernel').add_argument
    add('-k', '--kernel', metavar='FILE',
        help='boot this big-endian ppc64 kernel and open a shell')
    kernel_options = [
        add('-e', '--exec', metavar='CMD',
            help='run CMD in place of the shell and exit with its status'),
        *options.add_kernel(add),
        add('--no-load', action='store_true',
            help='copy the modules in, but load none'),
    ]

    add = parser.add_argument_group('the machine').add_argument
    options.add_machine(add)
    add('--qmp', metavar='SOCKET', help='serve QMP on this unix socket')

    add = parser.add_argument_group('the subnet').add_argument
    add('-N', '--nodes', metavar='N', type=options.count,
        help='run N machines; node n is 10.77.0.n on ib0, and node 1 has the '
             'shell or runs --exec')
    add('--switches', metavar='N', type=options.count,
        help='spread the nodes over N switch processes (default: 1)')
    add('--capture', metavar='FILE', help='write the packets to a pcap file')
    kernel_options += [
        add('--ipoib', choices=network.MODES,
            help='the mode of ib0 (default: datagram)'),
        add('--gateway', action='store_true',
            help='reach the host from ib0, as 10.77.0.254'),
        add('--before', metavar=('NODE', 'CMD'), nargs=2, action='append',
            default=[], help='first run CMD on a node, or on all'),
        add('--beside', metavar=('NODE', 'CMD'), nargs=2, action='append',
            default=[], help='meanwhile run CMD on another node, or on all'),
    ]

    add = parser.add_argument_group("the host's tools").add_argument
    add('--sm', choices=MANAGERS, default=Config.sm,
        help='the subnet manager (default: %(default)s)')
    add('--fabric', metavar='NAME',
        help="open the subnet to 'diag' under this name; --sm opensm opens "
             'it anyway')
    add('--partitions', metavar='FILE', help="OpenSM's partitions.conf")
    add('--opensm-arg', metavar='ARG', action='append', default=[],
        help='pass one argument to OpenSM, as in --opensm-arg=--lmc=2')
    add('--opensm-log', metavar='FILE', help="keep OpenSM's log in this file")

    add = parser.add_argument_group('debugging').add_argument
    add('-f', '--fault', metavar='SPEC', action='append', default=[],
        help="arm a fault on node 1's first adapter, such as "
             'hcall=H_QUERY_HCA,status=H_HARDWARE,count=1; repeat for more')
    add('--check', choices=['off', 'log', 'stop'],
        help="what a driver's mistake leads to (default: log)")
    options.add_timing(add)
    add('--gdb', action='store_true',
        help='debug node 1 in gdb-multiarch, with symbols')
    kernel_options.append(
        add('--leaks', action='store_true',
            help='fail if an adapter holds resources after the command'))
    add('--record', metavar='FILE',
        help='write what the guest does with the adapters, for a replay')

    add = parser.add_argument_group('repeating a run').add_argument
    add('--deterministic', action='store_true',
        help='run the same way every time, given the same options and --seed')
    add('--journal', metavar='DIR',
        help="write every input of each node to a new folder, for 'rerun' "
             "(QEMU's record and replay)")

    add = parser.add_argument_group('the run').add_argument
    add('-t', '--timeout', metavar='SECONDS', type=options.seconds,
        help='give up if the command has not ended by then')
    add('--hang-timeout', metavar='SECONDS', type=options.seconds,
        default=Config.hang_timeout,
        help='give up if the boot takes, or the guest is dead for, this long '
             '(default: %(default)s; 0: never)')
    add('-v', '--verbose', action='store_true',
        help='show the console from the start, on standard error')
    add('-n', '--dry-run', action='store_true',
        help='print the QEMU commands, and run nothing')
    add('--save', metavar='DIR', type=Path,
        help='with --dry-run: write the files that the commands need')

    args = options.parse(parser, argv)
    for option in kernel_options:
        if (args.kernel is None
                and getattr(args, option.dest) != option.default):
            parser.error(f'{option.option_strings[-1]} needs --kernel')
    if args.gdb and args.dry_run:
        parser.error('--gdb does not go with --dry-run')
    if args.save and not args.dry_run:
        parser.error('--save needs --dry-run')
    if args.nodes or args.switches or args.gateway:
        args.ipoib = args.ipoib or network.MODES[0]
    args.nodes = args.nodes or 1
    if args.record == '':
        parser.error('--record needs a file name')
    if args.record and (args.nodes > 1 or args.switches or args.gateway):
        parser.error('--record needs one node, and no switch or gateway')
    _check_repeating(parser, args)
    return args


def _check_repeating(parser: argparse.ArgumentParser,
                     args: argparse.Namespace) -> None:
    if args.journal == '':
        parser.error('--journal needs the name of a folder')
    if args.journal and args.dry_run:
        parser.error('--journal does not go with --dry-run')
    if args.journal and os.path.lexists(args.journal) and (
            not os.path.isdir(args.journal) or os.listdir(args.journal)):
        parser.error(f'{args.journal} already exists; --journal needs a new '
                     'or empty folder')
    if (args.deterministic and args.kernel is not None and args.exec is None
            and not args.dry_run):
        if os.isatty(STDIN):
            parser.error('--deterministic needs --exec; record a shell with '
                         '--journal')
        args.exec = os.fsdecode(sys.stdin.buffer.read())


def _config(args: argparse.Namespace) -> Config:
    scripted = (args.deterministic and args.kernel is not None
                and not args.dry_run)
    return dataclasses.replace(
        options.config(args), qmp_socket=args.qmp,
        hang_timeout=args.hang_timeout, load_modules=not args.no_load,
        capture=args.capture, gateway=args.gateway, faults=args.fault,
        check=args.check, record=args.record, journal=args.journal,
        deterministic=args.deterministic, sm=args.sm, fabric=args.fabric,
        partitions=args.partitions, opensm_args=args.opensm_arg,
        opensm_log=args.opensm_log,
        commands=([*(command for _, command in args.before), args.exec]
                  if scripted else ()))


def _dry_run(subnet: Subnet, folder: Path | None) -> int:
    several = bool(subnet.switches)
    sockets = Path(folder or '').absolute()
    configs: dict[str, Config] = {
        **{f'switch{number}': subnet.switch(number, sockets)
           for number in subnet.switches},
        **{f'node{number}': subnet.node(number, sockets).standalone()
           for number in subnet.nodes}}
    if folder:
        folder.mkdir(mode=0o700 if several else 0o777, parents=True,
                     exist_ok=True)
    elif subnet.config.kernel is not None:
        say('add --save DIR to write the files that are loaded')

    for name, config in configs.items():
        images = config.images(with_agent=False)
        paths = {image: sockets / (f'{name}-{image}' if several else image)
                 for image in images}
        if folder:
            for image, data in images.items():
                paths[image].write_bytes(data)
        line = shlex.join([
            *config.command({image: str(paths[image]) for image in images}),
            *([] if isinstance(config, SwitchConfig)
              else ['-serial', 'mon:stdio']), *config.qemu_args])
        terminal.write(STDOUT, os.fsencode(
            f'# {name}\n{line}\n' if several else f'{line}\n'))
    if subnet.config.sm == 'opensm':
        terminal.write(STDOUT, os.fsencode(
            f'# opensm\n{opensm.shell_line(subnet.config)}\n'))
    return 0


def _run(argv: list[str]) -> int:
    args = _parse(argv)
    config = _config(args)
    subnet = Subnet(config, args.nodes, args.switches, args.ipoib)
    args.before = assign('--before', args.before, subnet.nodes)
    args.beside = assign('--beside', args.beside, subnet.nodes[1:])
    if len(dict(args.beside)) < len(args.beside):
        raise Error(Status.USAGE, '--beside takes one command for each node')
    if args.dry_run:
        return _dry_run(subnet, args.save)
    if not args.gdb:
        return Session(config, args).run()
    shell = args.kernel is not None and args.exec is None
    with debugger.attached(config, shell) as debugged:
        return Session(debugged, args).run()


def _qmp_argument(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition('=')
    if not equals:
        raise argparse.ArgumentTypeError(f'{text!r} is not NAME=VALUE')
    try:
        return name, (int(value, 16) if value.startswith('0x')
                      else json.loads(value))
    except ValueError:
        return name, value


def _run_qmp(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog='ehca-run qmp', description='Send one QMP command to a machine '
        'that was started with --qmp SOCKET, and print its result.')
    parser.add_argument('socket', metavar='SOCKET')
    parser.add_argument('command', metavar='COMMAND')
    parser.add_argument('arguments', metavar='NAME=VALUE', nargs='*',
                        type=_qmp_argument, default=[],
                        help='a value is JSON, a 0x number or else a string')
    args = parser.parse_args(argv)
    result = qmp.call(args.socket, args.command, dict(args.arguments))
    if result != {}:
        terminal.write(STDOUT, json.dumps(result, indent=2).encode() + b'\n')
    return 0


def _leave(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def main() -> int:
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _leave)
    argv = sys.argv[1:]
    try:
        if argv[:1] == ['sweep']:
            return sweep_cli.main(argv[1:])
        if argv[:1] == ['replay']:
            return replay.main(argv[1:])
        if argv[:1] == ['diag']:
            return diag.main(argv[1:])
        if argv[:1] == ['rerun']:
            return rerun.main(argv[1:])
        return _run_qmp(argv[1:]) if argv[:1] == ['qmp'] else _run(argv)
    except Error as error:
        say(error)
        return error.status
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        say(error)
        return Status.USAGE
