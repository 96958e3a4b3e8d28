# SPDX-License-Identifier: GPL-2.0-or-later
"""A short search of Debian's ib_qib."""

import json
import subprocess

from support import EHCA_RUN


def test_search_reaches_new_code(folder):
    """No finding is required, as those of 8 trials vary with the kernel."""
    run = subprocess.run(
        [EHCA_RUN, 'explore', '--card', 'ipath', '-e', 'ibv_devinfo', '-j1',
         '--trials', '8', '--corpus', folder / 'c', '--json', folder / 'j'],
        capture_output=True, timeout=1000, check=False)
    assert run.returncode in (0, 1), run.stderr
    results = json.loads((folder / 'j').read_text())
    coverage = results['coverage']
    assert (results['driver'], coverage['unit']) == ('ib_qib', 'bytes')
    # The first point is the start, and the second the run with no fault.
    assert len(coverage['over-time']) > 2 and results['trials'] >= 8
    assert all(each['repeated'] for each in results['findings'])
