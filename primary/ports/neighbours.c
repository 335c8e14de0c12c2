#include "primary/ports/neighbours.h"

#include <errno.h>
#include <glib.h>
#include <ifaddrs.h>

#include "common/roce/layers.h"
#include "common/roce/neighbour.h"
#include "primary/ports/side_channel.h"

#define PROBE_ROUNDS 3U /* one may be lost */
#define FRAMES_PER_TURN 256
#define WAIT_MS 20

struct neighbours {
    const struct port *port;
    struct side_channel channel;
    struct roce_ip first, last;
    uint32_t probes, unsent, announced;
    uint64_t due_ns; /* of the next probe, or of the end */
    bool answering;
    GThread *thread;
    atomic_bool closing;
    _Atomic uint64_t answered;
    struct neighbour_query rival;
    atomic_bool has_rival; /* releases `rival` */
};

static bool is_ours(const struct neighbours *neighbours, const struct roce_ip *ip)
{
    return memcmp(&neighbours->first, ip, sizeof(*ip)) <= 0 &&
           memcmp(ip, &neighbours->last, sizeof(*ip)) <= 0;
}

static bool concerns_us(const struct neighbours *neighbours, const struct neighbour_query *query)
{
    return (query->vlan_tci & 0x0fffU) == neighbours->port->testbed->link.vlan &&
           is_ours(neighbours, &query->target);
}

static struct roce_ip address_of(const struct sockaddr *address)
{
    struct roce_ip ip = { 0 };

    if (address && address->sa_family == AF_INET)
        ipv4_load_address((const uint8_t *)address + offsetof(struct sockaddr_in, sin_addr), &ip);
    if (address && address->sa_family == AF_INET6)
        memcpy(&ip, (const uint8_t *)address + offsetof(struct sockaddr_in6, sin6_addr),
               sizeof(ip));
    return ip;
}

/* The kernel does not hear our probes. */
static int check_own_host(const struct neighbours *neighbours, struct error *err)
{
    char text[ROCE_IP_TEXT_MAX];
    struct ifaddrs *all;
    int rc = 0;

    if (getifaddrs(&all))
        return error_set(err, -EIO, "cannot list the host's addresses: %s", strerror(errno));
    for (const struct ifaddrs *at = all; at && !rc; at = at->ifa_next) {
        struct roce_ip ip = address_of(at->ifa_addr);

        if (is_ours(neighbours, &ip))
            rc = error_set(err, -EADDRINUSE,
                           "%s is the address of this host's %s; give the port addresses that "
                           "nobody uses",
                           roce_ip_format(&ip, text), sysfs_text_of(at->ifa_name).text);
    }
    freeifaddrs(all);
    return rc;
}

int neighbours_open(const struct port *port, struct neighbours **made, struct error *err)
{
    struct neighbours *neighbours = *made = g_new0(struct neighbours, 1);

    neighbours->port = port;
    neighbours->first = *port_address(port->conf, &port->testbed->link);
    neighbours->last = roce_ip_add(&neighbours->first, port->conf->addresses - 1);

    int rc = check_own_host(neighbours, err);

    return rc ? rc : side_channel_open(&neighbours->channel, port, err);
}

void neighbours_close(struct neighbours *neighbours)
{
    neighbours->closing = true;
    if (neighbours->answering)
        g_thread_join(neighbours->thread);
    side_channel_close(&neighbours->channel);
    g_free(neighbours);
}

/*
 * A switch that caches ARP may answer for us, with the MAC of this run or of an earlier one. A pcap
 * port's MAC is made up, and so not unique.
 */
static bool is_rival(const struct neighbours *neighbours, const struct neighbour_query *claim)
{
    const struct port *port = neighbours->port;
    const struct roce_mac ours[] = { port->shared->mac, port->nic_mac,
                                     port_spare_mac(port->conf, &port->testbed->link) };

    for (size_t i = 0; port->kind->target == TARGET_PCI && i < ARRAY_SIZE(ours); i++)
        if (!memcmp(&claim->asker_mac, &ours[i], sizeof(*ours)))
            return false;
    return concerns_us(neighbours, claim);
}

