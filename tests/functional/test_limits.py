# SPDX-License-Identifier: GPL-2.0-or-later
"""No input and no output, however large, takes unbounded memory."""

import gzip
import os
import resource
import subprocess
import tarfile
import tracemalloc

import pytest

import fakes
from ehca import Config, Error, Guest, Status
from ehca.logs import Logs
from ehca.replay import recording
from support import EHCA_RUN, STANDIN, eventually, launch, named

MIB, GIB = 1 << 20, 1 << 30
ZEROS = gzip.compress(bytes(16 * MIB))


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))


def image(path):
    path.touch()
    os.truncate(path, 8 * GIB)


def bomb(path):
    path.write_bytes(256 * ZEROS)


def bomb_in_a_zimage(path):
    path.write_bytes(fakes.elf('.kernel:vmlinux.strip', 256 * ZEROS))


def bomb_in_an_archive(path):
    header = tarfile.TarInfo('vmlinux')
    header.size = 4 * GIB
    path.write_bytes(gzip.compress(header.tobuf()) + 256 * ZEROS)


@pytest.mark.parametrize('option, make, status, limit', named({
    'kernel': ('-k', image, Status.NOT_A_KERNEL, '512 MiB'),
    'packed_kernel': ('-k', bomb, Status.NOT_A_KERNEL, '512 MiB'),
    'zimage': ('-k', bomb_in_a_zimage, Status.NOT_A_KERNEL, '512 MiB'),
    'archive': ('-k', bomb_in_an_archive, Status.NOT_A_KERNEL, '1 GiB'),
    'debuginfo': ('--debuginfo', bomb_in_an_archive, Status.USAGE, '1 GiB'),
    'copy': ('--copy', image, Status.USAGE, '512 MiB'),
    'module': ('--with-module', image, Status.BAD_MODULES, '128 MiB'),
    'packed_module': ('--with-module', bomb, Status.BAD_MODULES, '128 MiB'),
}))
def test_large_file(folder, cache, option, make, status, limit):
    make(folder / 'big.ko')
    result = launch('-k', STANDIN, option, folder / 'big.ko', '-e', 'true',
                    status=status, preexec_fn=cap_memory)
    message, = result.stderr.decode().splitlines()
    assert f'the limit of {limit}' in message


@pytest.mark.parametrize('option', ['--root', '--overlay', '--copy'])
def test_large_folder(folder, option):
    image(folder / 'big')
    assert b'the limit of 512 MiB' in launch(
        '-k', STANDIN, option, folder, status=Status.USAGE,
        preexec_fn=cap_memory).stderr


def test_endless_script():
    with open('/dev/zero', 'rb') as zeros:
        assert b'under 128 KiB' in launch('-k', STANDIN, status=Status.USAGE,
                                          input=None, stdin=zeros).stderr


def test_large_index_of_a_journal(folder):
    image(folder / 'journal.json')
    assert b'altered' in launch('rerun', folder, status=Status.USAGE,
                                preexec_fn=cap_memory).stderr


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_long_recording_is_not_held_in_memory(folder, monkeypatch):
    path = folder / 'a.rec'
    launch('--record', path)
    whole = list(recording.Recording(path).steps)
    monkeypatch.setattr(recording, '_MAX_KEPT', 4096)
    assert peak_memory(
        lambda: recording.Recording(path)) < path.stat().st_size / 2
    assert list(recording.Recording(path).steps) == whole


@pytest.mark.parametrize('channel', ['console', 'log', 'files'])
@pytest.mark.parametrize('chunk', named({
    'lines': (b'ib_packet ' * 100 + b'\n') * 64,
    'one_line': b'x' * 65536,
}))
def test_long_output(channel, chunk):
    logs = Logs(Config(keep_output=1), '')
    feed = getattr(logs, f'got_{channel}')

    def work():
        for _ in range(200):
            feed(chunk)

    assert peak_memory(work) < 5 * MIB


def test_python_keeps_the_end_of_a_long_log():
    logs = Logs(Config(keep_output=1), '')
    for number in range(300):
        logs.got_log(b'%9999d\n' % number)
    assert str(logs.qemu).split()[-100:] == list(map(str, range(200, 300)))
    assert not logs.qemu.is_whole


def test_stalled_reader_pauses_the_command(folder, cleanup):
    run = cleanup.enter_context(subprocess.Popen(
        [EHCA_RUN, '-k', STANDIN, '--out', folder, '-e', 'flood 520;'],
        stdout=subprocess.PIPE))
    cleanup.callback(run.kill)
    console = folder / 'console.log'
    eventually(lambda: console.exists() and console.read_text(), 'paused\n')
    assert run.stdout.read() == b''.join(
        bytes([ord('a') + number % 26]) * 4096 for number in range(520))
    assert run.wait(30) == 0


def test_output_of_an_abandoned_command_is_dropped():
    with Guest(Config(kernel=STANDIN)) as guest:
        with pytest.raises(Error, match='did not end'):
            guest.stream('flood 300;say done\n;', len, len, timeout=1e-9)
        guest.expect('done')
        assert guest._replies.backlog == 0


def test_real_agent_pauses(newest_kernel):
    """The command gets only as far as the pipes and the backlog allow."""
    chunks, written = [], []

    def stall(data):
        if not chunks:
            eventually(lambda: guest._paused, True)
            beat = guest._last_reply_at
            guest._wait(lambda: guest._last_reply_at > beat + 2)
            written.append('written' in guest.console)
        chunks.append(data)

    with Guest(Config(kernel=newest_kernel)) as guest:
        assert guest.stream('head -c 2500000 /dev/zero; echo written '
                            '>/dev/console', stall, len, 120) == 0
        assert (written, b''.join(chunks)) == ([False], bytes(2500000))
        assert guest.output('echo next') == 'next\n'
