/* A run as CSV: a row for each record, in order of time within each trial. */
#include "common/util/csv.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>

#include "analyzer/export/export.h"
#include "common/plan/plan.h"
#include "common/trace/bin.h"

#define HEADER                                                                                     \
    "trial,label,time_ns,kind,host,port,flow,group,src_ip,dst_ip,src_qp,dst_qp,opcode,psn,"        \
    "packets,wire_bytes,dscp,ecn,syndrome,flags,aux\n"

struct sheet {
    FILE *out;
    struct aliases *aliases;
    GHashTable *renamed; /* original: alias, as far as they have come up */
    const struct source_trial *trial;
};

static void put_name(struct sheet *sheet, const char *name)
{
    if (sheet->aliases && !g_hash_table_contains(sheet->renamed, name))
        g_hash_table_insert(sheet->renamed, (char *)textf("%s", name),
                            (char *)aliases_text(sheet->aliases, name));
    csv_text(sheet->out, sheet->aliases ? g_hash_table_lookup(sheet->renamed, name) : name);
    fputc(',', sheet->out);
}

static const char *kind_of(const struct record *record)
{
    static const char *const kinds[] = { "unknown", "sent",  "received", "verbs", "received bin",
                                         "pause",   "clock", "gap",      "submit" };

    if (record->kind == RECORD_BIN && record_was_sent(record))
        return "sent bin";
    return kinds[record->kind < ARRAY_SIZE(kinds) ? record->kind : 0];
}

static bool is_traffic(const struct record *record)
{
    return record_was_sent(record) || record_was_received(record);
}

static bool is_of_nic(const struct record *record)
{
    return record->kind == RECORD_VERBS || record->kind == RECORD_SUBMIT;
}

/* The host, and its port or NIC. A source numbers the ports of all hosts in one row. */
static void put_place(struct sheet *sheet, const struct record *record)
{
    const struct testbed *testbed = sheet->trial->testbed;
    const struct host_conf *host = testbed->hosts, *none = host + testbed->host_count;
    const char *device = NULL;

    if (is_of_nic(record) && record->flow != FLOW_NONE) {
        bool received = record->kind == RECORD_VERBS && record->opcode == VERBS_RECEIVED;
        const struct plan_end *end = &sheet->trial->plan->flows[record->flow]
                                          .end[received ? SIDE_RESPONDER : SIDE_REQUESTER];

        if (!end->emulated && end->host < testbed->host_count) {
            host += end->host;
            device = host->nics[end->device].name;
        }
    } else if (!is_of_nic(record) && record->kind != RECORD_GAP) {
        size_t port = record->port;

        while (host < none && port >= host->port_count)
            port -= host++->port_count;
        device = host < none ? host->ports[port].name : NULL;
    }
    put_name(sheet, device ? host->name : "");
    put_name(sheet, device ? device : "");
}

static void put_flow(struct sheet *sheet, const struct record *record)
{
    if (record->flow == FLOW_NONE || (!is_traffic(record) && !is_of_nic(record))) {
        fputs(",,,,,,", sheet->out);
        return;
    }
    const struct trace_flow *flow = &sheet->trial->flows[record->flow];
    const struct scenario *scenario = sheet->trial->scenario;
    struct roce_ip ips[] = { flow->requester_ip, flow->responder_ip };
    uint32_t qpns[] = { flow->requester_qpn, flow->responder_qpn };
    size_t from = record->flags & RECORD_REVERSE ? 1 : 0;
    char text[ROCE_IP_TEXT_MAX];

    fprintf(sheet->out, "%" PRIu32 ",", record->flow);
    put_name(sheet, flow->group < scenario->flow_count ? scenario->flows[flow->group].name : "");
    for (size_t i = 0; i < 2; i++) {
        struct roce_ip *ip = &ips[from ^ i];

        if (sheet->aliases)
            aliases_ip(sheet->aliases, ip);
        fprintf(sheet->out, "%s,", roce_ip_is_set(ip) ? roce_ip_format(ip, text) : "");
    }
    fprintf(sheet->out, "%" PRIu32 ",%" PRIu32 ",", qpns[from], qpns[from ^ 1]);
}

