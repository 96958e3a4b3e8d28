# SPDX-License-Identifier: GPL-2.0-or-later
"""Cases of traffic between the eHCA and a stack that Linux has.

A case is a string of arguments for verbs-peer, which runs
tests/interop/script.c in Linux as the client of a bare-metal guest.  Both ends
check the data.
"""

import contextlib
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from ehca import Machine, paths
from ehca.launch import BareMetalLaunch

SERVER = paths.BUILD / 'tests/interop/interop-guest.elf'
# script.c expects the flushes and solicited bits that the verbs specify, and
# not those that ib_ehca expects.
SERVER_ADAPTER = 'ports=1,full-flush=on,always-solicit=off'
SERVING = r'Serving at (.*)\n'

# Who makes the requests.  The eHCA is the server.
EHCA, LINUX = 'server-requests', 'client-requests'
each_requester = pytest.mark.parametrize('requester', [EHCA, LINUX],
                                         ids=['from-ehca', 'to-ehca'])

# Local ACK timeouts, as exponents
LONG_TIMEOUT = 22       # 17 s, which is not meant to expire
LOSS_TIMEOUT = 18       # 1 s, so that the retries outlast a pause of 8 s
SHORT_TIMEOUT = 14      # 67 ms, for a peer that does not answer
LOSS = 0.02
RC_OPCODES = range(0x15)
ALL_OPCODES = {*RC_OPCODES, *range(0x20, 0x2c), 0x64, 0x65}
ACK = 0x11


class Outcome(NamedTuple):
    """The status of a request and of a receive, and each QP's state.

    `excess` is by how much each receive's length is above its message's.
    """

    request: str = 'done'
    receive: str = 'done'
    requester: str = 'rts'
    responder: str = 'rts'
    excess: int = 0


SUCCESS = Outcome()
_NO_ACCESS = Outcome('remote-access', 'flushed', 'error', 'error')

RC_VERBS = ['rc send', 'rc write', 'rc read', 'rc add', 'rc swap']
# Each has eight messages, of 0 to 32000 bytes or up to the MTU on UD.
TRAFFIC = [
    *RC_VERBS, 'uc send', 'uc write', 'ud send', 'ud send immediate',
    *(f'{service} {verb} immediate mtu=1024'
      for service in ('rc', 'uc') for verb in ('send', 'write')),
]
LATE_RECEIVES = ['rc send late-receive',
                 'rc write immediate late-receive length=5000']
ERRORS = {
    'rc send no-receive': Outcome('rnr-exceeded', 'none', 'error', 'rts'),
    'rc send short-receive length=8':
        Outcome('remote-invalid', 'local-length', 'error', 'error'),
    'rc add misaligned':
        Outcome('remote-invalid', 'flushed', 'error', 'error'),
    **{f'rc {verb} {error} length=5000': _NO_ACCESS
       for verb in ('write', 'read', 'add')
       for error in ('wrong-key', 'no-right')},
    'rc write past-end length=5000': _NO_ACCESS,
    'rc read past-end length=5000': _NO_ACCESS,
}


def each(cases):
    return pytest.mark.parametrize(
        'case', cases, ids=[case.replace(' ', '-') for case in cases])


class Server(Machine):
    """The eHCA's end."""

    def _make_launch(self):
        return BareMetalLaunch(self.config, SERVER)


class Exchange(contextlib.ExitStack):
    """Two ends, which share one boot until a case breaks off.

    A subclass has _boot(), which sets `client`, a Guest, and `address`, the
    arguments of verbs-peer that name the server.
    """

    def __init__(self):
        super().__init__()
        self.client = self.address = self.folder = None

    def start(self):
        if not self.address:
            self.close()
            self.folder = Path(self.enter_context(
                tempfile.TemporaryDirectory()))
            self._boot()

    def run(self, case, requester, timeout=LONG_TIMEOUT):
        self.start()
        address, self.address = self.address, None
        output = self.client.output(
            f'verbs-peer {address} {requester} timeout={timeout} {case}', 120)
        self.address = address
        *words, excess = output.split()
        return Outcome(*words, int(excess))

    def run_with_loss(self, case, requester, losses):
        """Repeat a case until each count of losses() has risen by two."""
        before = losses()
        for _ in range(50):
            assert self.run(f'{case} mtu=1024 rounds=4', requester,
                            LOSS_TIMEOUT) == SUCCESS
            if all(now >= then + 2 for now, then in zip(losses(), before)):
                return
        pytest.fail(f'the losses went from {before} to only {losses()}')

    def finish(self, server):
        """End a bare-metal server, which then checks for leaks."""
        self.run('rounds=0', LINUX)
        self.address = None
        server.expect('PASSED', timeout=120)
