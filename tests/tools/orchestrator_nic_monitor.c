/*
 * orchestrator_nic_monitor TESTBED: the NIC monitor of the first host, with no pipeline. For each
 * of `arm`, `run`, `status` and `drain` on standard input it prints what it adds to the answer;
 * `early` and `done` are the status a minute before the start, and after the end. `ethtool -S` is
 * answered from the folder class/net/INTERFACE/ethtool of the mock sysfs.
 */
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "common/config/config.h"
#include "primary/orchestrator/agent/nic_monitor.h"

static void answer_ethtool(json_t *counters, void *command)
{
    struct ethtool_gstrings *names = command;
    struct ethtool_stats *stats = command;
    const char *name;
    json_t *count;
    size_t i = 0;

    if (stats->cmd == ETHTOOL_GDRVINFO)
        ((struct ethtool_drvinfo *)command)->n_stats = (uint32_t)json_object_size(counters);
    json_object_foreach (counters, name, count) {
        if (stats->cmd == ETHTOOL_GSTRINGS)
            snprintf((char *)names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN, "%s", name);
        if (stats->cmd == ETHTOOL_GSTATS)
            stats->data[i] = (uint64_t)json_integer_value(count);
        i++;
    }
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    (void)fd;
    if (request != SIOCETHTOOL)
        return -1;
    va_start(arguments, request);
    const struct ifreq *asked = va_arg(arguments, struct ifreq *);
    json_t *counters = sysfs_numbers("class/net/%s/ethtool", asked->ifr_name);

    va_end(arguments);
    answer_ethtool(counters, asked->ifr_data);
    json_decref(counters);
    return 0;
}

static void serve(struct nic_monitor *monitor)
{
    for (char op[32]; scanf("%31s", op) == 1;) {
        ANSWER_SCOPED struct answer answer = {
            .op = !strcmp(op, "drain") ? OP_DRAIN
                  : !strcmp(op, "run") ? OP_RUN
                                       : OP_STATUS,
            .start_ns = 60 * NS_PER_S,
            .now_ns = strcmp(op, "early") ? 60 * NS_PER_S : 0,
            .done = !strcmp(op, "done"),
        };

        monitor->next_poll_ns = 0; /* as if time had passed */
        if (strcmp(op, "arm") == 0)
            nic_monitor_arm(monitor);
        else
            nic_monitor_add(monitor, &answer);
        json_auto_t *added =
            json_pack("{ss* sO*}", "overpaused", answer.overpaused, "snapshots", answer.snapshots);

        json_dumpf(added, stdout, 0);
        putchar('\n');
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    struct error err = { "usage: orchestrator_nic_monitor TESTBED" };
    struct nic_monitor monitor;
    struct config config;

    if (argc != 2 ||
        config_load(&(struct config_request){ .testbed.file = argv[1] }, &config, &err)) {
        fprintf(stderr, "%s\n", err.text);
        return EXIT_USAGE;
    }
    nic_monitor_open(&monitor, &config.testbed, config.testbed.hosts);
    serve(&monitor);
    nic_monitor_close(&monitor);
    config_free(&config);
    return EXIT_CLEAN;
}
