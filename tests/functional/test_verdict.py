# SPDX-License-Identifier: GPL-2.0-or-later
"""What a run says at its end, and its status: warnings, panics and hangs."""

import os
import re
import signal

import pytest

import fakes
import packages
from ehca import Cluster, Config, Error, Guest, Machine, Status
from ehca.findings import MAX_KEPT
from ehca.linux import console
from support import FREE_TWICE, STANDIN, children, eventually, launch, named

FRAME = '[c0000000aaaa0000] [c0000000bbbb0000] .{}+0x8/0x40\n'
WARNING = ('WARNING: CPU: 0 PID: {} at a.c:12 f+0x4/0x8()\nGPR00: 0 1\n'
           f"Call Trace:\n{FRAME.format('caller')}---[ end trace 1 ]---\n")
OOPS = ('Unable to handle kernel paging request\nOops: sig 11\n'
        f"Call Trace:\n{FRAME.format('victim')}")
WARN = f'say {WARNING.format(1)};'
UNFIRED = ['-f', 'irq=lost']


def standin(*args, status=0):
    return launch('-k', STANDIN, *args, status=status).stderr.decode()


class TestConsole:
    @pytest.mark.parametrize('title', [
        'WARNING: at kernel/a.c:1', 'Badness in f at a.c:1',
        'BUG: sleeping function called from invalid context at a.c:1',
        'BUG kmalloc-64 (Tainted: G    B ): Poison overwritten',
        'BUG: soft lockup - CPU#0 stuck for 10s!', 'kernel BUG at a.c:1!',
        'kernel BUG in f at a.c:1!',
        'INFO: task rmmod:9 blocked for more than 120 seconds.',
        'INFO: possible circular locking dependency detected ]',
        "Bad page state in process 'x'", 'irq 17: nobody cared',
        'Trying to vfree() nonexistent vm area (d000)',
        'list_del corruption. prev->next should be 1'])
    @pytest.mark.parametrize('prefix', ['', '[   1.500000] ', ' <4>', '~ # '])
    def test_heading(self, title, prefix):
        report, = console.reports(f'before\n{prefix}{title}\n')
        assert (report.title, report.before) == (title, ['before'])

    def test_what_is_no_warning(self):
        assert console.reports(
            'ehca: EHCA_ERR:f failed\nEHCA_DEBUG: x\n'
            f"{FRAME.format('kmem_cache_destroy')}") == []

    def test_report_ends_after_its_stack(self):
        report, = console.reports(
            f'{OOPS}Instruction dump:\n{8 * "7c0802a6 "}\nunrelated\n')
        assert len(report.lines) == 6


