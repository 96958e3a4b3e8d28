# SPDX-License-Identifier: GPL-2.0-or-later
"""Captures as Wireshark reads them, and the options of links."""

import os
import re
import resource
import socket
import struct
import subprocess

import pytest

from ehca import paths
from support import launch, named
from wire_peer import PERMISSIVE, Peer, mad_packet, packet, records, with_crcs

QEMU = paths.BUILD / 'qemu-system-ppc64'
BARE = ['-nodefaults', '-display', 'none']

# Each header's bytes, and what Wireshark must make of them.
DETH = '11121314 00151617', {'deth.q_key': 0x11121314, 'deth.srcqp': 0x151617}
RETH = '2122232425262728 31323334 00000038', {
    'reth.va': 0x2122232425262728, 'reth.r_key': 0x31323334,
    'reth.dmalen': 0x38}
ATOMIC = '2122232425262728 31323334 4142434445464748 5152535455565758', {
    'reth.va': 0x2122232425262728, 'reth.r_key': 0x31323334,
    'atomiceth.swapdt': 0x4142434445464748,
    'atomiceth.cmpdt': 0x5152535455565758}
AETH = '1f626364', {'aeth.syndrome': 0x1f, 'aeth.msn': 0x626364}
ORIGINAL = '7172737475767778', {'atomicacketh.origremdt': 0x7172737475767778}
IMM = '12345678', {'immdt': 12345678}   # shown as bare hexadecimal digits

UNRELIABLE = [[], [], [], [IMM], [], [IMM],
              [RETH], [], [], [IMM], [RETH], [RETH, IMM]]
OPCODES = {
    **dict(enumerate([*UNRELIABLE, [RETH], [AETH], [], [AETH], [AETH], [AETH],
                      [AETH, ORIGINAL], [ATOMIC], [ATOMIC]])),
    **dict(enumerate(UNRELIABLE, 0x20)),
    0x64: [DETH], 0x65: [DETH, IMM],
}
WITHOUT_PAYLOAD = {0x0c, 0x11, 0x12, 0x13, 0x14}
GIDS = socket.inet_pton(socket.AF_INET6, 'fe80::1') \
    + socket.inet_pton(socket.AF_INET6, 'fe80::2')

# Class, class version, method, attributes.  The switch answers those
# in ANSWERED.
ANSWERED = [
    (0x81, 1, 1, [0x10, 0x11, 0x12, 0x15, 0x20]),
    (0x01, 1, 1, [0x10, 0x11, 0x12, 0x14, 0x15, 0x16, 0x17, 0x18, 0x19, 0x1b,
                  0x20]),
    (0x03, 2, 1, [0x01, 0x35, 0x38]),
    (0x03, 2, 0x12, [0x35, 0x38]),
    (0x04, 1, 1, [0x01, 0x12, 0x1d]),
]
OTHERS = [
    (0x05, 1, 1, [0x01]),               # baseboard
    (0x06, 1, 1, [0x01]),               # device
    (0x07, 2, 3, range(0x10, 0x1b)),    # connection
    (0x08, 1, 1, [0x01]),               # SNMP
    (0x09, 1, 1, [0x01]),               # vendor
    (0x10, 1, 1, [0x01]),               # application
    (0x30, 1, 1, [0x01]),               # vendor, with an OUI
]


def mads(table):
    for mad_class, version, method, attributes in table:
        for attribute in attributes:
            mad = bytearray(struct.pack('>4B4xQH', 1, mad_class, version,
                                        method, 0xabc, attribute) + bytes(238))
            if mad_class == 0x81:
                mad[6:8], mad[32:36], mad[129] = (1, 1), b'\xff' * 4, 1
            yield bytes(mad)


def option(path):
    return str(path).replace(',', ',,')


@pytest.fixture
def capture(folder):
    return folder / 'ib.pcap'


