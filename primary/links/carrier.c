#include "primary/links/carrier.h"

#include <errno.h>
#include <net/if.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/if.h> /* after net/if.h, to which it adds IFF_LOWER_UP */
#include <linux/rtnetlink.h>

#include <rte_ethdev.h>

#define POLL_NS (100 * NS_PER_MS) /* the question may go to the NIC's firmware */

static uint32_t interface_of(const struct port_conf *conf, const struct shm_port *port)
{
    struct rte_eth_dev_info info;

    if (!strncmp(conf->device, "pcap:", 5))
        return if_nametoindex(conf->device + 5);
    return rte_eth_dev_info_get(port->id, &info) ? 0 : info.if_index;
}

int carrier_open(struct carrier *carrier, const struct primary *primary, struct error *err)
{
    struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK };
    struct control *control = primary->control;
    bool any = false;

    *carrier = (struct carrier){ .fd = -1 };
    for (uint32_t i = 0; !control->virtual_time && i < control->port_count; i++) {
        const struct port_conf *conf = &primary->host->ports[i];

        control->links.interfaces[i] = interface_of(conf, &control->ports[i]);
        if (control->links.interfaces[i])
            any = true;
        else if (strcmp(conf->device, "null") != 0)
            carrier->polled |= 1U << i;
    }
    if (!any)
        return 0;
    carrier->fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    if (carrier->fd < 0 || bind(carrier->fd, (struct sockaddr *)&address, sizeof(address)))
        return error_set(err, -EIO, "cannot watch the ports' links through netlink: %s",
                         strerror(errno));
    return 0;
}

void carrier_close(struct carrier *carrier)
{
    if (carrier->fd >= 0)
        close(carrier->fd);
    carrier->fd = -1;
}

static void ask_kernel(struct primary *primary, carrier_listener *listener)
{
    const struct control *control = primary->control;
    uint32_t down = links_ask_kernel(&control->links, control->port_count);

    for (uint32_t i = 0; i < control->port_count; i++)
        if (control->links.interfaces[i])
            listener(primary, i, !(down >> i & 1));
}

static void ask_dpdk(struct carrier *carrier, struct primary *primary, carrier_listener *listener)
{
    struct rte_eth_link link;

    carrier->polled_ns = monotonic_ns();
    for (uint32_t i = 0; i < primary->control->port_count; i++)
        if (carrier->polled >> i & 1 &&
            !rte_eth_link_get_nowait(primary->control->ports[i].id, &link))
            listener(primary, i, link.link_status);
}

/* A bridge tells of its members in messages of its own family, also when one only leaves it. */
static void take_news(const struct nlmsghdr *header, const struct ifinfomsg *link,
                      struct primary *primary, carrier_listener *listener)
{
    const struct control *control = primary->control;

    if ((header->nlmsg_type != RTM_NEWLINK && header->nlmsg_type != RTM_DELLINK) ||
        link->ifi_family != AF_UNSPEC)
        return;
    for (uint32_t i = 0; i < control->port_count; i++)
        if (control->links.interfaces[i] == (uint32_t)link->ifi_index)
            listener(primary, i,
                     header->nlmsg_type == RTM_NEWLINK && link->ifi_flags & IFF_LOWER_UP);
}

void carrier_listen(struct carrier *carrier, struct primary *primary, carrier_listener *listener)
{
    /* Each piece of news is a datagram, whose attributes are of no use here and are cut off. */
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
    } news;
    bool overflowed = false;

    while (carrier->fd >= 0) {
        ssize_t bytes = recv(carrier->fd, &news, sizeof(news), 0);

        if (bytes == sizeof(news))
            take_news(&news.header, &news.link, primary, listener);
        else if (bytes < 0 && errno == ENOBUFS)
            overflowed = true;
        else if (bytes < 0)
            break;
    }
    if (overflowed)
        ask_kernel(primary, listener);
    if (carrier->polled && monotonic_ns() >= carrier->polled_ns + POLL_NS)
        ask_dpdk(carrier, primary, listener);
}

void carrier_survey(struct carrier *carrier, struct primary *primary, carrier_listener *listener)
{
    carrier_listen(carrier, primary, listener);
    if (carrier->fd >= 0)
        ask_kernel(primary, listener);
    ask_dpdk(carrier, primary, listener);
}
