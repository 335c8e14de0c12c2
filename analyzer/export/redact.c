#include "analyzer/export/redact.h"

#include "common/config/port_kind.h"
#include "common/roce/icrc.h"
#include "common/roce/layers.h"
#include "common/roce/pause.h"

#define RENAME(aliases, field) rename_from(aliases, field, sizeof(field), field)

/* Renames what follows `start` in a field of `size` bytes. An alias that does not fit is dropped.
 */
static void rename_from(struct aliases *aliases, char *field, size_t size, const char *start)
{
    const char *text = aliases_text(aliases, start);
    size_t kept = (size_t)(start - field);

    snprintf(field + kept, size - kept, "%s", kept + strlen(text) < size ? text : "redacted");
}

static void redact_host(struct aliases *aliases, struct host_conf *host)
{
    RENAME(aliases, host->name);
    host->login[0] = '\0';
    for (struct port_conf *port = host->ports; port < host->ports + host->port_count; port++) {
        RENAME(aliases, port->name);
        rename_from(aliases, port->device, sizeof(port->device), port_target_of(port->device));
        aliases_ip(aliases, &port->address);
        aliases_ip(aliases, &port->address6);
        aliases_mac(aliases, &port->mac);
        aliases_mac(aliases, &port->gateway_mac);
    }
    for (struct nic_conf *nic = host->nics; nic < host->nics + host->nic_count; nic++) {
        RENAME(aliases, nic->name);
        RENAME(aliases, nic->leaf);
        rename_from(aliases, nic->device, sizeof(nic->device), port_target_of(nic->device));
        aliases_ip(aliases, &nic->address);
        aliases_ip(aliases, &nic->address6);
        aliases_ip(aliases, &nic->control_address);
        aliases_mac(aliases, &nic->mac);
    }
}

static void redact_launch(struct launch_conf *launch)
{
    launch->ssh_config[0] = launch->dir[0] = launch->program[0] = launch->bundle[0] = '\0';
    launch->ssh_option_count = launch->srun_option_count = 0;
}

/* Its taps and its fleet change nothing in a run. */
static void redact_model(struct aliases *aliases, struct model_conf *model)
{
    RENAME(aliases, model->fault.device);
    for (size_t i = 0; i < model->exception_count; i++)
        RENAME(aliases, model->exceptions[i].device);
    for (size_t i = 0; i < model->outage.port_count; i++)
        RENAME(aliases, model->outage.ports[i]);
    model->tap.folder[0] = model->fleet.down[0] = model->fleet.busy[0] = '\0';
    model->tap.nic_count = model->fleet.fault_count = 0;
}

/* A node's address chose its NIC, and must go on doing so. Its name may be of any host. */
static void redact_workload(struct aliases *aliases, struct scenario *scenario)
{
    struct workload_conf *workload = &scenario->workload;
    struct roce_ip ip;

    for (size_t i = 0; i < workload->node_count; i++) {
        struct node_conf *node = &workload->nodes[i];

        snprintf(node->name, sizeof(node->name), "node %zu", i);
        RENAME(aliases, node->nic);
        if (!roce_ip_parse(node->address, &ip) && aliases_ip(aliases, &ip))
            roce_ip_format(&ip, node->address);
        else
            node->address[0] = '\0';
    }
    if (*workload->original.left_out)
        strcpy(workload->original.left_out, "Part of the original is left out.");
}

const char *redact_key(struct aliases *aliases, const char *key)
{
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');

    if (first == last || role_of(key, ROLE_PATH) != ROLE_HOST)
        return textf("%s", key);

    const char *group = aliases_text(aliases, textf("%.*s", (int)(last - first), first));

    return textf("host%s%s", group, last);
}

static void redact_scenario(struct aliases *aliases, struct scenario *scenario)
{
    redact_workload(aliases, scenario);
    RENAME(aliases, scenario->name);
    RENAME(aliases, scenario->question);
    for (size_t i = 0; i < scenario->expect_count; i++)
        snprintf(scenario->expect[i].key, sizeof(scenario->expect[i].key), "%s",
                 redact_key(aliases, scenario->expect[i].key));
    for (size_t i = 0; i < scenario->flow_count; i++)
        RENAME(aliases, scenario->flows[i].name);
    for (size_t i = 0; i < scenario->phase_count; i++)
        RENAME(aliases, scenario->phases[i].flows);
    for (size_t i = 0; i < scenario->step_count; i++)
        RENAME(aliases, scenario->steps[i].flows);
    for (size_t i = 0; i < scenario->rule_count; i++)
        RENAME(aliases, scenario->rules[i].flows);
}

