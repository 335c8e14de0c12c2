#include "common/shm/links.h"

#include <ifaddrs.h>
#include <linux/if.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

uint32_t links_ask_kernel(const struct links *links, uint32_t port_count)
{
    struct ifaddrs *list;
    uint32_t down = 0;

    for (uint32_t port = 0; port < port_count && port < HOST_PORTS_MAX; port++)
        down |= (uint32_t)(links->interfaces[port] != 0) << port;
    if (!down || getifaddrs(&list))
        return down & links->down;
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        const struct sockaddr_ll *link = (const struct sockaddr_ll *)entry->ifa_addr;

        if (!link || link->sll_family != AF_PACKET || !(entry->ifa_flags & IFF_LOWER_UP))
            continue;
        for (uint32_t port = 0; port < port_count; port++)
            if (links->interfaces[port] == (uint32_t)link->sll_ifindex)
                down &= ~(1U << port);
    }
    freeifaddrs(list);
    return down;
}

bool links_lack(const struct links *links, uint32_t port)
{
    return links->down >> port & 1 || links_ask_kernel(links, port + 1) >> port & 1;
}
