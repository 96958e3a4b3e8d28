# SPDX-License-Identifier: GPL-2.0-or-later
"""The RDMA connection manager between two nodes, through librdmacm."""

import re
from collections.abc import Callable

from ...fabric import network
from .. import peers
from ..case import Case, Fields, Run
from ..subject import Subject

# librdmacm's RDMA_USER_CM_MIN_ABI_VERSION
_FIRST_ABI = 3


def _config(subject: Subject) -> Fields:
    subject.need_modules('rdma_ucm', 'ib_ipoib')
    return {}


def need_abi(run: Run) -> None:
    """Skip unless librdmacm can work with the kernel's rdma_ucm."""
    abi = int(run.sh('cat /sys/class/misc/rdma_cm/abi_version '
                     '/sys/class/infiniband_ucma/abi_version 2>/dev/null '
                     '| grep . || echo 1'))
    run.subject.need(abi >= _FIRST_ABI, f'rdma_ucm has ABI {abi}, and '
                     f'librdmacm needs {_FIRST_ABI}')


def _case(name: str, summary: str, body: Callable[[Run], None]) -> Case:
    def checked(run: Run) -> None:
        need_abi(run)
        body(run)

    return Case(name=f'cm/{name}', summary=summary, run=checked,
                config=_config, nodes=2, ipoib='datagram', seconds=10)


def _rping(run: Run) -> None:
    for size in (100, 60000):
        options = f'-a {{server}} -C 20 -S {size} -V'
        _, output = peers.exchange(
            run, f'rping -s {options}',
            f'rping -c -v {options} >/tmp/pings && cut -c-40 /tmp/pings')
        run.equal('the pings that came back',
                  re.findall(r'ping data: rdma-ping-(\d+): ', output),
                  [str(number) for number in range(20)])


def _completes(run: Run, server: str, client: str) -> None:
    for output in peers.exchange(run, server, client):
        run.check('data transfers complete' in output
                  and 'return status 0' in output, f'{server}:\n{output}')


def _ucmatose(run: Run) -> None:
    options = '-c 8 -C 20 -S 5000'
    _completes(run, f'ucmatose {options}', f'ucmatose -s {{server}} {options}')


def _udaddy(run: Run) -> None:
    _completes(run, 'udaddy -C 20', 'udaddy -s {server} -C 20')


def _mckey(run: Run) -> None:
    def command(node: int) -> str:
        return f'mckey -m 239.1.2.3 -b {network.address(node)} -c 2 -C 20'

    def sent_until_received() -> bool:
        """The receiver does not tell when it has joined."""
        run.sh(f'{command(2)} -s', 2)
        return bool(peers.server_status(run))

    peers.start_server(run, command(1))
    run.eventually('whether the datagrams have come', sent_until_received,
                   True)
    output = peers.finish_server(run, command(1))
    run.check('data transfers complete' in output, f'mckey:\n{output}')


CASES = [
    _case('rping', 'rping reads and writes, and checks the data', _rping),
    _case('ucmatose', 'ucmatose makes and ends eight connections', _ucmatose),
    _case('udaddy', 'udaddy resolves a UD service and uses it', _udaddy),
    _case('mckey', 'mckey joins a group with two QPs on each node', _mckey),
]
