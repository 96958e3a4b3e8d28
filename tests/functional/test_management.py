# SPDX-License-Identifier: GPL-2.0-or-later
"""The built-in manager and administrator, and OpenSM, with the stock ib_qib.

The guest's tools reach the administrator through its kernel's RMPP.
"""

import contextlib
import errno
import os
import re

import pytest

from ehca import Cluster, Config, Guest, Machine
from ehca.host import private_folder
from support import STANDIN, eventually

NEAR, FAR, CARD, EHCA = 0x525400ffff000000, 0xfa00, 0x1175000000c100, 0xa100
CARD_GID = 'fe80::11:7500:0:c100'
# The built-in manager needs no such wait, as it activates the switches first.
WAIT_FOR_OPENSM = 'wait=60'

long = pytest.mark.skipif(not os.environ.get('EHCA_OSMTEST_LONG'),
                          reason='needs EHCA_OSMTEST_LONG=1')


def records(text):
    """The text of each record that saquery has printed."""
    return re.split(r'(?m)^\w.*Record.* dump:\n', text)[1:]


def fields(record):
    return dict(re.findall(r'(?m)^\s*([\w /]+?):?\.{2,}(.*)$', record))


def master_of(guest):
    """The GUID of the master that the guest's port names, if that answers."""
    return [int(guid, 16) for guid in re.findall(
        r'sm guid (\w+),.* SMINFO_MASTER', guest.run('sminfo').stdout)]


@contextlib.contextmanager
def opensm(guest, arguments='', log='SUBNET UP'):
    """Start OpenSM, wait for a line of its log, and kill it in the end."""
    guest.output(f'rm -f /tmp/log; opensm -B -d2 -f /tmp/log {arguments}')
    try:
        eventually(lambda: guest.run(f"grep '{log}' /tmp/log").status, 0)
        yield
    finally:
        guest.output('kill -9 $(pidof opensm); '
                     'while pidof opensm; do sleep 0.1; done')


class Subnet:
    """A guest on port 1 of switch NEAR, whose port 2 leads to switch FAR.

    Ports 2 and 3 of FAR are for an eHCA in another process.
    """

    def __init__(self, cleanup, **options):
        self.folder = cleanup.enter_context(private_folder())
        args = ['-device', f'ib-switch,id=far,ports=4,guid={FAR},managed=off',
                '-device', 'ib-link,peer=far']
        for port in 1, 2:
            args += ['-netdev', self.netdev(port, 'server=on'),
                     '-device', f'ib-link,switch=far,netdev=ib{port}']
        self.guest = cleanup.enter_context(Guest(Config(
            card='ipath', adapters=[f'guid={CARD}'], qemu_args=args,
            **options)))

    def netdev(self, port, option):
        path = str(self.folder / str(port)).replace(',', ',,')
        return f'stream,id=ib{port},{option},addr.type=unix,addr.path={path}'

    def ehca(self, **options):
        """A Config for an eHCA whose two ports are cabled to switch FAR."""
        return Config(
            adapters=[f'guid={EHCA},sm=off,netdev=ib1,netdev2=ib2'],
            qemu_args=[arg for port in (1, 2) for arg in
                       ('-netdev', self.netdev(port, 'reconnect-ms=100'))],
            **options)

    def assert_ehca_comes_up(self, *append):
        with Machine(self.ehca(append=append)) as machine:
            assert machine.wait(120) == 0
            assert machine.console.count('data correct') == 2

    def saquery(self, arguments):
        return self.guest.output(f'saquery -t 9000 {arguments}')

    def saquery_opensm(self, arguments):
        """Repeat a query that gets no answer, which saquery does not do.

        A handover makes OpenSM repeat its first sweep, even after SUBNET UP,
        and sa_mad_ctrl_rcv_callback() ignores requests during that sweep.  The
        built-in administrator must answer the first request.
        """
        result = self.guest.run(f'saquery -t 9000 {arguments}')
        if result.status == errno.ETIMEDOUT:
            return self.saquery(arguments)
        assert result.status == 0, result.stderr
        return result.stdout

    def table(self, arguments, *names):
        """The named fields of each record, as numbers."""
        return {tuple(int(fields(record)[name], 0) for name in names)
                for record in records(self.saquery(arguments))}

    def osmtest(self, arguments):
        text = self.guest.output(
            f'cd /tmp && osmtest -t 2000 -vf 0 {arguments}', timeout=900)
        assert re.search(r'(?m)^OSMTEST: TEST ".*" PASS$', text)

    def port(self, name):
        return self.guest.run(
            f'cat /sys/class/infiniband/*/ports/1/{name}').stdout

    def wait_for_state(self, state):
        eventually(lambda: self.port('state').split()[1:], [state])

    def wait_for_master(self, guid):
        eventually(lambda: master_of(self.guest), [guid])


@pytest.fixture(scope='module')
def subnet():
    with contextlib.ExitStack() as cleanup:
        yield Subnet(cleanup)


