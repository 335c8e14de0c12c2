#include "primary/orchestrator/doctor/paths.h"

#include <stdio.h>

/* The port's or the NIC's role at one end. */
struct wanted {
    uint32_t port, nic;
};

static const struct wanted ends[][2] = {
    [ROLE_NP] = { { .port = PORT_NP }, { .nic = NIC_RECEIVER } },
    [ROLE_RP] = { { .nic = NIC_SENDER }, { .port = PORT_RP } },
    [ROLE_CP] = { { .port = PORT_CP_SENDER }, { .port = PORT_CP_RECEIVER } },
    [ROLE_E2E] = { { .nic = NIC_SENDER }, { .nic = NIC_RECEIVER } },
};

static bool find_end(const struct testbed *testbed, struct wanted wanted, size_t nth,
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

static bool find_path(const struct testbed *testbed, enum role role, size_t sender, size_t receiver,
                      struct path *path)
{
    path->role = role;
    return find_end(testbed, ends[role][0], sender, &path->sender) &&
           find_end(testbed, ends[role][1], receiver, &path->receiver);
}

/* A device that talks to itself shows nothing of the fabric. */
static size_t keep(const struct path *path, struct path *paths, size_t count)
{
    if (path->sender.port == path->receiver.port && path->sender.nic == path->receiver.nic)
        return count;
    if (paths)
        paths[count] = *path;
    return count + 1;
}

size_t paths_list(const struct testbed *testbed, struct path *paths)
{
    struct path path;
    size_t count = 0;

    for (enum role role = ROLE_NP; role <= ROLE_E2E; role++) {
        /* The model's devices are all cabled alike. */
        size_t most = testbed->kind == TESTBED_MODEL ? count + 1 : SIZE_MAX;

        for (size_t nth = 0; count < most && find_path(testbed, role, nth, 0, &path); nth++)
            count = keep(&path, paths, count);
        for (size_t nth = 1; count < most && find_path(testbed, role, 0, nth, &path); nth++)
            count = keep(&path, paths, count);
    }
    return count;
}

const char *path_name(const struct path *path, char text[PATH_NAME_MAX])
{
    snprintf(text, PATH_NAME_MAX, "%s %s - %s %s", path->sender.host->name,
             path_end_name(&path->sender), path->receiver.host->name,
             path_end_name(&path->receiver));
    return text;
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
