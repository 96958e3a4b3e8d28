# SPDX-License-Identifier: GPL-2.0-or-later
"""What any case of the eHCA may meet, whatever it is about."""

from .case import Defect

DEFECTS = [
    Defect('Sleep in create_ah', r'BUG: sleeping function.*ehca_create_ah'),
    Defect('Sleep in map_phys_fmr',
           r'BUG: sleeping function.*ehca_map_phys_fmr'),
    # For a harmless event, RHEL 5.0 also finds no error data.  Only it names
    # the adapter by its location.
    Defect('Sleep on an event', r'BUG: sleeping function.*ehca_error_data|'
           r'ehca_hcall_7arg_7ret opcode=1b4 ret=f+d3 |'
           r'^ehca 0000\.\S+ PU\w+ EHCA_ERR:ehca_error_data No error data'),
    Defect('Event of a destroyed CQ', r'Invalid eqe for non-existing cq'),
]

# IPoIB in Linux 2.6.24 asks for an SRQ with 16 SGEs, and does without it.
DRIVER_ERRORS = r'no more than three SGEs supported for SRQ'
