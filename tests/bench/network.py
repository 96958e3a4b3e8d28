# SPDX-License-Identifier: GPL-2.0-or-later
"""TCP between two Linux guests, over IPoIB and over spapr-vlan."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from model import stream
from perftest import cabled_config, started_together
from samples import MIB

STREAM_BYTES = 64 * MIB
# The MTU of both networks is at most this: with 64K pages, IPoIB's limit is a
# little above ibmveth's.
VLAN_MTU = 65000


def time_stream(guests, address):
    sender, receiver = guests
    sender.output(f'until ping -c 1 -W 1 {address}; do :; done', 60)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(receiver.output, 'tcp-stream receive 5001', 600)
        time.sleep(0.3)
        start = time.monotonic_ns()
        sent = sender.output(
            f'tcp-stream send {address} 5001 {STREAM_BYTES}', 600)
        took = time.monotonic_ns() - start
    if sent != received.result():
        raise RuntimeError(f'sent {sent}, but received {received.result()}')
    return took


def measure(samples, kernel, repeats):
    """Join two guests by both networks; return any reason to skip."""
    def config(number):
        vlan = [word.replace('id=cable', 'id=vlan')
                for word in stream(f'{folder}/vlan', number == 1)]
        return cabled_config(kernel, folder, number, [
            *vlan, '-device',
            f'spapr-vlan,netdev=vlan,mac=52:54:00:00:00:0{number}'])

    with (tempfile.TemporaryDirectory() as folder,
          started_together(map(config, (1, 2))) as guests):
        if guests[0].run('ip link show eth0').status:
            return 'the kernel has no ibmveth'
        for mode in 'datagram', 'connected':
            for number, guest in enumerate(guests, 1):
                guest.output(
                    f'echo mode={mode} >>/etc/ipoib && start-ipoib && '
                    'ip link set eth0 down && ip address flush dev eth0 && '
                    # ibmveth's pools of large buffers are off by default.
                    'for pool in /sys/class/net/eth0/device/pool*/active; '
                    'do echo 1 >$pool; done; '
                    'mtu=$(cat /sys/class/net/ib0/mtu); '
                    f'[ $mtu -le {VLAN_MTU} ] || mtu={VLAN_MTU}; '
                    'ip link set ib0 mtu $mtu && ip link set eth0 mtu $mtu && '
                    f'ip address add 10.78.0.{number}/24 dev eth0 && '
                    'ip link set eth0 up')
            for _ in range(repeats):
                for name, net in ('ipoib', 77), ('vlan', 78):
                    samples[f'{name}/{mode}', STREAM_BYTES].append(
                        time_stream(guests, f'10.{net}.0.2'))
    return None
