# SPDX-License-Identifier: GPL-2.0-or-later
"""The transport on real drivers: ehca-pingpong, and IPoIB's kernel QP."""

import collections
import re

import pytest

from real_driver import FLUSHES_IN_SOFTWARE, TROUBLE, boot_two_cpus, resources
from support import eventually, named

SENDS = 'send-only send-first send-middle send-last'
SENDS_IMM = 'send-only-imm send-first send-middle send-last-imm'
WRITES = 'write-only write-first write-middle write-last'
WRITES_IMM = 'write-only-imm write-first write-middle write-last-imm'
READS = 'read-request read-only read-first read-middle read-last'

# Each test's service, and all the opcodes that it puts on the wire
TRAFFIC = {
    'rc-send': ('rc', f'{SENDS} ack'),
    'rc-send-imm': ('rc', f'{SENDS_IMM} ack'),
    'rc-write': ('rc', f'{WRITES} ack'),
    'rc-write-imm': ('rc', f'{WRITES_IMM} ack'),
    'rc-read': ('rc', READS),
    'rc-fetch-add': ('rc', 'fetch-add atomic-ack'),
    'rc-compare-swap': ('rc', 'compare-swap atomic-ack'),
    'uc-send': ('uc', SENDS),
    'uc-send-imm': ('uc', SENDS_IMM),
    'uc-write': ('uc', f'{WRITES} send-only'),
    'uc-write-imm': ('uc', WRITES_IMM),
    'ud-send': ('ud', 'send-only'),
    'ud-send-imm': ('ud', 'send-only-imm'),
    'ud-send-grh': ('ud', 'send-only'),
    'srq-send': ('rc', f'{SENDS} ack'),
}

REFUSALS = {
    'test': ('rc-', 2, "no test 'rc-'"),
    'option': ('--fast', 2, '--help lists the options'),
    'size': ('--size 4k', 2, "--size takes a number .* not '4k'"),
    'count': ('--count -1', 2, '--count takes a number from 1 '),
    'sges': ('--sges 251', 2, '--sges takes a number from 1 to 250'),
    'port': ('--ports 1,3', 2, "--ports takes a number from 1 to 2, not '3'"),
    'wait': ('--wait long', 2, '--wait takes poll, event or both'),
    'device': ('--device ehca1', 1, "no adapter called 'ehca1'"),
}

# The first version of the driver with each feature.  Distributions put new
# drivers into older kernels too.  Versions 15, 22, 23, 25 and 29 were tried;
# the step at 26 is inferred.
HAS_SRQ, HAS_SRQ_LIMIT = 23, 26


@pytest.fixture
def guest(shared_boot):
    guest = shared_boot(boot_two_cpus)
    if guest.run('test -e /sys/class/infiniband_verbs').status:
        pytest.skip('this kernel has no ib_uverbs')
    return guest


@pytest.fixture
def version(guest):
    """The version that the driver printed when it loaded."""
    return int(guest.expect(r'eHCA Infiniband Device Driver \(\D*(\d+)\)')[1])


@pytest.fixture
def allocated(guest):
    """The adapter's resources before the test."""
    return resources(guest)


@pytest.fixture
def guest_errors(guest):
    """A function that returns the lines that QEMU has logged in this test."""
    start = len(guest.qemu_log)
    return lambda: guest.qemu_log[start:].splitlines()


@pytest.fixture
def assert_clean(guest, allocated, console_start, guest_errors):
    def assert_clean():
        eventually(lambda: resources(guest), allocated)
        assert TROUBLE.findall(guest.console[console_start:]) == []
        assert guest_errors() == []
    return assert_clean


def counters(guest):
    """Packets by port, direction and opcode; all else under 'faults'."""
    counts = collections.Counter()
    for port in guest.qmp('query-ehca-counters'):
        for way in 'sent', 'received':
            for row in port[way]['opcodes']:
                counts[port['port'], way, row['opcode']] = row['packets']
        counts['faults'] += port['resends'] + port['timeouts'] + sum(
            row['count'] for row in port['drops'] + port['sent']['naks'])
    return counts


@pytest.fixture
def pingpong(guest, version):
    def pingpong(test, options='', since=0):
        """Run one test.  Only a driver older than `since` may skip it."""
        result = guest.run(f'ehca-pingpong {options} {test}', 300)
        if result.status == 77 and version < since:
            pytest.skip(re.search('skipped: (.*)', result.stdout)[1])
        assert (result.status, result.stderr) == (0, '')
        assert re.search(rf'(?m)^{test} +ok: ', result.stdout)
        return result.stdout
    return pingpong


