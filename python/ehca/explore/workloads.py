# SPDX-License-Identifier: GPL-2.0-or-later
"""The workloads of a search that has been given none.

Each is short and runs on one node.  One that needs what the kernel lacks just
fails, and reaches no new code.
"""

from ..hardware import EHCA, IPATH
from ..selftest import module

_PINGPONG = 'ehca-pingpong -n 2 -q 4 -g 2 -s 5000 -w event -t 2'
# Every file of sysfs, but for the first entries of the tables
_READ_ALL = ('cd /sys/class/infiniband; cat */* */device/[a-q]* */ports/*/* '
             '*/ports/*/*s/0 */ports/*/*counters/* >/dev/null 2>&1')


def _ipoib(mode: str, then: str) -> str:
    """Both interfaces are one node's, which must take its own packets."""
    return (f'for n in 0 1; do echo {mode} >/sys/class/net/ib$n/mode; '
            'echo 1 >/proc/sys/net/ipv4/conf/ib$n/accept_local; '
            'ip address add 10.0.0.1$n/24 dev ib$n; ip link set ib$n up; '
            f'done; sleep 1; {then}')


def _pair(server: str, client: str) -> str:
    return _ipoib('datagram', f'{server} & sleep 1; {client}')


_PING = 'ping -c 2 -W 1 -s 3000 -I ib0 10.0.0.11'
_NETWORK = [
    _ipoib('datagram', _PING),
    _ipoib('connected', _PING),
    _ipoib('connected', f'{_PING}; echo datagram >/sys/class/net/ib0/mode; '
           'ip link set ib1 down; ip link set ib1 up; sleep 1'),
    _ipoib('datagram', 'join-group ib0 239.1.2.3; '
           'echo 0x8001 >/sys/class/net/ib0/create_child; '
           'ip link set ib0.8001 up; sleep 1; '
           'echo 0x8001 >/sys/class/net/ib0/delete_child'),
    _pair('rping -s -a 10.0.0.11 -C 2', 'rping -c -a 10.0.0.11 -C 2'),
    _pair('udaddy -b 10.0.0.11 -C 2', 'udaddy -s 10.0.0.11 -C 2'),
    _ipoib('datagram', 'mckey -m 239.1.2.3 -b 10.0.0.10 -C 2 -s')]

COMMANDS = {
    EHCA.name: [
        'mad-ping umad0 umad1 3', _READ_ALL,
        *(f'{_PINGPONG} {tests}' for tests in (
            'rc-send rc-read', 'uc-write ud-send-grh', 'srq-send srq-limit',
            'stale-cqe access-error')),
        *(f'verbs-test {test}' for test in (
            'attributes', 'qp-events', 'srq', 'multicast', 'flush',
            'cq-overflow', 'uc-recovery', 'fork', 'bad-qp-response')),
        *_NETWORK],
    IPATH.name: [
        _READ_ALL, 'mad-ping umad0 umad1 3',
        *(f'{_PINGPONG} -D $(ls /sys/class/infiniband | tail -n 1) {tests}'
          for tests in ('rc-send rc-write rc-read rc-fetch-add',
                        'uc-write-imm ud-send-grh srq-send')),
        'wire-test $(ls /sys/class/infiniband) rnr flushes migration',
        'mount -t ipathfs none /mnt; cat /mnt/*/* /mnt/driver* '
        '/sys/kernel/debug/ib_qib/*/* >/dev/null; umount /mnt',
        'smpquery portinfo -D 0; smpquery nodeinfo -D 0,1; perfquery -R',
        *_NETWORK[:2], _NETWORK[4]]}

# Tests of the self-test's module.  Nobody arms the faults that they ask for.
_MODULE_TESTS = (
    'fmrs', 'physical_regions', 'shared_regions', 'reregistration', 'windows',
    'address_handles multicast', 'srqs', 'qp_states', 'modify_port',
    'small_queues low_latency_qps', 'flush_by_verb sqe_recovery')
MODULE_COMMANDS = [
    f'insmod {module.NAME}.ko; cd {module.PARAMETERS}; for test in {tests}; '
    'do echo $test >do; while grep -q ^ask reply; do echo 0 >do; done; done; '
    f'cd; rmmod {module.NAME}' for tests in _MODULE_TESTS]

# Each is the properties of all adapters.  The first is the usual one.
ADAPTERS = {
    EHCA.name: [(), ('model=ehca1',), ('events=latched',), ('ports=1',),
                ('', '')],
    IPATH.name: [('', ''), ('',)]}
PARAMETER_VALUES = ('0', '1', '2', '-1', '100')
