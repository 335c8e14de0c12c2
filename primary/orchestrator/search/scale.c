#include "primary/orchestrator/search/scale.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/config/config.h"
#include "common/config/nics.h"

#define CROWDS_MAX 3

static const char crowd_text[] =
    "question = \"?\"; role = \"np\"; duration = \"1ms\";"
    "flows = ({ message = 64; messages = 1; depth = 1; window = 65536; ack_every = 1; });";

/* Senders `first` to before `end`, and the QPs that the device under test has for them. */
struct extent {
    uint32_t first, end, qps;
};

static struct extent extent_of(const struct scenario *scenario)
{
    struct extent extent = { UINT32_MAX, 0, 0 };

    for (const struct flow_conf *f = scenario->flows; f < scenario->flows + scenario->flow_count;
         f++) {
        extent.first = (uint32_t)min_u64(extent.first, f->first_sender);
        extent.end = (uint32_t)max_u64(extent.end, f->first_sender + f->senders);
        extent.qps += f->qps * (scenario->role == ROLE_RP ? 1 : f->senders);
    }
    return extent;
}

/* One small message on each QP. It is loaded as text, so that every other key has its default. */
static int load_crowd(const struct scenario *scenario, struct flow_conf *crowd, struct error *err)
{
    const struct flow_conf *model = &scenario->flows[0];
    struct config config;
    int rc = config_load(&(struct config_request){ .scenario.text = crowd_text }, &config, err);

    if (rc)
        return rc;
    *crowd = config.scenario.flows[0];
    config_free(&config);
    crowd->crowd = true;
    crowd->first_receiver = model->first_receiver;
    crowd->open_loop = scenario->role == ROLE_CP;
    crowd->dscp = model->dscp;
    crowd->ack_delay_ns = model->ack_delay_ns;
    crowd->ack_timeout = model->ack_timeout;
    crowd->retries = model->retries;
    crowd->rnr_timer = model->rnr_timer;
    return 0;
}

static void add_crowd(struct scenario *scenario, struct flow_conf crowd, uint32_t first_sender,
                      uint32_t senders, uint32_t qps)
{
    if (!senders || !qps)
        return;
    crowd.first_sender = first_sender;
    crowd.senders = senders;
    crowd.qps = qps;
    crowd.rate.value = scenario->role == ROLE_NP ? 1 : senders; /* in np they share one port */
    snprintf(crowd.name, sizeof(crowd.name), "crowd-%zu", scenario->flow_count);
    scenario->flows[scenario->flow_count++] = crowd;
}

int scale_apply(struct scenario *scenario, struct scale scale, struct error *err)
{
    bool by_sender = scenario->role == ROLE_RP;
    struct flow_conf *flows =
        reallocarray(scenario->flows, scenario->flow_count + CROWDS_MAX, sizeof(*flows));

    if (!flows)
        return error_set(err, -ENOMEM, "out of memory");
    scenario->flows = flows;
    for (size_t i = 0; i < scenario->flow_count; i++)
        *(by_sender ? &flows[i].first_sender : &flows[i].first_receiver) += scale.device;
    if (scale.mtu_bytes)
        scenario->mtu_bytes = scale.mtu_bytes;

    struct extent own = extent_of(scenario);
    uint32_t senders = own.end - own.first;
    uint32_t more = scale.senders > senders ? scale.senders - senders : 0;
    uint32_t before = (uint32_t)min_u64(more, own.first);
    uint32_t qps = own.qps + (by_sender ? 0 : more);

    if ((more || scale.qps > qps) && scenario->flow_count + CROWDS_MAX > SCENARIO_GROUPS_MAX)
        return error_set(err, -EINVAL, "it has too many groups of flows to add a crowd");

    struct flow_conf crowd;
    int rc = load_crowd(scenario, &crowd, err);

    if (rc)
        return rc;
    add_crowd(scenario, crowd, own.first - before, before, 1);
    add_crowd(scenario, crowd, own.end, more - before, 1);
    add_crowd(scenario, crowd, own.first, 1, scale.qps > qps ? scale.qps - qps : 0);
    return 0;
}

void scale_nics_used(const struct scenario *scenario, uint32_t *first, uint32_t *end)
{
    bool sends = scenario->role == ROLE_RP;

    *first = UINT32_MAX;
    *end = 0;
    for (const struct flow_conf *f = scenario->flows; f < scenario->flows + scenario->flow_count;
         f++) {
        uint32_t own = sends ? f->first_sender : f->first_receiver;

        *first = (uint32_t)min_u64(*first, own);
        *end = (uint32_t)max_u64(*end, own + (sends ? f->senders : f->receivers));
    }
}

uint32_t scale_devices(const struct testbed *testbed, enum role role)
{
    return role == ROLE_CP ? 1 : nics_count(testbed, role);
}

uint32_t scale_senders(const struct testbed *testbed, enum role role)
{
    uint32_t ports = 0;

    if (role == ROLE_RP || role == ROLE_E2E)
        return nics_count(testbed, ROLE_RP);
    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count;
         h++) {
        for (size_t p = 0; p < h->port_count; p++) {
            if (role == ROLE_NP && h->ports[p].roles & PORT_NP)
                return h->ports[p].addresses;
            ports += role == ROLE_CP && h->ports[p].roles & PORT_CP_SENDER;
        }
    }
    return ports;
}
