/*
 * DPDK's net_pcap opens interfaces with libpcap's defaults and has no argument to change them: a
 * ring of eight blocks, each closed by a timer however empty, which our own frames fill too. A
 * stall of a few milliseconds then loses frames. The Makefile links this in place of libpcap's
 * function of the same name.
 */
#include <linux/if_packet.h>
#include <pcap/pcap.h>
#include <stdio.h>
#include <sys/socket.h>

#include "common/roce/wire.h"

#define RING_BYTES (4 << 20) /* about a thousand frames */

pcap_t *pcap_open_live(const char *interface, int snap_bytes, int promiscuous, int timeout_ms,
                       char *problem)
{
    pcap_t *handle = pcap_create(interface, problem);

    (void)snap_bytes;
    (void)timeout_ms;
    if (!handle)
        return NULL;
    pcap_set_snaplen(handle, ROCE_FRAME_MAX);
    pcap_set_promisc(handle, promiscuous);
    pcap_set_immediate_mode(handle, 1);
    pcap_set_buffer_size(handle, RING_BYTES);
    if (pcap_activate(handle) < 0 || pcap_setnonblock(handle, 1, problem) < 0) {
        snprintf(problem, PCAP_ERRBUF_SIZE, "%s", pcap_geterr(handle));
        pcap_close(handle);
        return NULL;
    }
    /* Where the kernel lacks this, libpcap still filters them out after reading. */
    setsockopt(pcap_fileno(handle), SOL_PACKET, PACKET_IGNORE_OUTGOING, &(int){ 1 }, sizeof(int));
    return handle;
}
