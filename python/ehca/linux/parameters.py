# SPDX-License-Identifier: GPL-2.0-or-later
"""Parse and check module parameters, as Linux ignores an unknown one."""

import re
from collections.abc import Iterable, Mapping

from ..errors import Error, Status
from ..kernel import Kernel
from .module import Module, canonical

# The kernel handles these for any module.
_GENERIC = {'dyndbg', 'ddebug', 'async_probe'}


def parse(text: str, driver: str) -> tuple[str, str]:
    """Split [MODULE.]NAME=VALUE into the module and NAME=VALUE."""
    match = re.fullmatch(r'(?:([\w-]+)\.)?([\w-]+=[^\s"#\\]+)', text, re.ASCII)
    if not match:
        raise Error(Status.USAGE, f'module parameter {text!r} is not of the '
                    'form [MODULE.]NAME=VALUE')
    return canonical(match[1] or driver), match[2]


def parse_all(texts: Iterable[str], driver: str) -> list[tuple[str, str]]:
    return [parse(text, driver) for text in texts]


def _built_in(kernel: Kernel, module: str) -> set[str]:
    """A parameter of built-in code has its name as MODULE.NAME in the image.

    So have a source file and a function's copy; the pattern leaves them out.
    """
    names = re.finditer(re.escape(module.encode()) + rb'\.([\w-]{3,})=?\0',
                        kernel.data)
    return {canonical(name[1].decode()) for name in names
            if not kernel.data[name.start() - 1:name.start()].isalnum()}


def check(texts: Iterable[str], kernel: Kernel, driver: str,
          modules: Mapping[str, Module]) -> None:
    """Raise unless each parameter is of one of these modules or built in."""
    for text in texts:
        module, setting = parse(text, driver)
        known = (modules[module].parameters if module in modules
                 else _built_in(kernel, module))
        if not (known or module in modules):
            valid = sorted(name for name, each in modules.items()
                           if each.parameters)
            raise Error(Status.USAGE, f'module parameter {text!r}: {module} '
                        'is neither built in nor a module of this kernel; '
                        f"these have parameters: {', '.join(valid) or 'none'}")
        name = setting.partition('=')[0]
        if canonical(name) not in known | _GENERIC:
            raise Error(Status.USAGE, f'{module} has no parameter {name!r}; '
                        f"it has {', '.join(sorted(known)) or 'none'}")
