# SPDX-License-Identifier: GPL-2.0-or-later
"""The ehca-run command."""

import argparse
import json
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Any

from . import network, qmp, terminal
from .config import Config
from .errors import Error, Status
from .session import Session, assign
from .subnet import Subnet, SwitchConfig
from .terminal import STDOUT, say

_DESCRIPTION = """\
Run a pSeries machine with an eHCA InfiniBand adapter.  With no kernel, run
the built-in guest and exit with its result."""

_EPILOG = """\
examples:
  ehca-run --kernel vmlinux
  ehca-run --kernel vmlinux --param debug_level=1 --exec 'ibports; dmesg'
  ehca-run --kernel vmlinux --qmp qmp.sock -- -d guest_errors -trace 'ehca_*'
  ehca-run --kernel vmlinux --nodes 2 --exec 'ping -c 3 10.77.0.2'
  ehca-run qmp qmp.sock ehca-set-link port=2 up=false"""


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f'{text!r} is not a positive number')
    return int(text)


def _seconds(text: str) -> float:
    if not text.replace('.', '', 1).isdecimal():
        raise argparse.ArgumentTypeError(f'{text!r} is not a time in seconds')
    return float(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >> 64:
        raise argparse.ArgumentTypeError(f'{text!r} is not a 64-bit number')
    return int(text)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog='ehca-run', description=_DESCRIPTION, epilog=_EPILOG,
        usage='%(prog)s [OPTION...] [-- QEMU-OPTION...]\n'
              '       %(prog)s qmp SOCKET COMMAND [NAME=VALUE...]',
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False)

    add = parser.add_argument_group('your kernel').add_argument
    add('-k', '--kernel', metavar='FILE',
        help='boot this big-endian ppc64 kernel and open a shell')
    kernel_options = [
        add('-e', '--exec', metavar='CMD',
            help='run CMD in place of the shell and exit with its status'),
        add('--modules', metavar='DIR',
            help='where the modules are (default: beside the kernel)'),
        add('--load', metavar='MODULE', action='append', default=[],
            help='load this module of a tree too'),
        add('--no-load', action='store_true',
            help='copy the modules in, but load none'),
        add('-p', '--param', metavar='[MODULE.]NAME=VALUE', action='append',
            default=[], help='set a module parameter (default: of ib_ehca)'),
        add('--append', metavar='ARGS', action='append', default=[],
            help='add to the kernel command line'),
        add('--copy', metavar='PATH', action='append', default=[],
            help='copy a file or folder into /root, where commands start'),
    ]

    add = parser.add_argument_group('the machine').add_argument
    add('-a', '--adapter', metavar='PROPS', action='append',
        help='properties of an adapter, such as model=ehca1,ports=1; repeat '
             'for more adapters')
    add('--cpus', metavar='N', type=_count, default=Config.cpus,
        help='number of CPUs (default: %(default)s)')
    add('--memory', metavar='MIB', type=_count, default=Config.memory,
        help='memory size (default: %(default)s)')
    add('--cpu', metavar='MODEL', help='override the choice of CPU model')
    add('--firmware', choices=['slof', 'vof'],
        help='override the choice of firmware')
    add('--qmp', metavar='SOCKET', help='serve QMP on this unix socket')

    add = parser.add_argument_group('the subnet').add_argument
    add('-N', '--nodes', metavar='N', type=_count,
        help='run N machines; node n is 10.77.0.n on ib0, and node 1 has the '
             'shell or runs --exec')
    add('--switches', metavar='N', type=_count,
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

    add = parser.add_argument_group('debugging').add_argument
    add('-f', '--fault', metavar='SPEC', action='append', default=[],
        help="arm a fault on node 1's first adapter, such as "
             'hcall=H_QUERY_HCA,status=H_HARDWARE,count=1; repeat for more')
    add('--check', choices=['off', 'log', 'stop'],
        help="what a driver's mistake leads to (default: log)")
    add('--timing', choices=['instant', 'link'],
        help='how long work takes (default: instant)')
    add('--seed', metavar='N', type=_seed,
        help='the source of jitter and of chance in faults (default: 0)')

    add = parser.add_argument_group('the run').add_argument
    add('-t', '--timeout', metavar='SECONDS', type=_seconds,
        help='give up if the command has not ended by then')
    add('--hang-timeout', metavar='SECONDS', type=_seconds,
        default=Config.hang_timeout,
        help='give up if the boot takes, or the guest is dead for, this long '
             '(default: %(default)s; 0: never)')
    add('-v', '--verbose', action='store_true',
        help='show the console from the start, on standard error')
    add('-n', '--dry-run', action='store_true',
        help='print the QEMU commands, and run nothing')
    add('--save', metavar='DIR', type=Path,
        help='with --dry-run: write the files that the commands need')

    end = argv.index('--') if '--' in argv else len(argv)
    args = parser.parse_args(argv[:end])
    args.qemu_args = argv[end + 1:]
    for option in kernel_options:
        if (args.kernel is None
                and getattr(args, option.dest) != option.default):
            parser.error(f'{option.option_strings[-1]} needs --kernel')
    if args.save and not args.dry_run:
        parser.error('--save needs --dry-run')
    if args.nodes or args.switches or args.gateway:
        args.ipoib = args.ipoib or network.MODES[0]
    args.nodes = args.nodes or 1
    return args


def _config(args: argparse.Namespace) -> Config:
    files: dict[str, str] = {}
    for path in args.copy:
        name = f'/root/{os.path.basename(os.path.abspath(path))}'
        if files.setdefault(name, path) != path:
            raise Error(Status.USAGE, f'{files[name]} and {path} would both '
                        f'be copied to {name}')
    return Config(
        kernel=args.kernel, adapters=args.adapter or Config.adapters,
        cpus=args.cpus, memory=args.memory, cpu=args.cpu,
        firmware=args.firmware, qmp_socket=args.qmp, qemu_args=args.qemu_args,
        hang_timeout=args.hang_timeout, append=args.append,
        module_folder=args.modules, extra_modules=args.load,
        params=args.param, load_modules=not args.no_load, files=files,
        capture=args.capture, gateway=args.gateway, faults=args.fault,
        check=args.check, timing=args.timing, seed=args.seed)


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
    return Session(config, args).run()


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
        return _run_qmp(argv[1:]) if argv[:1] == ['qmp'] else _run(argv)
    except Error as error:
        say(error)
        return error.status
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        say(error)
        return Status.USAGE
