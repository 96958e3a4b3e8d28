# SPDX-License-Identifier: GPL-2.0-or-later
"""Measure Soft-RoCE with perftest, in one guest and between two."""

import contextlib
import math
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from model import TIMEOUT
from samples import BULK, MIB, SMALL
from softroce import SoftRoce

SIZES = [SMALL, 4096, BULK, MIB]
SERVER, CLIENT = '10.78.0.200', '10.78.0.201'
# The client may try before the server listens.
RETRY = 'for try in 1 2 3 4 5 6 7 8 9; do sleep 0.3; {} && break; done'
TRIES = 3
# The column of the mean in each program's line of results.
COLUMNS = {'ib_send_lat': 5, 'ib_write_bw': 3}


def run_both(server, client, command):
    """Run a perftest command on both ends; return the client's output."""
    asking = RETRY.format(f'{command} {SERVER}')
    if server is client:
        return server.output(f'{command} >/dev/null & {asking}; wait', TIMEOUT)
    with ThreadPoolExecutor() as pool:
        served = pool.submit(server.output, command, TIMEOUT)
        text = client.output(asking, TIMEOUT)
        served.result()
    return text


def perftest(server, client, program, size, count, *options):
    """Return the program's mean; retry if it is zero, as happens at times."""
    command = (f'{program} -d rxe0 -x 1 -m 4096 -F -s {size} -n {count} '
               + ' '.join(options))
    for _ in range(TRIES):
        text = run_both(server, client, command)
        line = re.search(rf'^ *{size} +\d+ .*', text, re.M)
        figure = float(line[0].split()[COLUMNS[program]]) if line else 0
        if 0 < figure < math.inf:
            return figure
        print(f'{program} measured nothing:\n{text}', file=sys.stderr)
    raise RuntimeError(f'{program} measured nothing in {TRIES} tries')


def latency(server, client, size, *options):
    """The mean latency in ns; the benchmark guest reports the mean too."""
    count = max(20, min(500, 4 * MIB // size))
    return 1000 * perftest(server, client, 'ib_send_lat', size, count,
                           *options)


def write(server, client, size):
    count = max(20, min(5000, 16 * MIB // size))
    mib_per_s = perftest(server, client, 'ib_write_bw', size, count, '-N')
    return size / MIB / mib_per_s * 1e9


def measure(samples, name, server, client, waiting):
    for size in SIZES:
        samples[f'{name}/latency', size].append(
            latency(server, client, size, *waiting))
        samples[f'{name}/write', size].append(write(server, client, size))


def one_guest(samples, _ms):
    with SoftRoce(cpus=2, address=SERVER) as guest:
        measure(samples, 'rxe-one', guest, guest, [])


def two_guests(samples, _ms):
    with (tempfile.TemporaryDirectory() as folder,
          contextlib.ExitStack() as stack):
        server, client = (
            stack.enter_context(SoftRoce(
                address=address, socket=f'{folder}/cable',
                listen=address == SERVER)) for address in (SERVER, CLIENT))
        measure(samples, 'rxe-two', server, client, ['-e'])
        samples['rxe-two-polled/latency', SMALL].append(
            latency(server, client, SMALL))
