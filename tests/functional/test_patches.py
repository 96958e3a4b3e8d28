# SPDX-License-Identifier: GPL-2.0-or-later
"""Each test fails on a QEMU that lacks the patch whose header names it.

Nothing here needs a kernel.
"""

import re
import select
import socket
import struct
import subprocess

import pytest

from bare_machine import GO, READY, RESULT, TIMEOUT, BareMachine, wait_for
from ehca import Cluster, Config, paths
from support import needs_gdb

IDLE = 'main: b .'
RECORD = '-icount shift=3,rr=record,rrfile=log'
CONSOLE = 0x71000000
FDT_MAGIC = 0xd00dfeed
H_ENTER, H_IPI, H_RTAS, H_CAS = 0x08, 0x6c, 0xf000, 0xf002
H_CEDE, H_PROD, H_JOIN = 0xe0, 0xe8, 0x298
RTAS_QUERY_CPU_STOPPED_STATE, RTAS_START_CPU = 0x2005, 0x2006
PPC970_INPUT_INT = 5


@pytest.fixture
def new_machine(folder, cleanup):
    return lambda: cleanup.enter_context(BareMachine(folder))


@pytest.fixture
def bare(new_machine):
    return new_machine()


def receive(channel, size):
    data = b''
    while len(data) < size:
        data += (piece := channel.recv(size - len(data)))
        assert piece, 'QEMU has closed the connection'
    return data


def framed(payload):
    """The payload after its length, as on a stream netdev."""
    return struct.pack('>I', len(payload)) + payload


def recorded_console(fd):
    """QEMU logs the input of -serial, but not that of a -device's chardev."""
    return (f'{RECORD} -chardev socket,id=console,fd={fd} '
            '-serial chardev:console')


def raise_external_interrupt(machine):
    """Requires a POWER5+, whose interrupt pins are the 970's."""
    cpu = machine.qmp('query-cpus-fast')[0]['qom-path']
    machine.qtest('set_irq_in', cpu, 'unnamed-gpio-in', PPC970_INPUT_INT, 1)


def test_old_guest_negotiates_on_power10(bare):
    architecture_2_06 = 0x0f000003
    pvrs = struct.pack('>4I', 0xffffffff, architecture_2_06, 0, 0xffffffff)
    five_empty_option_vectors = bytes([4]) + 5 * bytes(2)
    request = pvrs + five_empty_option_vectors
    bare.start(IDLE, '-cpu power10 -machine cap-dawr1=on')
    bare.qtest('write', 0x10000, len(request), '0x' + request.hex())

    assert bare.qtest('hcall', H_CAS, 0x10000, 0x100000, 0x100000)[0] == 0
    # The new device tree follows a word that holds the reply's version.
    assert bare.qtest('readl', 0x100004) == [FDT_MAGIC]


def test_device_is_mapped_write_through(bare):
    valid, write_through, uncached, h_parameter = 1, 0x40, 0x20, -4
    pci_window = 0x200080000000
    bare.start(IDLE, '-cpu power8')

    def enter(address, flags):
        return bare.qtest('hcall', H_ENTER, 0, 0, valid, address | flags)[0]

    assert enter(pci_window, write_through | uncached) == 0
    assert enter(pci_window, write_through) == h_parameter
    assert enter(0x100000, write_through | uncached) == h_parameter


@needs_gdb
def test_interrupt_just_after_h_cede_wakes_the_cpu(bare):
    bare.start('''
        main:
            sleep 0x7fffffff
        handler:
            signal RESULT
            b .
        ''', '-cpu power5+', gdb=True)
    bare.run_to('h_cede')
    bare.gdb.advance_to('bql_unlock')
    bare.gdb.finish_function()
    raise_external_interrupt(bare)
    bare.gdb.release()

    bare.await_value(RESULT)


