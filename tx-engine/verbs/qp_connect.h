/* Takes a real NIC's QP from INIT to RTS, towards the peer that the plan gives its end. */
#pragma once

#include "tx-engine/verbs/adapter.h"
#include "tx-engine/verbs/driver.h"

int qp_connect(struct stage *stage, const struct adapter *adapter, struct ibv_qp *qp, uint32_t end,
               struct error *err);