void redact_config(struct aliases *aliases, struct config *config)
{
    struct testbed *testbed = &config->testbed;

    redact_scenario(aliases, &config->scenario);
    strcpy(testbed->name, TESTBED_ALIAS);
    testbed->description[0] = testbed->scan.topology[0] = '\0';
    redact_launch(&testbed->launch);
    aliases_ip(aliases, &testbed->perftest.address);
    for (size_t i = 0; i < testbed->host_count; i++)
        redact_host(aliases, &testbed->hosts[i]);
    redact_model(aliases, &config->model);
    if (*testbed->twin_of)
        strcpy(testbed->twin_of, "a run");
}

static void rename_macs(struct aliases *aliases, uint8_t *frame)
{
    struct roce_mac macs[2];

    memcpy(macs, frame, sizeof(macs));
    aliases_mac(aliases, &macs[0]);
    aliases_mac(aliases, &macs[1]);
    memcpy(frame, macs, sizeof(macs));
}

/* The checksum of a cut frame cannot be made again, and would tell of the old addresses. */
static void seal_udp(uint8_t *frame, const struct roce_packet *packet, const uint8_t *addresses,
                     uint32_t address_bytes)
{
    uint8_t *udp = frame + packet->layout.bth - UDP_HEADER_BYTES;
    uint32_t bytes = packet->frame_bytes - packet->layout.bth + UDP_HEADER_BYTES;
    bool had_one = load_be16(udp + 6);

    store_be16(udp + 6, 0);
    if (!had_one || !packet->whole || bytes % 2)
        return;
    uint16_t pseudo = (uint16_t)~ip_checksum(addresses, 2 * address_bytes, IPPROTO_UDP + bytes);
    uint16_t sum = ip_checksum(udp, bytes, pseudo);

    store_be16(udp + 6, sum ? sum : UINT16_MAX);
}

/* An ICRC changes by as much as the right one does, so a wrong one stays wrong. */
static void rename_ips(uint8_t *frame, const struct roce_packet *packet, bool icrc_seen)
{
    const struct roce_layout *layout = &packet->layout;
    bool v4 = roce_ip_is_v4(&packet->path.src_ip);
    uint8_t *ip = frame + layout->ip, *addresses = ip + (v4 ? 12 : 8);
    uint32_t bytes = v4 ? 4 : 16, before = icrc_seen ? icrc_compute(frame, layout) : 0;

    memcpy(addresses, packet->path.src_ip.bytes + 16 - bytes, bytes);
    memcpy(addresses + bytes, packet->path.dst_ip.bytes + 16 - bytes, bytes);
    if (v4)
        roce_seal_ipv4(ip);
    if (icrc_seen)
        icrc_store(frame + layout->icrc,
                   icrc_load(frame + layout->icrc) ^ before ^ icrc_compute(frame, layout));
    seal_udp(frame, packet, addresses, bytes);
}

bool redact_frame(struct aliases *aliases, uint8_t *frame, uint32_t captured_bytes,
                  uint32_t frame_bytes)
{
    struct roce_packet packet;
    struct pause_frame pause;

    if (pause_parse(frame, captured_bytes, &pause)) {
        rename_macs(aliases, frame);
        return true;
    }
    /* The connection manager's datagrams hold addresses in their payload. */
    if (roce_parse(frame, captured_bytes, frame_bytes, &packet) != ROCE_PARSED || packet.v1 ||
        roce_is(packet.header.opcode, ROCE_HAS_DETH) || !aliases_ip(aliases, &packet.path.src_ip) ||
        !aliases_ip(aliases, &packet.path.dst_ip))
        return false;
    rename_macs(aliases, frame);
    rename_ips(frame, &packet, captured_bytes > packet.layout.icrc);
    return true;
}
