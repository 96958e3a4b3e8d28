# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's OpenSM and infiniband-diags, on the fabric through ib-umad."""

import os
import re
import secrets
import signal
import subprocess
from pathlib import Path

import pytest

from ehca import Cluster, Config, Error, Guest, Machine, Status, paths
from ehca.fabric import umad
from support import EHCA_RUN, assert_refused, eventually, launch, named

NEAR, FAR, HOST = 0x525400ffff000000, 0xfa00, 0x525400fffc000000
ADAPTERS = [0xa100, 0xa200, 0xa300, 0xa400]
# LRH, BTH, DETH, MAD and ICRC
MAD_WORDS = (8 + 12 + 8 + 256 + 4) // 4
# With this command line the built-in guest waits for a peer that never comes.
IDLE = ['node=1', 'nodes=2']
NO_IPV6_GROUP = re.compile(r'ERR 1B11: .*non-existing .* MGID ff12:601b:.*')
FIRST_SWEEP = re.compile(r'(?s)Entering DISCOVERING.*?SUBNET UP')
EARLY_TRAP = re.compile(r'ERR 7504: Lid is out of range|ERR 3809: .* for trap')
ALREADY_ACTIVE = re.compile(r'ERR 3111: .* 0x1C\s+SubnGetResp\(PortInfo')


def unique():
    return f'test-{secrets.token_hex(6)}'


def fields(text):
    return dict(re.findall(r'(?m)^(\w+):\.+(.*)$', text))


def errors_in(log):
    """The errors in OpenSM's log, less those that docs/fabric.rst explains."""
    log = FIRST_SWEEP.sub(lambda sweep: EARLY_TRAP.sub('', sweep[0]), log)
    for _ in range(log.count('during ACTIVE transition')):
        log = ALREADY_ACTIVE.sub('', log, count=1)
    return re.findall(r'.*ERR .*', NO_IPV6_GROUP.sub('', log))


@pytest.fixture
def fabric():
    """A name that no other run's fabric has."""
    return unique()


@pytest.fixture
def boot(fabric, cleanup):
    def boot(**options):
        options = {'sm': 'opensm', 'append': IDLE, **options}
        return cleanup.enter_context(Machine(Config(fabric=fabric, **options)))
    return boot


@pytest.fixture
def diag(fabric):
    def diag(*command, **options):
        result = launch('diag', '--fabric', fabric,
                        *map(str, command), **options)
        if not result.returncode:
            assert result.stderr == b''
        return result.stdout.decode()
    return diag


def lids(machine):
    return [port['lid'] for adapter in machine.qmp('query-ehca')
            for port in adapter['ports']]


def assert_no_errors(opensm):
    eventually(lambda: errors_in(opensm.log), [])


