/*
 * The generations of the adapter, and the width and speed of its links
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_MODEL_H
#define HW_RDMA_EHCA_MODEL_H

#include "state.h"

/* Set s->width and s->speed from their properties, or else from the model. */
bool ehca_choose_link(EhcaState *s, Error **errp);
/* Whether s->width and s->speed are the model's defaults */
bool ehca_has_default_link(const EhcaState *s);

/* Give the adapter and its node the identity of its model and node.compat. */
void ehca_identify(EhcaState *s);

#endif
