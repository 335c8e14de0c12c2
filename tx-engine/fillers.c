/* The header of each wire's filler frames, and the few that test their fate before a trial. */
#include "common/roce/layers.h"
#include "tx-engine/sources.h"

#define TEST_FILLERS 8U
#define TEST_GAP_PS (NS_PER_MS * PS_PER_NS)

/* Sends the test fillers. Its source has no wire, or the engine would fill their gaps too. */
struct filler_test {
    struct tx_source source;
    struct tx_wire *wire;
    uint32_t sent;
};

/* In the VLAN and priority of the wire's first flow, so that they share its queue in the NIC. */
static void make_header(struct tx_wire *wire, const struct tester_conf *tester,
                        const struct roce_path *path)
{
    /* No bridge forwards this reserved address. */
    static const struct roce_mac link_local = { { 0x01, 0x80, 0xc2, 0x00, 0x00, 0x0f } };
    struct link_header link = { .type = LINK_EXPERIMENT, .vlan_tci = path->vlan_tci };
    const struct roce_mac *to = &link_local;

    /* Should the switch carry that VLAN after all, they are flooded, and the gate sees them. */
    if (tester->filler == FILLER_VLAN)
        link.vlan_tci = (uint16_t)((link.vlan_tci & 0xf000U) | tester->filler_vlan);
    if (tester->filler == FILLER_VLAN || tester->filler == FILLER_PEER)
        to = &path->dst_mac;
    if (tester->filler == FILLER_SELF)
        to = &wire->port->mac;
    link.tagged = link.vlan_tci != 0;
    wire->filler_bytes =
        (uint8_t)(link_build(wire->filler, to, &wire->port->mac, &link) - wire->filler);
}

static void serve_test(struct engine *engine, struct tx_source *source, struct send_time departure)
{
    struct filler_test *test = (struct filler_test *)source;
    struct tx_wire *wire = test->wire;

    if (templates_ready(&wire->templates)) {
        wire->free_ps = max_u64(wire->free_ps, departure.at_ps);
        pacer_send_filler(&engine->turn, wire, test->sent % 2 ? FILLER_WIRE_MAX : FILLER_WIRE_MIN);
    }
    source->due_ps = ++test->sent < TEST_FILLERS ? departure.at_ps + TEST_GAP_PS : TIME_NEVER;
}

void fillers_open(struct engine *engine)
{
    const struct control *control = engine->stage->control;

    for (uint32_t i = 0; i < 2 * engine->plan->flow_count; i++) {
        enum side side = (enum side)(i % 2);
        struct tx_wire *wire =
            engine_owns(engine, i / 2, side) ? engine_wire(engine, i / 2, side) : NULL;

        if (!wire || wire->pacer != PACER_FILLER || wire->filler_bytes)
            continue;

        struct roce_path path = shapes_path(control, i / 2, side);

        make_header(wire, &control->tester, &path);
        if (control->virtual_time || control->tester.filler == FILLER_NONE)
            continue;

        struct filler_test *test =
            engine_add_source(engine, sizeof(*test), &(struct tx_source){ .serve = serve_test });

        test->wire = wire;
        test->source.due_ps = 0;
    }
}
