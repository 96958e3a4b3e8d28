# SPDX-License-Identifier: GPL-2.0-or-later
"""Download from Debian 13 through the machine's mirror, into the cache."""

import functools
import re
from pathlib import Path

from . import host
from .common import Failure, run, say, atomic_folder

SUITE = 'trixie'
OLDER_SUITE = 'bookworm'
KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg'


def mirrors() -> list[str]:
    """The machine's apt sources that may be a mirror of Debian."""
    listing = run(['apt-get', 'indextargets', '--no-release-info', '--format',
                   '$(RELEASE) $(COMPONENT) $(REPO_URI)'])
    suites = (host.codename(), 'stable', 'oldstable')
    rows = [line.split() for line in listing.splitlines()]
    return list(dict.fromkeys(
        row[2] for row in rows
        if len(row) == 3 and row[0] in suites and row[1] == 'main'))


class Archive:
    """Downloads with a private apt state, and leaves the machine's alone."""

    lists = [('deb', SUITE), ('deb-src', SUITE)]
    options: dict[str, object] = {}

    def __init__(self, cache: Path) -> None:
        self.cache = cache

    @functools.cached_property
    def apt(self) -> list[str]:
        state = self.cache / 'apt'
        (state / 'lists/partial').mkdir(parents=True, exist_ok=True)
        options = {
            'Dir::Etc::SourceList': state / 'sources.list',
            'Dir::Etc::SourceParts': '/dev/null',
            'Dir::Etc::Preferences': '/dev/null',
            'Dir::Etc::PreferencesParts': '/dev/null',
            'Dir::State::Lists': state / 'lists',
            'Dir::State::Status': '/dev/null',
            'Dir::Cache': state,
            # Containers turn this off, and each query then takes seconds.
            'Dir::Cache::pkgcache': 'pkgcache.bin',
            'APT::Default-Release': '',
            'APT::Update::Error-Mode': 'any',
            'Acquire::Retries': 3,
            **self.options,
        }
        command = ['apt-get', *(f'-o{k}={v}' for k, v in options.items())]
        say("Reading Debian's package lists")
        reason = 'apt has no source for Debian itself'
        for mirror in mirrors():
            (state / 'sources.list').write_text(''.join(
                f'{kind} [signed-by={KEYRING}] {mirror} {suite} main\n'
                for kind, suite in self.lists))
            try:
                run([*command, 'update'])
                return command
            except Failure as failure:
                reason = str(failure)
        raise Failure(f'cannot reach Debian 13: {reason}')

    def download(self, name: str, *action: str) -> Path:
        folder = self.cache / 'downloads' / name
        if not folder.exists():
            apt = self.apt
            say(f'Downloading {name}')
            with atomic_folder(folder) as partial:
                run([*apt, *action, name], cwd=partial)
        return folder

    def source(self, name: str) -> Path:
        """A folder with the files of a source package."""
        return self.download(name, 'source', '--download-only',
                             '--only-source')

    def unpack_source(self, name: str) -> None:
        folder = self.cache / 'sources' / name
        if not folder.exists():
            dsc = next(self.source(name).glob('*.dsc'))
            with atomic_folder(folder) as partial:
                partial.rmdir()
                # apt has checked the .dsc against the archive's signed index.
                run(['dpkg-source', '--no-check', '--no-copy', '-x', dsc,
                     partial])

    def unpack_binary(self, name: str) -> None:
        """Merge a binary package into the cache's tools folder."""
        tools = self.cache / 'tools'
        stamp = tools / f'.{name}'
        if not stamp.exists():
            deb = next(self.download(name, 'download').glob('*.deb'))
            run(['dpkg-deb', '-x', deb, tools])
            stamp.touch()


class HostArchive(Archive):
    """Packages that run on this machine, but are not to be installed."""

    def __init__(self, cache: Path) -> None:
        release = host.codename() or SUITE
        super().__init__(cache / release)
        self.lists = [('deb', release)]


class GuestArchive(Archive):
    """Packages for a guest of that architecture, merged into a root folder.

    After a point release, a mirror may list a file that it does not have yet.
    The next older version then takes its place.
    """

    lists = [('deb', SUITE), ('deb', OLDER_SUITE)]

    def __init__(self, cache: Path, architecture: str) -> None:
        super().__init__(cache / architecture)
        self.architecture, self.root = architecture, self.cache / 'root'
        self.options = {'APT::Architecture': architecture,
                        'APT::Architectures': architecture}

    def _query(self, pattern: str, *arguments: str) -> list[str]:
        return re.findall(pattern,
                          run(['apt-cache', *self.apt[1:], *arguments]), re.M)

    def _choices(self, name: str) -> list[str]:
        """The arguments of apt-get download to try, the best first."""
        if not re.match('linux-image-[a-z]', name):
            return [f'{name}={version}' for version in self._query(
                r'^ *\S+ \| *(\S+) \|', 'madison', name)]
        # The name is a metapackage's; each kernel package has its version in
        # its own name.
        current = self._query(r'Depends: (linux-image-\S+)', 'depends', name)
        flavour = name.removeprefix('linux-image-')
        others = self._query(rf'^linux-image-\S+\+deb\d+-{flavour}$',
                             'pkgnames', 'linux-image-')
        others.sort(key=lambda other: [*map(int, re.findall(r'\d+', other))],
                    reverse=True)
        return list(dict.fromkeys(current + others))

    def unpack_binary(self, name: str) -> None:
        self.unpack_into(self.root, name)

    def unpack_into(self, root: Path, name: str) -> None:
        stamp = root / f'.{name}'
        if stamp.exists():
            return
        reason = 'Debian does not list it'
        for choice in self._choices(name):
            try:
                folder = self.download(choice, 'download')
            except Failure as failure:
                say(f'The mirror did not deliver {choice}')
                reason = str(failure)
                continue
            run(['dpkg-deb', '-x', next(folder.glob('*.deb')), root])
            stamp.touch()
            return
        raise Failure(f'cannot get {name} for {self.architecture}: {reason}')
