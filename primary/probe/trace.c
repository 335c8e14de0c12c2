/*
 * Which spine a flow takes: a datagram with its addresses and ports, which expires at the second
 * router. It needs no privilege, since the kernel hands a socket the ICMP errors that it caused.
 */
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <unistd.h>

#include <linux/errqueue.h>

#include "common/config/key.h"
#include "common/roce/wire.h"
#include "common/util/text.h"
#include "primary/probe/nic.h"

#define SPINE_HOP 2
#define WAIT_MS 250
#define SILENCES_MAX 6   /* in a row; then the routers are taken not to answer */
#define FLOWINFO_SEND 33 /* IPV6_FLOWINFO_SEND, whose header clashes with the C library's */

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

static union address address_of(const struct roce_ip *ip, uint16_t port)
{
    union address address = { .six = { .sin6_family = AF_INET6, .sin6_port = htons(port) } };

    if (roce_ip_is_v4(ip)) {
        address.four.sin_family = AF_INET;
        memcpy(&address.four.sin_addr, ip->bytes + 12, 4);
    } else {
        memcpy(&address.six.sin6_addr, ip->bytes, 16);
    }
    return address;
}

/* Then no router lies between, and the datagram would reach the peer's RoCE port. */
static bool is_on_link(const struct nic *nic, const struct roce_ip *peer)
{
    union address far = address_of(peer, 0);
    bool four = roce_ip_is_v4(peer), found = false;
    size_t at =
        four ? offsetof(struct sockaddr_in, sin_addr) : offsetof(struct sockaddr_in6, sin6_addr);
    struct ifaddrs *all = NULL;

    for (struct ifaddrs *own = getifaddrs(&all) ? NULL : all; own && !found; own = own->ifa_next) {
        found = own->ifa_addr && own->ifa_netmask &&
                own->ifa_addr->sa_family == far.any.sa_family &&
                !strcmp(own->ifa_name, nic->device.interface.text);
        for (size_t i = at; found && i < at + (four ? 4 : 16); i++)
            found = !((((uint8_t *)own->ifa_addr)[i] ^ ((uint8_t *)&far)[i]) &
                      ((uint8_t *)own->ifa_netmask)[i]);
    }
    freeifaddrs(all);
    return found;
}

static int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

static bool send_datagram(int fd, const struct nic *nic, uint16_t port)
{
    static const char payload[16];
    const struct connection *out = &nic->sides[PROBE_OUT];
    const char *interface = nic->device.interface.text;
    union address from = address_of(&nic->gid.address, port),
                  to = address_of(&out->peer, ROCE_UDP_PORT);
    bool four = roce_ip_is_v4(&out->peer);
    int level = four ? IPPROTO_IP : IPPROTO_IPV6;

    if (!four)
        to.six.sin6_flowinfo = htonl(port & 0x3fffU);
    return !setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, (socklen_t)strlen(interface)) &&
           !set_option(fd, level, four ? IP_TTL : IPV6_UNICAST_HOPS, SPINE_HOP) &&
           !set_option(fd, level, four ? IP_TOS : IPV6_TCLASS, out->tos) &&
           !set_option(fd, level, four ? IP_RECVERR : IPV6_RECVERR, 1) &&
           (four || !set_option(fd, level, FLOWINFO_SEND, 1)) &&
           !bind(fd, &from.any, sizeof(from)) &&
           sendto(fd, payload, sizeof(payload), 0, &to.any, sizeof(to)) > 0;
}

/* By the hosts' resolver, or else its address. */
static void name_router(struct nic *nic, const struct sockaddr *router, char hop[CONFIG_NAME_MAX])
{
    char number[NI_MAXHOST], name[NI_MAXHOST];

    if (getnameinfo(router, sizeof(union address), number, sizeof(number), NULL, 0, NI_NUMERICHOST))
        return;
    if (!nic->hop_names)
        nic->hop_names = g_hash_table_new(g_str_hash, g_str_equal);
    if (!g_hash_table_contains(nic->hop_names, number))
        g_hash_table_insert(nic->hop_names, g_strdup(number),
                            g_strdup(getnameinfo(router, sizeof(union address), name, sizeof(name),
                                                 NULL, 0, NI_NAMEREQD)
                                         ? number
                                         : name));
    g_strlcpy(hop, g_hash_table_lookup(nic->hop_names, number), CONFIG_NAME_MAX);
    g_strcanon(hop, NAME_CHARACTERS ":", '-');
}

static void read_error(int fd, struct nic *nic, struct flow *flow)
{
    union {
        struct cmsghdr aligned;
        char bytes[512];
    } control;
    struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };

    if (poll(&(struct pollfd){ .fd = fd }, 1, WAIT_MS) <= 0 ||
        recvmsg(fd, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0)
        return;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        const struct sock_extended_err *error = (const void *)CMSG_DATA(part);

        if ((part->cmsg_type == IP_RECVERR && error->ee_origin == SO_EE_ORIGIN_ICMP &&
             error->ee_type == ICMP_TIME_EXCEEDED) ||
            (part->cmsg_type == IPV6_RECVERR && error->ee_origin == SO_EE_ORIGIN_ICMP6 &&
             error->ee_type == ICMP6_TIME_EXCEEDED))
            name_router(nic, (const struct sockaddr *)(error + 1), flow->hop);
    }
}

void nic_trace(struct nic *nic)
{
    struct connection *out = &nic->sides[PROBE_OUT];
    unsigned silences = is_on_link(nic, &out->peer) ? SILENCES_MAX : 0;

    for (struct flow *flow = out->flows; flow < out->flows + out->count && silences < SILENCES_MAX;
         flow++) {
        int fd =
            socket(roce_ip_is_v4(&out->peer) ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

        if (fd < 0)
            return;
        if (send_datagram(fd, nic, flow->port))
            read_error(fd, nic, flow);
        silences = *flow->hop ? 0 : silences + 1;
        close(fd);
    }
}
