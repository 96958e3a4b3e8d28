# SPDX-License-Identifier: GPL-2.0-or-later
"""The options that several commands have in common."""

import argparse
import dataclasses
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..config import Config
from ..errors import Error, Status
from ..hardware import CARDS
from ..qemu.command import emulator

# The add_argument method of an argparse group.
Add = Callable[..., argparse.Action]
# Only a few lines of the console and the log are quoted in an error.
KEPT_MIB = 1


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f'{text!r} is not a positive number')
    return int(text)


def seconds(text: str) -> float:
    if not text.replace('.', '', 1).isdecimal() or float(text) > 1e9:
        raise argparse.ArgumentTypeError(f'{text!r} is not a time in seconds')
    return float(text)


def _mebibytes(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(
            f'{text!r} is not a number of MiB, such as 1024')
    return count(text)


class PerNode(argparse.Action):
    """VALUE is for all nodes, and N=VALUE goes to a dict named DEST + 's'."""

    def __call__(self, parser: argparse.ArgumentParser,
                 args: argparse.Namespace, text: str | Sequence[Any] | None,
                 option: str | None = None) -> None:
        assert isinstance(text, str)
        match = re.fullmatch(r'([0-9]{1,9})=(.*)', text, re.DOTALL)
        if not match or os.path.lexists(text):
            setattr(args, self.dest, text)
        elif int(match[1]):
            vars(args).setdefault(f'{self.dest}s', {})[int(match[1])] = (
                match[2])
        else:
            raise argparse.ArgumentError(self, 'nodes are numbered from 1')


def add_card(add: Add) -> argparse.Action:
    return add('--card', metavar='[N=]{' + ','.join(CARDS) + '}',
               action=PerNode, default=Config.card,
               help='the type of the adapters, of all nodes or of node N '
                    "(default: %(default)s); ipath boots Debian's amd64 "
                    'kernel, unless --kernel has a driver for it')


def _list_properties(card: str) -> None:
    status = subprocess.call([*emulator(), '-device', f'{card},help'])
    sys.exit(status if status >= 0 else 128 - status)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >> 64:
        raise argparse.ArgumentTypeError(f'{text!r} is not a 64-bit number')
    return int(text)


def add_kernel(add: Add) -> list[argparse.Action]:
    return [
        add('--debuginfo', metavar='PATH', action='append', default=[],
            help="a package, folder or file with the kernel's debug "
                 'information; repeat for more'),
        add('--with-module', metavar='FILE', action='append', default=[],
            help='load this module, in place of any of the same name; repeat '
                 'for more'),
        add('--modules', metavar='DIR', action='append', default=[],
            help='a folder or package of modules; repeat for more (default: '
                 "the kernel's own)"),
        add('--load', metavar='MODULE', action='append', default=[],
            help='also load this module from a subfolder of the modules'),
        add('-p', '--param', metavar='[MODULE.]NAME=VALUE', action='append',
            default=[], help='set a module parameter (default: of the '
                             "card's driver)"),
        add('--append', metavar='ARGS', action='append', default=[],
            help='add to the kernel command line'),
        add('--copy', metavar='PATH', action='append', default=[],
            help='copy a file or folder into /root, where commands start'),
        add('--overlay', metavar='DIR', action='append', default=[],
            help="lay this folder's files over the guest's root; repeat for "
                 'more'),
        add('--root', metavar='DIR',
            help="use this folder as the guest's root"),
    ]


def add_platform(add: Add) -> list[argparse.Action]:
    return [
        add('--memory', metavar='MIB', type=_mebibytes, default=Config.memory,
            help='memory size (default: %(default)s)'),
        add('--cpu', metavar='MODEL', help='override the choice of CPU model'),
        add('--firmware', choices=['slof', 'vof'],
            help='override the choice of firmware'),
    ]


def add_adapter(add: Add) -> argparse.Action:
    return add('-a', '--adapter', metavar='PROPS', action='append',
               help='properties of an adapter, such as model=ehca1,ports=1; '
                    "repeat for more adapters; 'help' lists them")


def add_machine(add: Add) -> list[argparse.Action]:
    return [
        add_adapter(add),
        add('--cpus', metavar='N', type=count, default=Config.cpus,
            help='number of CPUs (default: %(default)s)'),
        *add_platform(add),
    ]


def add_timing(add: Add) -> list[argparse.Action]:
    return [
        add('--timing', choices=['instant', 'link'],
            help="finish work requests at once, or at the link's speed "
                 '(default: instant)'),
        add('--seed', metavar='N', type=_seed,
            help="random seed of the link's jitter and of faults' "
                 'probabilities (default: 0)'),
    ]


def add_check(add: Add, default: str) -> None:
    """`default` is only text for the help."""
    add('--check', choices=['off', 'log', 'stop'],
        help="ignore a driver's mistakes, log them, or stop at the first "
             f'(default: {default})')


def add_allow(add: Add) -> argparse.Action:
    return add('--allow', metavar='REGEX', action='append', default=[],
               help='ignore each warning, broken rule or unfired fault whose '
                    'report matches; repeat for more')


def add_results(add: Add) -> None:
    add('--out', metavar='DIR',
        help="write the console, the logs and the guest's /out to this folder")
    add('--timeline', metavar='FILE',
        help="write what the adapters and consoles do, in Chrome's trace "
             'event format')


def assign(option: str, commands: list[list[str]],
           nodes: Sequence[int], mixed: bool = False
           ) -> list[tuple[int, str]]:
    """Expand (node number or 'all', command) pairs to (node, command)."""
    pairs, which = [], ' that runs Linux' if mixed else ''
    for where, command in commands:
        chosen = [node for node in nodes if where in ('all', str(node))]
        if not chosen:
            raise Error(Status.USAGE, f'{option} takes all or a node from '
                        f'{nodes[0]} to {nodes[-1]}{which}, not {where!r}'
                        if nodes else f'{option} needs --nodes 2 or more'
                        + which.replace('runs', 'run'))
        pairs += [(node, command) for node in chosen]
    return pairs


def kernel_config(args: argparse.Namespace) -> Config:
    """The Config for add_card, add_kernel, add_platform and add_allow."""
    files: dict[str, str] = {}
    for path in args.copy:
        name = f'/root/{os.path.basename(os.path.abspath(path))}'
        if files.get(name, path) != path:
            raise Error(Status.USAGE, f'{files[name]} and {path} would both '
                        f'be copied to {name}')
        files[name] = path
    return Config(
        card=getattr(args, 'card', Config.card),
        cards=getattr(args, 'cards', {}), kernels=getattr(args, 'kernels', {}),
        kernel=args.kernel, memory=args.memory, cpu=args.cpu,
        firmware=args.firmware, qemu_args=args.qemu_args, append=args.append,
        module_folders=args.modules, extra_modules=args.load,
        with_modules=args.with_module, debuginfo=args.debuginfo,
        params=args.param, files=files, overlays=args.overlay, root=args.root,
        allow=args.allow)


def config(args: argparse.Namespace) -> Config:
    """The Config for add_kernel, add_machine, add_timing and add_allow."""
    base = kernel_config(args)
    if 'help' in (args.adapter or ()):
        _list_properties(base.cards.get(1, base.card))
    return dataclasses.replace(
        base, adapters=args.adapter or Config.adapters, cpus=args.cpus,
        timing=args.timing, seed=args.seed)
