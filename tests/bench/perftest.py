# SPDX-License-Identifier: GPL-2.0-or-later
"""Run the same perftest on the eHCA's real driver and on Soft-RoCE."""

import contextlib
import dataclasses
import math
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from ehca import Config, Guest
from ehca.fabric import network
from model import TIMEOUT, stream
from samples import BULK, MIB, SMALL
from softroce import SoftRoce

SIZES = [SMALL, 4096, BULK, MIB]
RXE_SERVER, RXE_CLIENT = '10.78.0.200', '10.78.0.201'
# The client may try before the server listens.
RETRY = 'for try in 1 2 3 4 5 6 7 8 9; do sleep 0.3; {} && break; done'
TRIES = 3
# The column of the mean in each program's line of results.
COLUMNS = {'ib_send_lat': 5, 'ib_write_bw': 3}
# The eHCA makes this many times the iterations, so that its runs last about
# as long as Soft-RoCE's, and translating the guest's code weighs the same.
EHCA_SCALE = 30


@dataclasses.dataclass
class Pair:
    """The two ends of perftest, which may be one guest."""

    server: Guest
    client: Guest
    address: str
    device: str
    scale: int = 1

    def run(self, command):
        """Run a command on both ends; return the client's output."""
        asking = RETRY.format(f'{command} {self.address}')
        if self.server is self.client:
            return self.server.output(f'{command} >/dev/null & {asking}; wait',
                                      TIMEOUT)
        with ThreadPoolExecutor() as pool:
            served = pool.submit(self.server.output, command, TIMEOUT)
            text = self.client.output(asking, TIMEOUT)
            served.result()
        return text

    def mean(self, program, size, count, *options):
        """The program's mean; retry if it is zero, as happens at times."""
        command = ' '.join([program, self.device, f'-m 4096 -F -s {size}',
                            f'-n {count * self.scale}', *options])
        for _ in range(TRIES):
            text = self.run(command)
            line = re.search(rf'^ *{size} +\d+ .*', text, re.M)
            figure = float(line[0].split()[COLUMNS[program]]) if line else 0
            if 0 < figure < math.inf:
                return figure
            print(f'{program} measured nothing:\n{text}', file=sys.stderr)
        raise RuntimeError(f'{program} measured nothing in {TRIES} tries')

    def latency(self, size, *options):
        """The mean latency in ns; the benchmark guest reports the mean too."""
        count = max(20, min(500, 4 * MIB // size))
        return 1000 * self.mean('ib_send_lat', size, count, *options)

    def write(self, size):
        count = max(20, min(5000, 16 * MIB // size))
        return size / MIB / self.mean('ib_write_bw', size, count, '-N') * 1e9

    def measure(self, samples, name):
        """Between two guests, wait for events; poll at the smallest size."""
        apart = self.server is not self.client
        for size in SIZES:
            samples[f'{name}/latency', size].append(
                self.latency(size, *['-e'] * apart))
            samples[f'{name}/write', size].append(self.write(size))
        if apart:
            samples[f'{name}-polled/latency', SMALL].append(
                self.latency(SMALL))


@contextlib.contextmanager
def rxe_pair(apart):
    with (tempfile.TemporaryDirectory() as folder,
          contextlib.ExitStack() as stack):
        guests = [
            SoftRoce(address=address, socket=f'{folder}/cable',
                     listen=address == RXE_SERVER)
            for address in (RXE_SERVER, RXE_CLIENT)
        ] if apart else [SoftRoce(cpus=2, address=RXE_SERVER)]
        for guest in guests:
            stack.enter_context(guest)
        yield Pair(guests[0], guests[-1], RXE_SERVER, '-d rxe0 -x 1')


def cabled_config(kernel, folder, number, qemu_args=()):
    """Node 1 or 2 of two that are cabled back to back, with IPoIB."""
    return Config(
        kernel=kernel,
        interface=network.Interface(mode='datagram', node=number),
        adapters=[f'ports=1,netdev=cable,guid={number << 8}'],
        qemu_args=[*stream(f'{folder}/cable', number == 1), *qemu_args])


@contextlib.contextmanager
def started_together(configs):
    guests = [Guest(config) for config in configs]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        for guest in guests:
            stack.callback(guest.close)
        list(pool.map(Guest.start, guests))
        yield guests


@contextlib.contextmanager
def ehca_pair(kernel, apart):
    with tempfile.TemporaryDirectory() as folder, started_together(
            [cabled_config(kernel, folder, number) for number in (1, 2)]
            if apart else [Config(kernel=kernel, cpus=2)]) as guests:
        yield Pair(guests[0], guests[-1],
                   network.address(1) if apart else '127.0.0.1', '-d ehca0',
                   EHCA_SCALE)


def measure_rxe(samples, name):
    with rxe_pair(name == 'rxe-two') as pair:
        pair.measure(samples, name)


def measure_driver(samples, name, kernel):
    with ehca_pair(kernel, name == 'driver-two') as pair:
        pair.measure(samples, name)
