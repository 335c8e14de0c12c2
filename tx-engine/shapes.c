#include "tx-engine/shapes.h"

#include <stdlib.h>

#include "common/util/aligned.h"

struct roce_path shapes_path(const struct control *control, uint32_t flow, enum side from)
{
    const struct shm_port *port = &control->ports[control->plan.flows[flow].end[from].device];
    struct roce_path path = plan_path(&control->plan, flow, from);

    if (roce_mac_is_set(&port->gateway_mac))
        path.dst_mac = port->gateway_mac;
    return path;
}

static struct roce_header header_at(const struct plan *plan, const struct plan_group *group,
                                    enum packet_place place)
{
    const struct flow_conf *conf = &group->conf;
    bool last = place == PLACE_LAST || (place == PLACE_FIRST && group->message_packets == 1);

    return (struct roce_header){
        .opcode = roce_data_opcode((enum roce_verb)conf->verb, place == PLACE_FIRST, last),
        .payload_bytes = last ? conf->message_bytes - (group->message_packets - 1) * plan->mtu_bytes
                              : plan->mtu_bytes,
        .dma_bytes = conf->message_bytes,
    };
}

static void measure(struct shape *shape, const struct plan *plan, const struct plan_group *group,
                    const struct roce_header *header)
{
    struct roce_path path = plan_path(plan, group->first_flow, SIDE_REQUESTER);
    struct roce_layout layout = roce_layout_of(&path, header);

    shape->header_bytes = layout.payload;
    shape->image_bytes = RTE_ALIGN_CEIL(layout.payload + ROCE_ICRC_BYTES, SHAPE_LINE_BYTES);
    shape->ip_offset = layout.ip;
    shape->psn_back = (uint16_t)(layout.payload - layout.bth - 8);
    shape->payload_bytes = (uint16_t)header->payload_bytes;
    shape->icrc_offset = (uint16_t)(layout.icrc - layout.payload);
    shape->frame_bytes = (uint16_t)(layout.icrc + ROCE_ICRC_BYTES);
    shape->wire_bytes = (uint16_t)ether_wire_bytes(shape->frame_bytes);
    shape->wire_ps = ether_wire_ps(shape->wire_bytes, plan->link_bps);
    shape->seal = seal_of(TEMPLATE_PAYLOAD_OFFSET - shape->header_bytes, shape->frame_bytes);
    shape->stamped = group->stamped;
    shape->tail = templates_tail(header->payload_bytes, group->stamped);
    shape->opcode = header->opcode;
    shape->tos = path.tos;
}

static void make_patches(struct shape *shape)
{
    uint32_t pad_bytes = (uint32_t)shape->icrc_offset - shape->payload_bytes;

    icrc_patch_init(&shape->patches->psn, shape->psn_back - 4U + shape->icrc_offset);
    if (shape->stamped) {
        icrc_patch_init(&shape->patches->stamp[0], pad_bytes + 4);
        icrc_patch_init(&shape->patches->stamp[1], pad_bytes);
    }
}

static void make_images(struct shape *shape, const struct control *control, uint32_t lane,
                        const struct plan_group *group, struct roce_header header,
                        const uint8_t *pattern)
{
    enum side side = plan_data_side(group);
    uint8_t frame[ROCE_FRAME_MAX] = { 0 };

    memcpy(frame + shape->header_bytes, pattern,
           shape->payload_bytes - (shape->stamped ? PLAN_STAMP_BYTES : 0));
    for (uint32_t nth = 0; nth < group->flow_count; nth++) {
        const struct plan_flow *flow = &control->plan.flows[group->first_flow + nth];
        const struct plan_binding *peer = &flow->end[side_other(side)].binding;
        uint8_t *image = shape->images + (size_t)nth * shape->image_bytes;

        if (!plan_end_on_lane(&flow->end[side], control->host, lane))
            continue;
        header.dest_qp = peer->qpn;
        header.rkey = peer->rkey;
        header.vaddr = peer->vaddr;

        struct roce_path path = shapes_path(control, group->first_flow + nth, side);
        struct roce_layout layout = roce_build_headers(frame, &path, &header);
        uint32_t icrc = icrc_compute(frame, &layout);

        memset(image, 0, shape->image_bytes);
        memcpy(image, &icrc, sizeof(icrc));
        memcpy(image + shape->image_bytes - shape->header_bytes, frame, shape->header_bytes);
    }
}

struct shape *shapes_open(const struct control *control, uint32_t lane,
                          const struct plan_group *group, const uint8_t *pattern)
{
    struct shape *shapes = g_new0(struct shape, PLACES);

    for (enum packet_place place = PLACE_FIRST; place < PLACES; place++) {
        struct roce_header header = header_at(&control->plan, group, place);
        struct shape *shape = &shapes[place];

        measure(shape, &control->plan, group, &header);
        if (roce_is(header.opcode, ROCE_HAS_AETH))
            continue;
        shape->images =
            aligned_new(SHAPE_LINE_BYTES, (size_t)group->flow_count * shape->image_bytes);
        shape->patches = g_new(struct shape_patches, 1);
        make_patches(shape);
        make_images(shape, control, lane, group, header, pattern);
    }
    return shapes;
}

void shapes_close(struct shape *shapes)
{
    for (enum packet_place place = PLACE_FIRST; shapes && place < PLACES; place++) {
        free(shapes[place].images);
        g_free(shapes[place].patches);
    }
    g_free(shapes);
}
