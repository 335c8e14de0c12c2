/* What the kernel and lldpd know of this host's RoCE ports. */

#include "common/config/key.h"
#include "common/machine/interface.h"
#include "common/util/arena.h"
#include "common/util/array.h"
#include "common/util/text.h"
#include "primary/probe/nic.h"

#define PORT "class/infiniband/%s/ports/%u/"
#define WATCH_US 200000
#define BUSY_PACKETS 200 /* in that time; keep-alives are far fewer */
#define CACHE_WAIT_MAX_NS (1010 * NS_PER_MS)

/* The sum of those that it has; -1 if it has none. */
static int64_t sum_counters(const struct nic *nic, const char *const *names)
{
    int64_t sum = -1;

    for (; *names; names++) {
        int64_t count = sysfs_number(PORT "%s", nic->device.rdma.text, nic->device.port, *names);

        if (count >= 0)
            sum = MAX(sum, 0) + count;
    }
    return sum;
}

int64_t nic_resends(const struct nic *nic)
{
    static const char *const names[] = {
        /* mlx5 */
        "hw_counters/packet_seq_err", "hw_counters/local_ack_timeout_err",
        "hw_counters/roce_adp_retrans",
        /* bnxt_re */
        "hw_counters/seq_err_naks_rcvd", "hw_counters/to_retransmits",
        /* Soft-RoCE */
        "hw_counters/rcvd_seq_err", NULL
    };

    return sum_counters(nic, names);
}

static int64_t packets_of(const struct nic *nic)
{
    static const char *const names[] = {
        "counters/port_xmit_packets", "counters/port_rcv_packets", "hw_counters/tx_pkts",
        "hw_counters/rx_pkts",        "hw_counters/sent_pkts",     "hw_counters/rcvd_pkts",
        "hw_counters/InRdmaWrites",   "hw_counters/OutRdmaWrites", NULL
    };

    return sum_counters(nic, names);
}

void nic_await_counters(const struct nic *nic)
{
    g_usleep(min_u64(device_counters_cache_ns(&nic->device), CACHE_WAIT_MAX_NS) / NS_PER_US);
}

/* "" if lldpd is absent, or will not tell this user. */
static char *ask_lldp(void)
{
    char *argv[] = { "/bin/sh", "-c", "PATH=$PATH:/usr/sbin exec timeout 5 lldpctl -f keyvalue",
                     NULL };
    g_autofree char *text = NULL;

    g_spawn_sync(NULL, argv, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &text, NULL, NULL, NULL);
    return g_strconcat("\n", text, NULL);
}

/* NULL unless the interface has exactly one neighbour. */
static const char *neighbour_of(const char *lldp, const char *interface)
{
    for (const char *const *key = (const char *const[]){ "name", "mac", NULL }; *key; key++) {
        const char *lead = textf("\nlldp.%s.chassis.%s=", interface, *key);
        const char *at = strstr(lldp, lead);

        if (!at || strchr("\n", *(at += strlen(lead))))
            continue;
        g_autofree char *name = g_strndup(at, strcspn(at, "\n"));

        for (; (at = strstr(at, lead)); at++)
            if (!g_str_has_prefix(at + strlen(lead), textf("%s\n", name)))
                return NULL;
        return textf("%.100s", g_strcanon(name, NAME_CHARACTERS ":", '-'));
    }
    return NULL;
}

/* A bond that is cabled to two switches has "A+B". */
static const char *leaf_of(const char *lldp, const struct device *device)
{
    const char *first = neighbour_of(lldp, device->members[0].text), *last = first;

    for (size_t i = 1; first && i < device->member_count; i++) {
        const char *name = neighbour_of(lldp, device->members[i].text);

        first = name && strcmp(name, first) < 0 ? name : first;
        last = name && strcmp(name, last) > 0 ? name : last;
    }
    return !first ? "-" : strcmp(first, last) ? textf("%s+%s", first, last) : first;
}

/* A port with no address is there once all the same. */
static void add_port(const struct device *port, uint64_t ip_version, GPtrArray *nics)
{
    struct nic whole = { .device = *port };
    size_t before = nics->len;

    for (struct gid gid = { 0 }; device_next_gid(&whole.device, &gid); gid.index++) {
        if (!gid_is_routable(&gid) || roce_ip_is_v4(&gid.address) != (ip_version == 4))
            continue;
        struct nic *nic = g_new0(struct nic, 1);

        nic->gid = gid;
        device_find_rdma(port->rdma.text, port->port, &gid.address, &nic->device);
        g_ptr_array_add(nics, nic);
    }
    if (nics->len == before)
        g_ptr_array_add(nics, g_memdup2(&whole, sizeof(whole)));
}

static const char *trouble_of(const struct nic *nic, uint64_t ip_version)
{
    struct sysfs_text state = sysfs_line(PORT "state", nic->device.rdma.text, nic->device.port);

    if (!g_str_has_suffix(state.text, "ACTIVE"))
        return "its link is down";
    return nic->gid.roce_v2 ? "" : textf("it has no RoCE v2 address of IPv%d", (int)ip_version);
}

void nics_discover(const char *host, uint64_t ip_version, GPtrArray *nics)
{
    g_autoptr(GArray) ports = device_list_roce_ports();
    g_autofree char *lldp = ask_lldp();
    int64_t packets[PROBE_NICS_MAX];

    EACH_OF (const struct device, port, ports)
        add_port(port, ip_version, nics);
    size_t count = MIN(nics->len, PROBE_NICS_MAX);

    for (size_t i = 0; i < count; i++)
        packets[i] = packets_of(nics->pdata[i]);
    g_usleep(WATCH_US);
    for (size_t i = 0; i < count; i++) {
        const struct nic *nic = nics->pdata[i];
        const struct device *device = &nic->device;
        char address[ROCE_IP_TEXT_MAX];
        struct sysfs_text name = device->rdma;

        probe_answer(
            host,
            &(struct probe_line){
                .verb = PROBE_NIC,
                .found = { i, device->port, device_speed_bps(device),
                           device_roce_mtu(interface_mtu(device->interface.text),
                                           device_header_bytes(device, (uint32_t)ip_version)),
                           packets_of(nic) - packets[i] > BUSY_PACKETS },
                .text = textf("%s %s %s %s %s", g_strcanon(name.text, NAME_CHARACTERS, '-'),
                              nic->gid.roce_v2 ? roce_ip_format(&nic->gid.address, address) : "-",
                              *device->pci.text ? device->pci.text : "-", leaf_of(lldp, device),
                              trouble_of(nic, ip_version)) });
    }
}
