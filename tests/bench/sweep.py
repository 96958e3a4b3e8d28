# SPDX-License-Identifier: GPL-2.0-or-later
"""A whole sweep from snapshots, and with a boot for each trial, in turns."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from ehca import paths

WAYS = {'snapshots': [], 'boots': ['--no-snapshots']}


def time_trial(kernel, options):
    """The launcher's whole time, for each of its trials."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, 'sweep.json')
        start = time.monotonic_ns()
        run = subprocess.run(
            [paths.BUILD / 'ehca-run', 'sweep', '--kernel', kernel, '--json',
             results, *options], capture_output=True, text=True, check=False)
        took = time.monotonic_ns() - start
        if run.returncode not in (0, 1):
            raise RuntimeError(f'the sweep has failed:\n{run.stderr}')
        return took / len(json.loads(results.read_text())['trials'])


def measure(samples, kernel, repeats):
    for _ in range(repeats):
        for name, options in WAYS.items():
            samples[f'sweep/{name}', 0].append(time_trial(kernel, options))
