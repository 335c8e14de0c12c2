/* DSCP and ECN of what reached the tester, by direction and packet type (G2, N7). */
#include <inttypes.h>

#include "analyzer/core/judged.h"
#include "analyzer/measures/path/gate.h"

enum packet_type {
    TYPE_DATA,
    TYPE_READ_REQUEST,
    TYPE_READ_RESPONSE,
    TYPE_ACK,
    TYPE_NAK,
    TYPE_CNP,
    TYPES
};

static const struct {
    const char *name, *direction;
} types[TYPES] = {
    [TYPE_DATA] = { "WRITE and SEND packets", "to the responder" },
    [TYPE_READ_REQUEST] = { "READ requests", "to the responder" },
    [TYPE_READ_RESPONSE] = { "READ responses", "to the requester" },
    [TYPE_ACK] = { "ACKs", "to the requester" },
    [TYPE_NAK] = { "NAKs", "to the requester" },
    [TYPE_CNP] = { "CNPs", "to the data's sender" },
};

/* Of packets with a payload; a NIC may give the others a class of its own choice. */
struct field_tally {
    uint64_t judged, changed;
    enum packet_type type; /* of the first that changed */
    unsigned asked, seen;
};

struct classes {
    uint64_t counts[TYPES][UINT8_MAX + 1]; /* by the traffic class byte */
    struct field_tally dscp, ecn;
};

static int classes_begin(void *state, const struct source_trial *trial)
{
    (void)trial;
    memset(state, 0, sizeof(struct classes));
    return 0;
}

static enum packet_type type_of(const struct record *record)
{
    if (record->opcode == ROCE_CNP)
        return TYPE_CNP;
    if (roce_is(record->opcode, ROCE_IS_REQUEST))
        return record->opcode == ROCE_READ_REQUEST ? TYPE_READ_REQUEST : TYPE_DATA;
    if (roce_is(record->opcode, ROCE_IS_READ))
        return TYPE_READ_RESPONSE;
    return roce_syndrome_is_ack(record->syndrome) ? TYPE_ACK : TYPE_NAK;
}

static void tally_field(struct field_tally *tally, enum packet_type type, unsigned asked,
                        unsigned seen, bool kept)
{
    tally->judged++;
    if (kept || tally->changed++)
        return;
    tally->type = type;
    tally->asked = asked;
    tally->seen = seen;
}

static int classes_records(void *state, const struct source_trial *trial,
                           const struct record *records, size_t count)
{
    struct classes *classes = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (record->kind != RECORD_RECEIVED || !judged_record(trial, record))
            continue;

        const struct flow_conf *conf = judged_conf(trial, record->flow);
        enum packet_type type = type_of(record);
        unsigned dscp = record->tos >> 2U, ecn = record->tos & ROCE_CE;

        classes->counts[type][record->tos]++;
        if (type != TYPE_DATA && type != TYPE_READ_RESPONSE)
            continue;
        tally_field(&classes->dscp, type, conf->dscp, dscp, dscp == conf->dscp);
        if (conf->ecn != ROCE_NOT_ECT)
            tally_field(&classes->ecn, type, (unsigned)conf->ecn, ecn, ecn != ROCE_NOT_ECT);
    }
    return 0;
}

static void list_classes(const struct classes *classes, struct result *result)
{
    static const char *const ecn_names[] = { "not-ect", "ect1", "ect0", "ce" };
    json_t *rows = result_table(result, "Traffic classes on arrival",
                                json_pack("[[ss][ss][ss][ss][ss]]", "type", "", "direction", "",
                                          "DSCP", "", "ECN", "", "packets", ""));

    for (enum packet_type type = 0; type < TYPES; type++)
        for (int tos = 0; tos <= UINT8_MAX; tos++)
            if (classes->counts[type][tos])
                json_array_append_new(
                    rows, json_pack("[ssisI]", types[type].name, types[type].direction, tos / 4,
                                    ecn_names[tos % 4], (json_int_t)classes->counts[type][tos]));
}

static void report_field(struct result *result, const struct field_tally *tally, const char *name,
                         const char *field, const char *next)
{
    struct phrase key = gate_key(result->trial, name);
    struct topic topic = { key.text, "", "data packets arrived with the field intact", NULL };

    if (!tally->judged) {
        result_undetermined(result, topic, "no data packet that shows it was received");
        return;
    }
    result_flag(result, topic, !tally->changed);
    if (tally->changed)
        result_finding(
            result, (struct finding){
                        .role = ROLE_PATH,
                        .device = "",
                        .key = key.text,
                        .summary = textf("delivers %s with %s %u where %u was set",
                                         types[tally->type].name, field, tally->seen, tally->asked),
                        .evidence = textf(
                            "%" PRIu64 " of %" PRIu64 " data packets lost their %s, the "
                            "first on its way %s.",
                            tally->changed, tally->judged, field, types[tally->type].direction),
                        .remedy = next,
                    });
}

/* The DSCP of most packets of a type; -1 if none came. */
static int usual_dscp(const struct classes *classes, enum packet_type type)
{
    int usual = 0;

    for (int tos = 1; tos <= UINT8_MAX; tos++)
        if (classes->counts[type][tos] > classes->counts[type][usual])
            usual = tos;
    return classes->counts[type][usual] ? usual / 4 : -1;
}

static json_t *headline(const struct classes *classes)
{
    json_t *clause = text_json("DSCP on arrival:");
    const char *joint = "";

    for (enum packet_type type = 0; clause && type < TYPES; type++) {
        int dscp = usual_dscp(classes, type);
        json_t *before = clause;

        if (dscp < 0)
            continue;
        clause =
            text_json("%s%s %d on %s", json_string_value(before), joint, dscp, types[type].name);
        json_decref(before);
        joint = ",";
    }
    if (*joint)
        return clause;
    json_decref(clause);
    return text_json("no frame reached the tester, so no class was seen");
}

static int classes_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct classes *classes = state;

    (void)trial;
    list_classes(classes, result);
    report_field(result, &classes->dscp, "dscp_kept", "DSCP",
                 "Check the NIC's traffic class override, and that every port on the path trusts "
                 "DSCP and rewrites none.");
    report_field(result, &classes->ecn, "ecn_kept", "ECN",
                 "Enable ECN for this priority on the NIC, and check that no port on the path "
                 "clears the field. Until then a switch can only drop.");
    result_headline(result, taken_text(headline(classes)));
    return 0;
}

const struct measure measure_classes = {
    .name = "classes",
    .evidence = EVIDENCE_STIMULUS,
    .invariants = INVARIANT_DEVICE_ANSWERED,
    .state_bytes = sizeof(struct classes),
    .begin_trial = classes_begin,
    .records = classes_records,
    .end_trial = classes_end,
};
