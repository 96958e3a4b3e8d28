# SPDX-License-Identifier: GPL-2.0-or-later
"""The verbs from within the kernel, by the tests of guest/linux/module."""

import dataclasses
import mmap
from collections.abc import Callable, Sequence
from typing import Any

from .. import module
from ..case import ANY, Case, Defect, Fields, Run
from ..subject import Skip, Subject

# The first driver that flushes in software, and waits for its handlers
_FLUSHES = 27
_LARGE_MIB = 16 * 1024 + 256
_EHCA1 = ['model=ehca1']
# What the driver prints when a QP has failed without a completion
_ERROR_DATA = r'print_error_data'
_BAD_KEY = r'bad-key: '


def _always(_: Subject) -> bool:
    return True


def _never(_: Subject) -> bool:
    return False


def _before(driver: int) -> Callable[[Subject], bool]:
    return lambda subject: subject.driver < driver


def _detects_sleep(subject: Subject) -> bool:
    return subject.contains(b'sleeping function called from', 'vmlinux')


def _case(name: str, summary: str, tests: str, *,
          errors: str | None = None, defects: Sequence[Defect] = (),
          oldest: int = _FLUSHES, seconds: float = 3, unload: bool = True,
          needs: Callable[[Subject], object] = _always,
          then: Callable[[Run], object] = lambda _: None,
          **fields: Any) -> Case:
    """`tests` are the module's, and `fields` the Config's.

    A case that loads no modules gets the driver alone, so that its tests can
    have QP1.
    """
    def config(subject: Subject) -> Fields:
        subject.need(subject.driver >= oldest,
                     f'the case needs driver {oldest:04} or later')
        needs(subject)
        return {'files': {module.IN_GUEST: subject.once(module.build)},
                **fields}

    def run(run: Run) -> None:
        if not fields.get('load_modules', True):
            run.sh('modprobe ib_ehca')
        run.sh(f'insmod {module.IN_GUEST}')
        module.Host(run).tests(*tests.split())
        run.sh(f'rmmod {module.NAME}')
        then(run)

    return Case(name=f'kernel/{name}', summary=summary, run=run, config=config,
                defects=defects, driver_errors=errors, seconds=seconds,
                unload=unload)


def _defect(name: str, summary: str, test: str, defect: str, symptom: str,
            certain: Callable[[Subject], object] = _always,
            **options: Any) -> Case:
    """A case for a test that one defect fails."""
    return _case(name, summary, test,
                 defects=[Defect(defect, symptom, certain)], **options)


def _has_dumped(run: Run) -> None:
    for function in ('ehca_write_swqe', 'ehca_write_rwqe', 'ehca_poll_cq_one',
                     'internal_modify_qp', 'ehca_query_qp', 'ehca_query_srq',
                     'ehca_modify_srq', 'prepare_sqe_rts'):
        run.guest.expect(f'EHCA_DMP:{function} ')


def _can_map_large_memory(subject: Subject) -> None:
    subject.need(subject.contains(b'ehca_create_busmap'),
                 'this driver has no map of the memory')
    # The guest touches little of it, but the host must grant it all.
    try:
        mmap.mmap(-1, _LARGE_MIB << 20, flags=mmap.MAP_PRIVATE).close()
    except OSError as error:
        raise Skip(f'the host does not grant {_LARGE_MIB} MiB') from error


def _can_show_a_freed_cq(subject: Subject) -> None:
    subject.need(any(subject.contains(text, 'vmlinux')
                     for text in (b'slub_debug', b'Slab corruption')),
                 'the kernel cannot poison freed memory')
    subject.need(not subject.contains(b'smpboot_register_percpu_thread'),
                 "this driver's completion threads never become active")


_SLEEP_IN_REREG = Defect(
    'Sleep in rereg_phys_mr',
    r'BUG: sleeping function.*ehca_rereg_phys_mr', _detects_sleep)
# For cases that are about something else, and need not get that far
_MAY_SLEEP_IN_REREG = dataclasses.replace(_SLEEP_IN_REREG, certain=_never)
_UNMAPPED_REGISTERS = Defect(
    'Unmapped registers', r'data at address 0x0+30\b.*ehca_create_cq')
_REGIONS = 'physical_regions adjacent_buffers region_rights shared_regions'
_QUERIES = 'device_attributes port_attributes'

