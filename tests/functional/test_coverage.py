# SPDX-License-Identifier: GPL-2.0-or-later
"""--coverage on the built-in guest, against gcov, and on real drivers."""

import json
import re
import shutil
import subprocess

import pytest

import fakes
from ehca import (Cluster, Config, Coverage, Error, Guest, Machine, Status,
                  paths)
from ehca.launch import BareMetalLaunch
from ehca.migration import migrate
from kernels import cross_tool, has_crash_key
from support import CHECKOUT, STANDIN, assert_refused, launch, named

SAMPLE = CHECKOUT / 'tests/coverage/sample.c'
RECORD = ('TN:m\nSF:/src/é.c\nFN:1,f\nFN:5,g\nFNDA:2,f\nFNDA:0,g\nFNF:2\n'
          'FNH:1\nDA:1,2\nDA:5,0\nLF:2\nLH:1\nend_of_record\n')


def read(path):
    coverage = Coverage()
    coverage.read(path)
    return coverage


def calls(coverage, function, module='guest'):
    count, = (source.calls[function]
              for source in coverage.modules()[module].values()
              if function in source.starts)
    return count


def run_program(program, **fields):
    class Program(Machine):
        def _make_launch(self):
            return BareMetalLaunch(self.config, program)

    coverage = Coverage()
    with Program(Config(coverage=coverage, **fields)) as machine:
        assert machine.wait(60) == 0
    return coverage


class TestBuiltinGuest:
    def test_a_plain_run(self, folder):
        result = launch('--coverage', folder / 'a.info')
        assert b'\nPASSED\n' in result.stdout
        coverage = read(folder / 'a.info')
        total = coverage.totals()['guest']
        assert result.stderr.decode() == f'ehca-run: {coverage.summary()}'
        assert total.lines / 2 < total.lines_run < total.lines
        assert calls(coverage, 'guest_main') == 1
        assert 'fail' in total.never_entered['console.c']

    def test_nodes_add_up(self, folder):
        with Cluster(Config(coverage=folder / 'a.info'), 3) as cluster:
            cluster.wait(60)
        assert calls(read(folder / 'a.info'), 'guest_main') == 3

    def test_a_guest_that_fails(self, folder):
        launch('--coverage', folder / 'a.info', '--fault',
               'hcall=H_QUERY_HCA,status=H_HARDWARE', status=1)
        assert calls(read(folder / 'a.info'), 'fail') == 1

    def test_a_rerun_counts_as_its_run(self, folder):
        launch('--journal', folder / 'j', '--coverage', folder / 'a.info')
        launch('rerun', folder / 'j', '--coverage', folder / 'b.info')
        assert ((folder / 'a.info').read_text()
                == (folder / 'b.info').read_text())

    def test_without_debug_information(self, folder):
        launch('--strip-debug', paths.BUILTIN_GUEST, folder / 'stripped',
               program=cross_tool('objcopy'))
        coverage = run_program(folder / 'stripped')
        assert coverage.totals()['guest'].lines == 0
        assert calls(coverage, 'guest_main') == 1
        assert re.search(r'(?s)need debug information.*never entered.* fail\b',
                         coverage.summary())
        coverage.write(folder / 'a.info')
        assert read(folder / 'a.info').totals() == coverage.totals()
        with pytest.raises(Error, match='needs lines'):
            coverage.html(folder / 'html')

    def test_runs_add_up_and_make_html(self, folder):
        launch('--coverage', folder / 'a.info')
        launch('coverage', 'a.info', '-o', 'a.info', 'a.info', '--html',
               '$(h) tml', cwd=folder)
        coverage = read(folder / 'a.info')
        assert calls(coverage, 'guest_main') == 2
        total = coverage.totals()['guest']
        index = (folder / '$(h) tml/index.html').read_text()
        assert f'>{total.lines}<' in index and f'>{total.lines_run}<' in index
        page, = folder.glob('*/**/main.c.gcov.html')
        assert 'guest_main' in page.read_text()

    def test_a_full_disk(self):
        result = launch('--coverage', '/dev/full', status=Status.OUTPUT)
        assert b'cannot write /dev/full' in result.stderr
        assert b'coverage of guest' in result.stderr

    @pytest.mark.parametrize('cause, args', named({
        'no_folder': ('no/a: No such file', ['--coverage', 'no/a']),
        'empty_name': ('coverage is empty', ['--coverage', '']),
        'shared_file': ('both name', ['--coverage', 'a', '--capture', 'a']),
        'dry_run': ('--dry-run', ['--coverage', 'a', '--dry-run']),
        'no_kernel': ('needs --kernel', ['--coverage', 'a', '--cover', 'm']),
        'no_file': ('needs --coverage', ['-k', STANDIN, '--cover', 'm']),
        'no_module': ('cannot cover m: .* no such module',
                      ['-k', STANDIN, '--coverage', 'a', '--cover', 'm']),
    }))
    def test_refusals(self, cause, args, folder, monkeypatch):
        monkeypatch.chdir(folder)
        assert_refused(Status.USAGE, cause, *args)
        assert list(folder.iterdir()) == []


