# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run without a command: parse the options, and run the machines."""

import argparse
import dataclasses
import os
import re
from pathlib import Path

from ..config import Config, may_run_linux
from ..errors import Error, Status
from ..fabric import network
from ..fabric.subnet import Subnet
from ..hardware import CARDS
from ..launch import guest_launch
from ..validation import SUBNET_MANAGERS
from . import coverage, dry_run, gdb, options
from .parser import Parser
from .session import Session
from .terminal import STDIN, read_script


def _pkey(text: str) -> int:
    if not re.fullmatch('0x[0-9a-fA-F]{1,4}', text):
        raise argparse.ArgumentTypeError(
            f'{text!r} is not a P_Key such as 0x8001')
    return int(text, 16)


def _guid_prefix(text: str) -> int:
    if not re.fullmatch('0x[0-9a-fA-F]{1,8}', text):
        raise argparse.ArgumentTypeError(
            f'{text!r} is not a prefix such as 0x0600ec00')
    return int(text, 16)


def _add_options(parser: Parser) -> list[argparse.Action]:
    """Add all options, and return those that need --kernel."""
    add = parser.add_argument_group('your kernel').add_argument
    add('-k', '--kernel', metavar='[N=]FILE', action=options.PerNode,
        help='boot this kernel and open a shell: a vmlinux or bzImage, an '
             '.rpm, .deb or tar archive, an installed root or a build tree.  '
             "N=FILE is for node N alone, and N=stock is Debian's")
    kernel_options = [
        add('-e', '--exec', metavar='CMD',
            help='run CMD in place of the shell and exit with its status'),
        add('--shell', action='store_true',
            help='open the shell even if other nodes run the built-in guest'),
        *options.add_kernel(add),
        add('--no-load', action='store_true',
            help='copy the modules in, but load none'),
        add('--disk', metavar='IMAGE', action='append', default=[],
            help='give node 1 this raw or .qcow2 image as /dev/sda; repeat '
                 'for more'),
    ]

    add = parser.add_argument_group('the machine').add_argument
    options.add_card(add)
    options.add_machine(add)
    add('--qmp', metavar='SOCKET', help='serve QMP on this unix socket')

    add = parser.add_argument_group('the subnet').add_argument
    add('-N', '--nodes', metavar='N', type=options.count,
        help='run N machines; node n is 10.77.0.n on ib0, and node 1 has the '
             'shell or runs --exec')
    add('--switches', metavar='N', type=options.count,
        help='spread the nodes over N switch processes (default: 1)')
    add('--guid-prefix', metavar='HEX', type=_guid_prefix,
        default=Config.guid_prefix,
        help="the upper half of the nodes' GUIDs (default: %(default)#010x)")
    add('--capture', metavar='FILE', help='write the packets to a pcap file')
    kernel_options += [
        add('--ipoib', choices=network.MODES,
            help='the mode of ib0 (default: datagram)'),
        add('--gateway', action='store_true',
            help='reach the host from ib0, as 10.77.0.254'),
        add('--before', metavar=('NODE', 'CMD'), nargs=2, action='append',
            default=[], help="run CMD on NODE, or on 'all', before --exec"),
        add('--beside', metavar=('NODE', 'CMD'), nargs=2, action='append',
            default=[],
            help="run CMD on another NODE, or on 'all' others, during --exec"),
    ]

    add = parser.add_argument_group('OpenSM and diagnostics').add_argument
    add('--sm', choices=SUBNET_MANAGERS, default=Config.sm,
        help='the subnet manager; with none, a guest can run its own '
             '(default: %(default)s)')
    add('--fabric', metavar='NAME',
        help="open the subnet to 'diag' under this name; --sm opensm opens "
             'it under a random name')
    add('--pkey', metavar='KEY', type=_pkey, action='append', default=[],
        help='have the built-in manager put all ports in this partition too, '
             'such as 0x8001; repeat for more')
    add('--partitions', metavar='FILE', help="OpenSM's partitions.conf")
    add('--opensm-arg', metavar='ARG', action='append', default=[],
        help='an argument for OpenSM: --opensm-arg=--lmc=2')
    add('--opensm-log', metavar='FILE', help="keep OpenSM's log in this file")

    add = parser.add_argument_group('debugging').add_argument
    add('-f', '--fault', metavar='SPEC', action='append', default=[],
        help="arm a fault on node 1's first adapter, such as "
             'hcall=H_QUERY_HCA,status=H_HARDWARE,count=1; repeat for more')
    options.add_check(add, default='log')
    options.add_timing(add)
    add('--gdb', action='store_true',
        help='debug node 1 in gdb-multiarch, with symbols')
    kernel_options += [
        add('--leaks', action='store_true',
            help='fail if an adapter holds resources after the command'),
        add('--memory-leaks', action='store_true',
            help='fail if a module that the command has unloaded has left '
                 'memory allocated'),
        add('--monitor', metavar='CMD', action='append', default=[],
            help="at the end, run a command such as 'info ehca qps' in node "
                 "1's monitor; repeat for more"),
    ]
    add('--record', metavar='FILE',
        help='write what the guest does with the adapters, for a replay')

    add = parser.add_argument_group('the verdict').add_argument
    add('--strict', action='store_true',
        help='fail on any kernel warning, broken rule or fault that never '
             'fired')
    options.add_allow(add)
    kernel_options.append(
        add('--bisect', action='store_true',
            help="be strict, and exit as 'git bisect run' wants: 0 for good, "
                 '1 for bad, 125 if the kernel could not be tested'))
    options.add_results(add)
    coverage.add_options(add)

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
        help='give up if the boot takes this long, or the guest does not '
             'respond for this long (default: %(default)s; 0: never)')
    add('-v', '--verbose', action='store_true',
        help='show the console from the start, on standard error')
    add('-n', '--dry-run', action='store_true',
        help='print the QEMU commands, and run nothing')
    add('--save', metavar='DIR', type=Path,
        help='with --dry-run: write the files that the commands need')
    return kernel_options


