# SPDX-License-Identifier: GPL-2.0-or-later
"""patches/ is a series for git am, and each patch names its test."""

import email
import os
import re
import shutil
import subprocess

import pytest

from ehca import paths
from support import CHECKOUT

PATCHES = sorted(CHECKOUT.glob('patches/*.patch'))

# Whatever the user's settings, and even inside one of git's hooks
GIT_ENVIRONMENT = {
    'PATH': os.environ['PATH'], 'GIT_CONFIG_NOSYSTEM': '1',
    'GIT_AUTHOR_NAME': 'test', 'GIT_COMMITTER_NAME': 'test',
    'EMAIL': 'test@example.org',
}


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True,
                          check=True, **options).stdout


def files_in(tree):
    return {file.relative_to(tree): file.read_bytes()
            for file in tree.rglob('*')
            if file.is_file() and '.git' not in file.relative_to(tree).parts}


@pytest.fixture
def pristine(tmp_path):
    """The files that the series changes, from QEMU's tarball."""
    cache = (paths.BUILD / 'qemu').resolve().parents[1]
    tarball = next(cache.glob('downloads/qemu/*.orig.tar.xz'), None)
    if not tarball:
        pytest.skip("QEMU's tarball is not in the cache")
    names = {name for patch in PATCHES for name
             in re.findall(r'(?m)^--- a/(.*)', patch.read_text())}
    tree = tmp_path / 'pristine'
    tree.mkdir()
    output('tar', '-x', '-f', tarball, '-C', tree, '--strip-components=1',
           '--wildcards', '--no-wildcards-match-slash',
           *(f'*/{name}' for name in names))
    return tree


@pytest.fixture(scope='module')
def qtests():
    return output(paths.BUILD / 'ehca-qtest', '-l', env={
        **os.environ, 'QTEST_QEMU_BINARY': paths.QEMU}).split()


def test_git_am_and_patch_give_the_same_tree(pristine, tmp_path):
    by_git = shutil.copytree(pristine, tmp_path / 'git')
    by_patch = shutil.copytree(pristine, tmp_path / 'patch')

    def git(*args):
        return output('git', *args, cwd=by_git, env=GIT_ENVIRONMENT)

    git('init', '-q')
    git('add', '.')
    git('commit', '-q', '-m', 'QEMU')
    git('am', '--whitespace=error', *PATCHES)
    for patch in PATCHES:
        output('patch', '-p1', '--forward', '--no-backup-if-mismatch',
               '-i', patch, cwd=by_patch)

    assert int(git('rev-list', '--count', 'HEAD')) == 1 + len(PATCHES)
    assert files_in(by_git) == files_in(by_patch) != files_in(pristine)


@pytest.mark.parametrize('patch', PATCHES, ids=lambda patch: patch.name[:4])
def test_header_gives_a_reason_and_a_test(patch, qtests):
    mail = email.message_from_string(patch.read_text().split('\n---\n')[0])
    assert mail['From'] and mail['Date'] and mail['Subject']
    body = mail.get_payload()
    assert not body.startswith(('Test:', 'No test:', 'SPDX')), 'no reason'

    tests = re.findall(r'(?m)^Test: (.*)', body)
    assert tests or re.search(r'(?m)^No test: \w', body)
    for test in tests:
        if '::' in test:
            file, function = test.split('::')
            assert f'\ndef {function}(' in (CHECKOUT / file).read_text()
        else:
            assert test in qtests
