/*
 * orchestrator_witness TESTBED: a witness of the first host, with no pipeline. For each op on
 * standard input it prints what it adds to the answer. `ethtool -S` is answered from the folder
 * class/net/INTERFACE/ethtool of the mock sysfs.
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

static void serve(struct witness *witness)
{
    for (char op[32]; scanf("%31s", op) == 1;) {
        json_t *answer = json_object();

        witness->next_poll_ns = 0; /* as if time had passed */
        witness_request(witness, op);
        witness_answer(witness, op, answer);
        json_dumpf(answer, stdout, 0);
        putchar('\n');
        fflush(stdout);
        json_decref(answer);
    }
}

int main(int argc, char **argv)
{
    struct error err = { "usage: orchestrator_witness TESTBED" };
    struct witness witness;
    struct config config;

    if (argc != 2 ||
        config_load(&(struct config_request){ .testbed.file = argv[1] }, &config, &err)) {
        fprintf(stderr, "%s\n", err.text);
        return EXIT_USAGE;
    }
    int rc = witness_open(&witness, &config.testbed, config.testbed.hosts);

    if (!rc)
        serve(&witness);
    witness_close(&witness);
    config_free(&config);
    return rc ? EXIT_NO_VERDICT : EXIT_CLEAN;
}
