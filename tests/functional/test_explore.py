# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run explore: on the toy driver's planted bugs, and on a real driver."""

import dataclasses
import json
import re
import shutil
import signal
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from ehca import Coverage, Kernel, Status
from ehca.explore import known, page
from ehca.explore.corpus import (Corpus, Finding, Subject, Suspect, merge,
                                 read_subject)
from ehca.explore.inputs import Fault, Input, Scenario
from ehca.explore.report import Report
from ehca.explore.symptoms import Kind
from manual import defects
from planted import BUGGY, BUGS, CLEAN, WORKLOADS, Symptom
from support import (CHECKOUT, EHCA_RUN, assert_refused, descendants,
                     eventually, is_alive, launch, named)

KINDS = {Symptom.OOPS: 'oops', Symptom.WARNING: 'warning',
         Symptom.MEMORY_LEAK: 'memory-leak', Symptom.RESOURCE_LEAK: 'leak',
         Symptom.HANG_ASLEEP: 'hang', Symptom.HANG_SPINNING: 'hang'}
PLAUSIBLE = [bug for bug in BUGS if not bug.needs_lying_device]
# The search gets this many rounds of this many trials to find all bugs.
ROUNDS, TRIALS = 8, 600


def name_of(bug):
    return f'{KINDS[bug.symptom]} in {bug.function}'


def arguments(kernel, folder):
    return ['explore', '-k', kernel, '-e', WORKLOADS, '-j', '2', '--corpus',
            folder / 'corpus', '--json', folder / 'json']


def explore(kernel, folder, *args, status):
    launch(*arguments(kernel, folder), *args, status=status, timeout=900)
    return json.loads((folder / 'json').read_text())


def by_name(results):
    return {each['name']: each for each in results['findings']}


def explore_until(folder, bugs, *args):
    """Each round goes on with the corpus of the last."""
    for _ in range(ROUNDS):
        results = explore(BUGGY, folder, '--trials', str(TRIALS), *args,
                          status=1)
        if set(map(name_of, bugs)) <= by_name(results).keys():
            break
    return results


@pytest.fixture(scope='module')
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp('search')
    return folder, explore_until(
        folder, PLAUSIBLE, '--junit', folder / 'junit', '--coverage',
        folder / 'info')


class TestPlantedBugs:
    @pytest.mark.parametrize('bug', PLAUSIBLE, ids=lambda bug: bug.name)
    def test_is_found(self, searched, bug):
        finding = by_name(searched[1])[name_of(bug)]
        assert finding['repeated'] and not finding['lies']
        assert 0 < len(finding['faults']) <= len(bug.faults) or bug.params
        assert ('--param' in finding['reproducer']) == bool(bug.params)
        file, line = finding['source'].split(':')
        before = (CHECKOUT / file).read_text().splitlines()[:int(line)]
        assert bug.function in re.findall(r'(?m)^\w.*?(\w+)\(',
                                          '\n'.join(before))[-1:]

    def test_nothing_else_is_found(self, searched):
        assert by_name(searched[1]).keys() == set(map(name_of, PLAUSIBLE))

    @pytest.mark.parametrize('bug', [bug for bug in PLAUSIBLE if KINDS[
        bug.symptom] != 'hang'], ids=lambda bug: bug.name)
    def test_command_fails_until_the_bug_is_gone(self, searched, bug):
        finding = by_name(searched[1])[name_of(bug)]
        assert bug.function.encode() in launch(
            '-c', finding['reproducer'], program='sh',
            status=finding['status']).stderr
        # The clean build has other offsets.
        command = re.sub(r'\+0x\w+', '', finding['reproducer'])
        launch('-c', command.replace(str(BUGGY), str(CLEAN))
               + " --allow '^(hcall|alloc|event|link|cqe|adapter)='",
               program='sh')

    def test_lying_device(self, searched, folder):
        shutil.copytree(searched[0] / 'corpus', folder / 'corpus')
        bug, = (bug for bug in BUGS if bug.needs_lying_device)
        assert by_name(explore_until(folder, [bug], '--lie'))[name_of(bug)][
            'lies']

    def test_clean_driver_has_no_finding(self, searched, folder):
        results = explore(CLEAN, folder, '--trials',
                          str(searched[1]['trials']), status=0)
        assert (results['findings'], results['unsettled']) == ([], [])
        coverage = results['coverage']
        assert coverage['reached'] > 0.9 * coverage['total']


