# SPDX-License-Identifier: GPL-2.0-or-later
"""Two guests of two CPUs each send both ways while their links flap."""

import ctypes
import itertools
import os
import re
import sys
import time
from pathlib import Path

import pytest

from ehca import Cluster, Config
from support import named

SECONDS = int(os.environ.get('EHCA_SOAK_SECONDS') or 15)
STREAM_BYTES = (32 if SECONDS > 60 else 4) << 20
MEMORY_MIB = 256
# IPoIB can need 2 s after a flap.  TCP backs off to a retry every 120 s, so a
# period that divided 120 s could meet every retry.
FLAP_PERIODS = '7300ms', '11300ms'
# The run is cut into windows, each with a flap of both links and some samples.
WINDOWS = 6
SAMPLES = 3
# The growth per window that counts as a leak.  It is not 0, because TCG's
# tables grow with the code that the guest runs.
FLAT_KIB = 64
PR_SET_THP_DISABLE = 41
MAPPING = re.compile(
    r'^\S+ ..(.). .*\nSize: +(\d+)(?s:.*?)\nAnonymous: +(\d+)', re.M)
# Each guest listens, then sends to the other; both print a checksum.  While a
# link is down, ARP can fail a connect.  Nothing else is tried again.
EXCHANGE = '''
    tcp-stream receive 5001 >/tmp/got &
    tries=5
    until tcp-stream send 10.77.0.{peer} 5001 {size} 2>/tmp/error; do
        grep -q connect: /tmp/error && [ $((tries -= 1)) -gt 0 ] ||
            {{ cat /tmp/error >&2; exit 1; }}
    done
    wait $! && cat /tmp/got'''


def heap_kib(guest):
    """Resident anonymous memory, without guest RAM and translated code."""
    thread = guest.qmp('query-cpus-fast')[0]['thread-id']
    maps = Path(f'/proc/{thread}/smaps').read_text()
    return sum(int(held) for runs, size, held in MAPPING.findall(maps)
               if runs != 'x' and int(size) != MEMORY_MIB << 10)


def growth(sizes):
    """The second least rise from one window to the next.

    A leak raises the heap in every window, though one release can hide that.
    The allocator and TCG also raise it, by as much as 2 MiB on a busy host,
    but only now and then.
    """
    return sorted(after - before for before, after
                  in itertools.pairwise(sizes))[1]


@pytest.mark.parametrize('rises, leaks', named({
    'one-step': ([0, 0, 2048, 0, 0], False),
    'two-steps': ([4, 2048, 0, 8, 300], False),
    'three-steps': ([788, 1408, 0, 80, 0], False),
    'leak': ([FLAT_KIB] * 5, True),
    'leak-and-a-release': ([100, 100, -2048, 100, 100], True),
}))
def test_growth_tells_a_leak_from_a_step(rises, leaks):
    sizes = itertools.accumulate(rises, initial=25000)
    assert (growth(sizes) >= FLAT_KIB) == leaks


def exchange(cluster):
    outputs = cluster.parallel(*(
        lambda guest=guest, peer=peer: guest.output(
            EXCHANGE.format(peer=peer, size=STREAM_BYTES), 600)
        for guest, peer in zip(cluster.guests, (2, 1))))
    lines = ''.join(outputs).splitlines()
    assert re.search(rf'^{STREAM_BYTES} bytes, checksum ', lines[0])
    assert lines == lines[:1] * 4


def flaps(cluster):
    return [guest.qmp('query-ehca-faults')[0]['hits']
            for guest in cluster.guests]


def run_window(cluster):
    """Return the size of each emulator after each exchange."""
    samples, before = [], flaps(cluster)
    end = time.monotonic() + SECONDS / WINDOWS
    while (time.monotonic() < end or len(samples) < SAMPLES
           or any(then == now for then, now in zip(before, flaps(cluster)))):
        assert time.monotonic() < end + 1800, 'a link does not flap'
        exchange(cluster)
        samples.append(list(map(heap_kib, cluster.guests)))
    return samples


def test_traffic_with_flaps(newest_kernel, cleanup):
    # The emulators inherit this setting; huge pages would blur their size.
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
    cluster = cleanup.enter_context(Cluster(Config(
        kernel=newest_kernel, cpus=2, memory=MEMORY_MIB, hang_timeout=600)))
    for guest, period in zip(cluster.guests, FLAP_PERIODS):
        guest.arm(f'link=flap,port=1,every={period}')

    windows = [run_window(cluster) for _ in range(WINDOWS)]

    for number, guest in enumerate(cluster.guests):
        # malloc keeps a varying amount of freed memory, so take the minimum.
        sizes = [min(sample[number] for sample in window)
                 for window in windows]
        print(f'{newest_kernel.parent.name} {guest.name}: '
              f'{sum(map(len, windows))} exchanges, '
              f'{flaps(cluster)[number]} flaps, KiB {sizes}', file=sys.stderr)
        assert growth(sizes) < FLAT_KIB
        assert not re.search('Oops|lockup', guest.console)
        assert guest.warnings == []
