# SPDX-License-Identifier: GPL-2.0-or-later
"""librdmacm's programs for UD, between two nodes.

They never end if a datagram is lost, so these cases watch the driver's drops.
"""

import functools

from ....fabric.network import address
from ... import peers
from ...case import Case, Fields, Run
from ...subject import Subject
from ...upper import DETACHED
from .. import card
from ..known import LONG_DATAGRAM

_MESSAGES = 20


def _transfer(run: Run, server: str, client: str, lost: int) -> None:
    """Repeat the client until the server ends, or that many are dropped."""
    def drops() -> int:
        return card.diag_counter(run, 'pkt_drops')

    program, before = server.split()[0], drops()
    peers.start_server(run, f'{server} -C {_MESSAGES}')
    loop = run.sh(f'while :; do {client} -C {_MESSAGES}; done {DETACHED} '
                  'echo $!', 2)
    run.eventually('whether the server has ended or lost datagrams', lambda: (
        bool(peers.server_status(run)) or drops() >= before + lost), True)
    run.sh(f'kill {loop.strip()}; killall {program}; true', 2)
    if peers.server_status(run):
        output = peers.finish_server(run, server)
        run.check('data transfers complete' in output, f'{server}:\n{output}')
    else:
        run.sh(f'killall {program}')
        run.eventually('whether the server is there',
                       lambda: not peers.server_status(run), False)
        run.failures.append(f'the datagrams for {server!r} are dropped')


def _udaddy(run: Run) -> None:
    _transfer(run, 'udaddy', f'udaddy -s {address(1)}', _MESSAGES)


def _mckey(run: Run) -> None:
    def command(node: int, size: int) -> str:
        return f'mckey -S {size} -m 239.1.2.3 -b {address(node)} -c 2'

    # Some may come between the join and the attachment of the QPs.
    for room in 104, 100:
        _transfer(run, command(1, room), f'{command(2, 100)} -s',
                  10 * _MESSAGES)


def _needs(subject: Subject) -> Fields:
    card.need_qib(subject)
    return {}


_case = functools.partial(Case, nodes=2, ipoib='datagram', config=_needs,
                          defects=[LONG_DATAGRAM], seconds=15)

CASES = [
    _case(name='cm/udaddy', run=_udaddy,
          summary='udaddy resolves a UD service and uses it'),
    _case(name='cm/mckey', run=_mckey,
          summary='mckey joins a group, with large and with exact receives'),
]