class TestTwoSwitches:
    """Switch NEAR has two adapters, the host and, on port 4, switch FAR."""

    @pytest.fixture
    def machine(self, boot):
        devices = [f'ib-switch,id=far,ports=4,guid={FAR}', 'ib-link,peer=far',
                   *(f'ehca,id=far{guid},switch=far,ports=1,guid={guid}'
                     for guid in ADAPTERS[2:])]
        machine = boot(
            adapters=[f'ports=1,guid={guid}' for guid in ADAPTERS[:2]],
            opensm_args=['--sweep', '0'],
            qemu_args=[arg for device in devices
                       for arg in ('-device', device)])
        yield machine
        assert_no_errors(machine.opensm)

    @pytest.fixture
    def adapters(self, machine):
        """What query-ehca says of each adapter, by GUID."""
        return {adapter['guid']: adapter
                for adapter in machine.qmp('query-ehca')}

    @pytest.fixture
    def lid(self, adapters, diag):
        """Each node's LID, by GUID."""
        lid = {guid: adapter['ports'][0]['lid']
               for guid, adapter in adapters.items()}
        for guid, path in (NEAR, '0,1'), (FAR, '0,1,4'), (HOST, '0'):
            lid[guid] = int(fields(
                diag('smpquery', '-D', 'portinfo', path, 0))['Lid'])
        return lid

    def test_topology_and_routes(self, machine, lid, diag):
        one, two, three, four = ADAPTERS
        assert 'SUBNET UP' in machine.opensm.log
        assert len(set(lid.values()) - {0}) == 7

        cables = {(NEAR, 1, one, 1), (NEAR, 2, two, 1), (NEAR, 3, HOST, 1),
                  (NEAR, 4, FAR, 1), (FAR, 2, three, 1), (FAR, 3, four, 1)}
        ends = cables | {(b, q, a, p) for a, p, b, q in cables}
        found = set()
        for guid, body in re.findall(
                r'(?m)^(?:Switch|Ca)\s+\d+ "[SH]-(\w+)".*\n((?:\[.*\n)+)',
                diag('ibnetdiscover')):
            found |= {(int(guid, 16), int(port), int(peer, 16), int(far))
                      for port, peer, far in re.findall(
                          r'(?m)^\[(\d+)\].*?"[SH]-(\w+)"\[(\d+)\]', body)}
        assert found == ends

        links = diag('iblinkinfo', '--line')
        active = re.findall(
            r'(\d+) +(\d+)\[ *\] ==\(.* Active/ +LinkUp\)==> +0x\w+ +'
            r'(\d+) +(\d+)\[', links)
        assert ({tuple(map(int, link)) for link in active}
                == {(lid[a], p, lid[b], q) for a, p, b, q in ends})
        assert links.count('Down/ Polling') == 28 + 1

        assert ({int(to, 16): int(port) for to, port in re.findall(
            r'(?m)^0x(\w{4}) (\d{3}) ', diag('ibroute', lid[FAR]))}
                == {lid[FAR]: 0, lid[three]: 2, lid[four]: 3,
                    **{lid[guid]: 1 for guid in (NEAR, HOST, one, two)}})

        assert ([(int(out), int(guid, 16), int(into)) for out, guid, into
                 in re.findall(r'(?m)^\[(\d+)\] -> .*\{0x(\w+)\}\[(\d+)\]',
                               diag('ibtracert', lid[two], lid[four]))]
                == [(1, NEAR, 2), (4, FAR, 1), (3, four + 1, 1)])

        info = fields(diag('smpquery', 'nodeinfo', lid[three]))
        assert ((info['NodeType'], int(info['PortGuid'], 16))
                == ('Channel Adapter', three + 1))
        assert re.search(f'sm lid {lid[HOST]} sm guid '
                         f'{HOST + 1:#x},.* SMINFO_MASTER', diag('sminfo'))
        path = diag('saquery', '--src-to-dst', f'{lid[one]}:{lid[four]}')
        assert re.findall(r'dlid\.+(\d+)', path) == [str(lid[four])]

    def test_long_table_is_cut_to_records_that_arrive_intact(self, lid, diag,
                                                             machine):
        slid = str(lid[ADAPTERS[0]])
        paths = diag('saquery', '-p', '--slid', slid)
        assert re.findall(r'slid\.+(\d+)', paths) == [slid] * 2
        assert 'table is too long' in machine.qemu_log

    def test_counters(self, diag, lid, machine, adapters):
        def query(*options):
            return fields(diag('perfquery', *options, lid[FAR], 3))

        query('--Reset_only')
        for _ in range(3):
            diag('smpquery', 'nodeinfo', lid[ADAPTERS[3]])
        counters = query()
        assert ((counters['PortXmitPkts'], counters['PortRcvData'])
                == ('3', str(3 * MAD_WORDS)))

        # The extended counters have not been cleared.
        port, = machine.qmp('query-ehca-counters',
                            adapter=adapters[ADAPTERS[3]]['adapter'])
        counters = query('--extended')
        for name, way in ('Rcv', 'sent'), ('Xmit', 'received'):
            counts = port[way]['opcodes']
            assert (int(counters[f'Port{name}Pkts'])
                    == sum(count['packets'] for count in counts))
            assert (int(counters[f'Port{name}Data']) * 4
                    == sum(count['bytes'] for count in counts))

    def test_link_traps_and_restart(self, diag, machine, adapters):
        def links():
            return diag('iblinkinfo')

        opensm, before = machine.opensm, links()
        opensm.stop(kill=True)
        eventually(lambda: 'IsSM\n' in diag('smpquery', '-D', 'portinfo', 0),
                   False)
        opensm.start()
        assert 'IsSM\n' in diag('smpquery', '-D', 'portinfo', 0)

        # With --sweep 0, only the traps can make OpenSM sweep.
        adapter = adapters[ADAPTERS[3]]['adapter']
        for up in False, True:
            machine.qmp('ehca-set-link', adapter=adapter, port=1, up=up)
        eventually(links, before)


