# SPDX-License-Identifier: GPL-2.0-or-later
"""An example of a driver test: pytest --ehca-kernel vmlinux test_ring.py"""

import pytest

from ehca import Guest


@pytest.mark.ehca(load_modules=False)
def test_early_success_is_an_error(guest: Guest) -> None:
    guest.arm('hcall=H_REGISTER_RPAGES,type=qp,status=H_SUCCESS,count=1')
    guest.output('load-modules')
    assert "Couldn't initialize squeue" in guest.console