def test_power5_has_a_purr(bare):
    bare.start('''
        main:
            li %r4, 0
            li %r5, 0
            mfspr %r4, 309
            li %r3, 1000
            mtctr %r3
            bdnz .
            mfspr %r5, 309
            sub %r5, %r5, %r4
            std %r5, RESULT(0)
            signal READY
            b .
        ''', '-cpu power5+ -icount shift=3 -d guest_errors -D errors')
    bare.qmp('cont')
    bare.await_value(READY)

    assert (bare.folder / 'errors').read_text() == ''
    # 1000 instructions of 8 ns each, at 512 MHz
    assert bare.read(RESULT) == pytest.approx(4096, abs=32)


def test_doorbell_unwinds_its_block_only_once(folder):
    """The built-in guest rings hundreds of doorbells from a few places."""
    log = folder / 'log'
    subprocess.run([paths.BUILD / 'ehca-run', '--', '-d', 'exec', '-D', log],
                   stdout=subprocess.DEVNULL, check=True)

    places = re.findall(r'rewound execution of TB to (\w+)', log.read_text())
    assert 0 < len(places) == len(set(places))


def test_idle_cpu_polls_shared_memory():
    config = Config(qemu_args=['-trace', 'ib_remote_poll'])
    log = bytearray()
    with Cluster(config, 2, on_log=lambda name: log.extend) as cluster:
        cluster.wait(TIMEOUT)

    assert b'idle CPU 0 has polled shared memory' in log


def fill_until_half_written(machine, source, reader):
    """Leave the netdev in the middle of a frame, and return that frame."""
    # The host decides where its socket is full, perhaps between two frames.
    for size in range(64000, 40000, -4000):
        frame, sent, arrived = framed(b'1' * size), 0, 0
        while arrived == sent:
            source.sendall(frame)
            sent += len(frame)
            machine.run_main_loop()
            arrived = len(reader.recv(sent, socket.MSG_PEEK))
        if arrived % len(frame):
            return frame
        receive(reader, sent)
    pytest.fail('the socket took no frame in part')


def test_new_stream_connection_starts_with_a_whole_frame(bare):
    server = bare.enter_context(
        socket.create_server(str(bare.folder / 'out'), family=socket.AF_UNIX))
    server.settimeout(TIMEOUT)
    source, fd = bare.channel()
    bare.start(IDLE, f'-netdev stream,id=in,addr.type=fd,addr.str={fd} '
               '-netdev stream,id=out,addr.type=unix,addr.path=out,'
               'reconnect-ms=10 -netdev hubport,id=a,hubid=0,netdev=in '
               '-netdev hubport,id=b,hubid=0,netdev=out')

    def accept():
        reader = bare.enter_context(server.accept()[0])
        reader.settimeout(TIMEOUT)
        wait_for(lambda: 'out: index=0,type=stream,unix:'
                 in bare.hmp('info network'), 'QEMU to see the connection')
        return reader

    bare.qmp('cont')
    reader = accept()
    first = fill_until_half_written(bare, source, reader)
    reader.shutdown(socket.SHUT_WR)
    reader = accept()
    # The netdev does not wake its queue for a new connection, but a stop does.
    bare.qmp('stop')

    assert receive(reader, 8) == first[:8]
    assert receive(reader, len(first) - 8) == first[8:]


def start_with_stream_server(machine):
    """Return a socket whose frames QEMU passes to its server 'out'."""
    source, fd = machine.channel()
    machine.start(IDLE, f'-netdev stream,id=in,addr.type=fd,addr.str={fd} '
                  '-netdev stream,id=out,server=on,addr.type=unix,'
                  'addr.path=out -netdev hubport,id=a,hubid=0,netdev=in '
                  '-netdev hubport,id=b,hubid=0,netdev=out')
    machine.qmp('cont')
    wait_for(lambda: 'listening' in machine.hmp('info network'), 'the server')
    return source


def connect_to_stream_server(machine):
    reader = machine.enter_context(socket.socket(socket.AF_UNIX))
    reader.settimeout(TIMEOUT)
    reader.connect(str(machine.folder / 'out'))
    wait_for(lambda: 'listening' not in machine.hmp('info network'),
             'QEMU to see the connection')
    return reader