@pytest.fixture
def run_guest(new_folder, boot):
    def run_guest(first, second, *opensm_args):
        file = new_folder() / 'partitions'
        file.write_text('Default=0x7fff,ipoib: ALL=full;\n'
                        f'one={first},indx0: 0xa101=full;\n'
                        f'one={second},indx0: 0xa102=full;\n')
        return boot(adapters=['guid=0xa100'], partitions=file, append=[],
                    opensm_args=opensm_args,
                    qemu_args=['-action', 'panic=none'])
    return run_guest


def adapter_drops(machine):
    return sum(drop['count'] for port in machine.qmp('query-ehca-counters')
               for drop in port['drops'] if drop['cause'] == 'pkey')


def switch_drops(diag):
    switch = fields(diag('smpquery', '-D', 'portinfo', '0,1', 0))
    counters = fields(diag('perfquery', switch['Lid'], 2))
    return int(counters['PortXmitConstraintErrors'])


class TestPartitions:
    """The built-in guest sends between its ports, with the first P_Key."""

    def test_same_partition_passes(self, run_guest):
        machine = run_guest(5, 5)
        assert machine.wait(60) == 0
        assert 'data correct' in machine.console
        assert_no_errors(machine.opensm)

    def test_switch_drops_another_partition(self, run_guest, diag):
        machine = run_guest(5, 6)
        eventually(lambda: switch_drops(diag) > 0, True)
        assert adapter_drops(machine) == 0
        assert re.search('0: 0x8006 0xffff 0x0000',
                         diag('smpquery', 'pkeys', lids(machine)[1]))
        assert 'data correct' not in machine.console

    def test_adapter_drops_another_partition(self, run_guest, diag):
        machine = run_guest(5, 6, '--part_enforce', 'off')
        eventually(lambda: adapter_drops(machine) > 0, True)
        assert switch_drops(diag) == 0
        assert 'data correct' not in machine.console


