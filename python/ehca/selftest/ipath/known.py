# SPDX-License-Identifier: GPL-2.0-or-later
"""The errors of the InfiniPath's drivers, and the defects of several cases."""

from ..case import Defect
from ..subject import Subject

# qib_dev_err() and ipath_dev_err() name the unit, and other messages do not.
ERRORS = (r'(?m)^.*\bib_(?:qib|ipath)(?: \S+: (?:qib\d+|infinipath\d+|)|): .*'
          r'|^.*\bseq_file: buggy .*')
# rdmavt's notes come in the same form, and no emulator stores at 1 GiB/s.
HARMLESS_ERRORS = ('Reserving QPNs from|Registration with rdmavt|'
                   'Performance problem: bandwidth|WC PAT unavailable')


def is_6_12(subject: Subject) -> bool:
    """Whether this is the release in which the defects were seen."""
    return subject.version[:2] == (6, 12)


NO_NAK = Defect(
    'No fatal NAK', "a refused request ends with 'transport retry",
    is_6_12)
LONG_DATAGRAM = Defect(
    'Long datagram', "immediate: the payload's length is 0x4 |"
    "^the datagrams for '(?:udaddy|mckey -S 100)", is_6_12)