@pytest.mark.parametrize('test', TRAFFIC)
def test_traffic(guest, pingpong, assert_clean, test):
    service, operations = TRAFFIC[test]
    before = counters(guest)
    output = pingpong(test, since=HAS_SRQ if 'srq' in test else 0)
    assert re.search(r'1200 messages .* [1-9]\d* ring laps, [1-9]', output)
    used = counters(guest) - before
    assert set(used) == {
        (port, way, f'{service}-{operation}') for port in (1, 2)
        for way in ('sent', 'received') for operation in operations.split()}
    assert_clean()


def test_srq_limit(pingpong, assert_clean):
    pingpong('srq-limit', since=HAS_SRQ_LIMIT)
    assert_clean()


def test_completion_outlives_its_qp(pingpong, assert_clean):
    pingpong('stale-cqe')
    assert_clean()


@pytest.mark.parametrize('service', ['rc', 'uc', 'ud'])
def test_one_port(pingpong, assert_clean, service):
    output = pingpong(f'{service}-send', '--ports 2 --count 20')
    assert re.search('port 2 .* to port 2 ', output)
    assert_clean()


def test_long_message(guest, pingpong, assert_clean):
    before = counters(guest)
    output = pingpong(
        'rc-write', '--size 5000000 --count 1 --sges 7 --wait event')
    assert '2 messages of 5000000 bytes' in output
    mtu = int(re.search(r'MTU (\d+)', output)[1])
    assert ((counters(guest) - before)[1, 'sent', 'rc-write-middle']
            == 5000000 // mtu - 1)
    assert_clean()


@pytest.mark.parametrize(
    'test', ['rc-send', 'rc-read', 'uc-write', 'ud-send', 'srq-send'])
def test_killed(guest, version, allocated, assert_clean, pingpong, test):
    if 'srq' in test and version < HAS_SRQ:
        pytest.skip('this driver has no SRQs')
    before = counters(guest)
    size = 2048 if test == 'ud-send' else 4000000
    pid = int(guest.output(
        f'ehca-pingpong --count 100000 --size {size} {test} '
        '</dev/null >/dev/null 2>&1 & echo $!'))
    try:
        eventually(lambda: (counters(guest) - before).total() > 5000, True)
        assert resources(guest) != allocated
    finally:
        guest.output(f'kill -KILL {pid}')
    assert_clean()
    pingpong(test, '--count 10')


def test_access_error(guest, pingpong, guest_errors, console_start, allocated):
    """ehca-pingpong itself checks the status, the event and the memory."""
    pingpong('access-error', '--wait event')
    error, = guest_errors()
    qp = int(re.search(r'bad-remote-key: remote write .* on QP (\d+)',
                       error)[1])
    handle = guest.expect(
        rf'QP {qp:#x} \(resource=(\w+)\) has errors', console_start)[1]
    guest.expect(rf'(?s)error data begin.* ofs=0000 \w{{16}} '
                 rf'0*{handle}\b.*error data end', console_start)
    assert resources(guest) == allocated


def test_link_down_is_reported(guest, console_start):
    guest.qmp('ehca-set-link', port=2, up=False)
    try:
        guest.expect('port 2 is inactive', console_start)
        result = guest.run('ehca-pingpong')
    finally:
        guest.qmp('ehca-set-link', port=2, up=True)
        guest.expect('port 2 is active', console_start)
    assert result.status == 1
    assert 'port 2 of ehca0 is not active' in result.stderr


@pytest.mark.parametrize('arguments, status, message', named(REFUSALS))
def test_refuses(guest, arguments, status, message):
    result = guest.run(f'ehca-pingpong {arguments}')
    assert (result.status, result.stdout) == (status, '')
    assert re.search(message, result.stderr)


def test_oversize_datagram_is_skipped(guest):
    result = guest.run('ehca-pingpong --size 4097 ud')
    assert result.status == 77
    assert '0 passed, 3 skipped' in result.stdout


def test_kernel_qp_is_flushed(guest, version, assert_clean):
    """When ib0 goes down, IPoIB moves its QP to ERR and awaits its receives.

    The adapter completes none of them.  Drivers from FLUSHES_IN_SOFTWARE on
    do, in generate_flush_cqes.
    """
    parameters = '/sys/module/ib_ipoib/parameters'
    if guest.run(f'echo 1 >{parameters}/debug_level').status:
        pytest.skip('this kernel has no IPoIB with debugging')
    posted = int(guest.output(f'cat {parameters}/recv_queue_size'))
    guest.output('dmesg -c; ifconfig ib0 up')
    assert ('rts', posted) in [(qp['state'], qp['rq-posted'])
                               for qp in guest.qmp('query-ehca-qps')
                               if qp['type'] == 'ud' and 'special' not in qp]
    expected = ('All sends and receives done'
                if version >= FLUSHES_IN_SOFTWARE else
                f'timing out; 0 sends {posted} receives not completed')
    assert expected in guest.output('ifconfig ib0 down; dmesg')
    assert_clean()
