# SPDX-License-Identifier: GPL-2.0-or-later
"""Download from Debian 13 through the machine's mirror, into the cache."""

import functools
from pathlib import Path

from . import host
from .common import Failure, run, say, whole

SUITE = 'trixie'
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
    """An apt state of our own, so that the machine's stays as it is."""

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
            'APT::Default-Release': '',
            'APT::Update::Error-Mode': 'any',
            'Acquire::Retries': 3,
        }
        command = ['apt-get', *(f'-o{k}={v}' for k, v in options.items())]
        say("Reading Debian 13's package lists")
        reason = 'apt has no source for Debian itself'
        for mirror in mirrors():
            (state / 'sources.list').write_text(''.join(
                f'{kind} [signed-by={KEYRING}] {mirror} {SUITE} main\n'
                for kind in ('deb', 'deb-src')))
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
            with whole(folder) as partial:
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
            with whole(folder) as partial:
                partial.rmdir()
                # apt has checked it against the archive's signed index.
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