static void take_frames(struct neighbours *neighbours)
{
    uint8_t frame[SIDE_FRAME_MAX];
    struct neighbour_query query;
    uint32_t bytes;

    for (int i = 0; i < FRAMES_PER_TURN && !neighbours->has_rival &&
                    (bytes = side_channel_receive(&neighbours->channel, frame));
         i++) {
        if (neighbour_parse_claim(frame, bytes, &query) && is_rival(neighbours, &query)) {
            neighbours->rival = query;
            neighbours->has_rival = true;
        } else if (neighbours->answering && neighbour_parse(frame, bytes, &query) &&
                   concerns_us(neighbours, &query) && !roce_ip_equal(&query.asker, &query.target)) {
            bytes = neighbour_build_answer(frame, &query, &neighbours->port->shared->mac);
            neighbours->answered += side_channel_send(&neighbours->channel, frame, bytes);
        }
    }
}

static struct neighbour_query query_about(const struct neighbours *neighbours, uint32_t nth)
{
    const struct port *port = neighbours->port;

    return (struct neighbour_query){
        .target = roce_ip_add(&neighbours->first, nth % port->conf->addresses),
        .asker_mac = port->shared->mac,
        .vlan_tci = (uint16_t)port->testbed->link.vlan,
        .tagged = port->testbed->link.vlan != 0,
    };
}

/* Peers may still have the MAC of an earlier run. True once every address has had its turn. */
static bool announce(struct neighbours *neighbours)
{
    const struct port *port = neighbours->port;
    uint8_t frame[NEIGHBOUR_FRAME_MAX];

    if (port->kind->target != TARGET_PCI || neighbours->announced == port->conf->addresses)
        return true;
    struct neighbour_query query = query_about(neighbours, neighbours->announced++);

    side_channel_send(&neighbours->channel, frame,
                      neighbour_build_answer(frame, &query, &port->shared->mac));
    return false;
}

bool neighbours_probe(struct neighbours *neighbours, uint64_t now_ns)
{
    const struct port *port = neighbours->port;
    uint64_t listen_ns = port->testbed->tester.address_probe_ns;
    uint32_t addresses = port->conf->addresses;
    uint8_t frame[NEIGHBOUR_FRAME_MAX];

    take_frames(neighbours);
    if (neighbours->has_rival || now_ns < neighbours->due_ns)
        return neighbours->has_rival;
    if (!listen_ns || neighbours->probes == PROBE_ROUNDS * addresses)
        return announce(neighbours);

    struct neighbour_query query = query_about(neighbours, neighbours->probes++);

    neighbours->unsent +=
        !side_channel_send(&neighbours->channel, frame, neighbour_build_probe(frame, &query));
    if (neighbours->probes % addresses == 0)
        neighbours->due_ns = now_ns + listen_ns / PROBE_ROUNDS;
    if (neighbours->probes == PROBE_ROUNDS * addresses && neighbours->unsent)
        port_note(port, "%u of its %u probes for other owners of its addresses could not be sent",
                  neighbours->unsent, neighbours->probes);
    return false;
}

static void *answer_loop(void *argument)
{
    struct neighbours *neighbours = argument;

    while (!neighbours->closing && !neighbours->has_rival) {
        side_channel_wait(&neighbours->channel, WAIT_MS);
        take_frames(neighbours);
    }
    return NULL;
}

/* A thread, because the primary may be waiting for the very stage whose QP needs the answer. */
void neighbours_answer(struct neighbours *neighbours)
{
    neighbours->answering = true;
    neighbours->thread = g_thread_new("neighbours", answer_loop, neighbours);
}

int neighbours_check(const struct neighbours *neighbours, struct error *err)
{
    char ip[ROCE_IP_TEXT_MAX], mac[ROCE_MAC_TEXT_MAX];

    if (!neighbours || !neighbours->has_rival)
        return 0;
    return error_set(err, -EADDRINUSE,
                     "its address %s is in use by %s; give the port addresses that "
                     "nobody uses%s",
                     roce_ip_format(&neighbours->rival.target, ip),
                     roce_mac_format(&neighbours->rival.asker_mac, mac),
                     neighbours->answering ? ""
                                           : ", or if that is a router that answers for every "
                                             "address, set tester.address_probe=none");
}

uint64_t neighbours_answered(const struct neighbours *neighbours)
{
    return neighbours ? neighbours->answered : 0;
}
