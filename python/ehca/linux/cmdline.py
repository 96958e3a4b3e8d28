# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel command line."""

from ..config import Config
from ..errors import Error, Status
from ..hardware import Platform
from . import parameters
from .modules import Selection


def build(config: Config, platform: Platform, selection: Selection) -> str:
    """A parameter of anything but the chosen modules is for built-in code."""
    built_in = [f'{module}.{setting}' for module, setting
                in parameters.parse_all(config.params, selection.driver)
                if module not in selection.modules]
    line = ' '.join([*platform.kernel_arguments, *built_in, *config.append])
    if len(line.encode(errors='replace')) >= platform.command_line_size:
        raise Error(Status.USAGE, 'the kernel command line must be '
                    f'shorter than {platform.command_line_size} bytes')
    return line
