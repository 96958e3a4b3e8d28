# SPDX-License-Identifier: GPL-2.0-or-later
"""What a consumer in the kernel gets when its QP enters ERR.

guest/linux/module/steps.c defines the steps, and logs the completions.
"""

import functools

import pytest

from ehca import host, paths
from ehca.linux import kbuild
from ehca.selftest.module import IN_GUEST, NAME, PARAMETERS
from kernels import driver_version
from real_driver import FLUSHES_IN_SOFTWARE, QP_ERROR, make_guest, trouble
from support import eventually, named

# Of 4 receives, 2 have succeeded and are not polled.
HALF_RECEIVED = 4 * 'receive ' + 2 * 'peer-sends '


class Consumer:
    """The test module in a guest."""

    def __init__(self, guest):
        self.guest = guest
        self.console_start = len(guest.console)

    def do(self, steps):
        assert self.guest.output(
            f'echo {steps} >{PARAMETERS}/do; cat {PARAMETERS}/reply'
        ).strip() == 'ask steps'

    def load(self):
        self.guest.output(f'insmod {IN_GUEST}')
        self.do('steps')

    def unload(self):
        self.guest.output(f'rmmod {NAME}')

    def log(self, subject):
        """The lines about 'send', 'receive' or 'event', without that word."""
        lines = self.guest.output(f'cat {PARAMETERS}/log').splitlines()
        return [line.removeprefix(f'{subject} ') for line in lines
                if line.startswith(subject)]

    def completions(self):
        return self.log('send'), self.log('receive')

    def query_qp(self):
        qp, = (qp for qp in self.guest.qmp('query-ehca-qps')
               if qp['type'] == 'rc' and qp['send-cq'] != qp['receive-cq'])
        return qp

    def send_until_rnr(self):
        def naks():
            port = self.guest.qmp('query-ehca-counters')[0]
            return sum(row['count'] for row in port['sent']['naks'])

        before = naks()
        self.do('send')
        eventually(lambda: naks() > before, True)

    def await_error(self):
        eventually(lambda: [qp['state'] for qp in self.guest.qmp(
            'query-ehca-qps') if qp['type'] == 'rc'], ['err', 'err'])

    @property
    def console(self):
        """What the kernel has printed, up to now."""
        self.guest.output('echo end of the steps >/dev/kmsg')
        self.guest.expect('end of the steps', self.console_start)
        return self.guest.console[self.console_start:]

    def assert_no_complaint(self):
        console = self.console
        assert trouble(QP_ERROR.sub('', console)) == []
        assert 'Double cqe' not in console


@pytest.fixture(scope='module')
def boot(kernel):
    """Give the boot function for shared_boot, by the adapter's properties."""
    if driver_version(kernel) < FLUSHES_IN_SOFTWARE:
        pytest.skip('this driver does not flush in software')
    if not (tree := kbuild.find_tree(kernel)):
        pytest.skip(f'{kernel.parent} has no build/Makefile to build the '
                    "test's module with; see docs/kernels.rst")
    with host.private_folder() as folder:
        module = kbuild.build(tree, paths.TEST_MODULE, folder, NAME)
        # As on hardware, the driver's messages are not solicited.  The timer
        # ehca_poll_eqs is off, so that only an interrupt delivers an event.
        yield functools.cache(lambda properties: functools.partial(
            make_guest, adapters=[f'always-solicit=off{properties}'],
            params=['poll_all_eqs=0'],
            files={IN_GUEST: module}))


@pytest.fixture
def consumer(request, boot, shared_boot):
    """A new pair of QPs.  An indirect parameter has the adapter's properties.

    Tests with such a parameter come last, as each needs another boot.
    """
    consumer = Consumer(shared_boot(boot(getattr(request, 'param', ''))))
    consumer.load()
    yield consumer
    consumer.unload()


def with_properties(properties):
    return pytest.mark.parametrize('consumer', [f',{properties}'],
                                   ids=[properties], indirect=True)


def flushed(first, last):
    return [f'{number} flushed' for number in range(first, last + 1)]


def move_with_unpolled_receives(consumer):
    consumer.do(HALF_RECEIVED)
    consumer.send_until_rnr()
    # The driver flushes only after the last CQE of both queues is polled.
    consumer.do('move-to-error poll-sends poll-receives poll-sends')


def test_move_keeps_unpolled_receives(consumer):
    move_with_unpolled_receives(consumer)
    assert consumer.completions() == (flushed(1, 1),
                                      ['1 ok', '2 ok', *flushed(3, 4)])
    consumer.assert_no_complaint()


def fail_a_write(consumer):
    """Return how many CQEs the adapter has written for the QP under test."""
    consumer.do('receive receive bad-write send send')
    consumer.await_error()
    qp = consumer.query_qp()
    used = {cq['cq']: cq['used']
            for cq in consumer.guest.qmp('query-ehca-cqs')}
    return used[qp['send-cq']], used[qp['receive-cq']]


def test_error_writes_one_cqe(consumer):
    assert fail_a_write(consumer) == (1, 0)
    consumer.do('poll-sends poll-receives')
    assert consumer.completions() == (['1 refused', *flushed(2, 3)],
                                      flushed(1, 2))
    consumer.assert_no_complaint()


