# SPDX-License-Identifier: GPL-2.0-or-later
"""--shard and ehca-run merge."""

import json
import os
import shlex
from xml.etree import ElementTree

import pytest

from ehca import Status, paths
from planted import BUGGY, CLEAN, WORKLOADS
from support import EHCA_RUN, assert_refused, launch, named

PARALLEL = (paths.BUILD / 'test-tools').resolve().parent / 'bin/parallel'
SWEEP = ['sweep', '-k', BUGGY, '-e', 'toy-register', '--only', 'toy_register']


def read(path):
    return json.loads(path.read_text())


def outcomes(path):
    return sorted((row['name'], row['outcome'], row['reproducer'].partition(
        ' --timeout')[0]) for row in read(path)['trials'])


def in_parallel(folder, count, *args):
    """GNU parallel's status counts the jobs that have failed."""
    launch('-c', shlex.join(map(str, [PARALLEL, '-q', EHCA_RUN, *args]))
           + f" --shard {{}}/{count} ::: $(seq {count}); [ $? -le {count} ]",
           program='sh', cwd=folder, timeout=900,
           env={**os.environ, 'PARALLEL_HOME': str(folder.parent)})


@pytest.fixture(scope='module')
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp('shards')
    in_parallel(folder, 3, *SWEEP, '--json', '{}.json',
                '--coverage', '{}.info')
    return folder


def test_shards_of_a_sweep_make_the_whole(swept, folder):
    launch(*SWEEP, '--json', folder / 'whole', status=1)
    result = launch('merge', *swept.iterdir(), '--json', folder / 'merged',
                    '--junit', folder / 'junit', '--coverage', folder / 'info',
                    status=1)
    assert outcomes(folder / 'merged') == outcomes(folder / 'whole')
    assert max(len(outcomes(path)) for path in swept.glob('*.json')) < len(
        outcomes(folder / 'whole'))
    assert b'leak: H_REGISTER_RPAGES' in result.stdout
    assert ElementTree.parse(folder / 'junit').find('*/failure') is not None
    assert 'toy_register' in (folder / 'info').read_text()


def test_shard_with_nothing_to_do_has_a_report(folder):
    in_parallel(folder, 2, 'sweep', '-k', CLEAN, '--only', 'event port-down',
                '--json', '{}.json')
    assert b'1 faults' in launch('merge', *folder.iterdir()).stdout


def test_shards_of_the_self_test(folder):
    def listed(*args):
        return launch('selftest', '--list', *args).stdout.decode().splitlines()

    names = [[row.split()[0] for row in listed(*args)] for args in (
        [], *(['--shard', f'{number}/3'] for number in (1, 2, 3)))]
    assert sorted(names[0]) == sorted(sum(names[1:], []))

    in_parallel(folder, 2, 'selftest', '--card', 'ipath', 'files/debugfs',
                '--json', '{}.json', '--coverage', '{}.info')
    result = launch('merge', *folder.iterdir(), '--json', folder / 'all')
    assert b'coverage of ib_qib' in result.stdout
    assert read(folder / 'all')['cases'] == read(folder / '1.json')['cases']


def test_shards_of_a_search_try_different_sites(folder):
    in_parallel(folder, 2, 'explore', '-k', BUGGY, '-e', WORKLOADS, '-j', '1',
                '--trials', '60', '--corpus', 'part{}', '--json', '{}.json')
    parts = [read(folder / f'{number}.json') for number in (1, 2)]
    for _ in range(2):
        launch('merge', folder / 'part1', folder / 'part2', '--corpus',
               folder / 'all', '--json', folder / 'all.json', '--html',
               folder / 'page', status=1)
    whole = read(folder / 'all.json')
    assert whole['trials'] == sum(part['trials'] for part in parts)
    assert ({each['name'] for each in whole['findings']}
            == {each['name'] for part in parts for each in part['findings']})
    assert all(whole['coverage']['reached'] > part['coverage']['reached']
               for part in parts)
    assert (folder / 'page').read_text().startswith('<!DOCTYPE html>')
    launch('explore', '-k', BUGGY, '-e', WORKLOADS, '--trials', '1',
           '--corpus', folder / 'all', status=1)


@pytest.mark.parametrize('names, cause', named({
    'missing': ('1.json 3.json', 'shard 2/3 is missing'),
    'twice': ('1.json 2.json 2.json 3.json', 'shard 2/3 is given twice'),
    'no_file': ('4.json', 'No such file'),
    'mixed': ('1.json .', 'either JSON files or the folders'),
    'no_corpus': ('.', 'corpus.json: No such file')}))
def test_merge_refuses(swept, names, cause):
    assert_refused(Status.USAGE, cause, 'merge',
                   *(swept / name for name in names.split()))


@pytest.mark.parametrize('change, status, text', named({
    'ended_early': ({'untried': 5}, 1, b'5 not tried'),
    'foreign': ({'run': 'other'}, Status.USAGE, b'not the shards of one')}))
def test_shard_that_spoils_the_whole(folder, change, status, text):
    in_parallel(folder, 2, 'sweep', '-k', CLEAN, '--only', 'event port-down',
                '--json', '{}.json')
    first = folder / '1.json'
    first.write_text(json.dumps(read(first) | change))
    result = launch('merge', *folder.iterdir(), status=status)
    assert text in result.stdout + result.stderr


@pytest.mark.parametrize('text, cause', named({
    'not_json': ('x', 'Expecting value'), 'list': ('[]', 'not the JSON of'),
    'version': ('{"format": "ehca-sweep", "version": 2}', 'has version 2'),
    'no_trials': ('{"format": "ehca-sweep", "version": 1, "shard": "1/1", '
                  '"run": ""}',
                  'cannot be merged')}))
def test_bad_report(folder, text, cause):
    (folder / 'a').write_text(text)
    assert_refused(Status.USAGE, cause, 'merge', folder / 'a')


@pytest.mark.parametrize('text', ['0/2', '3/2', '1', '1/0', 'a/b', '1/1001'])
def test_bad_shard(text):
    assert_refused(Status.USAGE, 'is not I/N', *SWEEP, '--shard', text)
