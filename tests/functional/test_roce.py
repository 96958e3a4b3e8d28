# SPDX-License-Identifier: GPL-2.0-or-later
"""A bare-metal guest and Soft-RoCE, through an ib-roce gateway.

One run of tests/roce/script.c serves every test of the exchange.
"""

import collections
import contextlib
import random
import re
import socket
import subprocess
import tempfile
import threading
import time
import types
from pathlib import Path

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import RawPcapReader

from ehca import Config, paths
from ehca.machine import Machine
from ehca.qemu.properties import escape
from softroce import SOURCE, SoftRoce
from support import named

PROGRAM = SOURCE / 'tests/roce/roce-peer.c', SOURCE / 'tests/roce/script.c'
GATEWAY_LID, GUEST, PEER = 3, '10.78.0.2', '10.78.0.200'
LOSSY_CLASS, LOSS = 0x20, 0.02
# Offsets in a frame
IP_HEADER, OPCODE, SYNDROME = 14, 42, 54
ACK = 0x11

SCRIPT = [
    'RC send', 'RC send with immediate', 'RC write', 'RC write with immediate',
    'RC read', 'RC fetch and add', 'RC compare and swap', 'UC send',
    'UC send with immediate', 'UC write', 'UC write with immediate', 'UD send',
    'UD send with immediate', 'late receive', 'no receive', 'short receive',
    'write with a wrong key', 'write with no right', 'read past the end',
    'atomic with no right', 'misaligned atomic', 'lossy send', 'lossy write',
    'lossy read', 'lossy fetch and add', 'lossy compare and swap',
]
STEPS = [(name, way) for name in SCRIPT for way in ('to', 'from')
         if (name, way) != ('misaligned atomic', 'from')]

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


class Cable:
    """Join two stream netdevs, and drop some frames of LOSSY_CLASS."""

    def __init__(self, folder):
        self.paths = {GUEST: folder / 'guest', PEER: folder / 'peer'}
        self.lost = collections.Counter()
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
                if (frame[12:16] == bytes([8, 0, 0x45, LOSSY_CLASS])
                        and generator.random() < LOSS):
                    self.lost[source] += 1
                else:
                    self._ends[destination].sendall(size + frame)

    def close(self):
        for each in *self._servers.values(), *self._ends.values():
            each.close()


def make_guest(cable, folder, qpn):
    return Machine(Config(
        # The script expects flushed receives at both ends, as verbs promise.
        adapters=['ports=1,full-flush=on'],
        append=[f'roce-gateway={GATEWAY_LID}', f'roce-qp={qpn}',
                f'roce-host={PEER.split(".")[-1]}'],
        qemu_args=[
            '-kernel', str(paths.BUILD / 'tests/roce/roce-guest.elf'),
            '-S', '-action', 'shutdown=pause,panic=pause',
            '-netdev', 'stream,id=net,addr.type=unix,'
            f'addr.path={escape(cable.paths[GUEST])}',
            '-object', 'filter-dump,id=dump,netdev=net,'
            f'file={escape(folder / "capture")}',
            '-device', 'ib-roce,id=roce,netdev=net']))


def await_verdict(*machines):
    """Wait until both pass or one fails.  Each times out on a silent peer."""
    for _ in range(1200):
        consoles = [machine.console for machine in machines]
        if (all('PASSED' in text for text in consoles)
                or any('FAILED' in text for text in consoles)):
            return
        if not all(machine.running for machine in machines):
            return
        time.sleep(0.5)


@pytest.fixture(scope='module')
def exchange():
    """Run the script on both sides, and return what the run has left."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cable = stack.enter_context(contextlib.closing(Cable(folder)))
        peer = stack.enter_context(SoftRoce(
            address=PEER, socket=cable.paths[PEER], sources=[PROGRAM]))
        peer.output('roce-peer >/dev/console 2>&1 &')
        qpn = peer.expect(r'Waiting on QP (\d+)\n', timeout=120)[1]
        guest = stack.enter_context(make_guest(cable, folder, qpn))
        cable.plug()
        guest.qmp('cont')
        await_verdict(guest, peer)
        result = types.SimpleNamespace(
            consoles=(guest.console, peer.console), log=guest.qemu_log,
            lost=cable.lost)
        result.gateway = {
            each['name']: guest.qmp('qom-get', path='roce',
                                    property=each['name'])
            for each in guest.qmp('qom-list', path='roce')
            if each['name'].startswith(('dropped-', 'lid'))}
        guest.close()
        with open(folder / 'capture', 'rb') as file:
            result.frames = [frame for frame, _ in RawPcapReader(file)]
    return result


def sent_by(exchange, address):
    return [frame for frame in exchange.frames if frame[12:14] == b'\x08\x00'
            and frame[26:30] == socket.inet_aton(address)]


class TestExchange:
    @pytest.mark.parametrize('name, way', STEPS)
    def test_step(self, exchange, name, way):
        for console in exchange.consoles:
            assert (f'  {name} {way} the peer: correct\n'
                    in console), [text[-150:] for text in exchange.consoles]

    def test_both_finish(self, exchange):
        for console in exchange.consoles:
            assert 'PASSED' in console
            assert console.count(': correct') == len(STEPS)
        # The short receive is the guest's only fault.
        assert re.search(r'\A.*bad-wqe: .*local-length error\n\Z',
                         exchange.log)

    def test_gateway_drops_only_ipv6(self, exchange):
        assert ({name: value for name, value in exchange.gateway.items()
                 if value and name != 'dropped-protocol'}
                == {'lid': GATEWAY_LID, 'lids': 127})
        assert exchange.gateway['dropped-protocol'] <= sum(
            frame[12:14] == b'\x86\xdd' for frame in exchange.frames)

    @each_sender
    def test_frames_were_lost_from(self, exchange, sender):
        assert exchange.lost[sender] >= 5

    @each_sender
    def test_every_opcode_and_nak_from(self, exchange, sender):
        frames = sent_by(exchange, sender)
        assert ({frame[OPCODE] for frame in frames}
                == {*range(0x15), *range(0x20, 0x2c), 0x64, 0x65})
        # NAKs: RNR for 5 ms, PSN sequence, invalid request, remote access
        assert {0x32, 0x60, 0x61, 0x62} <= {frame[SYNDROME] for frame in frames
                                            if frame[OPCODE] == ACK}

    @each_sender
    def test_scapy_agrees_with_each_icrc_from(self, exchange, sender):
        frames = sent_by(exchange, sender)
        assert len(frames) > 1000
        for frame in frames:
            # Scapy would take a short frame's padding for payload.
            packet = frame[IP_HEADER:]
            packet = packet[:int.from_bytes(packet[2:4])]
            assert IP(packet)[BTH].compute_icrc(None) == packet[-4:]
