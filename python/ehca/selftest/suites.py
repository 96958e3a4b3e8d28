# SPDX-License-Identifier: GPL-2.0-or-later
"""The cases of each card, and what any of them may meet."""

from collections.abc import Sequence
from typing import NamedTuple

from ..hardware import EHCA, IPATH
from . import known
from .case import Case, Defect
from .cases import gather
from .ipath import known as ipath_known


class Suite(NamedTuple):
    """`errors` matches each line in which the driver reports an error."""

    package: str
    defects: Sequence[Defect]
    errors: str
    harmless_errors: str

    def cases(self) -> list[Case]:
        return gather(f'{__package__}.{self.package}')


SUITES = {
    EHCA: Suite('cases', known.DEFECTS, r'.*EHCA_ERR.*', known.DRIVER_ERRORS),
    IPATH: Suite('ipath.cases', (), ipath_known.ERRORS,
                 ipath_known.HARMLESS_ERRORS),
}
