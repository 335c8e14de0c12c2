#include "primary/ends.h"

#include <errno.h>

#define END_FIELDS 6 /* an end under perftest adds the flow's first PSN */

void ends_take_port_macs(struct control *control)
{
    for (uint32_t f = 0; f < control->plan.flow_count; f++) {
        for (int side = 0; side < 2; side++) {
            struct plan_end *end = &control->plan.flows[f].end[side];

            if (end->emulated && end->host == control->host)
                end->binding.mac = control->ports[end->device].mac;
        }
    }
}

json_t *ends_bind_local(struct control *control)
{
    json_t *ends = json_array();
    char mac[ROCE_MAC_TEXT_MAX];

    for (uint32_t f = 0; f < control->plan.flow_count; f++) {
        for (int side = 0; side < 2; side++) {
            struct plan_end *end = &control->plan.flows[f].end[side];
            struct plan_binding *binding = &end->binding;

            if (end->host != control->host)
                continue;
            if (!end->emulated)
                *binding = control->nic_bindings[f][side];
            json_array_append_new(ends,
                                  json_pack("[iiIIIs]", (int)f, side, (json_int_t)binding->qpn,
                                            (json_int_t)binding->rkey, (json_int_t)binding->vaddr,
                                            roce_mac_format(&binding->mac, mac)));
        }
    }
    return ends;
}

static int bind_end(struct plan *plan, json_t *entry, struct error *err)
{
    json_int_t qpn, rkey, vaddr, first_psn = -1;
    struct roce_mac mac;
    const char *text;
    int flow, side;

    if (json_unpack(entry, json_array_size(entry) > END_FIELDS ? "[iiIIIsI]" : "[iiIIIs]", &flow,
                    &side, &qpn, &rkey, &vaddr, &text, &first_psn) ||
        (uint32_t)flow >= plan->flow_count || (uint32_t)side > 1 || roce_mac_parse(text, &mac))
        return error_set(err, -EPROTO, "`connect` carries an end that fits no flow");
    if (first_psn >= 0)
        plan->flows[flow].first_psn = (uint32_t)first_psn;
    plan->flows[flow].end[side].binding = (struct plan_binding){
        .qpn = (uint32_t)qpn, .rkey = (uint32_t)rkey, .vaddr = (uint64_t)vaddr, .mac = mac
    };
    return 0;
}

int ends_bind_all(struct plan *plan, const json_t *ends, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < json_array_size(ends); i++)
        rc = bind_end(plan, json_array_get(ends, i), err);
    return rc;
}