_MEMORY = [
    _case('regions', 'physical and shared regions: bounds, rights, queries',
          _REGIONS, errors=_ERROR_DATA, allow=[_BAD_KEY]),
    _case('regions-ehca1', 'the same with small pages',
          _REGIONS, errors=_ERROR_DATA, allow=[_BAD_KEY], adapters=_EHCA1),
    _case('reregistration', 'regions are changed in place, and made anew',
          'reregistration', errors=ANY, defects=[_SLEEP_IN_REREG],
          adapters=_EHCA1),
    _case('bad-regions', 'bad arguments and failed hcalls of regions',
          'bad_regions region_hcalls', errors=ANY,
          defects=[_MAY_SLEEP_IN_REREG], adapters=_EHCA1),
    _defect('scattered-buffers', 'a region of buffers that lie apart',
            'scattered_buffers', 'Buffers run together',
            'is the memory after the first buffer', adapters=_EHCA1),
    _defect('large-pages', 'physical regions at any page, on an eHCA2',
            'large_page_regions', 'Large pages of a physical region',
            'is the page after its buffer|second page is refused with -14',
            errors=ANY),
    _case('failed-reregistration', 'a region is freed after that has failed',
          'failed_reregistration', errors=ANY, adapters=_EHCA1, defects=[
              Defect('Region lost in a re-registration',
                     r'the region cannot be deregistered|use-after-free: '
                     r'H_FREE_RESOURCE: r5 is the handle of MR', _always),
              _MAY_SLEEP_IN_REREG]),
    _case('windows', 'windows are allocated and freed, up to the limit',
          'windows all_windows', errors=ANY, adapters=['max-mw=20']),
    _case('dma', 'each kind of DMA mapping, and the ends of the DMA region',
          'dma_mappings dma_region', errors=_ERROR_DATA),
    _case('large-memory', 'the DMA region of a guest with over 16 GiB',
          'dma_region', errors=_ERROR_DATA, needs=_can_map_large_memory,
          seconds=20, memory=_LARGE_MIB),
    _case('fmrs', 'FMRs of each page size are mapped and unmapped',
          'fmrs', errors=_ERROR_DATA),
    _case('bad-fmrs', 'bad arguments and failed hcalls of FMRs',
          'bad_fmrs fmrs_of_two_adapters', errors=ANY, adapters=['', '']),
    _defect('large-fmr', 'an FMR of over 512 pages is unmapped',
            'unmap_of_a_large_fmr', 'FMR without a page size',
            r'the FMR cannot be unmapped|ehca_unmap_one_fmr', errors=ANY),
    _defect('atomic-fmr', 'an FMR is mapped under a spinlock',
            'fmr_mapped_under_a_lock', 'Sleep in map_phys_fmr',
            r'BUG: sleeping function.*ehca_map_phys_fmr', _detects_sleep,
            errors=_ERROR_DATA),
    _case('no-memory', 'verbs that find no memory fail, and leak nothing',
          'objects_without_memory calls_without_memory', errors=ANY),
    _case('no-memory-for-queues', 'each allocation of a CQ or QP fails',
          'queues_without_memory', errors=ANY, seconds=10, defects=[
              Defect('QP without a map', 'QP: the driver has returned NULL',
                     _always), _UNMAPPED_REGISTERS]),
]

_QUERIES_AND_ADDRESSES = [
    _case('queries', 'the attributes of the adapter and its ports',
          f'{_QUERIES} modify_port query_hcalls busy_hcalls port_shutdown',
          errors=ANY),
    _case('ehca1', 'queries, queues and requests on the first generation',
          f'{_QUERIES} qp_sizes opcodes fmrs', errors=ANY, adapters=_EHCA1),
    _case('addresses', 'address handles and multicast groups',
          'address_handles multicast bad_address_handles bad_multicast',
          errors=ANY),
    _defect('query-ah', 'a query tells that an address has a GRH',
            'query_of_a_global_address', 'GRH flag of an AH',
            'the query has lost IB_AH_GRH'),
    _defect('query-rate', 'queries give the static rate that was set',
            'query_of_a_rate', 'Delay for a rate',
            'rate 3 reads back as 1 from an AH and 1 from a QP'),
]

