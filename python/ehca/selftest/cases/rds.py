# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's RDS between two guests; see docs/guest.rst."""

import functools
import re

from ...fabric.network import address
from .. import peers, upper
from ..case import Case, Defect, Fields, Run
from ..subject import Subject
from ..upper import DETACHED, NODES, other

FRAGMENT = 4096
_RDMA_BYTES = 1073830
_MESSAGES = '2007 messages, 3125925 bytes'
# What the leading and the following side of rds-test print
_LINES = {
    'messages': [f'sent {_MESSAGES}\n', f'received {_MESSAGES}\n'],
    'rdma': [''.join(f'{verb} 6 RDMA {kind}, {_RDMA_BYTES} bytes\n'
                     for kind in ('writes', 'reads'))
             for verb in ('did', 'served')],
}

LAST_LAP = Defect('Flush of the last lap', r'kernel BUG [^\n]*ib_ring\.c.*?'
                  r'(?:NIP|LR) \[\w+\] \.?rds_ib_ring_free\+')
DROPPED_RDMA = Defect('Dropped RDMA', 'RDS drops every RDMA request',
                      lambda subject: subject.version[:2] == (3, 6))
# What is left, the checker's report of it, and two warnings of the kernel's
LOST_FMRS = Defect(
    'Lost FMRs',
    r'\bleft: (?:\d+ memory, \d+ mr|\d+ mr, \d+ memory)$'
    r'|leak: .*?allocated at\n.*?ehca_\w+_fmr'
    r'|NIP \S+ \.?(?:rds_ib_destroy_mr_pool|ib_dealloc_pd)\+.*rds_ib_dev_free',
    lambda subject: subject.version[:2] == (4, 4))


def transport_module(subject: Subject) -> str:
    """The module with RDS over InfiniBand.  RHEL 5 has all of RDS in one."""
    if subject.has_module('rds_rdma'):
        return 'rds_rdma'
    subject.need(subject.has_module('rds')
                 and subject.contains(b'RDS/IB', 'rds'),
                 'the kernel has no module for RDS over InfiniBand')
    return 'rds'


def _needs(subject: Subject) -> Fields:
    subject.need_modules('ib_ipoib')
    return {'extra_modules': [transport_module(subject)]}


def run_plan(run: Run, plan: str) -> None:
    """Run rds-test with node 1 as the server, and check what both print."""
    command = f'rds-test {plan} {address(1)}'
    run.sh('rm -f /tmp/server')
    peers.start_server(run, command)
    run.sh('until [ -s /tmp/server ]; do sleep 0.1; done')
    client = run.sh(f'rds-test {plan} {address(2)} {address(1)} 2>&1', 2)
    server = peers.finish_server(run, command)
    leads, follows = _LINES[plan]
    run.equal("the client's report", client, leads + follows)
    run.equal("the server's report", server, f'listening\n{follows}{leads}')


def unload(run: Run) -> None:
    """Unload RDS, and then the driver, as far as they are loaded."""
    for node in NODES:
        modules = re.findall(r'(?m)^(rds|rds_rdma|ib_ehca) ',
                             run.sh('cat /proc/modules', node))
        for module in sorted(modules, reverse=True):
            run.sh(f'rmmod {module}', node)


def messages(run: Run) -> None:
    module = transport_module(run.subject)
    run_plan(run, 'messages')
    for node in NODES:
        upper.check_traffic(run, node, 'rc-send', 3_000_000)
        run.sh(f'rmmod {module} && modprobe {module}', node)
    run_plan(run, 'messages')
    unload(run)


def rdma(run: Run) -> None:
    run_plan(run, 'rdma')
    for node in NODES:
        for opcode in 'rc-write', 'rc-read':
            upper.check_traffic(run, node, opcode, _RDMA_BYTES)
    unload(run)


def unload_under_load(size: int, run: Run, rounds: int = 2) -> None:
    """The nodes take turns to unload RDS while the other one sends."""
    def flood(node: int) -> None:
        run.sh(f'rds-test flood {address(node)} {address(other(node))} {size} '
               f'{DETACHED}', node)

    module, idle = transport_module(run.subject), upper.held(run, 1, 'qp')
    for node in NODES:
        flood(node)
    for node in upper.turns(rounds):
        upper.await_load(run, node, 'rc')
        # A socket holds the module, so only the peer can go on sending.
        run.sh(f"{upper.end('rds-test')} && rmmod {module}", node)
        run.equal('the number of QPs', upper.held(run, node, 'qp'), idle)
        run.sh(f'modprobe {module}', node)
        flood(node)
    upper.await_load(run, 1, 'rc')
    for node in NODES:
        run.sh(upper.end('rds-test'), node)
    unload(run)


_case = functools.partial(Case, nodes=2, ipoib='datagram', config=_needs,
                          defects=[LAST_LAP], seconds=15)

CASES = [
    _case(name='rds/messages', run=messages,
          summary='messages of 1 byte to 3 MB, before and after a reload'),
    _case(name='rds/rdma', run=rdma,
          summary='RDMA writes and reads of regions that are FMRs',
          defects=[LAST_LAP, DROPPED_RDMA, LOST_FMRS]),
    *(_case(name=f'rds/unload-{length}',
            run=functools.partial(unload_under_load, fragments * FRAGMENT),
            summary=f'RDS is unloaded under a flood of {length} messages')
      for length, fragments in [('short', 1), ('long', 16)]),
]
