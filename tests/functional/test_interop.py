# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's ib_qib against the eHCA, which a bare-metal guest drives.

Where the two differ, two cards with ib_qib are the control.
"""

import collections
import contextlib
import re
import struct
from typing import NamedTuple

import pytest

import interop
from ehca import Cluster, Config, Guest, paths
from interop import (ACK, EHCA, ERRORS, LINUX, LONG_TIMEOUT, SHORT_TIMEOUT,
                     SUCCESS, Outcome, each, each_requester)
from wire_peer import records

FILES = {'/bin/verbs-peer': paths.BUILD / 'tests/interop/verbs-peer'}
COUNTERS = '/sys/class/infiniband/qib0/ports/1/diag_counters'
# The entries of the card's ring
RING = 512
NO_CREDITS, RNR_NAK = 0x1f, 0x32
RESPONSES = range(0x0d, 0x13)
# The script's traffic class, flow label and hop limit, and the next header
GRH = 0x64812345, 0x1b, 64

TRAFFIC = [
    *interop.TRAFFIC, 'rc send mtu=256', 'rc write mtu=512', 'rc read mtu=256',
    'rc read mtu=2048', 'uc send mtu=2048', 'rc write immediate grh',
    'rc read grh', 'rc swap grh', 'uc send grh', 'ud send grh',
    'ud send immediate grh', 'ud send grh multicast mtu=2048',
    'ud send immediate grh multicast mtu=2048',
]
BURSTS = [f'{verb} mtu=256 length=131001'
          for verb in ('rc write', 'rc read', 'uc send')]
# A bad request is dropped, and the next one takes the receive.
DROPS = ['uc send short-receive length=8', 'ud send short-receive length=8',
         'uc write wrong-key length=5000', 'uc write past-end length=5000']
# The packets of a connection do not fit the responder's path.
WRONG_PATHS = ['rc send missing-grh', 'rc send unwanted-grh',
               'rc send other-gid']
# The errors that call for a NAK that ends the connection
FATAL = [case for case in ERRORS if ERRORS[case].responder == 'error']

UD_IMMEDIATE = [case for case in TRAFFIC if 'ud send immediate' in case]
UD_IMMEDIATE_GRH = [case for case in UD_IMMEDIATE if 'grh' in case]

# The defects of ib_qib, by case and requester; see docs/defects.rst.
NO_NAK = 'ib_qib sends no NAK from a QP that the request has broken'
LONG_RECEIVE = "ib_qib counts a datagram's immediate data as payload"
SHORT_PAYLEN = "ib_qib leaves a datagram's immediate data out of PayLen"
DEFECTS = {**{(case, EHCA): NO_NAK for case in FATAL},
           **{(case, EHCA): LONG_RECEIVE for case in UD_IMMEDIATE},
           **{(case, LINUX): SHORT_PAYLEN for case in UD_IMMEDIATE_GRH}}


class Packet(NamedTuple):
    """`rest` follows the BTH, up to the padding.

    `uncounted` is how many bytes the GRH's PayLen leaves out.
    """

    grh: tuple
    uncounted: int
    opcode: int
    solicited: bool
    migrated: bool
    padding: bytes
    qp: int
    psn: int
    rest: bytes

    @classmethod
    def parse(cls, data):
        grh = struct.unpack_from('>I2xBB', data, 8) if data[1] & 1 else ()
        bth = 48 if grh else 8
        opcode, flags, qp, psn = struct.unpack_from('>BB2xII', data, bth)
        uncounted = len(data) - 50 - int.from_bytes(data[12:14]) if grh else 0
        end = -6 - (flags >> 4 & 3)
        return cls(grh, uncounted, opcode, bool(flags & 0x80),
                   bool(flags & 0x40), data[end:-6], qp & 0xffffff,
                   psn & 0xffffff, data[bth + 12:end])

    @property
    def is_under_test(self):
        """False for MADs, and for control messages, whose GRH differs."""
        return self.qp > 1 and self.grh in ((), GRH)


class Run(NamedTuple):
    """`counts` has the rise in each port's drops, resends and timeouts."""

    outcome: Outcome
    requests: list
    responses: list
    counts: collections.Counter

    @property
    def naks(self):
        return [packet.rest[0] for packet in self.responses
                if packet.opcode == ACK and packet.rest[0] > NO_CREDITS]


