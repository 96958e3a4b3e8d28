# SPDX-License-Identifier: GPL-2.0-or-later
"""A bare-metal guest and Soft-RoCE, through an ib-roce gateway."""

import collections
import contextlib
import functools
import random
import re
import socket
import subprocess
import threading

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import RawPcapReader

import interop
from ehca import Config, paths
from ehca.group import Group
from ehca.qemu.properties import escape
from interop import (ACK, EHCA, ERRORS, LINUX, SUCCESS, Outcome, each,
                     each_requester)
from softroce import SOURCE, SoftRoce
from support import named

PROGRAM = tuple(SOURCE / name for name in (
    'tests/interop/verbs-peer.c', 'tests/interop/script.c',
    'guest/linux/verbs/fail.c', 'guest/linux/verbs/group.c'))
GATEWAY_LID, GUEST, PEER = 3, '10.78.0.2', '10.78.0.200'
# Offsets in a frame
IP_HEADER, PROTOCOL, OPCODE, SYNDROME = 14, 23, 42, 54

OUTCOMES = {**dict.fromkeys(interop.TRAFFIC + interop.LATE_RECEIVES, SUCCESS),
            **ERRORS}
# Soft-RoCE's library refuses to post a misaligned atomic.
STEPS = [(case, requester) for case in OUTCOMES for requester in (EHCA, LINUX)
         if (case, requester) != ('rc add misaligned', LINUX)]
# Soft-RoCE looks at the length of its latest request when it repeats a read,
# and reports an access error if only one of the two is empty.
LOSSY = [f'{case} length=9001' if case == 'rc read' else case
         for case in interop.RC_VERBS]

each_sender = pytest.mark.parametrize('sender',
                                      named({'guest': GUEST, 'peer': PEER}))


class TestOptions:
    @pytest.mark.parametrize('properties, message', named({
        'small-mtu': ('mtu=319', "'mtu' must be from 320 to 4160"),
        'large-mtu': ('mtu=4161', "'mtu' must be from 320 to 4160"),
        'no-lids': ('lids=0', "'lids' must be from 1 to 49151"),
        'many-lids': ('lids=49152', "'lids' must be from 1 to 49151"),
        'no-address': ('address=10.1', "an IPv4 address, not '10.1'"),
        'loopback': ('address=127.0.0.0', 'must be unicast'),
        'into-multicast': ('address=223.255.255.250', 'must be unicast'),
        'group-mac': ('mac=01:00:00:00:00:01', "'mac' must be a unicast"),
        'used-guid': ('guid=0x525400ffff000000', 'already in use'),
    }))
    def test_refuses(self, properties, message):
        result = subprocess.run(
            [paths.QEMU, '-M', 'none', '-display', 'none',
             '-netdev', 'hubport,id=n,hubid=0',
             '-device', f'ib-roce,netdev=n,{properties}'],
            capture_output=True, text=True, timeout=60, check=False)
        assert result.returncode == 1
        assert message in result.stderr


def is_roce(frame):
    return frame[12:14] == b'\x08\x00' and frame[PROTOCOL] == socket.SOL_UDP


class Cable:
    """Join two stream netdevs, and drop some RC packets while `lossy`."""

    def __init__(self, folder):
        self.paths = {GUEST: folder / 'guest', PEER: folder / 'peer'}
        self.lossy, self.lost = False, collections.Counter()
        self._servers = {
            end: socket.create_server(str(path), family=socket.AF_UNIX)
            for end, path in self.paths.items()}
        self._ends = {}

    def plug(self):
        for end, server in self._servers.items():
            server.settimeout(60)
            self._ends[end] = server.accept()[0]
        for route in (GUEST, PEER), (PEER, GUEST):
            threading.Thread(target=self._carry, args=route,
                             daemon=True).start()

    def _carry(self, source, destination):
        generator = random.Random(source)
        with (contextlib.suppress(OSError),
              self._ends[source].makefile('rb') as stream):
            while size := stream.read(4):
                frame = stream.read(int.from_bytes(size))
                if (self.lossy and is_roce(frame)
                        and frame[OPCODE] in interop.RC_OPCODES
                        and generator.random() < interop.LOSS):
                    self.lost[source] += 1
                else:
                    self._ends[destination].sendall(size + frame)

    def close(self):
        for end in *self._servers.values(), *self._ends.values():
            end.close()


