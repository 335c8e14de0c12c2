/* anytest-probe: one host's end of a scan, with libibverbs alone. It ends with its input. */
#include <stdio.h>
#include <stdlib.h>

#include "common/util/array.h"
#include "primary/probe/nic.h"

static void *send_in_thread(void *nic)
{
    nic_send(nic);
    return NULL;
}

static void send_and_answer(const char *host, GPtrArray *nics)
{
    g_autoptr(GPtrArray) threads = g_ptr_array_new();

    EACH_IN (struct nic, nic, nics)
        if (nic->sends)
            g_ptr_array_add(threads, g_thread_new("send", send_in_thread, nic));
    EACH_IN (GThread, thread, threads)
        g_thread_join(thread);
    for (size_t i = 0; i < nics->len; i++) {
        struct nic *nic = nics->pdata[i];

        for (size_t n = 0; nic->sends && n < nic->sides[PROBE_OUT].count; n++) {
            const struct flow *flow = &nic->sides[PROBE_OUT].flows[n];

            probe_answer(host,
                         &(struct probe_line){ .verb = PROBE_FLOW,
                                               .flow = { i, n, flow->packets, flow->elapsed_ns,
                                                         flow->resends, flow->rtt_ns },
                                               .text = *flow->hop ? flow->hop : NULL });
        }
        nic->sends = false;
    }
}

static void obey_for_nic(const char *host, struct nic *nic, const struct probe_line *order)
{
    struct probe_line ends;
    struct error err;
    int rc = 0;

    if (order->verb == PROBE_OPEN && !(rc = nic_open(nic, order, &ends, &err)))
        probe_answer(host, &ends);
    if (order->verb == PROBE_CONNECT)
        rc = nic_connect(nic, order, &err);
    if (order->verb == PROBE_SEND && nic->sides[PROBE_OUT].count) {
        nic->order = *order;
        nic->sends = true;
    }
    if (!rc)
        return;
    nic_close_flows(nic);
    probe_answer(host,
                 &(struct probe_line){ .verb = PROBE_FAILED, .nic = order->nic, .text = err.text });
}

int main(int argc, char **argv)
{
    static GPtrArray *nics;
    const char *host = argc == 2 ? argv[1] : "-";
    struct probe_line order;

    if (*host == '-') {
        bool version = !strcmp(host, "--version");

        puts(version ? PROBE_PROGRAM " " ANYTEST_VERSION
                     : "Usage: " PROBE_PROGRAM
                       " NODE\n\nInternal: `anytest scan` starts it on each host.");
        return version || !strcmp(host, "--help") ? EXIT_CLEAN : EXIT_USAGE;
    }
    setenv("RES_OPTIONS", "timeout:1 attempts:1", 0); /* a spine's name is not worth a long wait */
    setvbuf(stdout, NULL, _IOLBF, 0);
    nics = g_ptr_array_new();
    printf("@ %s " FANOUT_READY "\n", host);
    while (probe_next_order(host, &order)) {
        if (order.verb == PROBE_FIND) {
            nics_discover(host, order.find.ip_version, nics);
        } else if (order.verb == PROBE_CLOSE) {
            EACH_IN (struct nic, nic, nics)
                nic_close_flows(nic);
        } else if (order.verb == PROBE_SYNC) {
            send_and_answer(host, nics);
            printf("@ %s " FANOUT_DONE "\n", host);
        } else if (order.nic < nics->len) {
            obey_for_nic(host, nics->pdata[order.nic], &order);
        }
    }
    return EXIT_CLEAN;
}
