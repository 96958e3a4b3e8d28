# SPDX-License-Identifier: GPL-2.0-or-later
"""Those cases of the eHCA that suit any card."""

import dataclasses

from ...case import Case, Defect, Fields
from ...cases import cm, ipoib, verbs
from ...subject import Subject
from .. import card

# These need neither libibverbs nor a count of the driver's QPs.
_FOR_ANY_DRIVER = ['ipoib/datagram', 'ipoib/connected', 'ipoib/flap']
_FOR_QIB = [
    'cm/rping', 'cm/ucmatose', 'ipoib/multicast', 'ipoib/partitions',
    'ipoib/unload-datagram', 'ipoib/unload-connected', 'verbs/port-events',
    'verbs/field-pingpongs', 'verbs/perftest']

# What the kernel cannot free, it reports again when the driver unloads.
_EARLY_CLEANUP = Defect(
    'CQ freed before a connection', r'^kernel warning: [^\n]* (?:ipoib_'
    r'(?:transport|cm)_dev_cleanup|rdma_restrack_clean)\+')


def _adopted(case: Case) -> Case:
    def config(subject: Subject) -> Fields:
        if case.name in _FOR_QIB:
            card.need_qib(subject)
        return case.config(subject) if callable(case.config) else case.config

    defects = [_EARLY_CLEANUP] if case.name == 'ipoib/unload-connected' else []
    return dataclasses.replace(case, config=config, defects=defects,
                               driver_errors=None, seconds=case.seconds + 5)


CASES = [_adopted(case) for case in (*cm.CASES, *ipoib.CASES, *verbs.CASES)
         if case.name in _FOR_ANY_DRIVER + _FOR_QIB]
