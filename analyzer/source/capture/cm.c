#include "analyzer/source/capture/cm.h"

#include "common/roce/bytes.h"
#include "common/util/random.h"

/* Offsets in the management datagram (IBTA volume 1, 12.6 and 13.4). */
#define MAD_CLASS 1
#define MAD_ATTRIBUTE 16
#define MAD_BODY 24
#define REQ_LOCAL_ID (MAD_BODY + 0)
#define REQ_QPN (MAD_BODY + 32)
#define REP_REMOTE_ID (MAD_BODY + 4)
#define REP_QPN (MAD_BODY + 12)

#define CLASS_CM 7
#define ATTRIBUTE_REQ 0x10
#define ATTRIBUTE_REP 0x13

static struct cm_connection *slot_of(struct cm_watch *watch, uint32_t id,
                                     const struct roce_ip *active_ip)
{
    uint64_t hash = random_mix((uint64_t)id << 32 | load_be32(active_ip->bytes + 12));

    return &watch->pending[hash >> (64 - CM_PENDING_BITS)];
}

static void note_request(struct cm_watch *watch, const struct roce_path *path, const uint8_t *mad)
{
    uint32_t id = load_be32(mad + REQ_LOCAL_ID);

    *slot_of(watch, id, &path->src_ip) = (struct cm_connection){
        .active_ip = path->src_ip,
        .passive_ip = path->dst_ip,
        .active_qpn = load_be32(mad + REQ_QPN) >> 8,
        .id = id,
    };
}

static const struct cm_connection *match_reply(struct cm_watch *watch, const struct roce_path *path,
                                               const uint8_t *mad)
{
    uint32_t id = load_be32(mad + REP_REMOTE_ID);
    struct cm_connection *asked = slot_of(watch, id, &path->dst_ip);

    if (asked->id != id || !roce_ip_equal(&asked->active_ip, &path->dst_ip) ||
        !roce_ip_equal(&asked->passive_ip, &path->src_ip))
        return NULL;
    asked->passive_qpn = load_be32(mad + REP_QPN) >> 8;
    return asked;
}

const struct cm_connection *cm_watch_frame(struct cm_watch *watch, const struct decapsulated *found)
{
    const struct roce_packet *packet = &found->packet;
    uint32_t start = packet->layout.payload;
    uint32_t captured_bytes = found->frame.captured_bytes;
    const uint8_t *mad;

    if (packet->header.opcode != ROCE_UD_SEND_ONLY || packet->header.payload_bytes < REQ_QPN + 4 ||
        start + REP_QPN + 4 > captured_bytes)
        return NULL;
    mad = found->frame.bytes + start;
    if (mad[MAD_CLASS] != CLASS_CM)
        return NULL;
    if (load_be16(mad + MAD_ATTRIBUTE) == ATTRIBUTE_REP)
        return match_reply(watch, &packet->path, mad);
    if (load_be16(mad + MAD_ATTRIBUTE) == ATTRIBUTE_REQ && start + REQ_QPN + 4 <= captured_bytes)
        note_request(watch, &packet->path, mad);
    return NULL;
}