class Gateway(interop.Exchange):
    def _boot(self):
        self.cable = cable = self.enter_context(
            contextlib.closing(Cable(self.folder)))
        group = Group()
        self.client = self.enter_context(SoftRoce(
            address=PEER, socket=cable.paths[PEER], sources=[PROGRAM],
            group=group))
        self.server = self.enter_context(interop.Server(Config(
            adapters=[interop.SERVER_ADAPTER], qemu_args=[
                '-action', 'shutdown=pause',
                '-netdev', 'stream,id=net,addr.type=unix,'
                f'addr.path={escape(cable.paths[GUEST])}',
                '-object', 'filter-dump,id=dump,netdev=net,'
                f'file={escape(self.folder / "capture")}',
                '-device', 'ib-roce,id=roce,netdev=net']), group=group))
        cable.plug()
        address = self.server.expect(interop.SERVING, timeout=120)[1]
        mapped = socket.inet_pton(socket.AF_INET6, f'::ffff:{GUEST}')
        self.address = f'{address} gid={mapped.hex()} grh'
        self.outcome = functools.cache(self.run)
        self.lose = functools.cache(self._lose)

    def _lose(self, case, requester):
        lost, self.cable.lossy = self.cable.lost, True
        try:
            self.run_with_loss(case, requester,
                               lambda: [lost[GUEST], lost[PEER]])
        finally:
            self.cable.lossy = False

    def frames(self):
        """All frames so far, once every step has run."""
        self.start()
        for step in STEPS:
            self.outcome(*step)
        for requester in EHCA, LINUX:
            self.lose(LOSSY[0], requester)
        with open(self.folder / 'capture', 'rb') as file:
            return [frame for frame, _ in RawPcapReader(file)]

    def sent_by(self, address):
        return [frame for frame in self.frames() if is_roce(frame)
                and frame[26:30] == socket.inet_aton(address)]


@pytest.fixture(scope='module')
def shared_exchange():
    with Gateway() as exchange:
        yield exchange


@pytest.fixture
def exchange(shared_exchange):
    shared_exchange.start()
    return shared_exchange


class TestExchange:
    @pytest.mark.parametrize('case, requester', STEPS)
    def test_step(self, exchange, case, requester):
        expected = OUTCOMES[case]
        if 'short-receive' in case and requester == EHCA:
            # Soft-RoCE takes the receive for a malformed one.
            expected = Outcome('remote-operation', 'local-operation', 'error',
                               'error')
        assert exchange.outcome(case, requester) == expected

    @each(LOSSY)
    @each_requester
    def test_loss(self, exchange, case, requester):
        exchange.lose(case, requester)

    @each_sender
    def test_every_opcode_and_nak_from(self, exchange, sender):
        frames = exchange.sent_by(sender)
        assert {frame[OPCODE] for frame in frames} == interop.ALL_OPCODES
        # NAKs: RNR for 5 ms, PSN sequence, invalid request, remote access
        assert {0x32, 0x60, 0x61, 0x62} <= {frame[SYNDROME] for frame in frames
                                            if frame[OPCODE] == ACK}

    @each_sender
    def test_scapy_agrees_with_each_icrc_from(self, exchange, sender):
        frames = exchange.sent_by(sender)[:2000]
        assert len(frames) > 500
        for frame in frames:
            # Scapy would take a short frame's padding for payload.
            packet = frame[IP_HEADER:]
            packet = packet[:int.from_bytes(packet[2:4])]
            assert IP(packet)[BTH].compute_icrc(None) == packet[-4:]

    def test_gateway_drops_only_ipv6(self, exchange):
        exchange.frames()
        qmp = exchange.server.qmp
        values = {row['name']: qmp('qom-get', path='roce',
                                   property=row['name'])
                  for row in qmp('qom-list', path='roce')
                  if row['name'].startswith(('dropped-', 'lid'))}
        assert values.pop('dropped-protocol') <= sum(
            frame[12:14] == b'\x86\xdd' for frame in exchange.frames())
        assert ({name: value for name, value in values.items() if value}
                == {'lid': GATEWAY_LID, 'lids': 127})

    def test_guest_ends_clean(self, exchange):
        exchange.frames()
        exchange.finish(exchange.server)
        # The short receive is the guest's only fault.
        assert re.search(r'\A.*bad-wqe: .*local-length error\n\Z',
                         exchange.server.qemu_log)