class TestEnd:
    def test_clean_run_says_nothing(self):
        assert standin('--strict', '-e', 'say EHCA_ERR: no\n;') == ''

    def test_everything_is_mentioned(self):
        text = standin(*UNFIRED, '-e',
                       f'{WARN}mistake;say {WARNING.format(77)};')
        assert text[text.index('ehca-run: the run had'):].splitlines() == [
            'ehca-run: the run had 2 kernel warnings, 1 broken rule, 1 fault '
            'that never fired:',
            '  kernel warning: WARNING: CPU: 0 PID: 1 at a.c:12 f+0x4/0x8() '
            '(2 times)',
            '    Call Trace:', f"    {FRAME.format('caller')}".rstrip(),
            '    ---[ end trace 1 ]---',
            '  broken rule: bad-handle: H_QUERY_PORT: no adapter has handle '
            '0x0 (H_ADAPTER_PARM)', '  fault that never fired: irq=lost']

    @pytest.mark.parametrize('args, allow', named({
        'warning': (['-e', WARN], r'\.caller\+'),
        'unfinished_line': (['-e', 'say BUG: x;'], '^BUG: x$'),
        'rule': (['-e', 'mistake;'], 'bad-handle'),
        'rule_logged_elsewhere': (
            ['-e', 'mistake;', '--', '-d', 'guest_errors', '-D', '/dev/null'],
            'standin_mistake'),
        'fault': ([*UNFIRED, '-e', 'true'], 'irq=lost'),
        'other_node': (['-N', '2', '--before', '2', WARN, '-e', 'true'],
                       'a.c:12'),
    }))
    def test_strict(self, args, allow):
        assert 'the run had 1 ' in standin('--strict', '--allow', 'other',
                                           *args, status=Status.STRICT)
        assert 'the run had' not in standin('--strict', '--allow', allow,
                                            *args)

    def test_failure_keeps_its_own_status(self):
        assert 'kernel warning' in standin('--strict', '-e', f'{WARN}exit 9;',
                                           status=9)

    def test_built_in_guest(self):
        launch('--strict')
        launch('--strict', '-f', 'irq=lost,nth=9999', status=Status.STRICT)

    @pytest.mark.parametrize('pattern', ['(', '', 'a|'])
    def test_bad_pattern(self, pattern):
        assert 'cannot allow' in standin('--allow', pattern,
                                         status=Status.USAGE)

    def test_allowed_warnings_hide_no_later_one(self):
        many = ''.join(f'BUG: known at a.c:{line}\n'
                       for line in range(3 * MAX_KEPT))
        args = ['--strict', '-e', f'say {many}BUG: new\x1b[2J\n;']
        assert standin(*args, '--allow', 'known', status=Status.STRICT).count(
            'kernel warning: BUG: new\\x1b[2J\n') == 1
        text = standin(*args, status=Status.STRICT)
        assert f'had {3 * MAX_KEPT + 1} kernel warnings' in text
        assert text.count('  kernel warning: ') == MAX_KEPT + 1

    def test_allowed_line_is_no_part_of_a_report_with_no_stack(self):
        standin('--strict', '--allow', 'known', '-e',
                'say Trying to vfree() x\nEHCA_ERR:known\n;',
                status=Status.STRICT)

    def test_report_that_is_still_being_printed(self):
        heading, stack = WARNING.format(1).split('Call')
        with Guest(Config(kernel=STANDIN, allow=['caller'])) as guest:
            guest.run(f'say {heading};')
            wait_for = guest._changed.wait_for

            def print_the_rest(condition, timeout):
                if not guest._monitor.replies:
                    guest._got_console(f'Call{stack}'.encode())
                return wait_for(condition, timeout)

            guest._changed.wait_for = print_the_rest
            assert guest.findings() == []
            guest._changed.wait_for = wait_for

    def test_panic_as_the_command_ends(self):
        command = 'say Kernel panic - not syncing: late\n;'
        assert 'panicked: late' in standin('-e', command, status=Status.PANIC)

    def test_strict_python_notices_the_end_of_qemu(self):
        with pytest.raises(Error, match='QEMU was ended by a signal'):
            with Guest(Config(kernel=STANDIN, strict=True)) as guest:
                os.kill(*children(os.getpid()), signal.SIGKILL)
                eventually(lambda: guest.running, False)

    def test_python(self):
        config = Config(kernel=STANDIN, strict=True, faults=['irq=lost'])
        with pytest.raises(Error, match='(?s)node2: broken rule: .*'
                           r'standin_mistake\+') as caught:
            with Cluster(config) as cluster:
                cluster.guests[1].run('mistake;')
                running = cluster.findings()
        assert caught.value.status == Status.STRICT
        assert [(each.node, each.kind) for each in running] == [
            ('node1', 'fault that never fired'), ('node2', 'broken rule')]
        assert cluster.findings() == running

    def test_python_has_the_rule_that_stopped_the_machine(self):
        with pytest.raises(Error, match=r'(?s)use-after-free: .*\n  freed at\n'
                           r'.*hca_close\+') as caught:
            with Machine(Config(check='stop', faults=[FREE_TWICE])) as machine:
                machine.wait(60)
        assert caught.value.status == Status.STOPPED


@pytest.mark.parametrize('status, args', named({
    'good': (0, ['-e', 'true']),
    'command_fails': (1, ['-e', 'exit 139;']),
    'command_skips': (125, ['-e', 'exit 125;']),
    'warning': (1, ['-e', WARN]),
    'panic': (1, ['-e', f'say {OOPS}Kernel panic - not syncing: x\n;wait;']),
    'timeout': (1, ['-t', '0.2', '-e', 'wait;']),
    'fault_never_fired': (125, [*UNFIRED, '-e', 'true']),
    'warning_and_no_fault': (1, [*UNFIRED, '-e', WARN]),
    'module_not_built': (125, ['--with-module', 'no.ko', '-e', 'true']),
    'kernel_not_built': (125, ['-k', 'no-vmlinux', '-e', 'true']),
    'modules_not_built': (125, ['--modules', 'nothing', '-e', 'true']),
    'bad_monitor_command': (255, ['--monitor', 'typo', '-e', 'true']),
    'bad_option': (255, ['--typo', '-e', 'true']),
    'qemu_refuses': (255, ['-a', 'typo=1', '-e', 'true']),
}))
def test_bisect(status, args):
    standin('--bisect', *args, status=status)


def test_bisect_skips_a_kernel_that_does_not_boot(folder):
    (folder / 'vmlinux').write_bytes(fakes.kernel())
    assert 'hangs' in standin('--bisect', '-k', folder, '-e', 'true',
                              '--hang-timeout', '0.3', status=125)


