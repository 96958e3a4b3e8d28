# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel command line."""

from collections.abc import Collection

from ..config import Config
from ..errors import Error, Status
from . import parameters

# Old ppc64 kernels silently truncate a longer command line.
_SIZE = 512


def build(config: Config, module_names: Collection[str]) -> str:
    """A parameter of anything but these modules is for built-in code."""
    built_in = [f'{module}.{setting}'
                for module, setting in map(parameters.parse, config.params)
                if module not in module_names]
    # After an oops, xmon would wait for a key.
    line = ' '.join(['console=hvc0', 'xmon=off', *built_in, *config.append])
    if len(line.encode(errors='replace')) >= _SIZE:
        raise Error(Status.USAGE, 'the kernel command line must be '
                    f'shorter than {_SIZE} bytes')
    return line
