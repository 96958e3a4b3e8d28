# SPDX-License-Identifier: GPL-2.0-or-later
"""What can be tested of the upper layers' tools and cases with no kernel."""

import re
import socket
import struct
import subprocess
import zlib

import pytest

from ehca import Config, Error, Status
from ehca.selftest.cases import all_cases
from support import CHECKOUT, assert_refused, launch, named

GUEST = CHECKOUT / 'guest/linux'
HANDLE = '0100010000000000ab'
RPCBIND, MOUNT = 100000, 100005
LAST_FRAGMENT = 1 << 31


@pytest.fixture(scope='module')
def programs(tmp_path_factory):
    """The guest's programs, built for the host."""
    folder = tmp_path_factory.mktemp('programs')
    for name in 'nfs-mountd', 'join-group', 'random-bytes':
        subprocess.run(['cc', '-Wall', '-Werror', '-o', folder / name,
                        GUEST / f'programs/{name}.c'], check=True)
    return folder


def words(*values):
    return struct.pack(f'>{len(values)}I', *values)


def call(connection, program, version, procedure):
    """Return what follows the header of an accepted reply."""
    body = words(77, 0, 2, program, version, procedure, 0, 0, 0, 0)
    connection.sendall(words(LAST_FRAGMENT | len(body)) + body)
    mark, = struct.unpack('>I', connection.recv(4, socket.MSG_WAITALL))
    with connection.makefile('rb') as file:
        reply = file.read(mark ^ LAST_FRAGMENT)
    assert reply[:20] == words(77, 1, 0, 0, 0)
    return reply[20:]


class TestMountd:
    @pytest.fixture
    def connect(self, programs, cleanup):
        server = cleanup.enter_context(subprocess.Popen(
            [programs / 'nfs-mountd', '127.0.0.1', '0', HANDLE],
            stdout=subprocess.PIPE))
        cleanup.callback(server.kill)
        port = int(server.stdout.read())
        return lambda: cleanup.enter_context(
            socket.create_connection(('127.0.0.1', port), 60))

    @pytest.mark.parametrize('procedure, reply', named({
        'null': ((MOUNT, 3, 0), words(0)),
        'mount': ((MOUNT, 3, 1), words(0, 0, 9) + bytes.fromhex(HANDLE)
                  + bytes(3) + words(1, 1)),
        'unmount': ((MOUNT, 3, 3), words(0)),
        'exports': ((MOUNT, 3, 5), words(3)),
        'old-mount': ((MOUNT, 1, 1), words(2, 3, 3)),
        'set': ((RPCBIND, 4, 1), words(0, 1)),
        'unset': ((RPCBIND, 2, 2), words(0, 1)),
        'get-port': ((RPCBIND, 2, 3), words(3)),
        'nfs': ((100003, 3, 0), words(1)),
    }))
    def test_replies(self, connect, procedure, reply):
        connection = connect()
        assert [call(connection, *procedure) for _ in range(2)] == [reply] * 2

    @pytest.mark.parametrize('mark', named({
        'short': LAST_FRAGMENT | 20, 'long': LAST_FRAGMENT | 2052,
        'fragment': 40}))
    def test_bad_record_ends_only_its_connection(self, connect, mark):
        idle, bad = connect(), connect()
        bad.sendall(words(mark))
        assert bad.recv(1) == b''
        assert call(idle, MOUNT, 3, 0) == words(0)


@pytest.mark.parametrize('cause, command', named({
    'no-handle': ('usage', 'nfs-mountd 127.0.0.1 0'),
    'odd-handle': ('not a file handle', 'nfs-mountd 127.0.0.1 0 abc'),
    'long-handle': ('not a file handle', f"nfs-mountd 127.0.0.1 0 {0:0130}"),
    'port': ('not a number', 'nfs-mountd 127.0.0.1 65536 00'),
    'address': ('not an IPv4 address', 'nfs-mountd here 0 00'),
    'no-seed': ('usage', 'random-bytes 1'),
    'seed': ('not a number', 'random-bytes 1 0'),
    'no-group': ('usage', 'join-group lo'),
    'interface': ('no interface', 'join-group no/such 239.1.1.1'),
    'unicast': ('not an IPv4 multicast', 'join-group lo 127.0.0.1'),
}))
def test_program_refuses(programs, cause, command):
    name, *args = command.split()
    result = launch(*args, program=programs / name, status=2)
    assert cause in result.stderr.decode()