def test_stream_server_outlasts_a_peer_that_does_not_read(bare):
    source = start_with_stream_server(bare)
    reader = connect_to_stream_server(bare)

    frame = fill_until_half_written(bare, source, reader)
    assert bare.qmp('query-status')['running']
    assert receive(reader, len(frame)) == frame


def test_stream_closes_a_socket_that_was_full(bare):
    source = start_with_stream_server(bare)
    reader = connect_to_stream_server(bare)
    fill_until_half_written(bare, source, reader)
    # A stop flushes the netdev's queue, and so finds the socket full again.
    bare.qmp('stop')
    bare.qmp('cont')

    reader.shutdown(socket.SHUT_WR)
    hangup = select.poll()
    hangup.register(reader, select.POLLHUP)
    wait_for(lambda: hangup.poll(0), 'QEMU to close the socket')


def test_stream_without_a_peer_drops_frames(bare):
    source = start_with_stream_server(bare)
    bare.qmp('set_link', name='out', up=True)
    source.sendall(framed(b'lost'))
    bare.run_main_loop()

    reader = connect_to_stream_server(bare)
    source.sendall(framed(b'next'))
    assert receive(reader, 8) == framed(b'next')


@needs_gdb
def test_clock_warps_exactly_to_its_deadline(bare):
    bare.start('''
        main:
            decrementer 1000000
            li %r3, 1000
            mtctr %r3
            bdnz .
            hcall H_CEDE
            b .
        handler:
            mfdec %r3
            extsw %r3, %r3
            neg %r3, %r3
            std %r3, RESULT(0)
            signal READY
            b .
        ''', '-icount shift=3,sleep=off', gdb=True)
    bare.run_to('h_cede')
    bare.gdb.advance_to('icount_process_data')
    bare.run_main_loop()
    bare.gdb.release()
    bare.await_value(READY)

    # The handler reads the decrementer in its second instruction, and an
    # instruction takes about 4 ticks.
    assert bare.read(RESULT) <= 12