class TestLauncher:
    def test_nodes(self, folder):
        result = launch('--sm', 'opensm', '--nodes', '3', '--switches', '2',
                        '--opensm-log', 'log', cwd=folder)
        assert result.stdout.count(b'2 peers: data correct') == 3
        assert os.listdir(folder) == ['log']
        assert 'SUBNET UP' in (folder / 'log').read_text()

    def test_builtin_guest_waits_for_the_switch(self):
        """The fault stands for ports that OpenSM has not activated yet."""
        result = launch('--sm', 'opensm', '--fault', 'packet=drop,count=3')
        assert result.stdout.count(b'data correct') == 2

    def test_diag_under_the_builtin_manager(self, boot, folder, diag, fabric):
        boot(sm='builtin')
        (folder / 'a $b').write_text(f'{NEAR:#x} "from a file"\n')
        diag('ibnetdiscover', '--node-name-map', 'a $b', 'c; d', cwd=folder)
        assert sorted(os.listdir(folder)) == ['a $b', 'c; d']
        assert ('"from a file" enhanced port 0 lid 1'
                in (folder / 'c; d').read_text())
        assert re.search(r'Mlid\.+0xC000', diag('saquery', '-g'))
        diag('smpquery', 'nodeinfo', 99, status=255)
        diag('sh', '-c', 'exit 7', status=7)
        assert_refused(Status.USAGE, 'infiniband-diags', 'diag',
                       '--fabric', fabric, 'ibnothing')
        assert_refused(Status.USAGE, f'only: .*{fabric}', 'diag',
                       '--fabric', unique(), 'ibstat')

    def test_opensm_stands_by_for_a_higher_ranked_manager(self, boot, diag):
        machine = boot(
            opensm_args=['--smkey', '0'],
            qemu_args=['-device', f'ib-switch,id=far,guid={FAR},managed=on',
                       '-device', 'ib-link,peer=far'])
        eventually(lambda: 'SMINFO_STANDBY' in diag('sminfo', '-D', 0), True)
        assert re.search(f'{FAR:#x},.* SMINFO_MASTER', diag('sminfo'))
        assert_no_errors(machine.opensm)

    def test_opensm_takes_over_from_a_lower_ranked_manager(self, boot, diag):
        machine = boot(
            opensm_args=['--smkey', '0', '--priority', '5'],
            qemu_args=['-device', f'ib-switch,id=far,guid={FAR},managed=on',
                       '-device', 'ib-link,peer=far'])
        eventually(lambda: 'SMINFO_MASTER' in diag('sminfo', '-D', 0), True)
        eventually(lambda: 'priority 5' in diag('sminfo'), True)
        assert 'ERR 2F04' not in machine.opensm.log

    def test_only_fabric_needs_no_name(self, monkeypatch):
        fabrics = {'a': 'socket'}
        monkeypatch.setattr(umad, 'fabrics', fabrics.copy)
        assert umad.find(None) == 'socket'
        fabrics['b'] = 'other'
        with pytest.raises(Error, match='a, b'):
            umad.find(None)
        fabrics.clear()
        with pytest.raises(Error, match='no fabric'):
            umad.find(None)

    def test_missing_packages_are_named(self, folder, boot, monkeypatch):
        monkeypatch.setattr(umad, '_LIBRARIES', folder)
        with pytest.raises(Error, match='libumad2sim0'):
            boot()
        monkeypatch.undo()
        monkeypatch.setattr('shutil.which', lambda *_, **__: None)
        with pytest.raises(Error, match='package opensm'):
            boot()

    def test_opensm_dies_with_the_launcher(self, folder, fabric, cleanup):
        launcher = cleanup.enter_context(subprocess.Popen(
            [EHCA_RUN, '--sm', 'opensm', '--fabric', fabric,
             '--', '-append', ' '.join(IDLE)], stdout=subprocess.DEVNULL,
            env={**os.environ, 'TMPDIR': str(folder)}))
        cleanup.callback(launcher.kill)

        def attached():
            return (f'{fabric}:in'.encode()
                    in Path('/proc/net/unix').read_bytes())

        eventually(attached, True)
        assert len(os.listdir(folder)) == 1
        launcher.kill()
        eventually(attached, False)
        eventually(lambda: os.listdir(folder), [])

    @pytest.mark.parametrize('data, cause', named({
        'syntax': (b'no colon here;\n', 'PARSE ERROR.*carriage returns'),
        'crlf': (b'Default=0x7fff,ipoib: ALL=full;\r\n',
                 'PARSE ERROR.*carriage returns'),
        'empty': (b'', 'finds no partition'),
        'lines_end_in_cr': (b'# comment\rDefault=0x7fff,ipoib: ALL=full;\r',
                            'finds no partition'),
    }))
    def test_bad_partitions(self, folder, boot, data, cause):
        file = folder / 'partitions'
        file.write_bytes(data)
        with pytest.raises(Error, match=cause):
            boot(partitions=file)

    @pytest.mark.parametrize('status, cause, args', named({
        'partitions': (Status.USAGE, 'need --sm opensm',
                       ['--partitions', 'x']),
        'unreadable': (Status.USAGE, 'cannot read',
                       ['--sm', 'opensm', '--partitions', '/']),
        'name': (Status.USAGE, 'cannot name', ['--fabric', 'a,b']),
        'deterministic': (Status.USAGE, 'are not deterministic',
                          ['--sm', 'opensm', '--deterministic']),
    }))
    def test_refused(self, status, cause, args):
        assert_refused(status, cause, *args)

    def test_diag_ends_with_its_fabric(self, boot, fabric, cleanup):
        machine = boot(sm='builtin')
        tool = cleanup.enter_context(subprocess.Popen(
            [EHCA_RUN, 'diag', '--fabric', fabric, 'sh',
             '-c', 'echo; exec sleep 100'],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        tool.stdout.readline()
        machine.close()
        assert b'the fabric ended' in tool.communicate(timeout=60)[1]
        assert tool.returncode == Status.QEMU

    def test_journal_gets_a_switch_process(self, folder):
        journal = folder / 'journal'
        launch('--sm', 'opensm', '--journal', journal)
        assert b'PASSED' in launch('rerun', journal).stdout

    def test_opensm_that_ends_fails_the_run(self, boot):
        with pytest.raises(Error) as raised:
            boot(opensm_args=['--version'])
        assert raised.value.status == Status.OPENSM

    @pytest.mark.parametrize('cause, args', named({
        'no-name': ("'socket' must be", ['-device', 'ib-umad']),
        'taken': ('Address already in use',
                  ['-device', 'ib-umad,socket={}'] * 2),
        'replay': ('cannot be recorded',
                   ['-device', 'ib-umad,socket={}',
                    '-icount', 'shift=3,rr=record,rrfile=log']),
    }))
    def test_device_refuses(self, fabric, folder, cause, args):
        result = launch('-M', 'none', '-display', 'none', '-accel', 'tcg',
                        *(arg.format(fabric) for arg in args),
                        program=paths.QEMU, status=1, cwd=folder)
        assert cause in result.stderr.decode()


def assert_pings(guest):
    eventually(lambda: guest.run('ping -c 1 -W 1 10.77.0.2').status, 0)


class TestDriver:
    def test_ipoib_outlives_opensm(self, kernel, fabric, diag, cleanup):
        cluster = cleanup.enter_context(Cluster(
            Config(kernel=kernel, sm='opensm', fabric=fabric,
                   qemu_args=['-d', 'guest_errors']), 2, switches=2))
        one, two = cluster.guests
        assert_pings(one)
        assert_no_errors(cluster.opensm)

        # The new OpenSM knows no groups, and ARP needs the broadcast group.
        cluster.opensm.stop(kill=True)
        two.qmp('ehca-set-link', port=1, up=False)
        two.qmp('ehca-set-link', port=1, up=True)
        assert one.run('ping -c 1 -W 1 10.77.0.2').status != 0
        cluster.opensm.start()
        for guest in one, two:
            guest.output('ip neigh flush dev ib0')
        assert_pings(one)
        sent, received = cluster.parallel(
            lambda: one.output('tcp-stream send 10.77.0.2 5001 200000'),
            lambda: two.output('tcp-stream receive 5001'))
        assert sent == received
        assert_no_errors(cluster.opensm)
        for guest in one, two:
            assert (guest.qemu_log, guest.warnings) == ('', [])

        if not two.run('grep -qw ehca_process_mad /proc/kallsyms').status:
            lid = two.qmp('query-ehca')[0]['ports'][0]['lid']
            counters = fields(diag('perfquery', lid, 1))
            assert int(counters['PortRcvData']) > 200000 // 4


class TestLoneNode:
    def test_fails_if_opensm_dies(self, newest_kernel, cleanup):
        guest = cleanup.enter_context(
            Guest(Config(kernel=newest_kernel, sm='opensm')))
        assert '1 answered' in guest.output('mad-ping umad0 umad1')
        sysfs, = guest.opensm.folder.glob('sys-*')
        os.kill(int(sysfs.name.removeprefix('sys-')), signal.SIGKILL)
        with pytest.raises(Error, match='OpenSM ended with status -9'):
            guest.run('sleep 50')
