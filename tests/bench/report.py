# SPDX-License-Identifier: GPL-2.0-or-later
"""Show the samples as tables, as ratios against the goals, and as a chart."""

import statistics

from network import STREAM_BYTES
from samples import BULK, HUGE, MIB, SMALL

AT_MOST, AT_LEAST = 'at most', 'at least'
PAGES = 262144

# Each goal is a title, a sample's key, a divisor (another key or a number), a
# direction and a limit.
GOALS = [
    ('perftest, one guest: latency / Soft-RoCE',
     ('driver-one/latency', SMALL), ('rxe-one/latency', SMALL),
     AT_MOST, 1 / 60),
    ('perftest, one guest: message rate / Soft-RoCE',
     ('rxe-one/write', SMALL), ('driver-one/write', SMALL), AT_LEAST, 40),
    ('perftest, two guests: latency / Soft-RoCE',
     ('driver-two/best-latency', SMALL), ('rxe-two/best-latency', SMALL),
     AT_MOST, 0.1),
    ('perftest, two guests: 64 KiB writes / Soft-RoCE',
     ('rxe-two/write', BULK), ('driver-two/write', BULK), AT_LEAST, 30),
    ('one guest: 32 MiB writes / memcpy',
     ('host/memcpy', HUGE), ('one/write', HUGE), AT_LEAST, 0.5),
    ('one guest: 1 MiB writes / memcpy, in cache',
     ('host/memcpy', MIB), ('one/write', MIB), AT_LEAST, 0.5),
    ('two guests: 64 KiB writes / unix socket',
     ('host/socket', BULK), ('two/write', BULK), AT_LEAST, 0.8),
    ('a message among 16384 QPs / among few',
     ('one/many-qps', SMALL), ('one/few-qps', SMALL), AT_MOST, 1.2),
    ('bytes of an idle QP', ('scale/qp-bytes', 9), 1, AT_MOST, 2048),
    ("bytes of a region's page", ('scale/page-bytes', 9), 1, AT_MOST, 8),
    ('percent of a CPU while idle', ('one/idle', 0), 1e7, AT_MOST, 0),
    ('registering 10 GiB / 1 GiB', ('one/registration', 10 * PAGES),
     ('one/registration', PAGES), AT_MOST, 10),
    ('a snapshot of ten times as much',
     ('scale/snapshot', 10), ('scale/snapshot', 1), AT_MOST, 10),
    ('longest wait for the monitor, ms',
     ('scale/monitor', 0), 1e6, AT_MOST, 100),
    *((f'TCP: IPoIB {mode} / spapr-vlan', (f'vlan/{mode}', STREAM_BYTES),
       (f'ipoib/{mode}', STREAM_BYTES), AT_LEAST, 1)
      for mode in ('datagram', 'connected')),
    ('the slowest start / the newest kernel, one CPU',
     ('start/slowest', 0), ('start/newest', 0), AT_MOST, 1.5),
    ("a sweep's trials a second: snapshots / boots",
     ('sweep/boots', 0), ('sweep/snapshots', 0), AT_LEAST, 5),
]

LABELS = {'driver-one': 'eHCA, one guest', 'driver-two': 'eHCA, two guests',
          'rxe-one': 'Soft-RoCE, one guest',
          'rxe-two': 'Soft-RoCE, two guests',
          'one': 'eHCA, one bare-metal guest',
          'two': 'eHCA, two bare-metal guests'}


def mib_per_s(size, ns):
    return size / ns * 1e9 / MIB


def ratios(samples):
    for title, cost, base, sense, goal in GOALS:
        value = verdict = None
        is_unit = not isinstance(base, tuple)
        if cost in samples and (is_unit or base in samples):
            value = samples.median(*cost) / (
                base if is_unit else samples.median(*base))
            verdict = value <= goal if sense == AT_MOST else value >= goal
        yield {'name': title, 'value': value, 'goal': f'{sense} {goal:.3g}',
               'met': verdict}


def rows(samples):
    for (series, size), values in sorted(samples.items()):
        yield {'series': series, 'size': size, 'samples': values,
               'median': statistics.median(values)}


def print_tables(samples):
    print(f"{'series':26} {'size':>9} {'median':>14} {'least':>7} {'most':>7}")
    for row in rows(samples):
        series, size, median = row['series'], row['size'], row['median']
        if series.endswith(('bytes', 'idle', 'monitor', 'warm-up')):
            continue
        moves = any(word in series for word in
                    ('write', 'memcpy', 'socket', 'ipoib', 'vlan'))
        print(f'{series:26} {size:9} {median / 1000:11.2f} us '
              f"{min(row['samples']) / median - 1:+7.0%} "
              f"{max(row['samples']) / median - 1:+7.0%}"
              + (f' {mib_per_s(size, median):9.1f} MiB/s' if moves else ''))
    print()
    for ratio in ratios(samples):
        value = '' if ratio['value'] is None else f"{ratio['value']:.3f}"
        verdict = {None: 'not measured', True: 'met', False: 'MISSED'}
        print(f"{ratio['name']:48} {value:>9}  {ratio['goal']:14} "
              f"{verdict[ratio['met']]}")


def draw(samples, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout='constrained')
    latency, bandwidth = figure.subplots(1, 2)

    def plot(axes, series, label, convert, **style):
        sizes = samples.sizes(series)
        if sizes:
            axes.plot(sizes, [convert(size, samples.median(series, size))
                              for size in sizes], label=label, **style)

    for index, (name, label) in enumerate(LABELS.items()):
        style = {'marker': 'o', 'color': f'C{index}'}
        plot(latency, f'{name}/latency', label, lambda _, ns: ns / 1000,
             **style)
        plot(bandwidth, f'{name}/write', label, mib_per_s, **style)
    plot(bandwidth, 'host/memcpy', 'memcpy', mib_per_s, color='k', ls=':')
    plot(bandwidth, 'host/socket', 'unix socket', mib_per_s, color='k',
         ls='--')
    for axes, title in ((latency, 'RC send, half a round trip (us)'),
                        (bandwidth, 'RDMA write (MiB/s)')):
        axes.set(title=title, xlabel='message size (bytes)', yscale='log')
        axes.set_xscale('log', base=2)
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend(fontsize='small')
    figure.savefig(path)
