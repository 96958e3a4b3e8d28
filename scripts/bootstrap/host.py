# SPDX-License-Identifier: GPL-2.0-or-later
"""Install the packages that this machine lacks."""

import os
import platform
import shutil
import subprocess

from .common import Failure, say
from .packages import CROSS_COMPILERS

RELEASES = ('bookworm', 'trixie')


def codename() -> str | None:
    """The Debian release that this is, if it is a supported one."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return None
    name = release.get('VERSION_CODENAME')
    return name if release.get('ID') == 'debian' and name in RELEASES else None


def missing(packages: list[str]) -> list[str]:
    listing = subprocess.run(
        ['dpkg-query', '-W', '-f', '${db:Status-Status} ${Package}\n',
         *packages], capture_output=True, text=True, check=False).stdout
    lines = listing.splitlines()
    return [name for name in packages if f'installed {name}' not in lines]


def offered(package: str) -> bool:
    """Whether apt's lists have a package for this machine's architecture."""
    return 'Packages' in subprocess.run(
        ['apt-cache', 'madison', f'{package}:native'], capture_output=True,
        text=True, check=False).stdout


def cross_toolchain() -> list[str]:
    """The first compiler that is installed, or else offered; its headers."""
    names = list(CROSS_COMPILERS)
    absent = missing(names)
    compiler = ([name for name in names if name not in absent]
                or [name for name in names if offered(name)] or names)[0]
    return [compiler, CROSS_COMPILERS[compiler]]


def advice(wanted: list[str]) -> str:
    return f"as root, run:\n  apt-get install {' '.join(wanted)}"


def install(packages: list[str]) -> None:
    """Install these packages and a cross compiler."""
    if not codename():
        compilers = ', or '.join(map(' '.join, CROSS_COMPILERS.items()))
        raise Failure('the build needs Debian 12 or 13, in a container if '
                      'need be, with these packages:\n'
                      f"  {' '.join(packages)}\n  {compilers}")
    wanted = missing(packages + cross_toolchain())
    if not wanted:
        return
    sudo = ['sudo'] if os.geteuid() else []
    if sudo and not shutil.which('sudo'):
        raise Failure(f'packages are missing; {advice(wanted)}')
    say(f"Updating apt's lists, for want of {' '.join(wanted)}")
    apt = [*sudo, 'env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qq']
    # One unreachable third-party source fails the update, but not the install.
    subprocess.run([*apt, 'update'], check=False)
    # A new machine had no lists to choose the compiler by.
    wanted = missing(packages + cross_toolchain())
    say(f"Installing {' '.join(wanted)}")
    if subprocess.run([*apt, 'install', '--no-install-recommends', *wanted],
                      check=False).returncode:
        raise Failure(f'the installation failed; {advice(wanted)}')