@pytest.fixture
def start_switch(capture, cleanup):
    def start_switch(**options):
        near, far = map(cleanup.enter_context, socket.socketpair())
        near.settimeout(60)
        qemu = cleanup.enter_context(subprocess.Popen(
            [QEMU, '-M', 'none', *BARE,
             '-netdev', f'stream,id=n,addr.type=fd,addr.str={far.fileno()}',
             '-device', f'ib-switch,id=s,ports=2,capture={option(capture)}',
             '-device', 'ib-link,switch=s,netdev=n'],
            pass_fds=[far.fileno()], stderr=subprocess.PIPE, **options))
        cleanup.callback(qemu.kill)
        far.close()
        peer = Peer(near)
        cleanup.callback(peer.stream.close)
        return qemu, peer
    return start_switch


def tshark(capture, condition, *fields, options=()):
    output = launch('-r', capture, *options, '-Y', condition, '-T', 'fields',
                    '-E', 'occurrence=l', *(f'-e{field}' for field in fields),
                    program='tshark').stdout.decode()
    return [line.split('\t') for line in output.splitlines()]


def numbers(capture, condition, *names):
    """For each packet, the fields of InfiniBand that it has."""
    return [{name: int(text, 0) for name, text in zip(names, row) if text}
            for row in tshark(capture, condition,
                              *(f'infiniband.{name}' for name in names))]


def assert_valid(capture, options=()):
    """Check the CRCs, the dissection and the times; return the packets."""
    packets = records(capture)
    assert packets == [with_crcs(data[:-6]) for data in packets]
    rows = tshark(capture, 'infiniband.bth && !_ws.malformed && '
                  '!(_ws.expert.severity >= warning)',
                  'frame.number', 'frame.time_epoch', options=options)
    assert ([int(number) for number, _ in rows]
            == list(range(1, len(packets) + 1)))
    times = [float(time) for _, time in rows]
    assert times == sorted(times)
    assert 0 < times[-1] < 600, 'the time is not virtual'
    return packets


def ask(peer, mad):
    lids = [PERMISSIVE] * 2 if mad[1] == 0x81 else [peer.sm_lid, peer.lid]
    return peer.ask(mad_packet(mad, *lids))


def kill_after_a_round_trip(qemu, peer):
    ask(peer, next(mads(ANSWERED)))
    qemu.kill()
    qemu.wait()


class TestCapture:
    def test_every_opcode(self, start_switch, capture):
        qemu, peer = start_switch()
        sent, expected = [], []
        for gids in (None, GIDS):
            for opcode, headers in OPCODES.items():
                size = 0 if opcode in WITHOUT_PAYLOAD else 200 + opcode
                fields = {'bth.opcode': opcode, 'bth.psn': len(sent),
                          'bth.padcnt': -size % 4, 'lrh.slid': peer.lid}
                for _, values in headers:
                    fields.update(values)
                if gids:
                    fields.update({'grh.tclass': 0x12, 'grh.hoplmt': 9,
                                   'grh.flowlabel': 0x34567})
                expected.append(fields)
                sent.append(packet(
                    opcode, bytes.fromhex(''.join(h for h, _ in headers)),
                    b'\xa5' * size, dlid=900, slid=peer.lid, qpn=0x123456,
                    psn=len(sent), gids=gids))
                peer.send(sent[-1])
        kill_after_a_round_trip(qemu, peer)

        captured = [data[:-6] for data in assert_valid(capture)
                    if data[2:4] == sent[0][2:4]]
        assert captured == [data[:-6] for data in sent]
        assert numbers(capture, 'infiniband.bth.destqp == 0x123456',
                       *set().union(*expected)) == expected

    def test_every_mad_class(self, start_switch, capture):
        qemu, peer = start_switch()
        seen = []
        for mad in mads(ANSWERED):
            seen += [mad, ask(peer, mad)]
        for mad in mads(OTHERS):
            seen.append(mad)
            peer.send(mad_packet(mad, 900, peer.lid))
        last = next(mads(ANSWERED))
        seen += [last, ask(peer, last)]
        qemu.kill()
        qemu.wait()

        assert_valid(capture)
        assert (numbers(capture, 'infiniband.mad.transactionid == 0xabc',
                        'mad.mgmtclass', 'mad.method', 'mad.attributeid')
                == [{'mad.mgmtclass': mad[1], 'mad.method': mad[3],
                     'mad.attributeid': mad[17]} for mad in seen])
        assert (numbers(capture, 'infiniband.mad.transactionid == 0xabc && '
                        'infiniband.nodeinfo.numports > 0',
                        'nodeinfo.nodeguid', 'nodeinfo.numports')
                == [{'nodeinfo.nodeguid': 0x525400ffff000000,
                     'nodeinfo.numports': 2}] * 2)

    def test_adapter(self, capture):
        """A packet from one port to the other is captured once."""
        launch('--capture', capture)
        # Wireshark's heuristic for RPC over RDMA overruns a short payload.
        options = ['--disable-protocol', 'rpcordma']
        assert_valid(capture, options)
        rows = tshark(capture, 'infiniband.bth.opcode < 0x20',
                      'infiniband.lrh.slid', 'infiniband.bth.opcode',
                      'infiniband.bth.psn', options=options)
        assert len(rows) > 5
        assert len(set(map(tuple, rows))) == len(rows)

    def test_file_fills_up(self, start_switch, capture):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

        qemu, peer = start_switch(preexec_fn=limit)
        kill_after_a_round_trip(qemu, peer)
        assert re.search(r'\A.*cannot write capture file .*ib.pcap.: '
                         r'File too large; the capture ends here\n\Z',
                         qemu.stderr.read().decode())
        assert len(assert_valid(capture)) == 6

    def test_file_in_use(self, start_switch, capture):
        start_switch()
        result = launch(
            '-M', 'none', *BARE, '-device',
            f'ib-switch,capture={option(capture)}', program=QEMU, status=1)
        assert b'in use by another capture' in result.stderr
        assert os.path.getsize(capture) > 1000


