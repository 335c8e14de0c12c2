#include "primary/orchestrator/doctor/paths.h"

/* The port's or the NIC's role at one end. */
struct end_role {
    uint32_t port, nic;
};

static const struct end_role ends[][2] = {
    [ROLE_NP] = { { .port = PORT_NP }, { .nic = NIC_RECEIVER } },
    [ROLE_RP] = { { .nic = NIC_SENDER }, { .port = PORT_RP } },
    [ROLE_CP] = { { .port = PORT_CP_SENDER }, { .port = PORT_CP_RECEIVER } },
    [ROLE_E2E] = { { .nic = NIC_SENDER }, { .nic = NIC_RECEIVER } },
};

static bool find_end(const struct testbed *testbed, struct end_role wanted, size_t nth,
                     struct path_end *end)
{
    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count;
         h++) {
        for (size_t i = 0; i < h->port_count + h->nic_count; i++) {
            bool is_port = i < h->port_count;

            *end = (struct path_end){ h, is_port ? &h->ports[i] : NULL,
                                      is_port ? NULL : &h->nics[i - h->port_count] };
            if ((is_port ? end->port->roles & wanted.port : end->nic->roles & wanted.nic) && !nth--)
                return true;
        }
    }
    return false;
}

static const char *end_name(const struct path_end *end)
{
    return textf("%s %s", end->host->name, end->port ? end->port->name : end->nic->name);
}

/* Pairs that role's nth sender and nth receiver. False if it has not so many. */
static bool add_path(const struct testbed *testbed, enum role role, size_t sender, size_t receiver,
                     struct path **paths)
{
    struct path path = { .role = role };

    if (!find_end(testbed, ends[role][0], sender, &path.sender) ||
        !find_end(testbed, ends[role][1], receiver, &path.receiver))
        return false;
    path.name = textf("%s - %s", end_name(&path.sender), end_name(&path.receiver));

    /*
     * A device that talks to itself shows nothing of the fabric. On the model, one path for each
     * role stands for all.
     */
    if ((path.sender.port != path.receiver.port || path.sender.nic != path.receiver.nic) &&
        !(testbed->kind == TESTBED_MODEL && FIND(other, *paths, other->role == role)))
        APPEND(*paths, path);
    return true;
}

struct path *paths_list(const struct testbed *testbed)
{
    struct path *paths = NULL;

    for (enum role role = ROLE_NP; role <= ROLE_E2E; role++) {
        for (size_t nth = 0; add_path(testbed, role, nth, 0, &paths); nth++)
            continue;
        for (size_t nth = 1; add_path(testbed, role, 0, nth, &paths); nth++)
            continue;
    }
    return paths;
}

void path_take(const struct path *path, struct config *config)
{
    const struct testbed *testbed = &config->testbed;
    struct flow_conf *flow = &config->scenario.flows[0];
    uint32_t number = 0, idle = path->role == ROLE_CP ? PORT_NP : PORT_CP_RECEIVER;

    config->scenario.role = (int)path->role;
    flow->first_sender = flow->first_receiver = 0;
    for (struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count; h++) {
        for (struct port_conf *port = h->ports; port < h->ports + h->port_count; port++)
            port->roles = port == path->sender.port     ? ends[path->role][0].port
                          : port == path->receiver.port ? ends[path->role][1].port
                                                        : idle;
        for (struct nic_conf *nic = h->nics; nic < h->nics + h->nic_count; nic++, number++) {
            nic->roles = NIC_SENDER | NIC_RECEIVER;
            if (nic == path->sender.nic)
                flow->first_sender = number;
            if (nic == path->receiver.nic)
                flow->first_receiver = number;
        }
    }
}
