/* probe_trace INTERFACE FROM TO: prints the spine of a few source ports, as a scan traces them. */
#include <stdio.h>

#include "primary/probe/nic.h"

#define PORTS 5 /* within the burst of ICMP errors that Linux allows */

int main(int argc, char **argv)
{
    static struct nic nic;
    struct connection *out = &nic.sides[PROBE_OUT];

    if (argc != 4 || roce_ip_parse(argv[2], &nic.gid.address) || roce_ip_parse(argv[3], &out->peer))
        return EXIT_USAGE;
    nic.device.interface = sysfs_text_of(argv[1]);
    for (; out->count < PORTS; out->count++)
        out->flows[out->count].port = (uint16_t)(PROBE_FIRST_PORT + out->count);
    nic_trace(&nic);
    for (size_t i = 0; i < out->count; i++)
        puts(*out->flows[i].hop ? out->flows[i].hop : "-");
    return EXIT_CLEAN;
}
