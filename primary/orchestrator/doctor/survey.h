/* What a host tells of itself for a draft testbed. It only reads, and sends nothing. */
#pragma once

#include <jansson.h>

#include "common/util/error.h"

/*
 * The answer to `survey`: {devices}, one for each RoCE v2 address of each RDMA device's port:
 * {device, port, pci, driver, interface, members, up, speed_bps, mtu, vlan, address, gid_index,
 * dscp, dscp_from, cnp_dscp, cores}, and the fields of routes_of(). An mlx5 function whose RoCE is
 * switched off has one for each address of its interfaces, with `roce_off`.
 */
int survey_host(json_t **answer, struct error *err);