static void put_opcode(FILE *out, const struct record *record)
{
    static const char *const steps[] = { NULL, "posted", "completed", "received" };
    static const char *const gaps[] = { NULL, "ring full", "stage ended" };
    const char *name = NULL;

    if (record->kind == RECORD_VERBS && record->opcode < ARRAY_SIZE(steps))
        name = steps[record->opcode];
    else if (record->kind == RECORD_GAP && record->opcode < ARRAY_SIZE(gaps))
        name = gaps[record->opcode];
    else if (record->kind == RECORD_SUBMIT)
        name = record->opcode & SUBMIT_SIGNALLED ? "signalled" : "unsignalled";
    else if (is_traffic(record))
        name = roce_opcodes[record->opcode].name;
    if (is_traffic(record) && record->opcode == ROCE_ACK && !roce_syndrome_is_ack(record->syndrome))
        name = roce_syndrome_is_rnr(record->syndrome) ? "RNR NAK" : "NAK";
    if (name)
        fputs(name, out);
    else if (record->kind != RECORD_CLOCK)
        fprintf(out, "%s %u", record->kind == RECORD_PAUSE ? "priority" : "opcode", record->opcode);
    fputc(',', out);
}

/* From `psn` to `syndrome`. */
static void put_fields(FILE *out, const struct record *record)
{
    static const char *const marks[] = { "not-ECT", "ECT(1)", "ECT(0)", "CE" };
    bool bin = record->kind == RECORD_BIN, verbs = record->kind == RECORD_VERBS;
    bool frame = is_traffic(record) && !bin;

    if (frame || is_of_nic(record))
        fprintf(out, "%" PRIu32, record->psn);
    if (frame || bin)
        fprintf(out, ",%" PRIu32 ",%" PRIu64 ",%d,%s,", record_packets(record),
                record_bytes(record), record->tos >> 2, marks[record->tos & 3]);
    else if (record->kind == RECORD_SUBMIT)
        fprintf(out, ",%u,,,,", record->wire_bytes);
    else
        fputs(",,,,,", out);
    if (verbs || (frame && roce_is(record->opcode, ROCE_HAS_AETH)))
        fprintf(out, "%u", record->syndrome);
    fputc(',', out);
}

static void put_flags(FILE *out, const struct record *record)
{
    static const char *const names[] = { "reverse", "ack_req",  "icrc_good", "icrc_bad",
                                         "dropped", "injected", "stamped" };
    const char *space = "";

    for (unsigned bit = 0; bit < ARRAY_SIZE(names); bit++) {
        if (record->flags >> bit & 1) {
            fprintf(out, "%s%s", space, names[bit]);
            space = " ";
        }
    }
}

static void put_row(struct sheet *sheet, const struct record *record)
{
    FILE *out = sheet->out;

    fprintf(out, "%" PRIu32 ",", sheet->trial->index);
    put_name(sheet, sheet->trial->label);
    fprintf(out, "%" PRIu64 ",%s,", record->time_ns, kind_of(record));
    put_place(sheet, record);
    put_flow(sheet, record);
    put_opcode(out, record);
    put_fields(out, record);
    put_flags(out, record);
    fprintf(out, ",%" PRIu64 "\n", record->aux);
}

int export_refuse_damage(const struct source_trial *trial, struct error *err)
{
    if (trial->damage)
        return error_set(err, -EINVAL, "in trial %" PRIu32 ", %s; copy the run again", trial->index,
                         trial->damage);
    return 0;
}

void export_print_warnings(const struct source *source)
{
    json_t *warning;
    size_t i;

    json_array_foreach (source->warnings, i, warning)
        fprintf(stderr, "anytest: %s\n", json_string_value(warning));
}

static int put_trial(struct sheet *sheet, struct source *source, struct error *err)
{
    const struct record *batch;
    ssize_t count = 0;

    while (!ferror(sheet->out) && (count = source->ops->read(source, &batch, err)) > 0)
        for (ssize_t i = 0; i < count; i++)
            put_row(sheet, &batch[i]);
    return count < 0 ? (int)count : export_refuse_damage(sheet->trial, err);
}

int export_csv(const struct exported *run, FILE *out, struct error *err)
{
    struct source *source;
    int rc = trace_source_open(run->location.file, 0, UINT32_MAX, &source, err);

    if (rc)
        return rc;
    g_autoptr(GHashTable) renamed = g_hash_table_new(g_str_hash, g_str_equal);
    struct sheet sheet = { .out = out, .aliases = run->aliases, .renamed = renamed };

    fputs(HEADER, out);
    while (!rc && (rc = source->ops->next_trial(source, &sheet.trial, err)) > 0)
        rc = put_trial(&sheet, source, err);
    export_print_warnings(source);
    source->ops->close(source);
    return rc;
}
