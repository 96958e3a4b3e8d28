# SPDX-License-Identifier: GPL-2.0-or-later
"""The toy kernel of tests/planted, and each bug that its driver has."""

import re

import pytest

from ehca import Config, Guest, Status
from planted import BUGGY, BUGS, CLEAN, LIFE_CYCLE, Symptom
from support import launch, named

each_bug = pytest.mark.parametrize('bug', BUGS, ids=lambda bug: bug.name)

STATUSES = {
    Symptom.OOPS: Status.PANIC, Symptom.WARNING: Status.STRICT,
    Symptom.MEMORY_LEAK: Status.LEAK, Symptom.RESOURCE_LEAK: Status.LEAK,
    Symptom.HANG_ASLEEP: Status.TIMEOUT, Symptom.HANG_SPINNING: Status.HANG}
HANG_LIMITS = {Symptom.HANG_ASLEEP: ['--timeout', '2'],
               Symptom.HANG_SPINNING: ['--hang-timeout', '2']}
DRIVER_FRAME = re.compile(r'(toy_\w+)\+0x[0-9a-f/x]+ \[ib_ehca\] at \S+\.c:\d')


def run(kernel, *args, status=0):
    """A strict run, in which every fault must fire; returns its messages."""
    return launch('-k', kernel, '--no-load', '--strict', '--leaks', *args,
                  status=status).stderr.decode()


def provoke(bug):
    leaks = ['--memory-leaks'] if bug.symptom is Symptom.MEMORY_LEAK else []
    return ['--deterministic', '-e', LIFE_CYCLE, *leaks,
            *(f'--fault={fault}' for fault in bug.faults),
            *(f'--param={param}' for param in bug.params)]


@pytest.mark.parametrize('mode', named({
    'live': [], 'deterministic': ['--deterministic'],
    'latched': ['--deterministic', '--timing=link', '-a', 'events=latched']}))
@pytest.mark.parametrize('kernel_file', named({'clean': CLEAN,
                                               'buggy': BUGGY}))
def test_no_bug_shows_without_a_fault(kernel_file, mode):
    twice = f'{LIFE_CYCLE}; {LIFE_CYCLE}'.replace(';', ' &&')
    assert run(kernel_file, *mode, '-e', twice) == ''


@each_bug
def test_buggy_driver_shows(bug):
    text = run(BUGGY, *provoke(bug), *HANG_LIMITS.get(bug.symptom, []),
               status=STATUSES[bug.symptom])
    start = re.search(bug.message, text, re.MULTILINE)
    assert start, text
    report = text[start.start():]
    if bug.symptom is Symptom.RESOURCE_LEAK:
        report = report[report.index('allocated at'):]
    assert DRIVER_FRAME.findall(report)[:1] == [bug.function], text


@each_bug
def test_clean_driver_survives(bug):
    run(CLEAN, *provoke(bug))


def test_failed_probe_leaves_no_port():
    launch('-k', CLEAN, '-f', 'hcall=H_QUERY_HCA,status=H_HARDWARE', '-e',
           'true', status=Status.NO_ADAPTER)


def test_lost_datagram_fails_the_workload():
    text = run(CLEAN, '--deterministic', '-f', 'packet=drop', '-e',
               'load-modules; wait-for-ports; toy-send || rmmod ib_ehca')
    assert 'toy-send: timed out' in text


def test_parameter_that_is_no_number():
    launch('-k', CLEAN, '-p', 'send_count=x', '-e', 'true',
           status=Status.BAD_MODULES)


def test_shell():
    loaded = 'grep -q "^ib_ehca " /proc/modules'
    with Guest(Config(kernel=CLEAN)) as guest:
        for command, status, stdout in [
                ('echo a  \'b;  c\'"\'"; false', 1, "a b;  c'\n"),
                ('false && echo a || echo b&&echo c', 0, 'b\nc\n'),
                ('true || echo a; ls', 127, ''),
                ("limited 1 2 sh -c 'sleep 0; echo a; false'", 1, 'a\n'),
                ("echo 'a", 2, ''),
                (f'{loaded} && rmmod ib_ehca', 0, ''),
                (f'{loaded} || rmmod ib_ehca', 1, ''),
                ('unload-modules', 0, '')]:
            result = guest.run(command)
            assert (result.status, result.stdout) == (status, stdout), command


def test_heartbeats_during_a_sleep():
    run(CLEAN, '--hang-timeout', '2', '-e', 'sleep 3')
