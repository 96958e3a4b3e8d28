# SPDX-License-Identifier: GPL-2.0-or-later
"""Install the packages that this machine lacks."""

import os
import platform
import shutil
import subprocess

from .common import Failure, say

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


def install(packages: list[str]) -> None:
    if not codename():
        raise Failure('the build needs Debian 12 or 13, in a container if '
                      'need be, with these packages:\n  ' + ' '.join(packages))
    wanted = missing(packages)
    if not wanted:
        return
    names = ' '.join(wanted)
    advice = f'as root, run:\n  apt-get install {names}'
    sudo = ['sudo'] if os.geteuid() else []
    if sudo and not shutil.which('sudo'):
        raise Failure(f'packages are missing; {advice}')
    say(f'Installing {names}')
    apt = [*sudo, 'env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qq']
    # One unreachable third-party source fails the update, but not the install.
    subprocess.run([*apt, 'update'], check=False)
    if subprocess.run([*apt, 'install', '--no-install-recommends', *wanted],
                      check=False).returncode:
        raise Failure(f'the installation failed; {advice}')
