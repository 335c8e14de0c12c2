/* DSCP and ECN of what reached the tester, by direction and packet type. */
#include <inttypes.h>

#include "analyzer/measures/path/gate.h"

enum frame_type {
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
struct field_check {
    uint64_t judged, changed;
    enum frame_type type; /* of the first that changed */
    unsigned asked, seen;
};

struct classes {
    uint64_t counts[TYPES][UINT8_MAX + 1]; /* by the traffic class byte */
    struct field_check dscp, ecn;
    bool sends_not_ect[SCENARIO_GROUPS_MAX]; /* at some time, so that its arrival shows nothing */
};

static enum frame_type type_of(const struct record *record)
{
    if (record->opcode == ROCE_CNP)
        return TYPE_CNP;
    if (roce_is(record->opcode, ROCE_IS_REQUEST))
        return record->opcode == ROCE_READ_REQUEST ? TYPE_READ_REQUEST : TYPE_DATA;
    if (roce_is(record->opcode, ROCE_IS_READ))
        return TYPE_READ_RESPONSE;
    return roce_syndrome_is_ack(record->syndrome) ? TYPE_ACK : TYPE_NAK;
}

static void check_field(struct field_check *check, enum frame_type type, unsigned asked,
                        unsigned seen, bool kept)
{
    check->judged++;
    if (kept || check->changed++)
        return;
    check->type = type;
    check->asked = asked;
    check->seen = seen;
}

static int classes_begin(void *state, const struct source_trial *trial)
{
    bool *not_ect = ((struct classes *)state)->sends_not_ect;
    const struct plan *plan = trial->plan;

    for (uint32_t g = 0; g < plan->group_count; g++) {
        not_ect[g] = plan->groups[g].conf.ecn == ROCE_NOT_ECT;
        for (uint32_t i = 0; i < plan->phase_count; i++)
            not_ect[g] |= plan->phases[i].ecn == ROCE_NOT_ECT &&
                          plan_selects_group(plan, plan->phases[i].group, g);
    }
    for (uint32_t i = 0; i < plan->step_count; i++)
        not_ect[plan->flows[plan->steps[i].flow].group] |= plan->steps[i].ecn == ROCE_NOT_ECT;
    return 0;
}

static int classes_records(void *state, const struct source_trial *trial,
                           const struct record *records, size_t count)
{
    struct classes *classes = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (record->kind != RECORD_RECEIVED || !judged_record(trial, record))
            continue;

        const struct flow_conf *conf = judged_conf(trial, record->flow);
        enum frame_type type = type_of(record);
        unsigned dscp = record->tos >> 2U, ecn = record->tos & ROCE_CE;

        classes->counts[type][record->tos]++;
        if (type != TYPE_DATA && type != TYPE_READ_RESPONSE)
            continue;
        check_field(&classes->dscp, type, conf->dscp, dscp, dscp == conf->dscp);
        if (!classes->sends_not_ect[trial->plan->flows[record->flow].group])
            check_field(&classes->ecn, type, (unsigned)conf->ecn, ecn, ecn != ROCE_NOT_ECT);
    }
    return 0;
}

static void list_classes(const struct classes *classes, struct result *result)
{
    json_t *rows = result_table(result, "Traffic classes on arrival",
                                json_pack("[[ss][ss][ss][ss][ss]]", "type", "", "direction", "",
                                          "DSCP", "", "ECN", "", "packets", ""));

    for (enum frame_type type = 0; type < TYPES; type++)
        for (int tos = 0; tos <= UINT8_MAX; tos++)
            if (classes->counts[type][tos])
                json_array_append_new(rows,
                                      json_pack("[ssisI]", types[type].name, types[type].direction,
                                                tos / 4, ecn_text(tos & ROCE_CE),
                                                (json_int_t)classes->counts[type][tos]));
}

static void report_field(struct result *result, const struct field_check *check, const char *name,
                         const char *field, const char *remedy)
{
    struct topic topic =
        gate_topic(result->trial, name, "", "data packets arrived with the field intact");

    if (!check->judged) {
        result_undetermined(result, topic, "no data packet that shows it was received");
        return;
    }
    result_flag(result, topic, !check->changed);
    if (check->changed)
        result_finding(
            result, (struct finding){
                        .role = ROLE_PATH,
                        .key = topic.key,
                        .summary = textf("delivers %s with %s %u where %u was set",
                                         types[check->type].name, field, check->seen, check->asked),
                        .evidence = textf(
                            "%" PRIu64 " of %" PRIu64 " data packets lost their %s, the "
                            "first on its way %s.",
                            check->changed, check->judged, field, types[check->type].direction),
                        .remedy = remedy,
                    });
}

/* The DSCP of most packets of a type; -1 if none came. */
static int usual_dscp(const struct classes *classes, enum frame_type type)
{
    int usual = 0;

    for (int tos = 1; tos <= UINT8_MAX; tos++)
        if (classes->counts[type][tos] > classes->counts[type][usual])
            usual = tos;
    return classes->counts[type][usual] ? usual / 4 : -1;
}

static const char *headline(const struct classes *classes)
{
    const char *list = NULL;

    for (enum frame_type type = 0; type < TYPES; type++)
        if (usual_dscp(classes, type) >= 0)
            list = text_join(list, ", ",
                             textf("%d on %s", usual_dscp(classes, type), types[type].name));
    return list ? textf("DSCP on arrival: %s", list)
                : "no frame reached the tester, so no class was seen";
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
    result_headline(result, headline(classes));
    return 0;
}

const struct measure measure_classes = {
    .name = "classes",
    .evidence = EVIDENCE_STIMULUS,
    .invariants = INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct classes),
    .begin_trial = classes_begin,
    .records = classes_records,
    .end_trial = classes_end,
};
