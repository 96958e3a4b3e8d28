# SPDX-License-Identifier: GPL-2.0-or-later
"""--out, and every output of the launcher on a full disk or under signals."""

import base64
import json
import os
import resource
import select
import signal
import subprocess
import time

import pytest

from ehca import Config, Error, Guest, Machine, Status, outputs
from ehca.linux import receiver
from support import (EHCA_RUN, STANDIN, assert_refused, children, eventually,
                     launch, named)

PANIC = 'say Oops: x\nKernel panic - not syncing: x\n;wait;'


def sent(name, data=b'data', end=':end\n'):
    """The stand-in's command that sends a file as ehca-out does."""
    name, data = (base64.b64encode(each).decode()
                  for each in (os.fsencode(name), data))
    return f'send \n:file {name}\n{data}\n{end};'


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob('*') if path.is_file()}


def disk_of(size):
    """For preexec_fn: no file can grow past this size."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


class TestOut:
    def test_after_a_panic(self, folder):
        launch('-k', STANDIN, '--out', folder, '-e',
               sent('a b/\x1b\n') + sent('console.log') + sent('cut', end='')
               + 'mistake;' + PANIC, status=Status.PANIC)
        found = files(folder)
        assert found.pop('console.log').endswith(b'not syncing: x\n')
        for name in 'qemu.log', 'checker.log':
            assert b'standin_mistake+' in found.pop(name)
        assert found == dict.fromkeys(
            ['a b/\x1b\n', 'guest-console.log', 'cut.partial'], b'data')

    def test_file_arrives_while_the_guest_runs(self, folder):
        with Guest(Config(kernel=STANDIN, out=folder)) as guest:
            guest.run(sent('now') + 'say seen;')
            eventually(lambda: files(folder).get('now'), b'data')
            eventually((folder / 'console.log').read_text, 'seen')

    def test_each_machine_has_a_folder(self, folder):
        launch('-N', '2', '--out', folder)
        assert sorted(os.listdir(folder)) == ['node1', 'node2', 'switch1']
        assert 'PASSED' in (folder / 'node2/console.log').read_text()

    @pytest.mark.parametrize('name', ['../x', 'a/../../x', '', 'a\0'])
    def test_names_that_lead_out(self, folder, name):
        result = launch('-k', STANDIN, '--out', folder / 'out', '-e',
                        sent(name) + sent('next'), status=Status.OUTPUT)
        assert b'cannot be in' in result.stderr
        assert [name for name, data in files(folder).items()
                if data] == ['out/next']

    def test_limit(self, folder, monkeypatch):
        monkeypatch.setattr(receiver, 'MAX_FILES', 2)
        with pytest.raises(Error, match='has reached the limit'):
            with Guest(Config(kernel=STANDIN, out=folder)) as guest:
                guest.run(''.join(map(sent, 'abc')))
        assert {name for name, data in files(folder).items() if data} == {
            'a', 'b'}

    def test_rerun_gives_the_files_again(self, folder):
        launch('-k', STANDIN, '--out', 'a', '--journal', 'j', '-e',
               sent('x') + 'say y\n;', cwd=folder)
        launch('rerun', 'j', '--out', 'b', cwd=folder)
        assert files(folder / 'a') == files(folder / 'b')
        assert files(folder / 'b')['x'] == b'data'


@pytest.mark.parametrize('args, names', named({
    'two_outputs': (['--record', 'x', '--capture', './x'], 'capture.*record'),
    'timeline': (['--timeline', 'x', '--capture', 'x'], 'capture.*timeline'),
    'in_out': (['--out', '.', '--capture', 'qemu.log'], "capture.*--out's"),
    'link_to_an_input': (['--copy', 'input', '--capture', 'link'], 'copy'),
    'nodes': (['-N', '2', '--disk', 'input', '--timeline', 'input'], 'disk'),
}))
def test_one_file_for_two_uses(folder, monkeypatch, args, names):
    monkeypatch.chdir(folder)
    (folder / 'input').write_text('mine')
    (folder / 'link').symlink_to('input')
    assert_refused(Status.USAGE, f'{names}.* both name', '-k', STANDIN, *args)
    assert files(folder) == dict.fromkeys(['input', 'link'], b'mine')


class TestFullDisk:
    @pytest.mark.parametrize('args', named({
        'built_in': [],
        'command': ['-k', STANDIN, '-e', 'echo x;say PASSED;'],
        'nodes': ['-N', '2'],
    }))
    def test_standard_output(self, folder, args):
        with open('/dev/full', 'wb') as full:
            result = subprocess.run(
                [EHCA_RUN, '--out', folder, *args], stdout=full, check=False,
                stderr=subprocess.PIPE, timeout=60)
        assert (result.returncode, result.stderr) == (
            Status.OUTPUT, b'ehca-run: cannot write standard output: No space '
            b'left on device\n')
        assert 'PASSED' in min(folder.rglob('console.log')).read_text()

    def test_closed_standard_output_spoils_no_file(self, folder):
        launch('-c', '"$0" --timeline t --out o >&- <&-', EHCA_RUN,
               program='sh', cwd=folder)
        assert json.loads((folder / 't').read_text())
        assert files(folder)['o/console.log'].count(b'PASSED') == 1

    def test_one_file_of_out(self, folder):
        for name in 'console.log', 'a.partial':
            (folder / name).symlink_to('/dev/full')
        result = launch('-k', STANDIN, '--out', folder, '-e',
                        f"say x;{sent('a')}{sent('b')}echo result;",
                        status=Status.OUTPUT)
        assert result.stdout == b'result'
        for name in 'console.log', 'a.partial':
            assert f'cannot write {folder / name}: No space' in (
                result.stderr.decode())
        assert files(folder)['b'] == b'data'

    def test_failure_of_the_command_comes_first(self, folder):
        assert b'/dev/full' in launch('-k', STANDIN, '--timeline', '/dev/full',
                                      '-e', 'exit 7;', status=7).stderr

    def test_capture_recording_and_timeline(self, folder):
        result = launch('--capture', 'a.pcap', '--record', 'a.rec',
                        '--timeline', 'a.json', '--out', 'out', cwd=folder,
                        preexec_fn=disk_of(100_001), status=Status.OUTPUT)
        assert b'PASSED' in result.stdout
        assert b'PASSED' in files(folder)['out/console.log']
        for name in 'a.pcap', 'a.rec', 'a.json':
            assert name.encode() in result.stderr
        assert json.loads((folder / 'a.json').read_text())
        assert b'as recorded' in launch('replay', folder / 'a.rec').stdout
        assert launch('-r', folder / 'a.pcap', program='tshark').stdout

    def test_journal_before_the_run(self, folder):
        result = launch('--journal', 'j', cwd=folder, status=Status.OUTPUT,
                        preexec_fn=disk_of(4096))
        assert b'j/node1/guest.elf: File too large' in result.stderr
        assert files(folder) == {}

    def test_journal_during_the_run(self, folder):
        with subprocess.Popen(
                [EHCA_RUN, '-k', STANDIN, '--journal', 'j', '--out', 'out',
                 '-e', 'echo start;flood 150;'], cwd=folder,
                stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
            assert run.stdout.read(5) == b'start'
            qemu, = children(run.pid)
            size = (folder / 'j/node1/events').stat().st_size + 20_000
            resource.prlimit(qemu, resource.RLIMIT_FSIZE, (size, size))
            rest, messages = run.stdout.read(), run.stderr.read()
        assert (run.returncode, len(rest)) == (Status.OUTPUT, 150 * 4096)
        assert b'j/node1/events' in messages
        again = launch('rerun', folder / 'j', status=Status.OUTPUT)
        assert b'could not write more' in again.stderr
        assert again.stdout.startswith(b'start')
        assert (b'start' + rest).startswith(again.stdout)

    def test_python(self):
        with pytest.raises(Error, match='cannot write /dev/full') as caught:
            with Machine(Config(timeline='/dev/full')) as machine:
                assert machine.wait(60) == 0
        assert caught.value.status == Status.OUTPUT

    def test_older_report_stays(self, folder):
        (folder / 'report').write_text('old')
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        try:
            with pytest.raises(Error, match='report: File too large'):
                outputs.replace(folder / 'report', bytes(2 << 20))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert files(folder) == {'report': b'old'}


@pytest.fixture
def start(folder, cleanup):
    def start(*args, **options):
        run = cleanup.enter_context(subprocess.Popen(
            ['env', '--default-signal', EHCA_RUN, '-k', STANDIN, *args],
            cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            **options))
        cleanup.callback(run.kill)
        return run
    return start


def signal_until_it_ends(run):
    deadline = time.monotonic() + 60
    while run.poll() is None and time.monotonic() < deadline:
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            run.send_signal(number)
            time.sleep(0.0005)
    assert run.returncode in (129, 130, 143)


class TestSignals:
    @pytest.mark.parametrize('end', named({
        'during_the_command': 'wait;',
        'as_the_run_ends': '',
    }))
    def test_any_number_of_them(self, folder, start, end):
        run = start('-N', '2', '--journal', 'j', '--timeline', 't', '--out',
                    'out', '--capture', 'c', '-e',
                    f'say BUG: x\n;echo started\n;{end}')
        assert run.stdout.readline() == b'node1: started\n'
        signal_until_it_ends(run)
        assert run.stderr.read().decode().splitlines() == [
            'ehca-run: the run had 1 kernel warning:',
            '  node1: kernel warning: BUG: x']
        assert 'BUG: x' in [event['name'] for event
                            in json.loads((folder / 't').read_text())]
        assert files(folder)['out/node1/console.log'] == b'BUG: x\n'
        assert launch('rerun', folder / 'j').stdout == b'started\n'
        launch('rerun', folder / 'j/node2')

    def test_recording(self, folder, start):
        run = start('--record', 'r', '-e', 'mistake;echo started\n;wait;')
        run.stdout.readline()
        signal_until_it_ends(run)
        assert b': 1 answers' in launch('replay', folder / 'r').stdout

    def test_with_a_reader_that_has_stalled(self, folder, start):
        run = start('--out', '.', '-e', 'flood 1000;')
        eventually(lambda: files(folder).get('console.log'), b'paused\n')
        run.terminate()
        assert run.wait(30) == 143

    def test_with_a_stalled_standard_error(self, folder, start):
        run = start('--out', '.', '-v', '-e', f"say {7000 * 'x'};wait;",
                    pipesize=4096)
        eventually(lambda: len(files(folder).get('console.log', '')) > 0, True)
        eventually(lambda: select.select([run.stderr], [], [], 0)[0],
                   [run.stderr])
        run.terminate()
        assert run.wait(30) == 143


def test_rerun_of_a_run_that_timed_out(folder):
    launch('-k', STANDIN, '--journal', folder, '-t', '0.5', '-e', 'spin;',
           status=Status.TIMEOUT)
    result = launch('rerun', folder, status=Status.TIMEOUT)
    assert b'the recorded run ended here: the command did not' in result.stderr


def test_guest_that_hangs_is_not_waited_for(folder):
    result = launch('-k', STANDIN, '--out', folder, '-t', '0.2', '-e', 'spin;',
                    '--hang-timeout', '0', status=Status.TIMEOUT)
    assert b'the guest could not send /out' in result.stderr


def test_timeline_in_a_pipe():
    assert_refused(Status.USAGE, 'not a pipe', '--timeline', '/dev/stdout')


def test_rerun_of_a_run_with_leaks(newest_kernel, folder):
    launch('-k', newest_kernel, '--journal', folder, '--leaks', '-e', 'true',
           status=Status.LEAK)
    launch('rerun', folder, status=Status.LEAK)


def test_rerun_of_a_strict_run(folder):
    launch('-k', STANDIN, '--journal', folder, '--strict', '-e', 'mistake;',
           status=Status.STRICT)
    launch('rerun', folder, status=Status.STRICT)