_CQS = [
    _case('cqs', 'full CQs of several sizes, and their notification',
          'cq_sizes notification'),
    _case('bad-cqs', 'bad arguments, failed hcalls and the overflow of CQs',
          'bad_cqs bad_entries cq_overflow', errors=ANY,
          allow=[r'ring-overrun: .*CQ']),
    _case('statuses', 'CQEs with each error status', 'statuses'),
    _defect('unknown-status', 'a CQE with an unknown remote error',
            'unknown_remote_error', 'Unknown remote error',
            'the error reads as success'),
    _defect('cq-error', 'the consumer hears of an overflow',
            'event_of_a_cq_overflow', 'Silent CQ error',
            'the consumer got no IB_EVENT_CQ_ERR', errors=ANY,
            allow=[r'ring-overrun: .*CQ']),
    _defect('busy-cq', 'a CQ is destroyed at the second attempt',
            'failed_free_of_a_cq', 'Half-destroyed CQ',
            'the next CQ gets no events', errors=ANY),
    _defect('stale-entry', 'a CQ holds an entry of a destroyed QP',
            'entry_of_a_destroyed_qp', 'Entry for the next QP',
            'a QP in INIT has received a message'),
]

_QPS = [
    _case('qp-sizes', 'full queues of each type and size; low-latency QPs',
          'qp_sizes small_queues low_latency_qps'),
    _case('bad-qps', 'bad arguments, failed hcalls and the limits of QPs',
          'bad_qps qp_creation_hcalls queue_limits', errors=ANY,
          params=['number_of_qps=40', 'number_of_cqs=40']),
    _defect('deep-qp', 'a QP for more requests than 16 bits hold',
            'very_deep_qp', 'Depth cut to 16 bits',
            r'asked for 65544 sends, got \d\d?$'),
    _case('no-registers', 'a CQ and a QP whose registers cannot be mapped',
          'unmappable_registers', errors=ANY, defects=[
              dataclasses.replace(_UNMAPPED_REGISTERS, certain=_before(29))]),
    _case('leftovers', 'a PD frees the small queues of a lost QP',
          'pd_with_leftovers', errors=ANY, unload=False,
          then=lambda run: run.guest.expect('small queue pages were not')),
    _defect('busy-qp', 'a QP is destroyed at the second attempt',
            'failed_free_of_a_qp', 'Half-destroyed QP',
            'the QP cannot be destroyed any more', errors=ANY),
    _case('qp-states', 'each move, attribute and migration of QPs',
          'qp_states qp_attributes path_migration'),
    _case('bad-moves', 'bad attributes and failed hcalls of modify_qp',
          'bad_qp_attributes qp_state_hcalls', errors=ANY,
          allow=['bad-argument: H_MODIFY_QP: .*a timeout above 31']),
    _defect('local-path', 'a path without a GRH replaces one with it',
            'path_without_a_grh', 'GRH that stays',
            "the new path has the old one's GRH"),
    _defect('qp-rights', 'a QP without remote rights refuses a write',
            'qp_without_remote_rights', 'Ignored rights of a QP',
            'has taken an RDMA write', errors=_ERROR_DATA),
    _case('special-qps', 'QP0 and QP1 are set up before their port is active',
          'special_qps qp1_hcalls', errors=ANY, load_modules=False,
          params=['nr_ports=-1']),
    _defect('second-qp1', 'a port outlasts the refusal of a second QP1',
            'second_qp1', 'A port forgets its QP1',
            'the port takes no QP after the', errors=ANY,
            allow=['in-use: H_DEFINE_AQP1']),
    # Driver 0027 leaves it to the firmware to refuse a UC QP with an SRQ.
    _case('srqs', 'SRQs: messages, the limit, refusals and failed hcalls',
          'srqs bad_srqs', errors=ANY,
          allow=['bad-argument: H_ALLOC_RESOURCE: service type 1 ']),
]

