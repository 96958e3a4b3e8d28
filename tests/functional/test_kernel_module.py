# SPDX-License-Identifier: GPL-2.0-or-later
"""The self-test's kernel module: its build, and the host's side of its tests.

Only TestWithKernel needs a kernel; a fake build tree serves the others.
"""

import json
import re
from unittest import mock

import pytest

import fakes
from ehca import Config, Error, Kernel, paths
from ehca.linux import kbuild
from ehca.selftest import module
from ehca.selftest.cases import kernel as cases
from ehca.selftest.runner import SelfTest
from ehca.selftest.subject import Skip, Subject
from support import assert_refused, launch, named

DRIVER = fakes.module(name='ib_ehca') + b'\0version=0029\0ehca_create_busmap'
MODULES = f'lib/modules/{fakes.RELEASE}'
PLAIN = {'vmlinux': fakes.kernel(text=fakes.FEATURES + b'slub_debug'),
         'ib_ehca.ko': DRIVER}
# Stands for kbuild, and notes each call
COPYING = (b'modules:\n\ttest -f $(M)/Kbuild\n\tcp ready $(M)/ehca_test.ko\n'
           b'\techo $(ARCH) $(CROSS_COMPILE) $(OUTER) >>calls\n')


def subject(folder, files, tree=None):
    root = fakes.write_tree(folder / 'kernel', files)
    return Subject(Config(kernel=root), folder, tree)


@pytest.mark.parametrize('files, tree', named({
    'beside': (PLAIN | {'build/Makefile': b''}, 'build'),
    'installed': ({f'boot/vmlinuz-{fakes.RELEASE}': fakes.MODULAR,
                   f'{MODULES}/ib_ehca.ko': DRIVER,
                   f'{MODULES}/build/Makefile': b''}, f'{MODULES}/build'),
    'itself': (PLAIN | {'Makefile': b'', 'Module.symvers': b''}, '.'),
    'another-makefile': (PLAIN | {'Makefile': b''}, None),
    'no-makefile': (PLAIN | {'build/README': b''}, None),
}))
def test_finds_the_tree(tmp_path, files, tree):
    assert subject(tmp_path, files).build_tree == (
        tree and tmp_path / 'kernel' / tree)


def test_given_tree_comes_first(tmp_path):
    tree = fakes.write_tree(tmp_path / 'given', {'Makefile': b''})
    assert subject(tmp_path, PLAIN | {'build/Makefile': b''},
                   tree).build_tree == tree


def test_refuses_what_is_no_tree(tmp_path):
    assert_refused(2, "not a kernel's build tree", 'selftest', '-k',
                   fakes.write_tree(tmp_path, PLAIN), '--kernel-build',
                   tmp_path / 'none')


def test_skips_without_a_tree(tmp_path):
    selftest = SelfTest(subject(tmp_path, PLAIN))
    for result in map(selftest.attempt, cases.CASES):
        assert result.outcome == 'skipped'
        assert '--kernel-build' in result.detail


def test_builds_once(tmp_path, monkeypatch):
    monkeypatch.setenv('MAKEFLAGS', 'OUTER=leaked')
    monkeypatch.setenv('CROSS_COMPILE', 'my-')
    ready = fakes.module(name=module.NAME)
    under_test = subject(tmp_path, PLAIN | {'build/Makefile': COPYING,
                                            'build/ready': ready})
    for case in cases.CASES:
        files = case.config(under_test)['files']
        assert files[module.IN_GUEST].read_bytes() == ready
    assert (tmp_path / 'kernel/build/calls').read_text() == 'powerpc my-\n'


