/*
 * The QMP commands about faults
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/state.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca-debug.h"
#include "qobject/qjson.h"

static EhcaFaultInfo *describe(const EhcaFault *fault)
{
    EhcaFaultInfo *info = g_new(EhcaFaultInfo, 1);

    *info = (EhcaFaultInfo) {
        .id = fault->id,
        .spec = g_strdup(fault->spec),
        .matches = fault->matches,
        .hits = fault->hits,
    };
    return info;
}

EhcaFaultInfo *qmp_ehca_add_fault(const char *adapter, const char *spec,
                                  Error **errp)
{
    EhcaState *s = ehca_qmp_adapter(adapter, errp);
    const EhcaFault *fault = s ? ehca_fault_add(s, spec, errp) : NULL;

    if (!fault) {
        return NULL;
    }
    ehca_recorder_begin();
    ehca_recorder_end_qmp(s, "ehca-add-fault",
                          qdict_from_jsonf_nofail("{'spec': %s}", spec));
    return describe(fault);
}

EhcaFaultInfo *qmp_ehca_remove_fault(const char *adapter, uint32_t id,
                                     Error **errp)
{
    EhcaState *s = ehca_qmp_adapter(adapter, errp);

    if (!s) {
        return NULL;
    }
    for (uint32_t i = 0; i < s->faults.count; i++) {
        if (s->faults.list[i]->id == id) {
            EhcaFaultInfo *info = describe(s->faults.list[i]);

            ehca_recorder_begin();
            ehca_fault_remove(s, i);
            ehca_recorder_end_qmp(s, "ehca-remove-fault",
                                  qdict_from_jsonf_nofail("{'id': %u}", id));
            return info;
        }
    }
    error_setg(errp, "There is no fault %u; query-ehca-faults lists them", id);
    return NULL;
}

EhcaFaultInfoList *qmp_query_ehca_faults(const char *adapter, Error **errp)
{
    EhcaState *s = ehca_qmp_adapter(adapter, errp);
    EhcaFaultInfoList *list = NULL, **tail = &list;

    for (uint32_t i = 0; s && i < s->faults.count; i++) {
        QAPI_LIST_APPEND(tail, describe(s->faults.list[i]));
    }
    return list;
}
