/*
 * Tells the busy templates that a NIC's driver may hold from those that tx had only prepared, which
 * is what the primary must know after tx has died. The mark lies in vlan_tci: no driver reads that
 * without an offload flag, and sealing a template clears it.
 */
#pragma once

#include <rte_mbuf.h>

static inline void template_mark_offered(struct rte_mbuf *frame)
{
    frame->vlan_tci = 1;
}

static inline bool template_was_offered(const struct rte_mbuf *frame)
{
    return frame->vlan_tci;
}
