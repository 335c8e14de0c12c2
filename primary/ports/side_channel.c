#include "primary/ports/side_channel.h"

#include <errno.h>
#include <glib.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <sys/socket.h>

#include <rte_ethdev.h>

#include "common/shm/template_state.h"

#define NEIGHBOURLY "(arp or (icmp6 and (ip6[40] == 135 or ip6[40] == 136)))"
#define FILTER NEIGHBOURLY " or (vlan and " NEIGHBOURLY ")"
#define BUFFER_BYTES (512 * 1024)
#define GROUPS_MAX 128 /* a NIC's list of multicast addresses is short */

/* Solicitations go to a group that the address's last three bytes name (RFC 4291, 2.7.1). */
static bool join_groups(int fd, const struct port *port)
{
    bool each = port->conf->addresses <= GROUPS_MAX;
    struct packet_mreq request = { .mr_ifindex = (int)if_nametoindex(port->kernel.interface.text),
                                   .mr_type = each ? PACKET_MR_MULTICAST : PACKET_MR_ALLMULTI,
                                   .mr_alen = each ? 6 : 0,
                                   .mr_address = { 0x33, 0x33, 0xff } };

    for (uint32_t i = 0; i < (each ? port->conf->addresses : 1); i++) {
        struct roce_ip ip = roce_ip_add(&port->conf->address6, i);

        memcpy(request.mr_address + 3, ip.bytes + 13, 3);
        if (setsockopt(fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof(request)))
            return false;
    }
    return true;
}

/* The kernel gives it to the NIC's filters, and takes it back when the socket closes. */
static bool add_mac(int fd, const struct port *port)
{
    struct packet_mreq request = { .mr_ifindex = (int)if_nametoindex(port->kernel.interface.text),
                                   .mr_type = PACKET_MR_UNICAST,
                                   .mr_alen = sizeof(port->shared->mac) };

    memcpy(request.mr_address, &port->shared->mac, sizeof(port->shared->mac));
    return !setsockopt(fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof(request));
}

static bool activate(pcap_t *pcap)
{
    char ignored[PCAP_ERRBUF_SIZE];
    struct bpf_program program;

    if (pcap_set_snaplen(pcap, SIDE_FRAME_MAX) || pcap_set_immediate_mode(pcap, 1) ||
        pcap_set_buffer_size(pcap, BUFFER_BYTES) || pcap_activate(pcap) < 0 ||
        pcap_setdirection(pcap, PCAP_D_IN) || pcap_setnonblock(pcap, 1, ignored) ||
        pcap_compile(pcap, &program, FILTER, 1, PCAP_NETMASK_UNKNOWN))
        return false;

    int rc = pcap_setfilter(pcap, &program);

    pcap_freecode(&program);
    return !rc;
}

int side_channel_open(struct side_channel *channel, const struct port *port, struct error *err)
{
    const char *interface = port->kernel.interface.text;
    char why[PCAP_ERRBUF_SIZE];

    *channel = (struct side_channel){ .port = port->shared };
    if (port->kind->target == TARGET_PCI && !port->isolated)
        return 0;
    channel->pcap = pcap_create(interface, why);
    if (!channel->pcap || !activate(channel->pcap))
        return error_set(err, -EIO, "cannot listen for ARP on %s, which takes CAP_NET_RAW: %s",
                         interface, channel->pcap ? pcap_geterr(channel->pcap) : why);
    if (port_has_second_mac(port) && !add_mac(pcap_fileno(channel->pcap), port))
        return error_set(err, -EIO, "%s takes no second MAC: %s; leave the port's `mac` out",
                         interface, strerror(errno));
    if (port->testbed->link.ip_version == 6 && !join_groups(pcap_fileno(channel->pcap), port))
        return error_set(err, -EIO, "cannot listen for neighbour solicitations on %s: %s",
                         interface, strerror(errno));
    return 0;
}

void side_channel_close(struct side_channel *channel)
{
    g_clear_pointer(&channel->pcap, pcap_close);
    while (channel->next < channel->count)
        rte_pktmbuf_free(channel->burst[channel->next++]);
}

bool side_channel_send(struct side_channel *channel, const uint8_t *frame, uint32_t bytes)
{
    if (channel->pcap)
        return pcap_inject(channel->pcap, frame, bytes) == (int)bytes;

    /* By tx's rules for its templates, since the port may hold on to one until tx has begun. */
    struct rte_mbuf *mbuf = channel->port->templates[0][channel->next_template];

    if (!template_is_free(mbuf))
        return false;
    memcpy(rte_pktmbuf_mtod(mbuf, void *), frame, bytes);
    mbuf->pkt_len = mbuf->data_len = (uint16_t)bytes;
    template_set(mbuf, TEMPLATE_OFFERED);

    bool sent = rte_eth_tx_burst(channel->port->id, 0, &mbuf, 1);

    template_pool_collect(channel->port->template_pools[0], rte_lcore_id());
    if (!sent) {
        template_set(mbuf, TEMPLATE_FREE);
        return false;
    }
    channel->next_template = (channel->next_template + 1) % port_templates(channel->port);
    return true;
}

static uint32_t copy_frame(uint8_t frame[SIDE_FRAME_MAX], const void *data, uint32_t bytes)
{
    memcpy(frame, data, RTE_MIN(bytes, SIDE_FRAME_MAX));
    return RTE_MIN(bytes, SIDE_FRAME_MAX);
}

uint32_t side_channel_receive(struct side_channel *channel, uint8_t frame[SIDE_FRAME_MAX])
{
    struct pcap_pkthdr *header;
    const uint8_t *data;

    if (channel->pcap)
        return pcap_next_ex(channel->pcap, &header, &data) == 1
                   ? copy_frame(frame, data, header->caplen)
                   : 0;
    if (channel->next == channel->count) {
        channel->next = 0;
        channel->count = rte_eth_rx_burst(channel->port->id, 0, channel->burst, SIDE_BURST);
    }
    if (channel->next == channel->count)
        return 0;

    struct rte_mbuf *mbuf = channel->burst[channel->next++];
    uint32_t bytes = copy_frame(frame, rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len);

    rte_pktmbuf_free(mbuf);
    return bytes;
}

void side_channel_wait(const struct side_channel *channel, int timeout_ms)
{
    struct pollfd wanted = { .fd = pcap_get_selectable_fd(channel->pcap), .events = POLLIN };

    /* An interface that is down reports its error at once, again and again. */
    if (poll(&wanted, 1, timeout_ms) > 0 && !(wanted.revents & POLLIN))
        poll(NULL, 0, timeout_ms);
}
