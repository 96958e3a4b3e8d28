# SPDX-License-Identifier: GPL-2.0-or-later
"""Measure the model, Soft-RoCE and the host in one run; see docs/speed.rst."""

import argparse
import json
import os
import platform
import statistics
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path += [str(CHECKOUT / 'python'), str(CHECKOUT / 'tests/functional')]

import model  # noqa: E402
import network  # noqa: E402
import perftest  # noqa: E402
import report  # noqa: E402
import start  # noqa: E402
import sweep  # noqa: E402
from ehca import Kernel, paths  # noqa: E402
from kernels import KERNEL_FOLDER, KERNELS  # noqa: E402
from samples import SMALL, Samples  # noqa: E402

BARE_METAL = {'host': model.host, 'one': model.one_guest,
              'two': model.two_guests}
# These parts are interleaved, so that a change in the host's load affects them
# all alike.
REPEATED = [*BARE_METAL, 'driver-one', 'rxe-one', 'driver-two', 'rxe-two']
PARTS = [*REPEATED, 'scale', 'ipoib', 'start', 'sweep']
NEED_KERNEL = ['driver-one', 'driver-two', 'ipoib', 'start', 'sweep']


def say(text):
    print(f'==> {text}', file=sys.stderr, flush=True)


def measure_repeated(samples, name, kernel, ms):
    if name in BARE_METAL:
        BARE_METAL[name](samples, ms)
    elif name in NEED_KERNEL:
        perftest.measure_driver(samples, name, kernel)
    else:
        perftest.measure_rxe(samples, name)


def measure(parts, kernel, repeats, ms):
    """Return the samples, and for each part that was skipped, the reason."""
    samples = Samples()
    skipped = {name: f'no NAME/vmlinux in {KERNEL_FOLDER}'
               for name in parts if name in NEED_KERNEL and not kernel}
    parts = {*parts} - {*skipped}
    for repeat in range(1, repeats + 1):
        for name in filter(parts.__contains__, REPEATED):
            say(f'{name}, {repeat} of {repeats}')
            measure_repeated(samples, name, kernel, ms)
    # For each stack, use the faster of events and polling.
    for name in {'two', 'driver-two', 'rxe-two'} & parts:
        samples[f'{name}/best-latency', SMALL] = min(
            samples[f'{name}/latency', SMALL],
            samples[f'{name}-polled/latency', SMALL], key=statistics.median)
    if 'scale' in parts:
        say('scale')
        model.scale(samples, ms)
    if 'ipoib' in parts:
        say('ipoib')
        if reason := network.measure(samples, kernel, repeats):
            skipped['ipoib'] = reason
    if 'start' in parts:
        say('start')
        start.measure(samples, kernel, KERNELS, repeats)
    if 'sweep' in parts:
        say('sweep')
        sweep.measure(samples, kernel, repeats)
    return samples, skipped


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('parts', nargs='*', metavar='PART',
                        help=f"default: {' '.join(PARTS)}")
    parser.add_argument('--repeats', type=int, default=3)
    parser.add_argument('--ms', type=int, default=200,
                        help='how long each size is measured')
    args = parser.parse_args()
    for part in set(args.parts) - set(PARTS):
        parser.error(f"no part {part!r}; there are {', '.join(PARTS)}")
    if args.repeats < 1 or not 1 <= args.ms <= 60000:
        parser.error('--repeats must be positive, and --ms from 1 to 60000')

    load = os.getloadavg()[0]
    kernel = max(KERNELS, key=lambda path: Kernel(path).version, default=None)
    samples, skipped = measure(args.parts or PARTS, kernel, args.repeats,
                               args.ms)
    report.print_tables(samples)
    for name, reason in skipped.items():
        print(f'The part {name} was not measured: {reason}')
    folder = paths.BUILD / 'bench'
    folder.mkdir(exist_ok=True)
    (folder / 'results.json').write_text(json.dumps({
        'host': {'machine': platform.machine(), 'cpus': os.cpu_count(),
                 'load-before': load},
        'kernel': kernel and Kernel(kernel).release, 'skipped': skipped,
        'series': list(report.rows(samples)),
        'ratios': list(report.ratios(samples))}, indent=1))
    report.draw(samples, folder / 'results.png')
    print(f'\nSee {folder}/results.json and results.png')


if __name__ == '__main__':
    main()