class TestAgainstGcov:
    @pytest.fixture(scope='class')
    def gcov(self, tmp_path_factory):
        """The counts of the sample's lines and of its functions."""
        folder = tmp_path_factory.mktemp('gcov')
        (folder / 'main.c').write_text(
            'int sample(void); int main(void) { return sample() != 7; }')
        subprocess.run(['gcc', '--coverage', 'main.c', SAMPLE], cwd=folder,
                       check=True)
        subprocess.run([folder / 'a.out'], cwd=folder, check=True)
        file, = json.loads(launch('--json-format', '--stdout', 'a-sample.gcda',
                                  program='gcov', cwd=folder).stdout)['files']
        return ({line['line_number']: line['count'] for line in file['lines']},
                {function['name']: function['execution_count']
                 for function in file['functions']})

    @staticmethod
    def measure(level):
        return run_program(paths.BUILD / f'tests/coverage/sample-{level}.elf'
                           ).modules()['guest'][str(SAMPLE)]

    @staticmethod
    def texts(numbers):
        lines = SAMPLE.read_text().splitlines()
        return {lines[number - 1].strip() for number in numbers}

    def test_unoptimized(self, gcov):
        (lines, functions), ours = gcov, self.measure('O0')
        assert dict(ours.calls) == functions
        common = lines.keys() & ours.lines.keys()
        assert len(common) > 30
        assert ({line: ours.lines[line] for line in common}
                == {line: lines[line] for line in common})
        # gcov counts a function at its name, and GCC's code is at its braces.
        assert self.texts(ours.lines.keys() - common) == {'{', '}'}
        assert [text for text in self.texts(lines.keys() - common)
                if not re.search(r'(void|int) \w+\(.*\)$|:$', text)] == []

    def test_optimized(self, gcov):
        (lines, functions), ours = gcov, self.measure('O2')
        assert dict(ours.calls) == functions
        common = lines.keys() & ours.lines.keys()
        assert len(common) > 20
        assert self.texts(line for line in common
                          if bool(ours.lines[line]) != bool(lines[line])
                          ) == set()


class TestBuiltInDriver:
    """The stand-in's ehca_work takes the place of a driver in the kernel."""

    @pytest.fixture
    def coverage(self):
        return Coverage()

    def test_over_reboots_and_a_kill(self, coverage):
        with Guest(Config(kernel=STANDIN, coverage=coverage)) as guest:
            guest.output('work 3;')
            guest.reboot(hard=True)
            guest.output('work 4;')
            guest.close(kill=True)
        assert calls(coverage, 'ehca_work', 'ib_ehca') == 7

    def test_over_a_migration(self, coverage):
        with Guest(Config(kernel=STANDIN, coverage=coverage)) as guest:
            guest.output('work 3;')
            migrate(guest)
            guest.output('work 4;')
        assert calls(coverage, 'ehca_work', 'ib_ehca') == 7

    def test_a_run_that_times_out(self, folder):
        launch('-k', STANDIN, '-e', 'work 2;wait;', '--timeout', '2',
               '--coverage', folder / 'a.info', status=Status.TIMEOUT)
        assert calls(read(folder / 'a.info'), 'ehca_work', 'ib_ehca') == 2

    def test_two_builds_stay_apart(self, coverage, folder):
        launch('--strip-debug', STANDIN, folder / 'stripped',
               program=cross_tool('objcopy'))
        for count, kernel in enumerate([STANDIN, folder / 'stripped'], 1):
            with Guest(Config(kernel=kernel, coverage=coverage)) as guest:
                guest.output(f'work {count};')
        assert calls(coverage, 'ehca_work', 'ib_ehca') == 1
        assert calls(coverage, 'ehca_work', 'ib_ehca_2') == 2