class TestCrash:
    @pytest.mark.parametrize('prefix', ['', '[    2.000000] ', ' <0>'])
    def test_first_sign_and_what_led_to_it(self, prefix):
        noise = 'noise\n' * 100
        text = standin(
            '--allow', 'known', '-e',
            f'say BUG: known\n{FRAME.format("x")}{noise}EHCA_ERR: cause\n'
            f'BUG: first\n{FRAME.format("culprit")}{noise}{OOPS}'
            f'{prefix}Kernel panic - not syncing: Fatal\n;wait;',
            status=Status.PANIC)
        assert re.match(
            'ehca-run: the kernel panicked: Fatal; the first sign of trouble '
            r'was: BUG: first\n(  noise\n){11}  EHCA_ERR: cause\n  BUG: first'
            r'\n.*culprit.*\n  \[97 lines left out\]\n(  noise\n){3}  Unable '
            r'.*\n  Oops.*\n.*\n.*victim.*\n.*not syncing: Fatal\n', text)

    def test_oops_has_lines_and_inlined_frames(self):
        text = standin('-e', 'say Oops: x\nNIP [0] .standin_spin+0x0/0x10\n'
                       'Kernel panic - not syncing: x\n;wait;',
                       status=Status.PANIC)
        assert re.search(r' standin_relax \(inlined\) at \S*standin\.c:\d+\n'
                         r'  NIP .*standin_spin\S+ at \S*standin\.c:\d+\n',
                         text)

    def test_panic_with_no_stack_shows_the_cpus(self):
        assert 'standin_spin+' in standin(
            '-e', 'say Kernel panic - not syncing: x\n;spin;',
            status=Status.PANIC)

    @pytest.mark.parametrize('status, option', named({
        'hang': (Status.HANG, '--hang-timeout'),
        'timeout': (Status.TIMEOUT, '--timeout'),
    }))
    def test_hang_shows_the_cpus(self, status, option):
        text = standin('--before', '1', 'say unrelated\n;', option, '3', '-e',
                       'say related\n;spin;', status=status)
        assert re.search(r'ends with:\n  related\nCPU 0 is running:\n'
                         r'  standin_relax \(inlined\) .*\n  standin_spin\+',
                         text)

    def test_hang_shows_the_last_operations(self):
        text = launch('-f', 'irq=lost', '-t', '1.5', '--check', 'off',
                      status=Status.TIMEOUT).stderr.decode()
        assert re.search(r'CPU 0 is idle:\n(  .*\n)+the last operations of '
                         r'ehca0:\n(  \d+\.\d+ s  \w.*\n){8}', text)

    def test_guest_goes_on_after_a_timeout(self):
        with Guest(Config(kernel=STANDIN)) as guest:
            with pytest.raises(Error, match='CPU 0 is'):
                guest.expect('never', timeout=0.1)
            assert guest.output('echo alive;') == 'alive'


class TestRealKernels:
    def test_boot_is_clean(self, kernel):
        result = launch('-k', kernel, '--strict', '-e', 'dmesg')
        assert (b'WARNING' in result.stdout, result.stderr) == (False, b'')

    def test_oops_in_a_module(self, kernel):
        text = launch('-k', kernel, '-f', 'cqe=alter,set=id,value=0xffff',
                      '-e', 'mad-ping umad0 umad1',
                      status=Status.PANIC).stderr.decode()
        line = (r' at \S*\.c:\d+' if packages.has_debug_information(kernel)
                else '')
        assert re.search(r'(?s)first sign of trouble was: Unable to handle.*'
                         rf'\n +NIP \[\w+\] \S+ \[ib_\w+\]{line}\n.*'
                         'Call Trace.*Kernel panic', text)

    def test_timeout_names_the_running_code(self, kernel):
        text = launch('-k', kernel, '-t', '2', '-e', 'sleep 600',
                      status=Status.TIMEOUT).stderr.decode()
        assert re.search(r'(?s)CPU 0 is \w+:\n.*idle\w*\+0x.*'
                         r'last operations of ehca0:\n  \d', text)

    def test_warning_on_unloading(self, newest_kernel):
        result = launch('-k', newest_kernel, '-f', 'hcall=H_FREE_RESOURCE,'
                        'type=qp,status=H_HARDWARE,count=1',
                        '-e', 'rmmod ib_ehca; dmesg')
        shown = re.search(r'(?:WARNING: (?:at|CPU)|Badness ).*\S',
                          result.stdout.decode())
        if not shown:
            pytest.skip('this kernel does not warn of a PD that is in use')
        assert f'kernel warning: {shown[0]}' in result.stderr.decode()
