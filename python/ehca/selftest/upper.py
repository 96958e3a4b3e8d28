# SPDX-License-Identifier: GPL-2.0-or-later
"""What the cases of the upper layers do with two guests on IPoIB."""

import zlib
from collections.abc import Iterator

from ..fabric.network import address
from ..guest import Guest
from .case import Run

NODES = 1, 2
# Ends a command that goes on in the background
DETACHED = '</dev/null >/dev/null 2>&1 &'
# The driver dumps the error data of each QP that fails.
QP_ERROR = 'print_error_data'
# Each way, before an unload.  Every send ring wraps in that many.
_LOAD_BYTES = 2 << 20
# For a card whose driver has the resources, the guest must count them.
_COUNTS = {
    'qp': 'rdma resource show qp | wc -l',
    'mcast-attach': 'grep -c "send_only: *no" /sys/kernel/debug/ipoib/ib0_mcg'}


def other(node: int) -> int:
    return 3 - node


def turns(rounds: int) -> Iterator[int]:
    """The nodes in turn."""
    return (NODES[number % 2] for number in range(rounds))


def traffic(guest: Guest, way: str, opcode: str, unit: str = 'bytes') -> int:
    """What port 1 has 'sent' or 'received' with opcodes of this prefix."""
    rows = guest.qmp('query-ib-counters',
                     node=guest.first_adapter())[0][way]['opcodes']
    return sum(row[unit] for row in rows if row['opcode'].startswith(opcode))


def check_traffic(run: Run, node: int, opcode: str, least: int) -> None:
    """The data has taken the way that the case is about."""
    sent = traffic(run.guests[node - 1], 'sent', opcode)
    run.check(sent >= least, f'node {node} has sent {sent} bytes as {opcode}, '
              f'and not {least} or more')


def held(run: Run, node: int, kind: str) -> int:
    """How many resources of a kind, such as 'qp', a node has."""
    if not run.subject.card.has_resources:
        return int(run.sh(_COUNTS[kind], node))
    adapter = run.guests[node - 1].qmp('query-ehca')[0]
    return int(adapter['resources'][kind])


def await_peer(run: Run, node: int = 1, peer: str = '') -> None:
    run.sh(f'until ping -c 1 -W 1 {peer or address(other(node))}; do '
           'sleep 0.1; done', node)


def await_load(run: Run, node: int, service: str) -> None:
    """Wait until a node has sent and received a good deal more."""
    def moved() -> list[int]:
        return [traffic(run.guests[node - 1], way, f'{service}-send')
                for way in ('sent', 'received')]

    before = moved()
    run.eventually(f'whether traffic flows at node {node}', lambda: all(
        now - then > _LOAD_BYTES for now, then in zip(moved(), before)), True)


def end(program: str) -> str:
    """A command that fails unless the program was still running."""
    return (f'killall {program} && '
            f'while pidof {program} >/dev/null; do sleep 0.01; done')


def digest(run: Run, node: int, command: str) -> str:
    """The hash of what a command prints; the command must succeed."""
    return run.sh(f'set -o pipefail; {command} | md5sum', node).split()[0]


def random_file(run: Run, node: int, path: str, size: int) -> str:
    """Make a file whose data depends on all arguments; return its digest()."""
    seed = zlib.crc32(f'{node} {path} {size}'.encode()) + 1
    run.sh(f'random-bytes {size} {seed} >{path}', node)
    return digest(run, node, f'random-bytes {size} {seed}')
