# SPDX-License-Identifier: GPL-2.0-or-later
"""The self-test's cases.  Each module of this package has a list, CASES."""

import importlib
import pkgutil

from ..case import Case


def all_cases() -> list[Case]:
    """By group, and within a group in the order of its module."""
    found: list[Case] = []
    for module in pkgutil.iter_modules(__path__, f'{__name__}.'):
        found += importlib.import_module(module.name).CASES
    return sorted(found, key=lambda case: case.name.partition('/')[0])
