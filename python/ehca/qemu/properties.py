# SPDX-License-Identifier: GPL-2.0-or-later
"""The lists NAME=VALUE,... that QEMU's options take."""

import re
from collections.abc import Mapping


def escape(value: object) -> str:
    """Double the commas in a property's value."""
    return str(value).replace(',', ',,')


def split(properties: str) -> list[str]:
    return re.findall(r'(?:[^,]|,,)+', properties)


def has_property(properties: str, name: str) -> bool:
    return any(part.startswith(f'{name}=') for part in split(properties))


def with_defaults(properties: str, defaults: Mapping[str, object]) -> str:
    """Prepend each default that is not None and not in `properties`."""
    return ','.join(filter(None, [
        *(f'{name}={escape(value)}' for name, value in defaults.items()
          if value is not None and not has_property(properties, name)),
        properties]))