# The steps, and the completions of each queue that the handlers must then find
SLEEPERS = {
    'move': ('receive receive send arm move-to-error',
             flushed(1, 1), flushed(1, 2)),
    'move-before-arming': ('receive receive send move-to-error arm',
                           flushed(1, 1), flushed(1, 2)),
    # An unsolicited message does not wake the consumer, but a flush must.
    'move-with-unpolled-receives': (
        f'arm {HALF_RECEIVED} send move-to-error',
        flushed(1, 1), ['1 ok', '2 ok', *flushed(3, 4)]),
    'move-with-only-a-send-to-flush': (
        'arm receive peer-sends send move-to-error', flushed(1, 1), ['1 ok']),
    'move-with-an-unpolled-send': (
        'receive send peer-receives send arm move-to-error',
        ['1 ok', '2 flushed'], flushed(1, 1)),
    'error-on-the-other-cq': ('arm receive receive bad-write',
                              ['1 refused'], flushed(1, 2)),
}


@pytest.mark.parametrize('steps, sends, receives', named(SLEEPERS))
def test_sleeper_is_woken(consumer, steps, sends, receives):
    consumer.do(steps)
    eventually(consumer.completions, (sends, receives))
    consumer.assert_no_complaint()


def test_post_after_the_flush_wakes(consumer):
    consumer.do('arm receive move-to-error')
    eventually(consumer.completions, ([], flushed(1, 1)))
    consumer.do('receive send')
    eventually(consumer.completions, (flushed(1, 1), flushed(1, 2)))
    consumer.assert_no_complaint()


# The tests of defects assert the symptoms that docs/defects.rst lists.

def fail_with_only_an_event(consumer):
    consumer.do('receive receive peer-writes-badly')
    eventually(lambda: consumer.log('event'), ['fatal'])
    consumer.do('poll-sends poll-receives move-to-error '
                'poll-sends poll-receives')
    return consumer.log('receive')


def test_defect_no_flush_after_an_event(consumer):
    assert fail_with_only_an_event(consumer) == []


@pytest.mark.parametrize('first, receives, doubles', named({
    'defect': ('sends', flushed(1, 4), 2),
    'control': ('receives', ['1 ok', '2 ok', *flushed(3, 4)], 0),
}))
def test_receives_lost_to_a_send_error(consumer, first, receives, doubles):
    consumer.do(f'{HALF_RECEIVED} bad-write')
    consumer.await_error()
    consumer.do(f'poll-{first} poll-sends poll-receives')
    assert consumer.completions() == (['1 refused'], receives)
    assert consumer.console.count('Double cqe') == doubles


@pytest.mark.parametrize('send, repeats', named({
    'defect': ('unsignalled-send', True),
    'control': ('send', False),
}))
def test_flush_of_the_last_lap(consumer, send, repeats):
    done = consumer.query_qp()['sq']['slots']
    for _ in range(done - 1):
        consumer.do(f'{send} peer-receives poll-sends')
    consumer.do('send peer-receives poll-sends')
    eventually(lambda: consumer.do('poll-sends') or consumer.log('send')[-1:],
               [f'{done} ok'])
    consumer.do('send move-to-error poll-sends')
    assert [line for line in consumer.log('send') if 'ok' not in line] == (
        flushed(done + 1, done + 1) + repeats * flushed(2, done - 1))
    consumer.assert_no_complaint()


@pytest.mark.parametrize('late, events', named({
    'defect': (True, ['fatal']),
    'control': (False, []),
}))
def test_event_of_a_destroyed_qp(consumer, late, events):
    guest, old = consumer.guest, consumer.query_qp()
    faults = ['event=qp-error,on=H_FREE_RESOURCE,type=qp,count=1',
              *late * ['irq=lost,type=eq']]
    faults = list(map(guest.arm, faults))
    consumer.unload()
    consumer.load()
    assert all(fault['hits'] for fault in guest.qmp('query-ehca-faults'))
    for fault in faults:
        guest.qmp('ehca-remove-fault', id=fault)
    # The driver reads its EQ in order, so a completion that has woken the
    # consumer shows that every earlier event has been handled.
    consumer.do('arm send peer-receives')
    eventually(lambda: consumer.log('send'), ['1 ok'])
    new = consumer.query_qp()
    assert new['handle'] != old['handle']
    assert (new['token'], new['state']) == (old['token'], 'rts')
    assert consumer.log('event') == events
    assert ('No error data is available' in consumer.console) == late


@with_properties('compat=1')
def test_format_1_loses_unpolled_receives(consumer):
    move_with_unpolled_receives(consumer)
    assert consumer.completions() == (flushed(1, 1), flushed(1, 4))
    assert 'Double cqe' in consumer.console


@with_properties('compat=1')
def test_format_1_writes_a_second_cqe(consumer):
    assert fail_a_write(consumer) == (1, 1)


@with_properties('full-flush=on')
def test_control_flush_after_an_event(consumer):
    assert fail_with_only_an_event(consumer) == flushed(1, 2)
