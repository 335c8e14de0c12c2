/* anytest-fleet: answers a scan for all hosts of a model testbed, as anytest-probe does for one. */
#include <stdlib.h>

#include "primary/fleet/fabric.h"

#define EXIT_SSH_FAILED 255

static void answer_nics(const struct fabric *fabric, const struct fabric_host *host)
{
    for (const struct fabric_nic *nic = host->nics; nic < host->nics + host->nic_count; nic++) {
        g_autofree char *leaf = g_strdup(fabric->leaf_names->pdata[nic->leaf]);
        char address[ROCE_IP_TEXT_MAX];
        g_autofree char *text =
            g_strdup_printf("%s %s - %s", nic->conf->name, roce_ip_format(&nic->address, address),
                            fabric->model->fleet.lldp ? g_strdelimit(leaf, " \t\n", '-') : "-");

        probe_answer(host->name,
                     &(struct probe_line){ .verb = PROBE_NIC,
                                           .found = { nic->slot, nic->conf->port, fabric->link_bps,
                                                      4096, host->busy },
                                           .text = text });
    }
}

static void obey_for_nic(const struct fabric *fabric, struct fabric_nic *nic,
                         struct probe_line *order, GArray *senders)
{
    struct roce_ip peer;

    if (order->verb == PROBE_OPEN) {
        order->verb = PROBE_ENDS;
        for (size_t i = 0; i < order->open.count; i++)
            order->ends.qpns[i] = 0x100 + i;
        order->ends.rkey = order->ends.address = 0;
        probe_answer(nic->host, order);
    } else if (order->verb == PROBE_CONNECT && order->connect.side == PROBE_OUT && order->text &&
               !roce_ip_parse(order->text, &peer)) {
        nic->peer = g_hash_table_lookup(fabric->addresses, &peer);
        nic->mtu_bytes = order->connect.mtu_bytes;
        nic->count = order->connect.count;
        nic->ports = g_renew(uint16_t, nic->ports, nic->count);
        for (size_t i = 0; i < nic->count; i++)
            nic->ports[i] = (uint16_t)order->connect.flows[i].port;
    } else if (order->verb == PROBE_SEND && nic->peer) {
        struct sender sender = { nic,
                                 order->send.packets,
                                 order->send.duration_ns,
                                 order->send.rate_bps,
                                 order->send.together,
                                 .trace = order->send.trace };

        g_array_append_val(senders, sender);
    }
}

static void say_for_all(const struct fabric *fabric, const char *word)
{
    for (size_t i = 0; i < fabric->host_count; i++)
        if (!fabric->hosts[i].down)
            printf("@ %s %s\n", fabric->hosts[i].name, word);
    fflush(stdout);
}

static void serve(struct fabric *fabric)
{
    g_autoptr(GArray) senders = g_array_new(FALSE, FALSE, sizeof(struct sender));
    struct probe_line order;

    for (size_t i = 0; i < fabric->host_count; i++)
        if (fabric->hosts[i].down)
            printf("@ %s " FANOUT_EXIT " %d No route to host\n", fabric->hosts[i].name,
                   EXIT_SSH_FAILED);
    say_for_all(fabric, FANOUT_READY);
    while (probe_next_order(NULL, &order)) {
        struct fabric_host *host = g_hash_table_lookup(fabric->host_names, order.host);

        for (size_t i = 0; order.verb == PROBE_FIND && i < fabric->host_count; i++)
            answer_nics(fabric, &fabric->hosts[i]);
        if (order.verb == PROBE_SYNC) {
            fabric_send(fabric, (struct sender *)senders->data, senders->len);
            g_array_set_size(senders, 0);
            say_for_all(fabric, FANOUT_DONE);
        } else if (host && order.nic < host->nic_count) {
            obey_for_nic(fabric, &host->nics[order.nic], &order, senders);
        }
    }
}

/* The resolved testbed comes first on standard input, and ends with a zero byte. */
int main(int argc, char **argv)
{
    static struct config config;
    static struct fabric fabric;
    struct error err = { "its input holds no testbed" };
    char *text = NULL;

    if (argc > 1) {
        bool version = !strcmp(argv[1], "--version");

        puts(version ? FLEET_PROGRAM " " ANYTEST_VERSION
                     : "Usage: " FLEET_PROGRAM
                       "\n\nInternal: `anytest scan` starts it for the model.");
        return version || !strcmp(argv[1], "--help") ? EXIT_CLEAN : EXIT_USAGE;
    }
    setvbuf(stdout, NULL, _IOFBF, 1 << 16);

    bool failed = getdelim(&text, &(size_t){ 0 }, '\0', stdin) <= 0 ||
                  config_load(&(struct config_request){ .testbed.text = text, .fleet = true },
                              &config, &err) ||
                  fabric_build(&fabric, &config, &err);

    free(text);
    if (failed) {
        fprintf(stderr, "%s\n", err.text);
        return EXIT_USAGE;
    }
    serve(&fabric);
    return EXIT_CLEAN;
}
