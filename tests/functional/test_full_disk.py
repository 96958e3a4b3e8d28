# SPDX-License-Identifier: GPL-2.0-or-later
"""Captures, recordings and QEMU's replay log, when a write fails."""

import re
import resource
import subprocess

import pytest

from bare_machine import MACHINE, TIMEOUT, assemble
from ehca import paths
from support import launch

CONSOLE = 0x71000000
KVMPPC_H_RTAS, RTAS_POWER_OFF = 0xf000, 0x2003
ROUNDS = 200
# Events of QEMU's replay log; see replay_finish() for the last two.
WARP_CHECKPOINT, LOG_END = b'\x1f', b'\x0e\x27'

# Each round has an adapter's hcall, output, an interrupt and idle time.
PROGRAM = f'''
    main:
        li %r20, {ROUNDS}
    round:
        sleep 50000
    handler:
        hcall H_QUERY_HCA, 0
        hcall H_PUT_TERM_CHAR, {CONSOLE}, 1, {ord('.') << 56}
        addic. %r20, %r20, -1
        bne round
        load %r3, {RTAS_POWER_OFF << 32 | 2}
        std %r3, 0x5000(0)
        load %r3, {1 << 32}
        std %r3, 0x5008(0)
        hcall {KVMPPC_H_RTAS}, 0x5000
        b .
    '''
OUTPUTS = {
    'capture': '-device ehca,check=off,capture={}',
    'recording': '-icount shift=3,sleep=off -device ehca,check=off,record={}',
    'journal': '-icount shift=3,rr=record,rrfile={} -device ehca,check=off',
}
REPLAY = OUTPUTS['journal'].replace('=record', '=replay').format('out')


@pytest.fixture
def run(folder):
    """Run PROGRAM; return QEMU's status, the rounds done, and its errors."""
    def run(options, limit=resource.RLIM_INFINITY):
        result = subprocess.run(
            [paths.QEMU, *'-nodefaults -display none -m 512 -bios firmware '
             f'-machine {MACHINE} -serial stdio {options}'.split()],
            cwd=folder, input='', capture_output=True, text=True, check=False,
            timeout=TIMEOUT, preexec_fn=lambda: resource.setrlimit(
                resource.RLIMIT_FSIZE, (limit, limit)))
        return result.returncode, result.stdout.count('.'), result.stderr

    assemble(PROGRAM, folder / 'firmware')
    return run


def assert_runs_on(run, kind, path, cause, **limit):
    status, rounds, errors = run(OUTPUTS[kind].format(path), **limit)
    assert (status, rounds) == (0, ROUNDS), errors
    assert re.fullmatch(f".*cannot write {kind} file '{path}': {cause}.*\n",
                        errors)


def fill(run, kind, limit):
    assert_runs_on(run, kind, 'out', 'File too large', limit=limit)


@pytest.mark.parametrize('kind', OUTPUTS)
def test_no_space_at_all(run, kind):
    assert_runs_on(run, kind, '/dev/full', 'No space left on device')


def test_capture_keeps_whole_packets(run, folder):
    fill(run, 'capture', 1000)
    # The file's header, and three SMPs with theirs
    assert (folder / 'out').stat().st_size == 24 + 3 * (32 + 290)


@pytest.mark.parametrize('room', [0, 5, 6, 20])
def test_recording_ends_with_a_whole_step(run, folder, room):
    """The disk has this much room after a step; the last line needs 6."""
    assert run(OUTPUTS['recording'].format('whole')) == (0, ROUNDS, '')
    whole = (folder / 'whole').read_text()
    ends = [match.end() for match in re.finditer(r'(?m)^= OK .*\n', whole)]

    fill(run, 'recording', ends[50] + room)
    assert ((folder / 'out').read_text()
            == whole[:ends[49 if room < 6 else 50]] + '# end\n')
    launch('replay', folder / 'out')


def test_recording_fails_in_its_last_write(run, folder):
    run(OUTPUTS['recording'].format('out'))
    fill(run, 'recording', (folder / 'out').stat().st_size - 1)
    launch('replay', folder / 'out')


def replay_cut_journal(run):
    status, rounds, errors = run(REPLAY)
    assert status == 1, errors
    assert re.fullmatch('.*the replay log ends here.*\n', errors)
    return rounds


def test_journal_replays_up_to_the_cut(run, folder):
    fill(run, 'journal', 5000)
    assert (folder / 'out').stat().st_size == 5000
    assert 0 < replay_cut_journal(run) < ROUNDS


def test_journal_fails_in_its_last_flush(run, folder):
    """With no adapter and no rounds, all of the log is in QEMU's buffer."""
    assemble(PROGRAM.replace('main:', 'main: li %r20, 1; b handler'),
             folder / 'firmware')
    status, _, errors = run('-icount shift=3,rr=record,rrfile=out', limit=20)
    assert status == 0
    assert re.fullmatch(".*cannot write journal file 'out': File too.*\n",
                        errors)
    status, _, errors = run('-icount shift=3,rr=replay,rrfile=out')
    assert status == 1 and 'the replay log ends here' in errors


def test_journal_may_be_cut_anywhere(run, folder):
    assert run(OUTPUTS['journal'].format('out')) == (0, ROUNDS, '')
    assert run(REPLAY) == (0, ROUNDS, '')
    whole = (folder / 'out').read_bytes()
    rounds = []
    # In the header, at the start, through a round, and in the last events
    for size in (0, 3, 11, 12, 13, 17, *range(2000, 2120, 3),
                 len(whole) - 2, len(whole) - 1):
        (folder / 'out').write_bytes(whole[:size])
        rounds.append(replay_cut_journal(run))
    assert rounds == sorted(rounds) and rounds[-1] == ROUNDS


def test_journal_is_cut_after_the_power_off(run, folder):
    """A vCPU may log checkpoints there, which a replay need not reach."""
    run(OUTPUTS['journal'].format('out'))
    events = (folder / 'out').read_bytes().removesuffix(LOG_END)
    events += WARP_CHECKPOINT * 1000
    (folder / 'out').write_bytes(events + LOG_END)
    assert run(REPLAY) == (0, ROUNDS, '')
    for size in range(len(LOG_END)):
        (folder / 'out').write_bytes(events + LOG_END[:size])
        assert replay_cut_journal(run) == ROUNDS
