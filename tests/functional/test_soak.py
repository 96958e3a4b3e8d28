# SPDX-License-Identifier: GPL-2.0-or-later
"""Two guests of two CPUs each send both ways while their links flap."""

import ctypes
import os
import re
import sys
import time
from pathlib import Path

from ehca import Cluster, Config
from kernels import driver_version

SECONDS = int(os.environ.get('EHCA_SOAK_SECONDS') or 15)
STREAM_BYTES = (32 if SECONDS > 60 else 4) << 20
MEMORY_MIB = 256
# TCG's tables grow with the code that the guest runs.
FLAT_KIB = 1024
PR_SET_THP_DISABLE = 41
MAPPING = re.compile(
    r'^\S+ ..(.). .*\nSize: +(\d+)(?s:.*?)\nAnonymous: +(\d+)', re.M)
# Each guest listens, then sends to the other; both print a checksum.
EXCHANGE = ('tcp-stream receive 5001 >/tmp/got & '
            'until tcp-stream send 10.77.0.{peer} 5001 {size}; do :; done; '
            'wait $! && cat /tmp/got')


def heap_kib(guest):
    """Resident anonymous memory, without guest RAM and translated code."""
    thread = guest.qmp('query-cpus-fast')[0]['thread-id']
    maps = Path(f'/proc/{thread}/smaps').read_text()
    return sum(int(held) for runs, size, held in MAPPING.findall(maps)
               if runs != 'x' and int(size) != MEMORY_MIB << 10)


def exchange(cluster, victim):
    # IPoIB needs seconds to join again, and TCP backs off meanwhile.  At a
    # fixed rate, the flaps could meet every one of its retries.
    fault = victim.arm('link=flap,port=1,after=100ms')
    outputs = cluster.parallel(*(
        lambda guest=guest, peer=peer: guest.output(
            EXCHANGE.format(peer=peer, size=STREAM_BYTES), 600)
        for guest, peer in zip(cluster.guests, (2, 1))))
    lines = ''.join(outputs).splitlines()
    assert re.search(rf'^{STREAM_BYTES} bytes, checksum ', lines[0])
    assert lines == lines[:1] * 4
    assert victim.qmp('query-ehca-faults')[0]['hits'] == 1
    victim.qmp('ehca-remove-fault', id=fault)


def test_traffic_with_flaps(kernels, cleanup):
    # The emulators inherit this setting; huge pages would blur their size.
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
    kernel = max(kernels, key=driver_version)
    cluster = cleanup.enter_context(Cluster(Config(
        kernel=kernel, cpus=2, memory=MEMORY_MIB, hang_timeout=600)))

    samples, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end or len(samples) < 3:
        exchange(cluster, cluster.guests[len(samples) % 2])
        samples.append(list(map(heap_kib, cluster.guests)))

    third = len(samples) // 3
    for guest, sizes in zip(cluster.guests, zip(*samples)):
        early, late = min(sizes[third:2 * third]), min(sizes[-third:])
        print(f'{kernel.parent.name} {guest.name}: {len(sizes)} exchanges '
              f'and flaps, from {early} to {late} KiB', file=sys.stderr)
        assert late - early < FLAT_KIB
        assert not re.search('Oops|lockup', guest.console)
        assert guest.warnings == []
