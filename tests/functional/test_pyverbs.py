# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's own tests on the InfiniPath, with Debian's kernel."""

import collections

import pytest

from ehca import Cluster, Config
from ehca.selftest.ipath.cases import pyverbs
from ehca.selftest.subject import Subject


@pytest.fixture(scope='module')
def tests(tmp_path_factory):
    subject = Subject(Config(card='ipath'), tmp_path_factory.mktemp('pyverbs'))
    with Cluster(Config(card='ipath', strict=True, **pyverbs.config(subject)),
                 1) as cluster:
        return pyverbs.parse(
            cluster.guests[0].output('pyverbs-test qib0', 1000))


def with_outcome(tests, outcome):
    return {test.name: test.text for test in tests if test.outcome == outcome}


def test_enough_pass(tests):
    assert len(with_outcome(tests, 'passed')) >= pyverbs.LEAST_PASSED


def test_no_other_fails(tests):
    failed = with_outcome(tests, 'failed')
    assert {name: failed[name]
            for name in failed.keys() - set(pyverbs.OWN_MULTICAST)} == {}


@pytest.mark.xfail(reason=pyverbs.NO_LOOPBACK.name, strict=True,
                   raises=AssertionError)
@pytest.mark.parametrize('name', pyverbs.OWN_MULTICAST)
def test_multicast_to_the_own_port(tests, name):
    outcome = {test.name: test.outcome for test in tests}[name]
    assert outcome == 'passed'


def test_those_that_are_skipped(tests):
    if reasons := collections.Counter(with_outcome(tests, 'skipped').values()):
        pytest.skip(f'{reasons.total()} of {len(tests)}: ' + '; '.join(
            f'{reason} ({count})' for reason, count in reasons.most_common()))