class Observed(interop.Exchange):
    """Keeps each case's Run.  `ports` has (machine, QMP node) of each end.

    A subclass has is_silent(), for the cases that end by their timeout.
    """

    def __init__(self):
        super().__init__()
        self.ports, self._runs = {}, {}

    @property
    def capture(self):
        return self.folder / 'capture'

    def counts(self):
        counts = collections.Counter()
        for end, (machine, node) in self.ports.items():
            port, = machine.qmp('query-ib-counters', node=node)
            for name in 'resends', 'timeouts':
                counts[end, name] = port[name]
            for row in port['drops']:
                counts[end, row['cause']] = row['count']
        return counts

    def observe(self, case, requester):
        if (case, requester) not in self._runs:
            self.start()
            before, start = self.counts(), self.capture.stat().st_size
            silent = self.is_silent(case, requester)
            outcome = self.run(case, requester,
                               SHORT_TIMEOUT if silent else LONG_TIMEOUT)
            packets = [packet for packet
                       in map(Packet.parse, records(self.capture, start))
                       if packet.is_under_test]
            self._runs[case, requester] = Run(
                outcome,
                [each for each in packets if each.opcode not in RESPONSES],
                [each for each in packets if each.opcode in RESPONSES],
                self.counts() - before)
        return self._runs[case, requester]


class ServerCluster(Cluster):
    def _make_node(self, number):
        if number > 1:
            return super()._make_node(number)
        return interop.Server(self.subnet.node(number, self._folder),
                              name='node1', group=self._group)


class Mixed(Observed):
    def is_silent(self, case, requester):
        return (case in WRONG_PATHS
                or DEFECTS.get((case, requester)) in (NO_NAK, SHORT_PAYLEN))

    def _boot(self):
        self.server, self.client = self.enter_context(ServerCluster(Config(
            cards={2: 'ipath'}, adapters=[interop.SERVER_ADAPTER], files=FILES,
            capture=self.capture, check='log', hang_timeout=300),
            ipoib=None)).nodes
        self.ports = {end: (node, node.first_adapter()) for end, node
                      in ((EHCA, self.server), (LINUX, self.client))}
        self.address = self.server.expect(interop.SERVING, timeout=120)[1]

    def driver_counts(self):
        text = self.client.output(f'cd {COUNTERS}; grep . *')
        return collections.Counter({name: int(count) for name, count
                                    in re.findall(r'(\w+):(\d+)', text)})

    @contextlib.contextmanager
    def faults(self, ends, specs):
        """Yield a function for the number of hits at each of these ends."""
        def armed(machine, node):
            return machine.qmp('query-ib-faults', node=node)

        self.start()
        ports = [self.ports[end] for end in ends]
        for machine, _ in ports:
            for spec in specs:
                machine.arm(spec)
        try:
            yield lambda: [sum(fault['hits'] for fault in armed(*port))
                           for port in ports]
        finally:
            for machine, node in ports if self.address else ():
                for fault in armed(machine, node):
                    machine.qmp('ib-remove-fault', node=node, id=fault['id'])


class Control(Observed):
    def is_silent(self, case, _requester):
        return case in FATAL

    def _boot(self):
        self.client = self.enter_context(Guest(Config(
            card='ipath', adapters=['', ''], files=FILES, capture=self.capture,
            hang_timeout=300)))
        self.client.output('verbs-peer serve device=1 >/dev/console 2>&1 &')
        self.address = self.client.expect(interop.SERVING, timeout=120)[1]


@pytest.fixture(scope='module')
def mixed():
    with Mixed() as exchange:
        yield exchange


def allow_for_defect(request, case, requester):
    if reason := DEFECTS.get((case, requester)):
        request.applymarker(pytest.mark.xfail(reason=reason,
                                              raises=AssertionError))


@each(TRAFFIC)
class TestTraffic:
    @each_requester
    def test_data(self, request, mixed, case, requester):
        run = mixed.observe(case, requester)
        allow_for_defect(request, case, requester)
        assert run.outcome == SUCCESS
        assert (run.naks, run.counts) == ([], {})

    def test_same_requests(self, mixed, case):
        def form(packet):
            # Only the eHCA sets MigReq on UD, where nothing reads it.
            return packet._replace(
                qp=0, rest=len(packet.rest), uncounted=0,
                padding=len(packet.padding),
                migrated=packet.migrated or case.startswith('ud'))

        ehca, qib = (mixed.observe(case, end).requests
                     for end in (EHCA, LINUX))
        assert len(ehca) >= 8
        assert {(packet.grh, packet.uncounted) for packet in ehca} == {
            (GRH if 'grh' in case else (), 0)}
        # ib_qib pads with whatever follows the message in memory.
        assert not any(b''.join(packet.padding for packet in ehca))
        assert list(map(form, ehca)) == list(map(form, qib))


