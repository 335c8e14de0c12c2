/* A bundle's short capture. */
#include "analyzer/export/export.h"
#include "analyzer/source/source.h"
#include "common/plan/plan.h"
#include "common/roce/pause.h"
#include "common/trace/bin.h"
#include "common/trace/pcapng.h"

static void put_interfaces(const struct exported *run, const char *comment, FILE *out)
{
    pcapng_put_section(out, comment);
    EACH (port, run->ports)
        pcapng_put_interface(out, port->host, port->name);
}

int excerpt_copy(const struct exported *run, FILE *in, FILE *out, struct error *err)
{
    uint8_t bytes[PCAPNG_FRAME_MAX];
    struct pcapng_frame frame;
    int rc = 0;

    put_interfaces(run,
                   run->aliases ? "The run's first frames, with other addresses and checksums."
                                : "The run's first frames.",
                   out);
    for (unsigned count = 0;
         count < EXCERPT_FRAMES && (rc = pcapng_get_frame(in, &frame, bytes)) > 0;) {
        if (run->aliases &&
            !redact_frame(run->aliases, bytes, frame.captured_bytes, frame.frame_bytes))
            continue;
        pcapng_put_frame(out, &frame);
        count++;
    }
    if (rc < 0)
        return error_set(err, rc,
                         "%s/" PCAPNG_RUN_FILE " is damaged, or another program has saved it; move "
                         "it away, and the bundle gets headers rebuilt from the records",
                         run->location.folder);
    return 0;
}

static struct roce_mac made_up_mac(const struct roce_ip *ip)
{
    struct roce_mac mac = { { 0x06, 0xbb } };

    memcpy(mac.bytes + 2, ip->bytes + 12, 4);
    return mac;
}

static void rebuild_roce(const struct source_trial *trial, const struct record *record,
                         uint8_t *bytes, struct pcapng_frame *frame)
{
    const struct trace_flow *flow = &trial->flows[record->flow];
    bool reverse = record->flags & RECORD_REVERSE;
    bool has_aux = record->kind == RECORD_RECEIVED && !(record->flags & RECORD_STAMPED);
    struct roce_path path =
        plan_path(trial->plan, record->flow, reverse ? SIDE_RESPONDER : SIDE_REQUESTER);
    const struct plan_group *group = &trial->plan->groups[trial->plan->flows[record->flow].group];
    struct roce_header header = {
        .opcode = record->opcode,
        .syndrome = record->syndrome,
        .ack_req = record->flags & RECORD_ACK_REQ,
        .dest_qp = reverse ? flow->requester_qpn : flow->responder_qpn,
        .psn = record->psn,
        .msn = has_aux ? (uint32_t)record->aux : 0,
        .dma_bytes = has_aux ? (uint32_t)record->aux : group->conf.message_bytes,
    };
    uint32_t least_bytes = roce_layout_of(&path, &header).icrc + ROCE_ICRC_BYTES;

    path.tos = record->tos;
    path.vlan_tci = plan_vlan_tci(trial->plan, record->tos >> 2U);
    path.src_mac = made_up_mac(&path.src_ip);
    path.dst_mac = made_up_mac(&path.dst_ip);
    frame->frame_bytes =
        (uint32_t)max_u64(record->wire_bytes, ether_wire_bytes(least_bytes)) - ETHER_OVERHEAD_BYTES;
    header.payload_bytes = (frame->frame_bytes - least_bytes) & ~3U;
    frame->captured_bytes = roce_build_headers(bytes, &path, &header).payload;
}

/* False if the record is of no frame. */
static bool rebuild(const struct source_trial *trial, const struct record *record,
                    uint8_t bytes[ROCE_HEADERS_MAX], struct pcapng_frame *frame)
{
    *frame = (struct pcapng_frame){ .time_ns = record->time_ns,
                                    .interface = record->port,
                                    .sent = record->kind == RECORD_SENT,
                                    .bytes = bytes };
    if (record->kind == RECORD_PAUSE && record->opcode < PAUSE_PRIORITIES) {
        struct pause_frame pause = { .enabled = (uint8_t)(1U << record->opcode) };

        pause.quanta[record->opcode] = (uint16_t)record->aux;
        frame->frame_bytes = frame->captured_bytes =
            pause_build(bytes, &(struct roce_mac){ { 0x06, 0xbb } }, &pause);
        return true;
    }
    if (!record_holds_frames(record) || record->kind == RECORD_BIN || record->flow == FLOW_NONE)
        return false;
    rebuild_roce(trial, record, bytes, frame);
    return true;
}

static int rebuild_trial(const struct exported *run, struct source *source,
                         const struct source_trial *trial, FILE *out, struct error *err)
{
    put_interfaces(
        run,
        "NOT CAPTURED: headers rebuilt from the run's records. Times, lengths, IP addresses, DSCP, "
        "ECN, QPs, opcodes, PSNs and syndromes are as recorded; every other field is made up.",
        out);
    uint64_t started_ns = trace_started_ns(run->meta.run);
    size_t interfaces = LENGTH(run->ports);
    uint8_t bytes[ROCE_HEADERS_MAX];
    const struct record *batch;
    struct pcapng_frame frame;
    unsigned count = 0;
    ssize_t read = 0;

    while (count < EXCERPT_FRAMES && (read = source->ops->read(source, &batch, err)) > 0) {
        for (ssize_t i = 0; i < read && count < EXCERPT_FRAMES; i++) {
            if (batch[i].port >= interfaces || !rebuild(trial, &batch[i], bytes, &frame))
                continue;
            frame.time_ns += started_ns;
            pcapng_put_frame(out, &frame);
            count++;
        }
    }
    return read < 0 ? (int)read : 0;
}

int excerpt_rebuild(const struct exported *run, const char *trace_path, uint32_t trial, FILE *out,
                    struct error *err)
{
    const struct source_trial *opened;
    struct source *source;
    int rc = trace_source_open(trace_path, trial, trial, &source, err);

    if (rc)
        return rc;
    rc = source->ops->next_trial(source, &opened, err);
    if (rc > 0)
        rc = rebuild_trial(run, source, opened, out, err);
    source->ops->close(source);
    return rc;
}
