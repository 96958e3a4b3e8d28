# SPDX-License-Identifier: GPL-2.0-or-later
"""The toy kernel and driver of tests/planted, for the tests that use them."""

import sys

from support import CHECKOUT

sys.path.append(str(CHECKOUT / 'tests/planted'))
from bugs import (BUGGY, BUGS, CLEAN, LIFE_CYCLE, WORKLOADS,  # noqa: E402
                  Symptom)

__all__ = ['BUGGY', 'BUGS', 'CLEAN', 'LIFE_CYCLE', 'WORKLOADS', 'Symptom']