class TestReports:
    def test_coverage_grows_and_agrees_with_its_file(self, searched):
        folder, results = searched
        coverage = Coverage()
        coverage.read(folder / 'info')
        totals, own = coverage.totals()['ib_ehca'], results['coverage']
        assert (totals.lines_run, totals.lines) == (own['reached'],
                                                    own['total'])
        for series in zip(*own['over-time']):
            assert list(series) == sorted(series) and len(set(series)) > 10

    def test_junit_and_page_have_every_finding(self, searched):
        folder, results = searched
        suite = ElementTree.parse(folder / 'junit')
        commands = [each['reproducer'] for each in results['findings']]
        assert [each.text for each in suite.iter('failure')] == commands
        texts = Page((folder / 'corpus/report.html').read_text()).texts
        assert all(command in texts for command in commands)

    def test_guest_text_stays_text(self, folder):
        text = '</pre><script>x</script>&amp;]]>"\'$(id)`id`\\'
        corpus = Corpus(folder, Subject(text, 'm', '', 'lines', 1))
        add_finding(corpus, title=f'\x1b[2J{text}\udcff', function=text,
                    report=[f'{text}\0 [m]'], source=text, key=text,
                    command=['printf', '%s', text])
        report = Report(Corpus(folder, corpus.subject))
        html = Page(page.html(report))
        assert 'script' not in html.tags and f'\\x1b[2J{text}\udcff' in (
            html.texts)
        assert '\x1b' not in report.table() and '\0' not in report.table()
        assert text in ElementTree.fromstring(report.junit()).find(
            '*/failure').get('message')
        command = json.loads(report.json())['findings'][0]['reproducer']
        assert launch('-c', command, program='sh').stdout.decode() == text

    def test_known_defect_is_marked_and_fails_nothing(self, folder):
        corpus = Corpus(folder, Subject('4.4', 'ib_ehca', '', 'lines', 1))
        add_finding(corpus, key='warning in ehca_create_ah',
                    title='BUG: sleeping function called')
        report = Report(corpus)
        assert 'known: Sleep in create_ah' in report.table()
        assert not report.has_new and '<skipped' in report.junit()

    def test_command_follows_a_corpus_that_is_merged(self, folder):
        corpus = Corpus(folder / 'a', Subject('4.4', 'm', '', 'lines', 1))
        (folder / 'a/t.ko').write_text('module')
        add_finding(corpus, input=Input(Scenario(module='t.ko')),
                    command=['cat', 'a/t.ko'])
        row, = Report(merge([folder / 'a'], folder / 'b')).rows
        shutil.rmtree(folder / 'a')
        assert launch('-c', row.command, program='sh').stdout == b'module'

    def test_allow_hides_what_has_been_found(self, searched, folder):
        shutil.copytree(searched[0] / 'corpus', folder / 'corpus')
        assert explore(BUGGY, folder, '--minutes', '0', '--allow', 'toy_',
                       status=0)['findings'] == []

    def test_manual_has_every_known_defect(self):
        assert {each.name for each in known.DEFECTS} - set(defects()) == set()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def add_finding(corpus, **fields):
    tried = Input(Scenario(), (Fault('alloc=any'),))
    finding = dataclasses.replace(Finding(
        key='k', kind=Kind.WARNING, title='t', function='f', module='m',
        source='', report=[], input=tried, command=['c'], status=106,
        repeats=True, suspect=tried.name), **fields)
    corpus.add(Suspect(finding.key, tried))
    corpus.add(finding)
    corpus.close()


def test_shrinking_drops_faults_and_then_repeats_and_options():
    a, b = Fault('a'), Fault('b,count=9,nth=1')
    scenario = Scenario(params=('x=1',), seed=3)
    assert [(each.specs, each.scenario.params, each.scenario.seed)
            for each in Input(scenario, (a, b)).smaller()] == [
        ([b.spec], ('x=1',), 3), (['a'], ('x=1',), 3),
        (['a', 'b,nth=1'], ('x=1',), 3),
        (['a', 'b,count=2,nth=1'], ('x=1',), 3),
        (['a', b.spec], ('x=1',), None), (['a', b.spec], (), 3)]


def load(folder):
    return Corpus(folder / 'corpus', read_subject(folder / 'corpus'))


