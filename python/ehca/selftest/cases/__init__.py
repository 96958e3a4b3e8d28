# SPDX-License-Identifier: GPL-2.0-or-later
"""The eHCA's cases.  Each module of this package has a list, CASES."""

import importlib
import pkgutil

from ..case import Case


def gather(package: str) -> list[Case]:
    """By group, and within a group in the order of its module."""
    found: list[Case] = []
    for module in pkgutil.iter_modules(
            importlib.import_module(package).__path__, f'{package}.'):
        found += importlib.import_module(module.name).CASES
    return sorted(found, key=lambda case: case.name.partition('/')[0])


def all_cases() -> list[Case]:
    return gather(__name__)