class TestOptions:
    @pytest.mark.parametrize('message, devices', named({
        'no-folder': ('capture file: .*No such file',
                      ['ehca,capture=missing/x']),
        'also-recording': ("capture file './x' is also the recording file",
                           ['ehca,capture=./x,record=x']),
        'also-capture': ("recording file 'x' is also the capture file",
                         ['ib-switch,capture=x', 'ehca,record=x']),
        'ethernet': ('needs stream or dgram', ['ehca,netdev=hub']),
        'no-port-2': ('netdev2 needs ports=2', ['ehca,ports=1,netdev2=n']),
        'one-netdev-twice': ('must differ', ['ehca,netdev=n,netdev2=n']),
        'unused-switch': ('no port is left',
                          ['ehca,ports=1,netdev=n,switch=s']),
        'priority': ('from 0 to 15', ['ehca,priority=16']),
        'pkey': ('not a P_Key', ['ib-switch,pkeys=0x8000']),
        'pkeys-unmanaged': ("switch's own subnet manager",
                            ['ib-switch,pkeys=1,managed=off']),
        'no-far-end': ('either .netdev. or .peer.', ['ib-link,switch=s']),
        'two-far-ends': ('either', ['ib-link,switch=s,peer=s,netdev=n']),
        'no-such-port': ('no port 3', ['ib-link,switch=s,netdev=n,port=3']),
        'port-in-use': ('port 1 .* in use', ['ib-link,switch=s,netdev=n',
                                             'ib-link,peer=s,peer-port=1']),
        'switch-full': ('all 2 ports', ['ib-link,switch=s,peer=s',
                                        'ib-link,switch=s,netdev=n']),
        'room-for-adapter': ('and 1 are free',
                             ['ib-link,switch=s,netdev=n', 'ehca,switch=s']),
    }))
    def test_refused(self, folder, message, devices):
        result = launch(
            '-M', 'pseries,x-vof=on', *BARE, '-S',
            '-netdev', 'stream,id=n,addr.type=unix,addr.path=absent',
            '-netdev', 'hubport,id=hub,hubid=0',
            '-device', 'ib-switch,id=s,ports=2',
            *(word for device in devices for word in ('-device', device)),
            program=QEMU, status=1, cwd=folder)
        assert re.search(message, result.stderr.decode())