def test_recorded_console_input_is_not_dropped(bare):
    text = bytes(range(ord('0'), ord('z')))
    console, fd = bare.channel()
    bare.start(f'''
        main:
            sleep 500000
        handler:
            hcall H_GET_TERM_CHAR, {CONSOLE}
            mr %r7, %r6
            mr %r6, %r5
            mr. %r5, %r4
            beq main
            hcall H_PUT_TERM_CHAR, {CONSOLE}
            b main
        ''', recorded_console(fd), qtest=False)
    # A stopped machine takes nothing from the queue of recorded input.
    console.sendall(text)
    for _ in range(len(text) // 16):
        bare.run_main_loop()
    bare.qmp('cont')

    assert receive(console, len(text)) == text


def test_replay_runs_up_to_the_recorded_shutdown(new_machine):
    program = '''
        main:
            signal READY
            b .
        '''
    # The large shift makes the CPU's slices, which delay QMP, short.
    icount = '-icount shift=10,sleep=off,rrfile=log'
    recorder = new_machine()
    recorder.start(program, f'{icount},rr=record', qtest=False)
    recorder.qmp('cont')
    recorder.await_value(READY)
    recorder.qmp('stop')
    recorded = recorder.qmp('query-replay')['icount']
    recorder.quit()

    player = new_machine()
    player.start(program, f'{icount},rr=replay -action shutdown=pause',
                 qtest=False)
    player.qmp('cont')
    player.await_status('shutdown')
    assert player.qmp('query-replay')['icount'] == recorded


def test_pause_keeps_a_recorded_frame_for_the_nic(bare):
    nic, buffer, valid = 0x71000003, 0x13000, 1 << 63
    console, console_fd = bare.channel()
    network, network_fd = bare.channel()
    options = (f'-netdev stream,id=net,addr.type=fd,addr.str={network_fd} '
               f'-device spapr-vlan,netdev=net,reg={nic} '
               '-object filter-replay,id=replay,netdev=net '
               '-object filter-dump,id=dump,netdev=net,file=dump')
    bare.start(f'''
        main:
            sleep 500000
        handler:
            hcall H_GET_TERM_CHAR, {CONSOLE}
            cmpdi %r4, 0
            beq main
            .irp page, 0x10000, 0x11000, 0x12000, {buffer}
            hcall H_PUT_TCE, {nic}, \\page, \\page+3
            .endr
            hcall H_REGISTER_LOGICAL_LAN, {nic}, 0x10000, \
                  {valid | 0x1000 << 32 | 0x11000}, 0x12000
            hcall H_ADD_LOGICAL_LAN_BUFFER, {nic}, \
                  {valid | 0x1000 << 32 | buffer}
            b main
        ''', f'{recorded_console(console_fd)} {options}', qtest=False)
    frame = b'a frame!' * 8
    bare.qmp('cont')
    network.sendall(framed(frame))
    wait_for(lambda: frame in (bare.folder / 'dump').read_bytes(),
             'the frame to pass the replay filter')
    bare.qmp('stop')
    bare.qmp('cont')
    console.sendall(b'x')

    # The first doubleword of a receive buffer is the driver's own.
    assert bare.await_value(buffer + 8).to_bytes(8, 'big') == frame[:8]


def test_delay_loop_does_not_fill_the_replay_log(bare):
    iterations = 50000
    bare.start(f'''
        main:
            load %r3, {iterations}
            mtctr %r3
        1:  or %r1, %r1, %r1
            bdnz 1b
            signal READY
            sleep 0x7fffffff
        ''', RECORD, qtest=False)
    bare.qmp('cont')
    bare.await_value(READY)
    bare.quit()

    assert (bare.folder / 'log').stat().st_size < iterations


@pytest.mark.parametrize('cpu, wait', [
    ('power5+', H_CEDE), ('power8', H_CEDE), ('power5+', H_JOIN)])
def test_started_cpu_takes_interrupts_after_a_load(new_machine, cpu, wait):
    def rtas(machine, token, *args, results):
        cells = struct.pack(f'>{3 + len(args)}I', token, len(args), results,
                            *args)
        machine.qtest('write', 0x10000, len(cells), '0x' + cells.hex())
        machine.qtest('hcall', H_RTAS, 0x10000)
        return [machine.qtest('readl', 0x10000 + len(cells) + 4 * index)[0]
                for index in range(results)]

    def is_cpu_1_asleep():
        return 'NIP 0000000000002104' in source.hmp('info registers 1')

    program = f'''
        main:
            b .
        handler:
            signal RESULT
            b .
            .org 0x2000
            hcall H_CPPR, 0xff
            decrementer 0x7fffffff
            li %r3, {wait}
            b call
            .org 0x2100
        call:
            sc 1
            enable_interrupts
            b .
        '''
    options = f'-cpu {cpu} -smp 3'
    source = new_machine()
    source.start(program, options)
    assert rtas(source, RTAS_START_CPU, 1, 0x2000, 0, results=1) == [0]
    source.qmp('cont')
    wait_for(is_cpu_1_asleep, 'the hcall')
    source.qmp('stop')
    assert not source.read(RESULT)
    source.qmp('migrate', uri='file:state')
    source.await_status('postmigrate')

    target = new_machine()
    target.start(program, f'{options} -incoming file:state')
    target.await_status('paused')
    if wait == H_JOIN:
        target.qtest('hcall', H_PROD, 1)
    running, stopped = [0, 2], [0, 0]
    assert [rtas(target, RTAS_QUERY_CPU_STOPPED_STATE, number, results=2)
            for number in range(3)] == [running, running, stopped]
    target.qtest('hcall', H_IPI, 1, 5)
    target.qmp('cont')
    target.await_value(RESULT)


def test_pending_interrupt_is_taken_after_a_load(new_machine):
    program = '''
        main:
            decrementer 0x7fffffff
            hcall H_CPPR, 0xff
            hcall H_IPI, 0, 5
            signal READY
            await GO
            enable_interrupts
            li %r4, -1
            std %r4, RESULT(0)
            b .
        handler:
            hcall H_XIRR
            std %r4, RESULT(0)
            b .
        '''
    source = new_machine()
    source.start(program)
    source.qmp('cont')
    source.await_value(READY)
    source.qmp('stop')
    source.qmp('migrate', uri='file:state')
    source.await_status('postmigrate')

    target = new_machine()
    target.start(program, '-incoming file:state')
    target.await_status('paused')
    target.qtest('writeq', GO, 1)
    target.qmp('cont')
    cppr, ipi = 0xff, 2
    assert target.await_value(RESULT) == cppr << 24 | ipi


@needs_gdb
def test_checker_stops_the_cpu_before_a_due_interrupt(bare):
    after_hcall = 0x2000
    bare.start(f'''
        main:
            decrementer 0x7fffffff
            enable_interrupts
            li %r3, H_QUERY_HCA
            li %r4, -1
            b 1f
            .org {after_hcall - 4}
        1:  sc 1
            b .
        handler:
            signal RESULT
            b .
        ''', '-cpu power5+ -device ehca,check=stop', gdb=True)
    # The interrupt arrives while the CPU is in the sc instruction.
    bare.run_to('helper_raise_exception_err')
    raise_external_interrupt(bare)
    bare.gdb.release()
    bare.await_status('paused')

    assert 'EHCA_RULE_BROKEN' in bare.events
    assert f'NIP {after_hcall:016x}' in bare.hmp('info registers')
    bare.qmp('cont')
    bare.await_value(RESULT)


def test_evicted_segment_faults_under_icount(bare):
    """Segment 1 has VSID 0 and one page, and then loses its slot."""
    faulted, handler = 2, 0x2000
    bare.start(f'''
        main:
            load %r3, 0x48000002 | {handler}    # ba
            stw %r3, 0x380(0)                   # the data segment interrupt
            hcall 0x08, 0, 0, 1, 0x10192        # H_ENTER
            li %r5, 0
            load %r6, 0x18000001
            slbmte %r5, %r6
            load %r6, 0x28000001
            load %r7, 0x10000000
            mfmsr %r8
            ori %r9, %r8, 0x10                  # translate data
            mtmsrd %r9
            li %r10, 3
            ld %r0, 0(%r7)
            li %r10, {faulted}
            slbmte %r5, %r6
            ld %r0, 0(%r7)
            mtmsrd %r8
            signal RESULT
            b .
            .org {handler}
            std %r10, RESULT(0)
            b .
        ''', '-cpu power8 -icount shift=3')
    bare.qmp('cont')
    bare.await_value(RESULT)
    assert bare.read(RESULT) == faulted


def test_no_timer_runs_in_a_paused_machine(bare):
    """Each fault's timer is due at once, and wakes the vCPUs' thread."""
    bare.start(IDLE, '-device ehca -smp 2 -icount shift=3')
    for _ in range(100):
        bare.qmp('cont')
        bare.qmp('stop')
        faults = [bare.qmp('ehca-add-fault', spec='irq=spurious')['id']
                  for _ in range(10)]
        assert not any(fault['matches']
                       for fault in bare.qmp('query-ehca-faults'))
        for fault in faults:
            bare.qmp('ehca-remove-fault', id=fault)


def test_clock_skip_makes_a_timer_late(bare):
    """A fault that repeats arms its timer from the time at which it ran."""
    def runs_after(*command):
        bare.qtest(*command)
        bare.run_main_loop()
        return bare.qmp('query-ehca-faults')[0]['matches']

    bare.start(IDLE, '-device ehca,fault=irq=spurious,,every=1ms',
               accel='qtest')
    bare.qmp('cont')
    assert runs_after('clock_skip', 1_500_000) == 0
    assert runs_after('clock_set', 1_500_000) == 1
    assert runs_after('clock_set', 2_499_999) == 1
    assert runs_after('clock_set', 2_500_000) == 2
