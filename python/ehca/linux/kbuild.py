# SPDX-License-Identifier: GPL-2.0-or-later
"""Build an external module against a kernel's build tree."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from .. import files, host
from ..errors import Error, Status
from ..findings import printable

# A kernel's makefiles pass a module's folder through make and the shell as is.
_PLAIN_PATH = re.compile(r'[\w/.+@-]+')
_CAUSE = re.compile(r'(?i)\berror\b|\*\*\*|not found|no such file|undefined')
_SHOWN_LINES = 6


def is_tree(folder: Path) -> bool:
    return os.path.isfile(folder / 'Makefile')


def find_tree(kernel: Path, module_folder: Path | None = None) -> Path | None:
    """The build tree of a kernel's image, if it is in one of the usual places.

    They are `build` beside the image or among its installed modules, and the
    image's own folder.
    """
    places = [kernel.parent / 'build']
    if module_folder:
        places.append(module_folder / 'build')
    if os.path.isfile(kernel.parent / 'Module.symvers'):
        places.append(kernel.parent)
    return next((place for place in places if is_tree(place)), None)


def command(tree: Path, folder: Path) -> list[str]:
    """Builds the external module in a folder."""
    return ['make', '-s', '-C', str(tree), f'M={folder}', 'ARCH=powerpc',
            'modules']


def environment() -> dict[str, str]:
    return {'CROSS_COMPILE': 'powerpc64-linux-gnu-'} | host.make_environment()


def _causes(output: str) -> list[str]:
    lines = printable(output).splitlines()
    return (list(filter(_CAUSE.search, lines))[:_SHOWN_LINES]
            or lines[-_SHOWN_LINES:])


def build(tree: Path, source: Path, folder: Path, name: str) -> Path:
    """Build NAME.ko from a copy of `source` in `folder`, and return it."""
    def error(cause: str, *details: str) -> Error:
        return Error(Status.BAD_MODULES, '\n'.join([
            f'{name}.ko does not build against {tree}: {cause}', *details]))

    if not _PLAIN_PATH.fullmatch(str(folder)):
        raise error(f"a kernel's makefiles cannot work in {str(folder)!r}; "
                    'set TMPDIR to a path of letters and digits')
    try:
        shutil.copytree(source, folder, dirs_exist_ok=True)
        result = subprocess.run(
            host.with_parent_death_signal(command(tree, folder), 'TERM'),
            env=environment(), stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            errors='replace', check=False)
    except OSError as failure:
        raise error(files.cause(failure)) from failure
    product = folder / f'{name}.ko'
    if result.returncode or not product.is_file():
        raise error(*_causes(result.stdout) or ['make has made nothing'],
                    'for all of the output, run this in a copy of '
                    f'{source}: {shlex.join(command(tree, Path("DIR")))}'
                    .replace('M=DIR', 'M=$PWD'))
    return product