@pytest.fixture(scope='class')
def lid(subnet):
    """Each port's LID by its GUID, with an idle eHCA in the subnet."""
    with Guest(subnet.ehca(kernel=STANDIN)):
        eventually(lambda: subnet.guest.output('iblinkinfo').count('Active'),
                   8)
        lids = {}
        for guid, path in {NEAR: '0,1', FAR: '0,1,2', CARD: '0',
                           EHCA + 1: '0,1,2,2', EHCA + 2: '0,1,2,3'}.items():
            lids[guid] = int(fields(subnet.guest.output(
                f'smpquery -D portinfo {path} 0'))['Lid'])
        yield lids


class TestAdministrator:
    def test_plain_saquery_lists_the_nodes(self, subnet, lid):
        assert subnet.table('', 'port_guid', 'lid') == set(lid.items())
        assert subnet.table(
            '', 'node_guid', 'port_num', 'num_ports', 'partition_cap') == {
                (NEAR, 0, 32, 16), (FAR, 0, 4, 16), (CARD, 1, 1, 4),
                (EHCA, 1, 2, 16), (EHCA, 2, 2, 16)}
        subnet.guest.output(
            'printf renamed >$(ls /sys/class/infiniband/*/node_desc)')
        assert (fields(subnet.saquery(f'NR {lid[CARD]}'))['NodeDescription']
                == 'renamed')

    def test_ports(self, subnet, lid):
        ports = {NEAR: range(33), FAR: range(5), CARD: [1], EHCA + 1: [1],
                 EHCA + 2: [2]}
        assert subnet.table('PIR', 'EndPortLid', 'PortNum') == {
            (lid[guid], port) for guid in ports for port in ports[guid]}
        own = fields(subnet.guest.output('smpquery -D portinfo 0'))
        record = fields(subnet.saquery(f'PIR {lid[CARD]}'))
        assert (own['LinkState'], own['VLCap']) == ('Active', 'VL0')
        assert own.items() <= record.items()
        assert (subnet.table('-s', 'EndPortLid', 'PortNum')
                == {(lid[NEAR], 0)})

    def test_links(self, subnet, lid):
        cables = {(NEAR, 1, CARD, 1), (NEAR, 2, FAR, 1),
                  (FAR, 2, EHCA + 1, 1), (FAR, 3, EHCA + 2, 2)}
        names = 'FromLID', 'FromPort', 'ToLID', 'ToPort'
        assert subnet.table('LR', *names) == {
            link for a, p, b, q in cables
            for link in [(lid[a], p, lid[b], q), (lid[b], q, lid[a], p)]}
        assert (subnet.table(f'LR {lid[FAR]}/3', *names)
                == {(lid[FAR], 3, lid[EHCA + 2], 2)})

    def test_switches_and_managers(self, subnet, lid):
        assert subnet.table('SWIR', 'LID', 'LinearFDBCap', 'LinearFDBTop') == {
            (lid[guid], 4096, max(lid.values())) for guid in (NEAR, FAR)}
        assert (subnet.table('SMIR', 'LID', 'GUID', 'Priority', 'SMState')
                == {(lid[NEAR], NEAR, 1, 3)})
        assert fields(subnet.saquery('CPI'))['Capability mask'] == '0x2600'

    def test_tables_of_ports(self, subnet, lid):
        assert subnet.table('GIR', 'GUID 0', 'LID') == set(lid.items())
        assert re.search(r'Table:\s+0xffff 0x0000',
                         subnet.saquery(f'--smkey 1 PKTR {lid[CARD]}'))
        assert subnet.guest.run('saquery PKTR').status != 0
        assert (len(subnet.table('SL2VL', 'LID', 'InPort', 'OutPort'))
                == 33 * 33 + 5 * 5 + 3)
        assert (subnet.table(f'VLAR {lid[FAR]}/2', 'LID', 'Port', 'Block')
                == {(lid[FAR], 2, block) for block in (1, 2, 3, 4)})

    def test_forwarding_tables(self, subnet, lid):
        routes = re.findall(r'(?m)^\s+(\d+)\t(\d+)$',
                            subnet.saquery(f'LFTR {lid[FAR]}'))
        assert {int(to): int(port) for to, port in routes if port != '255'} \
            == {lid[FAR]: 0, lid[NEAR]: 1, lid[CARD]: 1, lid[EHCA + 1]: 2,
                lid[EHCA + 2]: 3}

        subnet.guest.output('ip link set ib0 up')
        eventually(lambda: re.findall(
            r'0xc000\t(\w+)', subnet.saquery(f'MFTR {lid[FAR]}')), ['0x0002'])
        assert CARD_GID in subnet.saquery('--smkey 1 MCMR --mlid 0xc000')
        subnet.guest.output('ip link set ib0 down')

    def test_subscriptions(self, subnet, lid):
        """osmtest subscribes and unsubscribes, and must leave nothing."""
        subnet.osmtest('-f c')
        subnet.osmtest('-f v')
        assert subnet.saquery('IIR') == ''

    def test_paths(self, subnet, lid):
        assert subnet.table('-p', 'slid', 'dlid') == {
            (one, other) for one in lid.values() for other in lid.values()}

    @pytest.mark.parametrize('arguments', [
        '-f v --grh', '-f a', '-f m', '-f m -M2', '-f q', '-f f -s2',
        *(pytest.param(arguments, marks=long) for arguments in
          ('-f m -M3', '-f m -M4', '-f f -s1', '-f f -s3', '-f f -s4'))])
    def test_osmtest(self, subnet, lid, arguments):
        subnet.osmtest('-f c')
        subnet.osmtest(arguments)

    def test_osmtest_services_show_in_saquery(self, subnet, lid):
        """osmtest pauses for 10 s, while its last lease runs out."""
        def leases():
            return [fields(record)['ServiceLease'] for record
                    in records(subnet.saquery('SR'))].count('0xFFFFFFFF')

        assert not records(subnet.saquery('SR'))
        subnet.guest.output('osmtest -t 2000 -f s </dev/null >/tmp/s 2>&1 &')
        eventually(leases, 3)
        eventually(lambda: subnet.guest.run('grep OSMTEST: /tmp/s').stdout,
                   'OSMTEST: TEST "Services Registration" PASS\n')
        assert not records(subnet.saquery('SR'))

    def test_opensm_gives_the_same_records(self, subnet, lid):
        def dump(saquery):
            return {query: sorted(records(saquery(query))) for query in
                    ('NR', 'LR', 'GIR', 'LFTR', 'SL2VL', 'VLAR',
                     f'--smkey 1 PKTR {lid[EHCA + 2]}')}

        ours = dump(subnet.saquery)
        assert all(ours.values())
        with opensm(subnet.guest):
            assert dump(subnet.saquery_opensm) == ours
        subnet.wait_for_master(NEAR)


