#include "primary/model/tap.h"

#include <errno.h>
#include <pcap/pcap.h>

#include "common/shm/model_nic.h"

int model_taps_open(struct model_taps *taps, const struct tap_conf *conf,
                    const struct nic_conf *nics, struct error *err)
{
    for (uint32_t i = 0; i < HOST_NICS_MAX; i++) {
        if (!(conf->nic_mask >> i & 1) || taps->files[i])
            continue;
        taps->snap_bytes = conf->snap_bytes ? conf->snap_bytes : ROCE_FRAME_MAX;

        g_autofree char *path = g_strdup_printf("%s/%s.pcap", conf->folder, nics[i].name);
        pcap_t *pcap = pcap_open_dead_with_tstamp_precision(DLT_EN10MB, (int)taps->snap_bytes,
                                                            PCAP_TSTAMP_PRECISION_NANO);
        int rc = 0;

        if (g_mkdir_with_parents(conf->folder, 0777) ||
            !(taps->files[i] = pcap_dump_open(pcap, path)))
            rc = error_set(err, -EIO, "cannot write %s: %s; correct model.tap.folder", path,
                           g_strerror(errno));
        pcap_close(pcap);
        if (rc)
            return rc;
    }
    return 0;
}

void model_taps_write(void *owner, uint32_t nic, const struct packet *packet, bool sent,
                      uint64_t time_ps)
{
    const struct model_taps *taps = owner;
    uint8_t frame[ROCE_FRAME_MAX];
    uint64_t time_ns = ps_to_ns(time_ps);
    struct roce_mac mac = model_nic_mac(nic);
    struct pcap_pkthdr header = {
        .ts = { (time_t)(time_ns / NS_PER_S), (suseconds_t)(time_ns % NS_PER_S) },
        .len = sent && packet->kind == PACKET_PAUSE ? pause_build(frame, &mac, &packet->pause)
                                                    : packet_to_frame(packet, frame),
    };

    header.caplen = (uint32_t)min_u64(header.len, taps->snap_bytes);
    pcap_dump((u_char *)taps->files[nic], &header, frame);
}

int model_taps_flush(struct model_taps *taps, struct error *err)
{
    for (uint32_t i = 0; i < HOST_NICS_MAX; i++)
        if (taps->files[i] &&
            (pcap_dump_flush(taps->files[i]) || ferror(pcap_dump_file(taps->files[i]))))
            return error_set(err, -EIO, "cannot write a capture in model.tap.folder; free space");
    return 0;
}

void model_taps_close(struct model_taps *taps)
{
    for (uint32_t i = 0; i < HOST_NICS_MAX; i++)
        g_clear_pointer(&taps->files[i], pcap_dump_close);
}
