# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's own tests, as Debian's python3-pyverbs has them."""

import collections
import json
import re
from typing import NamedTuple

from ....linux import image
from ...case import Case, Defect, Fields, Run
from ...subject import Subject
from .. import card
from ..known import is_6_12

# With rdma-core 56.1 on Linux 6.12
LEAST_PASSED = 63
# In these, a port must receive what it has sent to a group.
OWN_MULTICAST = [f'tests.test_rdmacm.CMTestCase.test_rdmacm_async{kind}'
                 '_multicast_traffic' for kind in ('', '_ex')]
NO_LOOPBACK = Defect('No multicast to the own port',
                     f"^(?:{'|'.join(OWN_MULTICAST)}): ", is_6_12)
_LIBRARIES = 'usr/lib/x86_64-linux-gnu'
# The tests import the modules for these vendors, and want ip's JSON.
_FROM_THE_ROOT = {
    'usr/local/bin/ip': 'usr/bin/ip',
    **{f'{_LIBRARIES}/{name}': f'{_LIBRARIES}/{name}'
       for name in ('libm.so.6', 'libz.so.1', 'libefa.so.1', 'libmlx5.so.1')}}


class Test(NamedTuple):
    """`outcome` is passed, skipped or failed, and `text` says why."""

    name: str
    outcome: str
    text: str


def config(subject: Subject) -> Fields:
    card.need_qib(subject)
    root = image.layer('root')
    return {'overlays': [image.layer('pyverbs')], 'memory': 1024,
            'files': {name: (root / source).resolve()
                      for name, source in _FROM_THE_ROOT.items()}}


def parse(output: str) -> list[Test]:
    """The results in the output of pyverbs-test."""
    return [Test(*json.loads(text))
            for text in re.findall(r'(?m)^RESULT (.*)', output)]


def _all(run: Run) -> None:
    tests = parse(run.sh(f'pyverbs-test {card.device(run)}'))
    run.failures += [f'{name}: {text}' for name, outcome, text in tests
                     if outcome == 'failed']
    counts = collections.Counter(test.outcome for test in tests)
    run.detail = ', '.join(f'{count} {outcome}'
                           for outcome, count in sorted(counts.items()))
    run.check(counts['passed'] >= LEAST_PASSED, f'only {run.detail}')


CASES = [
    Case(name='pyverbs/all', summary="rdma-core's tests for any adapter",
         run=_all, config=config, ipoib='datagram', seconds=60, timeout=1200,
         defects=[NO_LOOPBACK]),
]