@each([case for case in TRAFFIC if case.startswith('rc')])
def test_same_responses(mixed, case):
    """Only the credits and the requests per ACK or MSN may differ."""
    def data(responses):
        return [(packet.opcode, packet.psn, packet.grh,
                 packet.rest if packet.opcode == 0x0e else packet.rest[4:])
                for packet in responses if packet.opcode != ACK]

    def syndromes(responses):
        return {packet.rest[0] for packet in responses
                if packet.opcode != 0x0e}

    qib, ehca = (mixed.observe(case, end).responses for end in (EHCA, LINUX))
    assert data(ehca) == data(qib)
    assert ((ehca[-1].psn, ehca[-1].rest[1:4])
            == (qib[-1].psn, qib[-1].rest[1:4]))
    assert syndromes(ehca) == {NO_CREDITS}
    assert max(syndromes(qib)) < NO_CREDITS


@each_requester
def test_every_opcode(mixed, requester):
    runs = [mixed.observe(case, requester) for case in TRAFFIC]
    assert {packet.opcode for run in runs for packet
            in run.requests + run.responses} == interop.ALL_OPCODES


@each(BURSTS)
@each_requester
def test_burst_overruns_no_ring(mixed, case, requester):
    # With prompt interrupts, the driver would keep up with the cable.
    with mixed.faults([LINUX], ['irq=late,delay=30ms']) as hits:
        run = mixed.observe(case, requester)
        assert hits() > [0]
    assert run.outcome == SUCCESS
    assert max(len(run.requests), len(run.responses)) in (8 * RING,
                                                          8 * RING + 1)
    assert (run.naks, run.counts) == ([], {})


@each(interop.RC_VERBS)
@each_requester
def test_loss(mixed, case, requester):
    def resends():
        return (mixed.counts()[EHCA, 'resends'] if requester == EHCA
                else mixed.driver_counts()['rc_resends'])

    with mixed.faults([EHCA, LINUX], [
            f'packet=drop,opcode={opcode},probability={interop.LOSS}'
            for opcode in interop.RC_OPCODES]) as losses:
        mixed.run_with_loss(case, requester, lambda: [*losses(), resends()])


@each(interop.LATE_RECEIVES)
@each_requester
def test_rnr_is_recovered(mixed, case, requester):
    run = mixed.observe(case, requester)
    assert run.outcome == SUCCESS
    assert set(run.naks) == {RNR_NAK}


@each(list(ERRORS))
@each_requester
def test_error(request, mixed, case, requester):
    run = mixed.observe(case, requester)
    allow_for_defect(request, case, requester)
    assert run.outcome == ERRORS[case]
    assert len(run.naks) == (1 if case in FATAL else 3)


@each(DROPS)
@each_requester
def test_bad_request_is_dropped(mixed, case, requester):
    assert mixed.observe(case, requester).outcome == SUCCESS


@each(WRONG_PATHS)
@each_requester
def test_wrong_path_is_ignored(mixed, case, requester):
    run = mixed.observe(case, requester)
    assert run.outcome == Outcome('retries-exceeded', 'none', 'error', 'rts')
    assert (len(run.requests), run.responses) == (8, [])


@pytest.fixture(scope='module')
def control():
    with Control() as exchange:
        yield exchange


def test_control_carries_naks(control):
    case = 'rc send no-receive'
    run = control.observe(case, LINUX)
    assert (run.outcome, run.naks) == (ERRORS[case], [RNR_NAK] * 3)


class TestDefects:
    """ib_qib does the same against the eHCA and against itself."""

    @each(FATAL)
    def test_no_nak(self, mixed, control, case):
        receive = 'local-operation' if 'short' in case else 'flushed'
        for run in mixed.observe(case, EHCA), control.observe(case, LINUX):
            assert run.outcome == Outcome('retries-exceeded', receive, 'error',
                                          'error')
            assert run.responses == []

    @each(UD_IMMEDIATE)
    def test_long_receive(self, mixed, control, case):
        for run in mixed.observe(case, EHCA), control.observe(case, LINUX):
            assert run.outcome == Outcome(excess=4)

    @each(UD_IMMEDIATE_GRH)
    def test_short_paylen(self, mixed, control, case):
        run = mixed.observe(case, LINUX)
        assert (run.outcome, run.counts) == (Outcome(receive='none'),
                                             {(EHCA, 'malformed'): 8})
        for run in run, control.observe(case, LINUX):
            assert [packet.uncounted for packet in run.requests] == [4] * 8


def test_qib_has_not_complained(mixed):
    mixed.start()
    assert mixed.client.findings() == []
    assert mixed.client.qemu_log == ''


def test_defect_of_uc_receives(mixed, control):
    """ib_qib releases the MR twice if the last receive has room to spare."""
    for exchange in mixed, control:
        assert exchange.run('uc send roomy-receive', EHCA) == SUCCESS
        exchange.client.expect(r'percpu ref \(__rvt_mregion_complete.* <= 0')


def test_ehca_has_leaked_nothing(mixed):
    mixed.start()
    mixed.finish(mixed.server)
