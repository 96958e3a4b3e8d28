# SPDX-License-Identifier: GPL-2.0-or-later
"""The bugs that are planted in the toy driver, and how to show each."""

import dataclasses
import enum

from ehca import paths

CLEAN = paths.BUILD / 'tests/planted/clean/vmlinux'
BUGGY = paths.BUILD / 'tests/planted/buggy/vmlinux'

WORKLOADS = 'toy-send; toy-register'
# For --no-load.  This reaches every bug, and always succeeds if it ends.
LIFE_CYCLE = f'load-modules; wait-for-ports; {WORKLOADS}; unload-modules'


class Symptom(enum.Enum):
    OOPS = enum.auto()
    WARNING = enum.auto()
    MEMORY_LEAK = enum.auto()
    RESOURCE_LEAK = enum.auto()
    HANG_ASLEEP = enum.auto()
    HANG_SPINNING = enum.auto()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bug:
    """`function` is the innermost of the module in the bug's report.

    For a leak it is the function that has allocated.  For a resource of the
    adapter, the frames of ehca_hcall and of guest/lib, hca_*, come before it.
    """

    name: str
    kind: str
    symptom: Symptom
    function: str
    # A regular expression for the report
    message: str
    faults: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    needs_lying_device: bool = False


BUGS = (
    Bug(name='unchecked-allocation',
        kind='NULL dereference after a failed allocation',
        symptom=Symptom.OOPS, function='toy_create_counters',
        message='paging request for data at address 0x0000000[04]$',
        faults=('alloc=kmalloc,at=toy_create_counters',)),
    Bug(name='leaked-buffer', kind="leak of memory on an hcall's error path",
        symptom=Symptom.MEMORY_LEAK, function='toy_verify_region',
        message='kmalloc', faults=('hcall=H_QUERY_MR,status=H_HARDWARE',)),
    Bug(name='leaked-region',
        kind='leak of an adapter resource on an error path',
        symptom=Symptom.RESOURCE_LEAK, function='toy_create_region',
        message='ehca0: leak: ',
        faults=('hcall=H_REGISTER_RPAGES,type=mr,nth=2,status=H_HARDWARE',)),
    Bug(name='double-free', kind='double free',
        symptom=Symptom.WARNING, function='toy_open_channel',
        message='BUG toy_channel .*: Object already free',
        faults=('alloc=idr',)),
    Bug(name='event-after-free',
        kind='use after free, by an event that races with a destroy',
        symptom=Symptom.OOPS, function='toy_handle_qp_event',
        message='paging request for data at address 0x6b6b6b6b6b6b',
        faults=('event=qp-error,on=H_FREE_RESOURCE,type=qp,nth=1',)),
    Bug(name='sleep-in-interrupt', kind='sleep in an interrupt handler',
        symptom=Symptom.WARNING, function='toy_backoff_in_interrupt',
        message='BUG: sleeping function called from invalid context',
        faults=('hcall=H_RESET_EVENTS,status=long-busy,count=1',)),
    Bug(name='mutex-left-locked', kind='hang, asleep',
        symptom=Symptom.HANG_ASLEEP, function='toy_query_port',
        message='INFO: task sh:1 blocked for more than 120 seconds',
        faults=('hcall=H_QUERY_PORT,status=H_HARDWARE,count=1',)),
    Bug(name='reference-never-dropped', kind='hang, spinning',
        symptom=Symptom.HANG_SPINNING, function='toy_wait_for_users',
        message='CPU 0 is running',
        faults=('hcall=H_QUERY_QP,status=H_HARDWARE',)),
    Bug(name='positive-status', kind='wrong handling of one status',
        symptom=Symptom.OOPS, function='toy_define_port',
        message='kernel BUG at probe.c',
        faults=('hcall=H_DEFINE_AQP1,status=H_CONSTRAINED',)),
    Bug(name='unlock-in-fallback',
        kind='second fault in the error path of the first',
        symptom=Symptom.WARNING, function='toy_fall_back_to_small_cq',
        message='WARNING: at sleep.c',
        faults=('hcall=H_ALLOC_RESOURCE,type=cq,nth=1,status=H_NO_MEM',
                'hcall=H_ALLOC_RESOURCE,type=cq,nth=2,status=H_NO_MEM')),
    Bug(name='short-buffer', kind="overflow with a parameter's value",
        symptom=Symptom.WARNING, function='toy_log_guid',
        message='BUG kmalloc-64 .*: Redzone overwritten',
        params=('debug_level=2',)),
    Bug(name='write-after-free', kind='write after free, on an error CQE',
        symptom=Symptom.WARNING, function='toy_replace_failed_request',
        message='BUG toy_request .*: Poison overwritten',
        faults=('cqe=error,queue=send,count=1',)),
    Bug(name='unchecked-index', kind='unchecked index from the device',
        symptom=Symptom.OOPS, function='toy_complete_request',
        message='paging request for data',
        faults=('cqe=alter,set=id,value=0xffffffff,count=1',),
        needs_lying_device=True),
)