class TestFiles:
    @pytest.mark.parametrize('data', named({
        'clean': RECORD.encode(),
        'from_windows': RECORD.replace('\n', '\r\n').encode('utf-8-sig'),
        'from_lcov_2': RECORD.replace('FN:1,', 'FN:1,4,').replace(
            'DA:1,2\n', 'BRDA:1,0,0,-\nDA:1,2,Zm9v\n\n').encode(),
    }))
    def test_accepted(self, data, folder):
        (folder / 'a').write_bytes(data)
        result = launch('coverage', folder / 'a', '-o', folder / 'b')
        assert result.stdout.decode() == (
            'coverage of m: 1 of 2 lines (50.0%), 1 of 2 functions (50.0%)\n'
            '  never entered:\n    é.c: g\n')
        assert (folder / 'b').read_text() == RECORD

    @pytest.mark.parametrize('cause, text', named({
        'empty': ('no coverage records', ''),
        'other_format': ("line 1 is not in lcov's format", '{"a": 1}'),
        'cut_short': ('cut short', RECORD.removesuffix('end_of_record\n')),
        'bad_count': ('line 9 ', RECORD.replace('DA:1,2', 'DA:1,-2')),
        'unknown_function': ('line 5 ', RECORD.replace('2,f', '2,h')),
        'other_build': ('another build of m', RECORD.replace('DA:5', 'DA:6')),
    }))
    def test_refused(self, cause, text, folder):
        fakes.write_tree(folder, {'a': RECORD.encode(), 'b': text.encode()})
        assert_refused(Status.USAGE, f'/b.*{cause}', 'coverage', folder / 'a',
                       folder / 'b', '-o', folder / 'a')
        assert (folder / 'a').read_text() == RECORD

    def test_html_without_the_sources(self, folder):
        (folder / 'a').write_text(RECORD)
        result = launch('coverage', folder / 'a', '--html', folder / 'html')
        assert 'no source text, as /src/é.c' in result.stderr.decode()
        assert '50.0' in (folder / 'html/index.html').read_text()


class TestRealDriver:
    def test_reloads_a_panic_and_a_reboot(self, kernel):
        coverage = Coverage()
        with Guest(Config(kernel=kernel, coverage=coverage,
                          cover=['ib_ehca', 'ib-mad'])) as guest:
            # Another module takes the driver's place, and the driver moves.
            guest.output('rmmod ib_ehca ib_umad; modprobe -a ib_umad ib_ehca')
            if has_crash_key(kernel):
                with pytest.raises(Error, match='panicked'):
                    guest.run('echo c >/proc/sysrq-trigger')
            guest.reboot(hard=True)
        assert calls(coverage, 'ehca_probe', 'ib_ehca') == 3
        assert calls(coverage, 'ehca_remove', 'ib_ehca') == 1
        assert calls(coverage, 'ehca_alloc_mw', 'ib_ehca') == 0
        assert calls(coverage, 'ib_mad_init_device', 'ib_mad') == 3

    def test_counts_agree_with_the_adapters_trace(self, kernel, folder):
        result = launch('-k', kernel, '--coverage', folder / 'a.info', '-e',
                        'cat /sys/class/infiniband/*/ports/*/state; '
                        'rmmod ib_ehca', '--', '-trace', 'ehca_hcall_return')
        coverage = read(folder / 'a.info')
        for hcall, function in [(b'H_QUERY_PORT', 'hipz_h_query_port'),
                                (b'H_MODIFY_QP', 'hipz_h_modify_qp')]:
            assert (calls(coverage, function, 'ib_ehca')
                    == result.stderr.count(hcall) > 0)

    def test_a_separate_debug_file(self, newest_kernel, folder):
        module = newest_kernel.with_name('ib_ehca.ko')
        shutil.copy(module, folder / 'ib_ehca.ko.debug')
        launch('--strip-debug', module, folder / 'ib_ehca.ko',
               program=cross_tool('objcopy'))
        plain, stripped, both = (
            re.search(rb'coverage of ib_ehca: \d+ of (\d+ \w+)', launch(
                '-k', newest_kernel, '-e', 'true', '--coverage',
                folder / 'a.info', *args).stderr)[1]
            for args in [[], ['--with-module', folder / 'ib_ehca.ko'],
                         ['--with-module', folder / 'ib_ehca.ko',
                          '--debuginfo', folder / 'ib_ehca.ko.debug']])
        assert stripped.endswith(b'functions') and both == plain

    def test_a_sweep(self, newest_kernel, folder):
        launch('sweep', '-k', newest_kernel, '--only', 'event eq-error',
               '--coverage', folder / 'a.info')
        assert calls(read(folder / 'a.info'), 'ehca_probe', 'ib_ehca') == 2
