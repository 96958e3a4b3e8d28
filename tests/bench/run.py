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
import report  # noqa: E402
import rxe  # noqa: E402
import sweep  # noqa: E402
from ehca import Kernel, paths  # noqa: E402
from kernels import KERNEL_FOLDER, KERNELS, driver_version  # noqa: E402
from samples import SMALL, Samples  # noqa: E402

# These parts are interleaved, so that a change in the host's load affects them
# all alike.
REPEATED = {'host': model.host, 'one': model.one_guest,
            'two': model.two_guests, 'rxe-one': rxe.one_guest,
            'rxe-two': rxe.two_guests}
PARTS = [*REPEATED, 'scale', 'ipoib', 'sweep']


def say(text):
    print(f'==> {text}', file=sys.stderr, flush=True)


def measure(parts, repeats, ms):
    samples = Samples()
    for repeat in range(1, repeats + 1):
        for name in filter(parts.__contains__, REPEATED):
            say(f'{name}, {repeat} of {repeats}')
            REPEATED[name](samples, ms)
    # For each of eHCA and Soft-RoCE, use the faster of events and polling.
    for name in {'two', 'rxe-two'} & {*parts}:
        samples[f'{name}/best-latency', SMALL] = min(
            samples[f'{name}/latency', SMALL],
            samples[f'{name}-polled/latency', SMALL], key=statistics.median)
    if 'scale' in parts:
        say('scale')
        model.scale(samples, ms)
    if 'ipoib' in parts:
        say('ipoib')
        skip_reason = f'no NAME/vmlinux in {KERNEL_FOLDER}'
        if KERNELS:
            skip_reason = network.measure(
                samples, max(KERNELS, key=driver_version), repeats)
        if skip_reason:
            say(f'ipoib is skipped: {skip_reason}')
    if 'sweep' in parts and KERNELS:
        say('sweep')
        sweep.measure(samples, max(KERNELS, key=lambda kernel: (
            Kernel(kernel).version)), repeats)
    elif 'sweep' in parts:
        say(f'sweep is skipped: no NAME/vmlinux in {KERNEL_FOLDER}')
    return samples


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
    samples = measure(args.parts or PARTS, args.repeats, args.ms)
    report.print_tables(samples)
    folder = paths.BUILD / 'bench'
    folder.mkdir(exist_ok=True)
    (folder / 'results.json').write_text(json.dumps({
        'host': {'machine': platform.machine(), 'cpus': os.cpu_count(),
                 'load-before': load},
        'series': list(report.rows(samples)),
        'ratios': list(report.ratios(samples))}, indent=1))
    report.draw(samples, folder / 'results.png')
    print(f'\nSee {folder}/results.json and results.png')


if __name__ == '__main__':
    main()
