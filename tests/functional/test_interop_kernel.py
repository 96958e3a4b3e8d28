# SPDX-License-Identifier: GPL-2.0-or-later
"""The real ib_ehca on node 1 against an InfiniPath's driver on node 2.

That is Debian's ib_qib, and then the same kernel's own driver on pSeries.
"""

import copy
import re

import pytest

from ehca import Cluster, Config, Error
from ehca.fabric.network import EHCA_CONNECTED_MTU, address
from ehca.selftest import peers, upper
from ehca.selftest.cases.cm import need_abi
from ehca.selftest.cases.ipoib import SERVICES, stream, use_mode
from kernels import driver_version, infinipath_driver
from real_driver import as_run, assert_clean, skipping

EHCA, QIB = 1, 2
STREAM_BYTES = (2 << 20) + 1
ITERATIONS = 50

# Each with its messages' size, and the opcodes that carry them.  With -R,
# perftest would set an option of rdma_cm that no kernel with ib_ehca has.
PERFTESTS = {
    **{f'{verb}_{kind}': (size, f'rc-{verb}')
       for verb in ('send', 'write', 'read')
       for kind, size in (('lat', 2), ('bw', 65536))},
    'send_bw -c UC': (65536, 'uc-send'),
    'send_lat -c UD': (1024, 'ud-send'),
    'read_bw -b': (65536, 'rc-read'),
    'write_bw -b -q 2': (65536, 'rc-write'),
    'atomic_bw': (8, 'rc-fetch-add'),
    'atomic_lat -A CMP_AND_SWAP': (8, 'rc-compare-swap'),
}

# In these tests the server's QP stays in RTR, and has to send responses.
SERVED_IN_RTR = ('read_bw', 'atomic_bw')

# docs/defects.rst, Sleep on an event: qp_event_callback asks for error data
# even when a QP in RTR only reports its first packet.
RHEL_5_0 = 15
NO_ERROR_DATA = re.compile(
    r'EHCA_ERR:(ehca_hcall_7arg_7ret opcode=1b4 ret=f+d3 |'
    r'ehca_error_data No error data)')

each_server = pytest.mark.parametrize('server', [EHCA, QIB],
                                      ids=['ehca-serves', 'ipath-serves'])


def boot(kernel, **options):
    return as_run(Cluster(Config(kernel=kernel, cards={QIB: 'ipath'},
                                 check='log', hang_timeout=300, **options)))


def boot_with_stock(kernel):
    return boot(kernel, kernels={QIB: 'stock'})


def boot_with_own(kernel):
    """test_defect_of_merged_pages shows why ib_qib needs iommu=novmerge."""
    merges = infinipath_driver(kernel) == 'ib_qib'
    return boot(kernel, append=['iommu=novmerge'] * merges)


@pytest.fixture(scope='module', params=['stock', 'pseries'])
def peer(request):
    return request.param


@pytest.fixture
def run(request, shared_boot, kernel, peer):
    if peer == 'pseries' and not infinipath_driver(kernel):
        pytest.skip('the kernel has no driver for the InfiniPath')
    run = shared_boot(boot_with_stock if peer == 'stock' else boot_with_own)
    yield run
    if not request.node.get_closest_marker('xfail'):
        assert_clean(run.cluster,
                     [NO_ERROR_DATA] * (driver_version(kernel) == RHEL_5_0))
    assert run.guests[QIB - 1].findings() == []


def on_the_cable(run, opcode, ways=('sent', 'received')):
    return sum(upper.traffic(run.guest, way, opcode) for way in ways)


def exchange(run, server, command, client):
    """Run a server on that node, and its client on the other."""
    if server != EHCA:
        run = copy.copy(run)
        run.guests = run.guests[::-1]
    return peers.exchange(run, *(text.format(server=address(server))
                                 for text in (command, client)))


