# SPDX-License-Identifier: GPL-2.0-or-later
"""The self-test's unloads of RDS and IPoIB under load, in more rounds."""

import os

import pytest

from ehca import Cluster, Config
from ehca.selftest.cases import ipoib, rds
from kernels import driver_version
from rds import expecting_flush_of_last_lap, rds_run
from real_driver import (FLUSHES_IN_SOFTWARE, LATE_COMPLETION_EVENT, QP_ERROR,
                         as_run, assert_clean)

ROUNDS = int(os.environ.get('EHCA_UNLOADS') or 4)


@pytest.fixture(autouse=True)
def needs_software_flush(kernel):
    if driver_version(kernel) < FLUSHES_IN_SOFTWARE:
        pytest.skip('this driver does not flush in software')


@pytest.mark.parametrize('fragments', [1, 16])
def test_rds(kernel, fragments):
    with (rds_run(kernel) as run, expecting_flush_of_last_lap(
            run.cluster, long_messages=fragments > 1)):
        rds.unload_under_load(fragments * rds.FRAGMENT, run, ROUNDS)
        assert_clean(run.cluster, [LATE_COMPLETION_EVENT])


@pytest.mark.parametrize('mode', ipoib.SERVICES)
def test_ipoib(kernel, mode):
    with as_run(Cluster(Config(kernel=kernel,
                               qemu_args=['-d', 'guest_errors']))) as run:
        ipoib.unload_under_load(mode, run, ROUNDS)
        assert_clean(run.cluster, [LATE_COMPLETION_EVENT,
                                   *[QP_ERROR] * (mode == 'connected')])
