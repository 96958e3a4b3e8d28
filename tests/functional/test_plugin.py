# SPDX-License-Identifier: GPL-2.0-or-later
"""The package as pip installs it, and its plugin for pytest."""

import os
import shutil
import sys
from xml.etree import ElementTree

import pytest

from support import CHECKOUT, EHCA_RUN, STANDIN, launch

TESTS = r'''
import pytest

def test_clean(guest):
    assert guest.output('echo x;') == 'x'

def test_warning(guest):
    guest.run('say before\nBUG: new\n;')

def test_known_warning(guest):
    guest.run('say BUG: known\n;')

@pytest.mark.ehca(allow=['BUG: new'])
def test_marked_warning(guest):
    guest.run('say BUG: new\nBUG: known\n;')

@pytest.mark.ehca(faults=['irq=lost'])
def test_unfired(guest):
    pass

def test_own_failure(guest):
    guest.run('say clue\n;mistake;')
    assert False

@pytest.mark.ehca(nodes=3)
def test_cluster(cluster):
    cluster.guests[2].run('mistake;')

@pytest.fixture
def careless(guest):
    yield
    guest.run('mistake;')

def test_late(careless):
    pass

@pytest.mark.ehca(adapters=['typo=1'])
def test_no_boot(guest):
    pass
'''


@pytest.fixture(scope='module')
def environment(tmp_path_factory):
    """The variables of a user who has ehca-run on PATH, and has run pip."""
    folder = tmp_path_factory.mktemp('pip')
    shutil.copytree(CHECKOUT / 'python', folder / 'source')
    launch('-m', 'pip', 'install', '--no-index', '--no-build-isolation',
           '--target', folder / 'site', folder / 'source',
           program=sys.executable)
    return {'PATH': f'{EHCA_RUN.parent}:{os.defpath}', 'HOME': str(folder),
            'PYTHONPATH': str(folder / 'site')}


@pytest.fixture
def run(environment, folder):
    def run(*args, status):
        """Each test's result: 'passed', or the tags and the text of XML."""
        launch('-m', 'pytest', '--strict-markers', '--junitxml=report', '-o',
               'junit_logging=all', *args, program=sys.executable, cwd=folder,
               env=environment, status=status)
        results = {}
        for case in ElementTree.parse(folder / 'report').iter('testcase'):
            tags = [each.tag for each in case if 'system' not in each.tag]
            results[case.get('name')] = (
                ' '.join([*tags, *case.itertext()]) if tags else 'passed')
        return results

    (folder / 'test_it.py').write_text(TESTS)
    return run


def test_version_is_the_launchers(environment):
    version = launch('-c', 'from importlib.metadata import version; '
                     "print(version('qemu-ehca'))", program=sys.executable,
                     env=environment).stdout
    assert launch('--version').stdout.endswith(b' ' + version)


def test_strict_by_default(run, folder):
    (folder / 'k').symlink_to(STANDIN)
    (folder / 'pytest.ini').write_text(
        '[pytest]\nehca_kernels = k\nehca_allow = BUG: known\n')
    results = run('--ehca-out=out', status=1)
    expected = {
        'clean': ['passed'], 'known_warning': ['passed'],
        'marked_warning': ['passed'],
        'warning': ['failure', 'kernel warning: BUG: new', 'before\n'],
        'unfired': ['failure', 'never fired: irq=lost'],
        'own_failure': ['failure', 'clue\n', 'standin_mistake+'],
        'cluster': ['failure', 'node3: broken rule'],
        'late': ['error', 'broken rule'], 'no_boot': ['error', "'ehca.typo'"]}
    assert sorted(results) == sorted(f'test_{name}[k]' for name in expected)
    for name, (start, *parts) in expected.items():
        text = results[f'test_{name}[k]']
        assert text.split()[0] == start, name
        assert [part for part in parts if part not in text] == [], text
    assert (folder / 'out/test_it.py_test_warning_k/console.log'
            ).read_text() == 'before\nBUG: new\n'


def test_each_kernel_and_no_strictness(run, folder):
    for name in 'ab':
        (folder / name).symlink_to(STANDIN)
    assert run('--ehca-kernel=a', '--ehca-kernel=b', '--ehca-no-strict',
               '-k', 'test_warning', status=0) == {
        'test_warning[a]': 'passed', 'test_warning[b]': 'passed'}


def test_no_kernel_is_a_skip_and_a_wrong_one_an_error(run):
    assert run('-k', 'clean', status=0)[
        'test_clean[no-kernel]'].startswith('skipped')
    assert 'No such file' in run('-k', 'clean', '--ehca-kernel=x',
                                 status=1)['test_clean[x]']


def test_coverage_over_all_tests(run, folder):
    (folder / 'test_it.py').write_text(
        "def test_a(guest): guest.output('work 2;')\n"
        "def test_b(cluster): cluster.guests[1].output('work 3;')\n")
    run(f'--ehca-kernel={STANDIN}', '--ehca-coverage=a.info', status=0)
    assert 'FNDA:5,ehca_work\n' in (folder / 'a.info').read_text()


def test_card_runs_on_the_stock_kernel(run, folder):
    (folder / 'test_it.py').write_text(
        'import pytest\n'
        "@pytest.mark.ehca(card='ipath')\n"
        "def test_a(guest): assert 'qib0' in guest.output('ibports')\n"
        "def test_b(ehca_config): assert ehca_config.card == 'ipath'\n")
    results = run(status=0)
    assert results['test_a[stock]'] == 'passed'
    assert results['test_b[no-kernel]'].startswith('skipped')
    assert run('--ehca-card=ipath', '-k', 'test_b', status=0) == {
        'test_b[stock]': 'passed'}