class TestCorpus:
    def test_suspect_is_shrunk_after_a_restart(self, folder):
        explore(BUGGY, folder, '--minutes', '0', status=0)
        corpus = load(folder)
        needed = 'alloc=kmalloc,at=toy_create_counters'
        corpus.add(Suspect('oops in toy_create_counters', Input(
            Scenario(workload='toy-send', params=('send_count=2',), seed=7),
            (Fault('hcall=H_QUERY_HCA,status=long-busy,count=2'),
             Fault(f'{needed},count=5'), Fault('irq=late')))))
        corpus.close()
        finding, = explore(BUGGY, folder, '--minutes', '0',
                           status=1)['findings']
        assert finding['faults'] == [needed]
        assert not re.search('--param|--seed|toy-send', finding['reproducer'])

    @pytest.mark.parametrize('number, status', [
        (signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
    def test_resumes_with_nothing_lost(self, folder, cleanup, number, status):
        with subprocess.Popen(
                ['env', '--default-signal=INT', EHCA_RUN,
                 *arguments(BUGGY, folder)], stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE, text=True) as run:
            cleanup.callback(run.kill)
            name = next(line for line in run.stderr if ' found ' in line
                        ).partition(' found ')[2].strip()
            guests = descendants(run.pid)
            run.send_signal(number)
            assert run.wait(60) == status
        eventually(lambda: list(filter(is_alive, guests)), [])
        assert (folder / 'json').exists() == (number == signal.SIGINT)
        before = load(folder)
        log, = (folder / 'corpus').glob('log-*')
        with log.open('a') as file:
            file.write('{"type": "attem')

        results = explore(BUGGY, folder, '--trials', '30', status=1)
        attempts = [each[:4] for each in load(folder).attempts]
        assert name in by_name(results) and results['unsettled'] == []
        assert len(attempts) >= len(before.attempts) + 30
        assert len(set(attempts)) == len(attempts)

    def test_corpus_of_the_first_version_opens(self, folder):
        launch('merge', CHECKOUT / 'tests/corpora/v1', '--corpus', folder,
               '--json', folder / 'json', status=1)
        results = json.loads((folder / 'json').read_text())
        assert 'oops in toy_create_counters' in by_name(results)
        assert results['trials'] and results['coverage']['reached']

    @pytest.mark.parametrize('file, change, cause', named({
        'other_version': ('corpus.json', ('"version": 1', '"version": 2'),
                          'has version 2'),
        'other_kernel': ('corpus.json', ('"digest": "', '"digest": "0'),
                         'corpus of another kernel'),
        'no_index': ('corpus.json', ('"subject"', '"x"'), 'not the index'),
        'damaged_log': ('log-*', ('"entry"', '"entry'),
                        r'line \d+ is damaged'),
        'wrong_type': ('log-*', ('"lines": [', '"lines": [[], '),
                       'has the wrong type'),
    }))
    def test_refusal(self, searched, folder, file, change, cause):
        shutil.copytree(searched[0] / 'corpus', folder / 'corpus')
        path = max((folder / 'corpus').glob(file),
                   key=lambda each: each.stat().st_size)
        path.write_text(path.read_text().replace(*change))
        assert_refused(Status.USAGE, cause, *arguments(BUGGY, folder))

    def test_folder_with_other_files_is_refused(self, folder):
        (folder / 'corpus').mkdir()
        (folder / 'corpus/notes').touch()
        assert_refused(Status.USAGE, 'a folder of its own',
                       *arguments(BUGGY, folder))


@pytest.mark.parametrize('args, status, cause', named({
    'no_kernel': ([], Status.USAGE, 'needs --kernel'),
    'minutes': (['-k', CLEAN, '-m', 'ten'], Status.USAGE, 'number of minutes'),
    'workload': (['-k', CLEAN, '-e', 'false'], Status.WORKLOAD,
                 'with no fault')}))
def test_bad_options(folder, args, status, cause):
    assert_refused(status, cause, 'explore', '--corpus', folder / 'c', *args)
    assert list(folder.iterdir()) == []


def test_real_driver(folder, newest_kernel):
    result = launch('explore', '-k', newest_kernel, '-e',
                    'mad-ping umad0 umad1', '--trials', '150', '--corpus',
                    folder / 'c', '--json', folder / 'j', status=None,
                    timeout=900)
    assert b'goes on after this' not in result.stderr
    findings = json.loads((folder / 'j').read_text())['findings']
    assert findings and all(each['repeated'] for each in findings)
    names = [each['known'] for each in findings]
    assert any(names) and result.returncode == (not all(names))
    if result.returncode and Kernel(newest_kernel).version < (4, 4):
        pytest.xfail('the manual lacks findings of kernels before 4.4')
    assert result.returncode == 0