class TestAgent:
    """The card's faults lose or delay the responses of the driver's agent."""

    @staticmethod
    @contextlib.contextmanager
    def reloaded(subnet, fault):
        guest = subnet.guest
        guest.output('rmmod ib_qib')
        number = guest.arm(f'packet={fault},traffic=management')
        guest.output('modprobe ib_qib')
        yield
        guest.qmp('ib-remove-fault', node=guest.first_adapter(), id=number)

    def test_late_agent(self, subnet):
        def lost():
            guest = subnet.guest
            fault, = guest.qmp('query-ib-faults', node=guest.first_adapter())
            return fault['hits']

        before = subnet.port('lid')
        with self.reloaded(subnet, 'drop'):
            # The manager has given up its request, and probes.
            eventually(lambda: lost() > 6, True)
            assert subnet.port('state') == '2: INIT\n'
            subnet.assert_ehca_comes_up()
        subnet.wait_for_state('ACTIVE')
        assert subnet.port('lid') == before

    def test_slow_agent(self, subnet):
        with self.reloaded(subnet, 'delay,delay=700ms'):
            subnet.wait_for_state('ACTIVE')


class TestOpenSM:
    def test_takes_over_and_dies(self, subnet):
        def members(saquery=subnet.saquery):
            return saquery('--smkey 1 MCMR --mlid 0xc000').count(CARD_GID)

        subnet.guest.output('ip link set ib0 up')
        eventually(members, 1)
        with opensm(subnet.guest):
            subnet.wait_for_master(CARD)
            eventually(lambda: members(subnet.saquery_opensm), 1)
            subnet.assert_ehca_comes_up(WAIT_FOR_OPENSM)
            assert 'SMINFO_STANDBY' in subnet.guest.output('sminfo -D 0,1')
        subnet.wait_for_master(NEAR)
        eventually(members, 1)

    def test_with_key_0_the_priorities_count(self, subnet):
        with opensm(subnet.guest, '--smkey 0', log='STANDBY'):
            assert master_of(subnet.guest) == [NEAR]
        with opensm(subnet.guest, '--smkey 0 --priority 2'):
            subnet.wait_for_master(CARD)
        subnet.wait_for_master(NEAR)

    def test_is_the_only_manager(self, cleanup):
        subnet = Subnet(cleanup, sm='none')
        assert subnet.port('state') == '2: INIT\n'
        with opensm(subnet.guest):
            subnet.assert_ehca_comes_up(WAIT_FOR_OPENSM)

    def test_ipoib_with_the_ehca_driver(self, newest_kernel, cleanup):
        """ARP needs the broadcast group, which each new master must learn."""
        def assert_pings():
            for guest, peer in (ehca, 2), (card, 1):
                guest.output('ip neigh flush dev ib0')
                eventually(lambda: guest.run(
                    f'ping -c 1 -W 1 10.77.0.{peer}').status, 0)

        ehca, card = cleanup.enter_context(Cluster(Config(
            kernel=newest_kernel, cards={2: 'ipath'},
            kernels={2: 'stock'}))).guests
        builtin, = master_of(card)
        assert_pings()
        with opensm(card):
            assert_pings()
        eventually(lambda: master_of(card), [builtin])
        assert_pings()