_REQUESTS = [
    _case('requests', 'each opcode on each service; lists; signalling',
          'opcodes sge_lists signalling own_qkey hidden_read'),
    _case('bad-requests', 'requests that are refused, or fail',
          'bad_requests request_errors', errors=ANY,
          allow=[_BAD_KEY, 'bad-wqe: ']),
    _defect('flags', 'completions tell of a GRH and of immediate data',
            'completion_flags', 'Raw completion flags',
            'global datagram are 0x90, 0xd0 and 0xb0', _before(29)),
    _defect('bad-list', 'a list fails if one of its requests is refused',
            'list_with_a_bad_request', 'Half a list',
            'a list has succeeded, though', _before(29), errors=ANY),
    _defect('overfull-queue', 'a full queue refuses a further request',
            'overfull_queue', 'Overfull queue',
            r'a queue for \d+ receives has taken|ring-overrun: ', errors=ANY),
    _case('debug-level', 'the verbs work, and dump, with debug_level=3',
          'signalling qp_attributes srqs sqe_recovery adjacent_buffers '
          'request_errors bad_fmrs', errors=ANY,
          allow=[_BAD_KEY, 'bad-wqe: '],
          params=['debug_level=3'], append=['loglevel=7'], then=_has_dumped,
          seconds=10),
]

_FLUSH = [
    _case('flushes', 'a QP in ERR returns each of its requests once',
          'flush_by_verb flush_after_an_error flush_on_a_shared_cq',
          errors=_ERROR_DATA),
    _defect('flush-after-event', 'a QP that fails without a CQE is flushed',
            'flush_after_an_event', 'No flush after an event',
            'the failed QP keeps its receive', errors=_ERROR_DATA),
    _defect('flush-unpolled', 'a send error keeps the unpolled receives',
            'receives_before_a_send_error', 'Receives lost to a send error',
            'a receive that had succeeded is flushed', errors=_ERROR_DATA),
    _defect('flush-after-lap', 'a flush leaves out old unsignalled sends',
            'flush_after_a_lap', 'Flush of the last lap',
            "a send of the ring's last lap is flushed"),
    _defect('flush-after-refusal', 'a flush leaves out a refused send',
            'flush_after_a_refusal', 'Flush of a refused send',
            'a send that was refused is flushed', errors=ANY),
    _defect('flush-with-srq', 'a QP with an SRQ keeps its unpolled sends',
            'unpolled_send_with_an_srq', 'Sends lost with an SRQ',
            'a send that had completed is flushed'),
    _defect('stale-event', 'the event of a destroyed QP reaches no other',
            'event_of_a_destroyed_qp', 'Event for the next QP',
            'has got the event of a destroyed one',
            errors='ehca_module_init|opcode=1b4|No error data is available',
            params=['poll_all_eqs=0']),
    _case('sqe', 'UD and UC QPs recover from a send error',
          'sqe_recovery sqe_hcalls', errors=ANY, allow=[_BAD_KEY]),
    _defect('send-after-sqe', 'a send succeeds after a recovery from SQE',
            'send_after_sqe', 'Flush after recovery',
            'a send that has arrived is flushed', allow=[_BAD_KEY]),
    _defect('receive-in-sqe', 'a QP in SQE keeps its receives',
            'receive_in_sqe', 'Flush of live receives',
            'a receive is flushed in SQE', allow=[_BAD_KEY]),
]

_RACES = [
    _case('qp-race', "the destruction of a QP waits for its event's handler",
          'qp_destroyed_in_its_event', oldest=0, cpus=2, seconds=8,
          errors='No error data|opcode=1b4', defects=[
              Defect('QP destroyed in its event',
                     'the QP was destroyed while its handler', _before(26)),
              Defect('Sleep on an event',
                     'BUG: sleeping function.*ehca_error_data')]),
    _defect('cq-race', 'the destruction of a CQ waits for its handler',
            'cq_destroyed_in_its_event', 'CQ destroyed in its event',
            'the CQ was destroyed while its handler ran', _before(16),
            oldest=0, cpus=2, seconds=8),
    _defect('thread-race', 'a CQ is destroyed as its thread returns',
            'cq_destroyed_in_its_event cq_destroyed_behind_its_thread',
            'CQ freed under its thread', r'6b6b6b6b.*comp_task',
            _never, needs=_can_show_a_freed_cq,
            cpus=2, params=['scaling_code=1'], append=['slub_debug=P'],
            seconds=40),
    _defect('activation-race', 'a receive is posted as its port comes up',
            'receive_during_activation', 'Receives rung twice',
            'the adapter was told of 2 receives', _never, cpus=2,
            load_modules=False, params=['nr_ports=-1', 'debug_level=1'],
            append=['loglevel=8'], seconds=8),
]

CASES = [*_MEMORY, *_QUERIES_AND_ADDRESSES, *_CQS, *_QPS, *_REQUESTS, *_FLUSH,
         *_RACES]