def _parse(parser: Parser, argv: list[str]) -> argparse.Namespace:
    kernel_options = _add_options(parser)
    args = parser.parse(argv)
    args.linux = may_run_linux(args.kernel, getattr(args, 'kernels', {}),
                               args.card, getattr(args, 'cards', {}))
    for option in kernel_options:
        if not args.linux and getattr(args, option.dest) != option.default:
            parser.error(f'{option.option_strings[-1]} needs --kernel')
    if args.cover and not args.linux:
        parser.error('--cover needs --kernel')
    for name in ('gdb', 'monitor', 'strict', 'bisect', 'out', 'timeline',
                 'coverage', 'cover'):
        if getattr(args, name) and args.dry_run:
            parser.error(f'--{name} does not go with --dry-run')
    if args.shell and args.exec is not None:
        parser.error('--shell does not go with --exec')
    if args.bisect and args.exec is None:
        parser.error('--bisect needs --exec')
    if args.save and not args.dry_run:
        parser.error('--save needs --dry-run')
    if args.nodes or args.switches or args.gateway:
        args.ipoib = args.ipoib or network.DEFAULT_MODE
    args.nodes = args.nodes or 1
    if args.record == '':
        parser.error('--record needs a file name')
    if args.record and (args.nodes > 1 or args.switches or args.gateway):
        parser.error('--record needs one node, and no switch or gateway')
    _check_repeating(parser, args)
    return args


def _check_repeating(parser: Parser, args: argparse.Namespace) -> None:
    if args.journal == '':
        parser.error('--journal needs the name of a folder')
    if args.journal and args.dry_run:
        parser.error('--journal does not go with --dry-run')
    if args.journal and os.path.lexists(args.journal) and (
            not os.path.isdir(args.journal) or os.listdir(args.journal)):
        parser.error(f'{args.journal} already exists; --journal needs a new '
                     'or empty folder')
    if (args.deterministic and args.linux and args.exec is None
            and not args.dry_run):
        if os.isatty(STDIN):
            parser.error('--deterministic needs --exec; record a shell with '
                         '--journal')
        args.exec = read_script()


def _config(args: argparse.Namespace) -> Config:
    scripted = args.deterministic and args.linux and not args.dry_run
    return dataclasses.replace(
        options.config(args), qmp_socket=args.qmp,
        hang_timeout=args.hang_timeout, load_modules=not args.no_load,
        capture=args.capture, gateway=args.gateway, faults=args.fault,
        check=args.check, record=args.record, journal=args.journal,
        deterministic=args.deterministic, sm=args.sm, fabric=args.fabric,
        partitions=args.partitions, opensm_args=args.opensm_arg,
        opensm_log=args.opensm_log, pkeys=args.pkey, disks=args.disk,
        out=args.out, timeline=args.timeline,
        strict=args.strict or args.bisect, keep_output=options.KEPT_MIB,
        guid_prefix=args.guid_prefix, watch_memory=args.memory_leaks,
        commands=([*(command for _, command in args.before), args.exec]
                  if scripted else ()))


def main(parser: Parser, argv: list[str]) -> int:
    args = _parse(parser, argv)
    config = _config(args)
    subnet = Subnet(config, args.nodes, args.switches, args.ipoib)
    linux = subnet.linux_nodes
    if args.linux and not linux:
        parser.error('no node runs Linux, as each has an eHCA and no kernel')
    mixed = len(linux) < len(subnet.nodes)
    args.before = options.assign('--before', args.before, linux, mixed)
    args.beside = options.assign('--beside', args.beside, linux[1:], mixed)
    if args.leaks and not CARDS[
            subnet.assigned[linux[0]].config.card].has_resources:
        parser.error("--leaks is for the eHCA; the InfiniPath's driver has "
                     'the queues and regions itself')
    if len(dict(args.beside)) < len(args.beside):
        raise Error(Status.USAGE, '--beside takes one command for each node')
    if args.dry_run:
        dry_run.print_commands(subnet, args.save)
        return 0
    if mixed and args.beside and args.exec is None and not args.shell:
        parser.error('--beside needs --exec or --shell')
    if not args.gdb:
        return Session(config, args, subnet).run()
    shell = (args.shell or not mixed) and args.exec is None
    with gdb.attached(guest_launch(subnet.assigned[1].config),
                      shell) as debugged:
        return Session(dataclasses.replace(
            config, gdb_socket=debugged.gdb_socket), args, subnet).run()
