# SPDX-License-Identifier: GPL-2.0-or-later
"""What any case of the self-test may meet, whatever it is about."""

from .case import Defect

DEFECTS = [
    Defect('Sleep in create_ah', r'BUG: sleeping function.*ehca_create_ah'),
    Defect('Sleep in map_phys_fmr',
           r'BUG: sleeping function.*ehca_map_phys_fmr'),
    Defect('Sleep on an event', r'BUG: sleeping function.*ehca_error_data'),
    Defect('Event of a destroyed CQ', r'Invalid eqe for non-existing cq'),
]

# IPoIB in Linux 2.6.24 asks for an SRQ with 16 SGEs, and does without it.
DRIVER_ERRORS = r'no more than three SGEs supported for SRQ'
