#include "common/shm/tap.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>

#include <rte_mbuf.h>

#include "common/roce/layers.h"
#include "common/trace/pcapng.h"

#define BUFFER_BYTES (1U << 20) /* holds SPILL_BYTES and a batch of the largest frames */
#define SPILL_BYTES (64U << 10)

int tap_begin(struct tap *tap, const struct control *control, const struct slot *slot,
              struct error *err)
{
    uint32_t trial = control->plan.trial;
    int rc = tap_end(tap, err);

    if (rc || !control->tester.pcap || (slot->kind != STAGE_TX && slot->kind != STAGE_RX))
        return rc;
    uint64_t bytes = trial > tap->trial ? tap->bytes : trial ? tap->earlier_bytes : 0;

    *tap = (struct tap){
        .sent = slot->kind == STAGE_TX,
        .trial = trial,
        .snap_bytes = control->tester.pcap_snap_bytes,
        .limit_bytes = control->tester.pcap_limit_bytes,
        .bytes = bytes,
        .earlier_bytes = bytes,
        .written_bytes = bytes,
    };

    g_autofree char *path =
        g_strdup_printf(PCAPNG_SPOOL_FORMAT, control->stream_dir, slot->stream, trial);

    tap->buffer = g_malloc(BUFFER_BYTES);
    tap->spool = fopen(path, "we");
    if (!tap->spool)
        return error_set(err, -EIO, "cannot write %s: %s", path, strerror(errno));
    setvbuf(tap->spool, tap->buffer, _IOFBF, BUFFER_BYTES);
    return 0;
}

int tap_end(struct tap *tap, struct error *err)
{
    bool failed = tap->spool && ferror(tap->spool);

    failed |= tap->spool && fclose(tap->spool);
    tap->spool = NULL;
    g_clear_pointer(&tap->buffer, g_free);
    if (failed)
        return error_set(err, -EIO,
                         "cannot write the frames for --pcap; free some disk, or lower "
                         "tester.pcap_limit or tester.pcap_snap");
    return 0;
}

void tap_frame(struct tap *tap, uint32_t port, const struct rte_mbuf *frame, uint64_t time_ns)
{
    struct pcapng_frame copy = {
        .time_ns = time_ns,
        .interface = port,
        .frame_bytes = frame->pkt_len,
        .captured_bytes = (uint32_t)min_u64(frame->data_len,
                                            tap->snap_bytes ? tap->snap_bytes : PCAPNG_FRAME_MAX),
        .sent = tap->sent,
        .bytes = rte_pktmbuf_mtod(frame, const uint8_t *),
    };
    struct link_header link;

    /* The frame that crosses the limit is kept, so the merged file is full before a spool ends. */
    if (tap->bytes > tap->limit_bytes ||
        (link_parse(copy.bytes, copy.captured_bytes, &link) && link.type == LINK_EXPERIMENT))
        return;
    pcapng_put_frame(tap->spool, &copy);
    tap->bytes += pcapng_frame_size(&copy);
}

void tap_spill(struct tap *tap)
{
    if (tap->bytes - tap->written_bytes < SPILL_BYTES)
        return;
    fflush(tap->spool);
    tap->written_bytes = tap->bytes;
}
