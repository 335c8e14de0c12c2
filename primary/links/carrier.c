#include "primary/links/carrier.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <net/if.h>

#include <linux/if.h> /* after net/if.h, to which it adds IFF_LOWER_UP */
#include <linux/rtnetlink.h>

#include <rte_ethdev.h>

#include "common/config/port_kind.h"

#define POLL_NS (100 * NS_PER_MS) /* the question may go to the NIC's firmware */
#define MESSAGE_BYTES 32768

int carrier_open(struct carrier *carrier, const struct host_conf *host, struct error *err)
{
    struct control *control = carrier->control;
    bool any = false;

    for (uint32_t i = 0; i < control->port_count; i++) {
        enum port_target target = port_kind_of(host->ports[i].device)->target;
        uint32_t *interface = &control->links.interfaces[i];
        struct rte_eth_dev_info info;

        if (target == TARGET_INTERFACE)
            *interface = if_nametoindex(port_target_of(host->ports[i].device));
        else if (target != TARGET_NONE && !rte_eth_dev_info_get(control->ports[i].id, &info))
            *interface = info.if_index;
        if (*interface)
            any = true;
        else if (target != TARGET_NONE)
            carrier->polled |= 1U << i;
    }
    if (!any)
        return 0;
    carrier->netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!carrier->netlink || mnl_socket_bind(carrier->netlink, RTMGRP_LINK, MNL_SOCKET_AUTOPID))
        return error_set(err, -EIO, "cannot watch the ports' links through netlink: %s",
                         strerror(errno));
    return 0;
}

static void ask_kernel(const struct carrier *carrier)
{
    const struct control *control = carrier->control;
    uint32_t down = links_ask_kernel(&control->links, control->port_count);

    for (uint32_t i = 0; i < control->port_count; i++)
        if (control->links.interfaces[i])
            carrier->listener(carrier->context, i, !(down >> i & 1));
}

static void ask_dpdk(struct carrier *carrier)
{
    struct rte_eth_link link;

    carrier->polled_ns = monotonic_ns();
    for (uint32_t i = 0; i < carrier->control->port_count; i++)
        if (carrier->polled >> i & 1 &&
            !rte_eth_link_get_nowait(carrier->control->ports[i].id, &link))
            carrier->listener(carrier->context, i, link.link_status);
}

/* A bridge tells of its members in messages of its own family, also when one only leaves it. */
static int take_message(const struct nlmsghdr *header, void *data)
{
    const struct carrier *carrier = data;
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(header);

    if ((header->nlmsg_type != RTM_NEWLINK && header->nlmsg_type != RTM_DELLINK) ||
        link->ifi_family != AF_UNSPEC)
        return MNL_CB_OK;
    for (uint32_t i = 0; i < carrier->control->port_count; i++)
        if (carrier->control->links.interfaces[i] == (uint32_t)link->ifi_index)
            carrier->listener(carrier->context, i,
                              header->nlmsg_type == RTM_NEWLINK && link->ifi_flags & IFF_LOWER_UP);
    return MNL_CB_OK;
}

void carrier_listen(struct carrier *carrier)
{
    alignas(struct nlmsghdr) char message[MESSAGE_BYTES];
    bool missed = false;

    while (carrier->netlink) {
        ssize_t bytes = mnl_socket_recvfrom(carrier->netlink, message, sizeof(message));

        if (bytes >= 0)
            mnl_cb_run(message, (size_t)bytes, 0, 0, take_message, carrier);
        else if (errno == ENOBUFS || errno == ENOSPC)
            missed = true;
        else
            break;
    }
    if (missed)
        ask_kernel(carrier);
    if (carrier->polled && monotonic_ns() >= carrier->polled_ns + POLL_NS)
        ask_dpdk(carrier);
}

void carrier_ask_all(struct carrier *carrier)
{
    carrier_listen(carrier);
    ask_kernel(carrier);
    ask_dpdk(carrier);
}
