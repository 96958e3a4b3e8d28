# SPDX-License-Identifier: GPL-2.0-or-later
"""The measurements: for each series and size, the costs of one operation."""

import collections
import re
import statistics

KIB, MIB = 1 << 10, 1 << 20
SMALL, BULK, HUGE = 64, 64 * KIB, 32 * MIB
SIZES = [SMALL << 2 * step for step in range(8)]
RESULT = re.compile(r'result (\S+) (\d+) (\d+) (-?\d+)')


class Samples(collections.defaultdict):
    """Lists of samples by (series, size).  Times are in nanoseconds."""

    def __init__(self):
        super().__init__(list)

    def add_results(self, prefix, text):
        """Add the "result NAME SIZE COUNT TOTAL" lines of a program."""
        found = RESULT.findall(text)
        if not found:
            raise RuntimeError(f'{prefix} measured nothing:\n{text}')
        for name, size, count, total in found:
            self[f'{prefix}/{name}', int(size)].append(int(total) / int(count))

    def median(self, series, size):
        return statistics.median(self[series, size])

    def sizes(self, series):
        return sorted(size for name, size in self if name == series)