@pytest.mark.parametrize('files, cause', named({
    'error': ({'build/Makefile': b'modules:\n\t@seq 100; echo "a.c:1: error: '
               b'no \xff\x1b"; seq 100; false\n'},
              r'does not build against \S+/build: a.c:1: error: no .\\x1b$'),
    'no-compiler': ({'build/Makefile': b'modules:\n\tno-such-gcc\n'},
                    'does not build against .*no-such-gcc'),
    'no-product': ({'build/Makefile': b'modules:\n'}, 'has made nothing'),
    'other-release': (
        {'build/Makefile': COPYING,
         'build/ready': fakes.module(vermagic='4.4.0 SMP')},
        f'is the build tree of Linux 4.4.0, not of {fakes.RELEASE}'),
}))
def test_failed_build(tmp_path, files, cause):
    result = SelfTest(subject(tmp_path, PLAIN | files)).attempt(cases.CASES[0])
    assert result.outcome == 'failed'
    assert re.search(cause, result.detail)
    assert result.reports[0].count('\n') < 10


def test_refuses_a_folder_that_make_cannot_name(tmp_path, folder):
    with pytest.raises(Error, match='set TMPDIR'):
        kbuild.build(tmp_path, paths.TEST_MODULE, folder, module.NAME)


def test_each_test_has_a_case(monkeypatch):
    """A test that no case runs would be lost, with no sign of it."""
    used = {'steps'}
    monkeypatch.setattr(module.Host, 'tests',
                        lambda _, *names: used.update(names))
    for case in cases.CASES:
        case.run(mock.Mock())
    text = ''.join(path.read_text() for path in paths.TEST_MODULE.glob('*.c'))
    assert used == set(re.findall(r'\bTEST\((\w+)\)', text))
    assert used == set(re.findall(r'static void test_(\w+)', text))


class ScriptedRun:
    """Stands for a Run and its guest.  No fault with 'idle' ever fires."""

    def __init__(self, *replies):
        self.guest, self.failures, self.faults = self, [], {}
        self.replies, self.answers = list(replies), []

    def sh(self, command):
        self.answers.append(command.split()[1])
        return self.replies.pop(0)

    def first_adapter(self):
        return 'ehca0'

    def arm(self, spec):
        self.faults[spec] = {'id': spec, 'spec': spec,
                             'hits': 'idle' not in spec}
        return spec

    def qmp(self, command, **arguments):
        if command == 'ehca-remove-fault':
            del self.faults[arguments['id']]
        return list(self.faults.values())


class TestHost:
    def test_passes(self):
        run = ScriptedRun('ask faults a;b\n', 'ask faults c\n', 'done 3\n')
        module.Host(run).tests('one')
        assert (run.answers, run.faults) == (['one', 'done', 'done'], {})

    def test_each_failure_is_a_report(self):
        run = ScriptedRun('failed a.c:1: x\nask faults idle\n',
                          'failed a.c:2: y\ndone 2\n')
        with pytest.raises(Error, match='^one: the fault idle never fired$'):
            module.Host(run).tests('one', 'never-run')
        assert run.failures == ['one: a.c:1: x', 'one: a.c:2: y']

    @pytest.mark.parametrize('reply', ['done 0\n', '', 'other\n',
                                       'ask coffee\n'])
    def test_wrong_reply_fails(self, reply):
        with pytest.raises(Error):
            module.Host(ScriptedRun(reply)).tests('one')

    def test_skips(self):
        with pytest.raises(Skip, match='^no such verb$'):
            module.Host(ScriptedRun('skip no such verb\ndone 1\n')).tests('a')


class TestWithKernel:
    def test_passes_and_finds_a_defect(self, kernel, tmp_path):
        if not kbuild.find_tree(kernel) or Kernel(kernel).version < (3, 6):
            pytest.skip('the test needs Linux 3.6 or later with a build tree')
        launch('selftest', '-k', kernel, '--json', tmp_path / 'out.json',
               'kernel/flushes', 'kernel/flush-after-lap')
        results = json.loads((tmp_path / 'out.json').read_text())['cases']
        assert [(each['outcome'], each['defects']) for each in results] == [
            ('passed', []), ('known', ['Flush of the last lap'])]