@pytest.mark.parametrize('command', [
    'nfs-rdma', 'nfs-rdma serve /mnt', 'nfs-rdma stop now',
    'nfs-rdma mount 127.0.0.1', 'nfs-rdma mount 127.0.0.1 /mnt fast',
    'srp-disk', 'srp-disk serve', 'srp-disk attach',
    'srp-disk serve 127.0.0.1 0', 'srp-disk serve 127.0.0.1 1G'])
def test_script_refuses(command):
    name, *args = command.split()
    result = launch(*args, program=GUEST / 'root/sbin' / name, status=2)
    assert result.stderr.decode().startswith(f'usage: {name} ')


def test_random_bytes(programs):
    def generate(count, seed):
        return launch(str(count), str(seed),
                      program=programs / 'random-bytes').stdout

    data = generate(200_001, 1)
    assert len(zlib.compress(data)) > len(data) == 200_001
    assert generate(70_003, 1) == data[:70_003] != generate(70_003, 2)
    # A block that lands in the wrong place must change a file's hash.
    sectors = [data[at:at + 512] for at in range(0, len(data), 512)]
    assert len(set(sectors)) == len(sectors)


REFUSED_FMR = 'EHCA_ERR:ehca_alloc_fmr bad input values: mr_access_flags=6'


@pytest.mark.parametrize('case, known, new', named({
    'stride': ('ipoib/partitions', *(
        f"the driver's P_Key table is ['0xffff', '{second}', '0x0000'], not"
        for second in ('0x0000', '0x8001'))),
    'rights': ('nfs/fmr', REFUSED_FMR, REFUSED_FMR + '0'),
    'oops': ('nfs/default', *(f'{REFUSED_FMR}\nNIP [d0] .{function}+0x50'
                              for function in ('rpcrdma_buffer_destroy',
                                               'ehca_poll_cq'))),
    'left': ('rds/rdma', 'node1: left: 6488 memory, 5 mr',
             'node1: left: 1 cq, 6488 memory, 5 mr'),
    'leak': ('rds/rdma', *(f'leak: MR 14\nallocated at\n  {function}+0x4'
                           for function in ('ehca_map_phys_fmr',
                                            'ehca_get_dma_mr'))),
    'warning': ('srp/data', *(
        f'WARNING: at core.c\nNIP [c0] .{function}+0xa0\n.srpt_compl_thread'
        for function in ('__might_sleep', 'ehca_poll_cq'))),
}))
def test_known_defect_hides_no_other(case, known, new):
    defects, = (each.defects for each in all_cases() if each.name == case)
    assert [any(defect.explains(report) for defect in defects)
            for report in (known, new)] == [True, False]


class TestPartitions:
    TABLE_SET = re.compile(r'(?m)^(?:(\w+): )?.*takes Set\(P_KeyTable\)')

    def tables_set(self, *args):
        """The name of the node at each port that is given P_Keys."""
        result = launch(*args, '--', '-trace', 'ib_smp')
        assert b'PASSED' in result.stdout
        return sorted(self.TABLE_SET.findall(result.stderr.decode()))

    def test_lone_node(self):
        assert self.tables_set() == []
        # The switch's port 0, and the adapter's two
        assert len(self.tables_set('--pkey', '0x8001')) == 3

    def test_nodes_get_them_from_the_first_switch(self):
        assert self.tables_set('--nodes', '2', '--switches', '2',
                               '--pkey', '0x1') == ['node1', 'node2']

    def test_journal_keeps_them(self, folder):
        launch('--pkey', '0x8001', '--journal', folder / 'journal')
        result = launch('rerun', folder / 'journal', '--', '-trace', 'ib_smp')
        assert len(self.TABLE_SET.findall(result.stderr.decode())) == 3

    @pytest.mark.parametrize('cause, args', named({
        'text': ('not a P_Key', '--pkey blue'),
        'empty': ('not a P_Key', '--pkey 0x8000'),
        'default': ('already has', '--pkey 0xffff'),
        'twice': ('already has', '--pkey 0x1 --pkey 0x8001'),
        'many': ('up to 15', ' '.join(f'--pkey {n:#x}' for n in range(1, 17))),
        'opensm': ('OpenSM takes --partitions', '--pkey 0x1 --sm opensm'),
    }))
    def test_refused(self, cause, args):
        assert_refused(Status.USAGE, cause, *args.split())

    @pytest.mark.parametrize('pkeys', ['0x8001', ['0x8001'], [-1], [1 << 16]])
    def test_config_refuses(self, pkeys):
        with pytest.raises(Error, match='list of numbers|not a P_Key'):
            Config(pkeys=pkeys)