@each_server
def test_rping(run, server):
    with skipping():
        run.subject.need_modules('rdma_ucm')
        need_abi(run)
    before = [on_the_cable(run, f'rc-{verb}')
              for verb in ('read', 'write')]
    options = '-a {server} -C 20 -S 60000 -V'
    _, output = exchange(
        run, server, f'rping -s {options}',
        f'rping -c -v {options} >/tmp/pings && cut -c-40 /tmp/pings')
    assert re.findall(r'ping data: rdma-ping-(\d+): ', output) == [
        str(number) for number in range(20)]
    for verb, then in zip(('read', 'write'), before):
        assert on_the_cable(run, f'rc-{verb}') - then > 20 * 59000


@each_server
@pytest.mark.parametrize('test', PERFTESTS)
def test_perftest(request, kernel, peer, run, test, server):
    if (peer == 'pseries' and infinipath_driver(kernel) == 'ib_ipath'
            and server == QIB and test in SERVED_IN_RTR):
        request.applymarker(pytest.mark.xfail(
            strict=True, raises=Error, reason='docs/defects.rst: Read in RTR'))
    size, opcode = PERFTESTS[test]
    command = f'ib_{test} -F -n {ITERATIONS}'
    if 'atomic' not in test:
        command += f' -s {size}'
    before = on_the_cable(run, opcode)
    _, output = exchange(run, server, command, command + ' {server}')
    assert re.search(rf'(?m)^ {size} +\d+ +\d', output), output
    assert on_the_cable(run, opcode) - before >= ITERATIONS * size


@pytest.mark.parametrize('mode', SERVICES)
@each_server
def test_ipoib(run, mode, server):
    client, way = upper.other(server), 'received' if server == EHCA else 'sent'
    with skipping():
        use_mode(run, mode)
    for size in 0, 2016, 2017, 60000:
        assert ' 3 packets received' in run.sh(
            f'ping -c 3 -A -w 60 -s {size} {address(server)}', client)
    before = on_the_cable(run, SERVICES[mode], [way])
    stream(run, client, STREAM_BYTES)
    assert (on_the_cable(run, SERVICES[mode], [way]) - before
            > STREAM_BYTES)


def test_pingpong_on_the_card(run):
    """ehca-pingpong finds the InfiniPath, and skips its eHCA-only queries."""
    output = run.sh('ehca-pingpong -n 3 rc-send', QIB)
    assert re.match(r'(qib|ipath)0: \d+K pages', output), output
    assert ' ok: ' in output and 'laps' not in output


def test_defect_of_the_offered_mtu(shared_boot):
    """IPoIB offers 64K, whatever its receive buffers hold."""
    run = shared_boot(boot_with_stock)
    with skipping():
        use_mode(run, 'connected')
    if not run.guest.run('ip link set ib0 mtu 65520').status:
        pytest.skip("this kernel's buffers hold 64K")
    run.sh('ip link set ib0 mtu 65520', QIB)
    run.sh(f'ping -c 1 -w 60 -s {EHCA_CONNECTED_MTU - 28} {address(EHCA)}',
           QIB)
    with run.logs('EHCA_ERR:print_error_data QP'):
        run.refused(f'ping -c 1 -W 1 -s 60000 {address(EHCA)}', QIB)
    assert re.search('bad-wqe: .*local-length error', run.guest.qemu_log)


def test_ib_ipath_answers_its_own_kind_only_in_rts(kernel):
    """The control for SERVED_IN_RTR, with no eHCA.  -b moves both to RTS."""
    if infinipath_driver(kernel) != 'ib_ipath':
        pytest.skip('the kernel has no ib_ipath')
    command = f'ib_read_bw -F -n {ITERATIONS} -u 16'
    with as_run(Cluster(Config(kernel=kernel, card='ipath',
                               hang_timeout=300))) as run:
        peers.exchange(run, f'{command} -b', command + ' -b {server}')
        with pytest.raises(Error, match='Failed status 12'):
            peers.exchange(run, command, command + ' {server}')


def test_defect_of_merged_pages(kernel):
    """The other tests are the control: they turn the IOMMU's merging off."""
    if infinipath_driver(kernel) != 'ib_qib':
        pytest.skip('the kernel has no ib_qib')
    command = 'ib_write_bw -F -n 5 -s 65536'
    with pytest.raises(Error, match=r'kernel BUG at .*/qib_verbs\.c'):
        with boot(kernel) as run:
            peers.exchange(run, command, command + ' {server}')
