# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's IPoIB between two guests; see docs/guest.rst."""

import functools
import re

from ...fabric.network import address
from .. import upper
from ..case import Case, Defect, Fields, Run
from ..subject import Subject
from ..upper import DETACHED, NODES, await_peer, other

# The transport service of each mode
SERVICES = {'datagram': 'ud', 'connected': 'rc'}
_STREAM_BYTES = (4 << 20) + 1
_SHORT_STREAM_BYTES = 300_001
_PKEYS = 0x8001, 0x8002
_GROUPS = '239.1.2.3', '239.1.2.4', '239.200.0.1'
# ipoib_ib_dev_stop turns polling off, and ipoib_cm_tx_destroy then waits 5 s
# for the completions of a connection that has failed.
_UNPOLLED_SENDS = re.compile(r'timing out; \d+ sends not completed')

_PKEY_STRIDE = Defect(
    'P_Key stride', r"^the driver's P_Key table is \['0xffff', '0x0000', ",
    lambda _: True)


def _needs(subject: Subject) -> Fields:
    subject.need_modules('ib_ipoib')
    return {}


def _needs_partitions(subject: Subject) -> Fields:
    return {**_needs(subject), 'pkeys': _PKEYS}


def _needs_software_flush(subject: Subject) -> Fields:
    subject.need(subject.driver >= 26 or not subject.card.has_resources,
                 'this driver does not flush in software')
    return _needs(subject)


def use_mode(run: Run, mode: str) -> None:
    """Only a running kernel tells whether it has connected mode."""
    for guest in run.guests:
        result = guest.run(f'echo mode={mode} >>/etc/ipoib; start-ipoib',
                           run.timeout)
        run.subject.need('no connected mode' not in result.stderr,
                         result.stderr.strip())
        run.check(not result.status, result.stderr.strip())
    await_peer(run)


def stream(run: Run, node: int, size: int, peer: str = '') -> None:
    peer = peer or address(other(node))
    sent, received = run.cluster.parallel(
        lambda: run.sh(f'tcp-stream send {peer} 5001 {size}', node),
        lambda: run.sh('tcp-stream receive 5001', other(node)))
    run.check(sent.startswith(f'{size} bytes, '), f'the sender says {sent!r}')
    run.equal('what has arrived', received, sent)


def _ping(run: Run, node: int, target: str, size: int) -> None:
    run.check(' 3 packets received' in run.sh(
        f'ping -c 3 -A -w 60 -s {size} {target}', node),
        f'pings of {size} bytes to {target} were lost')


def _data(mode: str, run: Run) -> None:
    use_mode(run, mode)
    for node in NODES:
        for size in 0, 2016, 2017, 60000:
            _ping(run, node, address(other(node)), size)
        stream(run, node, _STREAM_BYTES)
        upper.check_traffic(run, node, SERVICES[mode], _STREAM_BYTES)


def _multicast(run: Run) -> None:
    def attached() -> int:
        return upper.held(run, 2, 'mcast-attach')

    def answered(group: str) -> bool:
        reply = run.guest.run(f'ping -c 1 -W 1 -s 1400 {group}', run.timeout)
        return f'1408 bytes from {address(2)}:' in reply.stdout

    for node in NODES:
        # IPv6 would join groups of its own at any time.
        run.sh('sysctl -w net.ipv6.conf.ib0.disable_ipv6=1; '
               'ip route add 224.0.0.0/4 dev ib0', node)
    run.sh('sysctl -w net.ipv4.icmp_echo_ignore_broadcasts=0', 2)
    # The all-hosts group and the broadcast group are joined from the start.
    for group in '224.0.0.1', '10.77.0.255':
        run.eventually(f'whether {group} answers',
                       functools.partial(answered, group), True)
    idle = attached()
    run.sh(f"join-group ib0 {' '.join(_GROUPS)}", 2)
    run.eventually('the number of attachments', attached, idle + len(_GROUPS))
    for group in _GROUPS:
        run.eventually(f'whether {group} answers',
                       functools.partial(answered, group), True)
        _ping(run, 1, group, 20000)
    run.sh(upper.end('join-group'), 2)
    run.eventually('the number of attachments', attached, idle)
    run.check(not answered(_GROUPS[0]), 'a group answers after the leave')


