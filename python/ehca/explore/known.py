# SPDX-License-Identifier: GPL-2.0-or-later
"""Which findings the manual knows, under their names in docs/defects.rst."""

import re
from typing import NamedTuple

from .corpus import Finding


class Known(NamedTuple):
    """`key` matches a finding's whole key.

    `detail` is searched in its command, its title and its report.
    """

    name: str
    key: str
    detail: str = ''


DEFECTS = [
    Known('Sleep in create_ah', 'warning in ehca_create_ah', 'sleeping'),
]


def name_of(finding: Finding) -> str | None:
    text = '\n'.join([*finding.command, finding.title, *finding.report])
    return next((each.name for each in DEFECTS
                 if re.fullmatch(each.key, finding.key)
                 and re.search(each.detail, text, re.DOTALL)), None)
