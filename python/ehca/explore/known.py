# SPDX-License-Identifier: GPL-2.0-or-later
"""Which findings the manual knows, under their names in docs/defects.rst."""

import re
from typing import NamedTuple

from .corpus import Finding


class Known(NamedTuple):
    """`key` matches a finding's whole key.

    `detail` is searched in its command, its title and its report.
    """

    name: str
    key: str
    detail: str = ''


_REFUSED_FREE = 'hcall=H_FREE_RESOURCE'
_IN_PROBE = r'read=any\S*,at=qib_init_iba6120_funcs'

# The first that matches counts.
DEFECTS = [
    # The eHCA's driver
    Known('Sleep in create_ah', 'warning in (ehca|ib)_create_ah', 'sleeping'),
    Known('Sleep in rereg_phys_mr', r'warning in ehca_\w+',
          'sleeping.*ehca_rereg_phys_mr'),
    Known('Sleep in map_phys_fmr', r'warning in ehca_\w+',
          'sleeping.*ehca_map_phys_fmr'),
    Known('Sleep on an event', r'warning in ehca_\w+',
          'sleeping.*ehca_error_data'),
    Known('Sleep when busy', r'(warning|oops) in ehca_\w*hcall\w*',
          'status=long-busy'),
    Known('Ring freed twice', r'(warning|oops) in \w+',
          'H_REGISTER_RPAGES,status=H_SUCCESS.*ipz_queue_dtor'),
    Known('Unchecked slot', 'oops in ehca_poll_cq(_one)?', 'set=id,'),
    Known('Unchecked port', r'(warning|oops) in \w+',
          r'event=port-\w+,port=[03]'),
    Known('Early port event', 'oops in ib_dispatch_event', 'ehca_tasklet_neq'),
    Known('Empty ring', 'oops in ehca_poll_eq', 'set=r8,value=0x0'),
    Known('Null QP', 'oops in ib_create_qp', 'set=r8,value=0x0'),
    Known('Early interrupt', 'oops in tasklet_hi_action', 'irq=spurious'),
    Known('QP without a map', 'oops in (ib_create_qp|ehca_create_srq)',
          r'alloc=vmalloc\S*,at=internal_create_qp'),
    Known('Unmapped registers', 'oops in ehca_create_cq', 'alloc=other'),
    Known('Error before the device', r'oops in \w+', 'dev_driver_string'),
    Known('Half-destroyed QP', 'warning in internal_destroy_qp',
          _REFUSED_FREE),
    Known('Half-destroyed CQ', 'warning in ehca_destroy_cq', _REFUSED_FREE),
    Known('Wait on a dead CQ', r'hang in \w+', 'event=cq-error'),
    Known('Wait on a dead adapter', 'hang in ib_unregister_mad_agent',
          'adapter=fail'),
    Known('Region lost in a re-registration', r'rule in ehca_\w+',
          r'r5 is the handle of MR.*freed at.*ehca_rereg_mr\+'),
    Known('FMR without a page size', r'warning in ehca_\w+',
          'ehca_unmap_one_fmr'),
    Known('A port forgets its QP1', 'oops in ib_destroy_qp',
          'ehca_destroy_aqp1'),
    Known('No active completion thread', r'(hang|warning) in \w+',
          'scaling_code=.*(find_next_online_cpu|queue_comp_task)'),
    Known('Adapter freed on its list', '(oops|warning) in ehca_remove',
          'slub_debug.*6b6b6b6b'),
    Known('Event before the QP exists', r'oops in \w*(qp|srq)_event_handler',
          'qp_event_callback'),
    Known('Event for a failed QP', 'rule in ehca_error_data',
          'use-after-free'),
    Known('QP1 left half way', r'hang in \w+',
          r'at=\S*(ehca_tasklet_neq|ehca_recover_sqp)'),
    Known('QP1 outlives its PD',
          'oops in (internal_modify_qp|ehca_recover_sqp)',
          f'{_REFUSED_FREE}.*ehca_recover_sqp'),
    Known('Hole in the bus map', 'oops in ehca_destroy_busmap'),
    Known('CQ kept after an error', r'(memory-)?leak in \w+',
          'at=hcp_galpas_ctor.*event=cq-error'),
    Known('Completion before the CQ exists',
          r'\w+ in (ehca_process_eq|ib_mad_thread_completion_handler)',
          'event=completion'),

    # The layers above
    Known('RDS without a region', 'oops in rds_ib_dev_free'),
    Known('Context freed on its list', r'\w+ in (rdma_destroy_id|ucma_close)',
          r'alloc=\S*,at=rdma_create_id'),
    Known('Device freed in its registration', r'(oops|warning) in ib_\w+',
          'ib_cache_cleanup_one.*ib_register_device'),
    Known('Connection freed on its list', r'(oops|warning|hang) in \w+',
          'ipoib_cm_free_rx_reap_list'),
    Known('IPoIB cleaned up too early', 'oops in ipoib_flush_paths',
          'ipoib_(dev|ndo)_init'),
    Known('Group left attached', 'warning in ib_dealloc_pd',
          'ehca_create_ah.*ipoib_transport_dev_cleanup'),
    Known('CQ freed before a connection',
          'warning in ipoib_transport_dev_cleanup', 'echo connected'),

    # ib_qib
    Known('No context for users', r'oops in \w+', 'krcvqs=.*divide error'),
    Known('Context 0 left out', r'warning in \w+', r'buggy \.next'),
    Known('UC region released twice', r'warning in \w+',
          '__rvt_mregion_complete'),
    Known('Layout taken on trust', r'\w+( in \w+)?', _IN_PROBE),
    Known('Tail taken on trust', r'\w+ in (rcvctrl_6120_mod|qib_kreceive)',
          r'read=any\S*,at=rcvctrl_6120_mod'),
    Known('Unit without a list', 'oops in qib_alloc_devdata'),
    Known('Unmapping nothing', 'warning in qib_pcie_ddcleanup', 'iounmap'),
    Known('Counters left behind', 'memory-leak in qib_init_iba6120_funcs'),
    Known('Probe that cleans nothing up', r'warning in \w+',
          'at=qib_init_one.*irq_domain_remove'),
    Known('Context without a queue', 'warning in rcvctrl_6120_mod',
          'dma_alloc_attrs'),
]


def name_of(finding: Finding) -> str | None:
    text = '\n'.join([*finding.command, finding.title, *finding.report])
    return next((each.name for each in DEFECTS
                 if re.fullmatch(each.key, finding.key)
                 and re.search(each.detail, text, re.DOTALL)), None)