def _flap(run: Run) -> None:
    def carrier() -> str:
        return run.sh('cat /sys/class/net/ib0/carrier', 2).strip()

    for mode in SERVICES:
        if mode == 'connected' and not run.sh(
                'cat /sys/class/net/ib0/address').startswith('8'):
            continue
        use_mode(run, mode)
        stream(run, 1, _SHORT_STREAM_BYTES)
        run.set_link(False, 2)
        run.refused(f'ping -c 1 -W 1 {address(2)}')
        run.eventually("ib0's carrier", carrier, '0')
        run.set_link(True, 2)
        run.eventually("ib0's carrier", carrier, '1')
        await_peer(run)
        for node in NODES:
            stream(run, node, _SHORT_STREAM_BYTES)


def unload_under_load(mode: str, run: Run, rounds: int = 2) -> None:
    """The nodes take turns to unload IPoIB while TCP flows both ways."""
    run.sh('rmmod ib_ipoib')
    idle = upper.held(run, 1, 'qp')
    run.sh('modprobe ib_ipoib')
    use_mode(run, mode)
    for port, node in enumerate(upper.turns(rounds), 5100):
        for each in NODES:
            run.sh(f'tcp-stream receive {port} {DETACHED} tcp-stream send '
                   f'{address(other(each))} {port} {1 << 50} {DETACHED}', each)
        upper.await_load(run, node, SERVICES[mode])
        run.sh('rmmod ib_ipoib', node)
        run.equal('the number of QPs', upper.held(run, node, 'qp'), idle)
        for each in NODES:
            run.sh(upper.end('tcp-stream'), each)
        # The new interface has another QP number in its address.
        run.sh('ip neigh flush dev ib0', other(node))
        run.sh('modprobe ib_ipoib && start-ipoib', node)
        await_peer(run)
    stream(run, 1, _SHORT_STREAM_BYTES)
    for guest in run.guests:
        # Any other timeout of IPoIB's means that a flush has not come.
        run.equal("IPoIB's timeouts", re.findall(
            'timing out.*', _UNPOLLED_SENDS.sub('', guest.console)), [])


def _partitions(run: Run) -> None:
    def carrier(node: int, pkey: int) -> str:
        return run.sh(f'cat /sys/class/net/ib0.{pkey:x}/carrier', node).strip()

    absent = max(_PKEYS) + 1
    for node in NODES:
        for pkey in absent, *_PKEYS:
            run.sh(f'echo {pkey:#x} >/sys/class/net/ib0/create_child && '
                   f'ip address add 10.78.{pkey & 255}.{node}/24 dev '
                   f'ib0.{pkey:x} && ip link set ib0.{pkey:x} up', node)
    # Without this check, the case would wait in vain for a carrier.
    table = run.sh('cd /sys/class/infiniband/*/ports/1/pkeys; cat 0 1 2')
    run.equal("the driver's P_Key table", table.split(),
              [hex(pkey) for pkey in (0xffff, *_PKEYS)])
    for pkey in _PKEYS:
        for node in NODES:
            run.eventually(f'the carrier of ib0.{pkey:x}',
                           functools.partial(carrier, node, pkey), '1')
        peer = f'10.78.{pkey & 255}.2'
        await_peer(run, 1, peer)
        stream(run, 1, _SHORT_STREAM_BYTES, peer)
    run.refused(f'ping -c 1 -W 1 10.78.{absent & 255}.2')
    for node in NODES:
        run.sh(f'echo {_PKEYS[0]:#x} >/sys/class/net/ib0/delete_child', node)
    stream(run, 1, _SHORT_STREAM_BYTES)


_case = functools.partial(Case, nodes=2, ipoib='datagram', config=_needs)

CASES = [
    *(_case(name=f'ipoib/{mode}', run=functools.partial(_data, mode),
            summary=f'pings and TCP streams in {mode} mode', seconds=10,
            driver_errors=upper.QP_ERROR if mode == 'connected' else None)
      for mode in SERVICES),
    _case(name='ipoib/multicast', run=_multicast, seconds=10,
          summary='groups are joined, carry datagrams, and are left'),
    _case(name='ipoib/flap', run=_flap, driver_errors=upper.QP_ERROR,
          summary='both modes recover from a pulled cable', seconds=15),
    *(_case(name=f'ipoib/unload-{mode}', config=_needs_software_flush,
            run=functools.partial(unload_under_load, mode), seconds=20,
            summary=f'IPoIB is unloaded under load, in {mode} mode',
            driver_errors=upper.QP_ERROR if mode == 'connected' else None)
      for mode in SERVICES),
    _case(name='ipoib/partitions', run=_partitions, config=_needs_partitions,
          summary='child interfaces carry data in two more partitions',
          # IPoIB stops the QP of the child that has never found its P_Key.
          driver_errors='Invalid qp transition new_state=6 cur_state=0',
          defects=[_PKEY_STRIDE]),
]
