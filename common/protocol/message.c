#include "common/protocol/message.h"

#include <errno.h>
#include <unistd.h>

#include "common/config/encoding.h"
#include "common/util/member.h"

#define DESCRIBE_MS 30000

static const char *const op_names[] = {
    [OP_UNKNOWN] = "?",     [OP_START] = "start",       [OP_EXAMINE] = "examine",
    [OP_SURVEY] = "survey", [OP_COLLECT] = "collect",   [OP_LOAD] = "load",
    [OP_MEET] = "meet",     [OP_CONNECT] = "connect",   [OP_ARM] = "arm",
    [OP_RUN] = "run",       [OP_STOP] = "stop",         [OP_PART] = "part",
    [OP_DRAIN] = "drain",   [OP_STATUS] = "status",     [OP_DESCRIBE] = "describe",
    [OP_QUIT] = "quit",     [OP_STATS] = "stats",       [OP_TRIAL] = "trial",
    [OP_FORGET] = "forget", [OP_FOLDER] = "folder",     [OP_ALIVE] = "alive",
    [OP_CHUNK] = "chunk",   [OP_UPLOADED] = "uploaded",
};

const char *op_name(enum op op)
{
    return op_names[op];
}

static enum op op_from_json(const json_t *message)
{
    enum op op = OP_UPLOADED;

    while (op && !member_is(message, "op", op_names[op]))
        op--;
    return op;
}

json_t *json_clean_string(const char *text)
{
    g_autofree char *clean = g_strdup(text);

    if (clean)
        encoding_clean(clean);
    return json_string(clean);
}

/* A trial may have tens of thousands, so each is a list and not an object. */
static json_t *ends_to_json(const GArray *ends)
{
    json_t *list = ends ? json_array() : NULL;
    char mac[ROCE_MAC_TEXT_MAX];

    for (guint i = 0; ends && i < ends->len; i++) {
        const struct flow_end *end = &g_array_index(ends, struct flow_end, i);
        const struct plan_binding *binding = &end->binding;

        json_array_append_new(
            list, json_pack("[iiIIIsI]", end->flow, end->side, (json_int_t)binding->qpn,
                            (json_int_t)binding->rkey, (json_int_t)binding->vaddr,
                            roce_mac_format(&binding->mac, mac), (json_int_t)end->first_psn));
    }
    return list;
}

/* A malformed end gets a flow that no plan has. */
static GArray *ends_from_json(const json_t *list)
{
    GArray *ends = list ? g_array_new(FALSE, FALSE, sizeof(struct flow_end)) : NULL;
    json_t *entry;
    size_t i;

    json_array_foreach (list, i, entry) {
        json_int_t qpn = 0, rkey = 0, vaddr = 0, first_psn = 0;
        struct flow_end end = { 0 };
        const char *mac;

        if (json_unpack(entry, "[iiIIIsI]", &end.flow, &end.side, &qpn, &rkey, &vaddr, &mac,
                        &first_psn) ||
            roce_mac_parse(mac, &end.binding.mac))
            end.flow = UINT32_MAX;
        end.binding.qpn = (uint32_t)qpn;
        end.binding.rkey = (uint32_t)rkey;
        end.binding.vaddr = (uint64_t)vaddr;
        end.first_psn = first_psn;
        g_array_append_val(ends, end);
    }
    return ends;
}

int flow_ends_bind(const GArray *ends, struct plan *plan, struct error *err)
{
    for (guint i = 0; ends && i < ends->len; i++) {
        const struct flow_end *end = &g_array_index(ends, struct flow_end, i);

        if (end->flow >= plan->flow_count || end->side > 1)
            return error_set(err, -EPROTO, "`connect` carries an end that fits no flow");
        plan->flows[end->flow].end[end->side].binding = end->binding;
        if (end->first_psn >= 0)
            plan->flows[end->flow].first_psn = (uint32_t)end->first_psn;
    }
    return 0;
}

static json_t *progress_to_json(const struct perftest_progress *progress)
{
    json_t *list = progress->count ? json_array() : NULL;

    for (size_t i = 0; i < progress->count; i++)
        json_array_append_new(list,
                              json_pack("{sI sI}", "messages", (json_int_t)progress->messages[i],
                                        "last_ns", (json_int_t)progress->last_ns[i]));
    return list;
}

static struct perftest_progress progress_from_json(const json_t *list)
{
    struct perftest_progress progress = { .count =
                                              min_u64(json_array_size(list), PLAN_PERFTESTS_MAX) };

    for (size_t i = 0; i < progress.count; i++) {
        progress.messages[i] = member_count(json_array_get(list, i), "messages");
        progress.last_ns[i] = member_count(json_array_get(list, i), "last_ns");
    }
    return progress;
}

/* A path is any bytes and JSON only UTF-8, so other bytes and "%" travel as in a URL. */
static json_t *path_to_json(const char *path)
{
    g_autofree char *escaped =
        path ? g_uri_escape_string(path, G_URI_RESERVED_CHARS_ALLOWED_IN_PATH, true) : NULL;

    return escaped ? json_string(escaped) : NULL;
}

/* Puts the path's own bytes in its member, if there is one. */
static void unescape_path(json_t *json, const char *key)
{
    g_autofree char *path = g_uri_unescape_string(member_text_or_null(json, key), NULL);

    if (path)
        json_object_set_new(json, key, json_string_nocheck(path));
}

int request_send(struct jsonl *channel, const struct request *r, struct error *err)
{
    return jsonl_send(channel,
                      json_pack("{ss ss* ss* ss* ss* so* si sb sb ss* si so* sI so* ss* sb}", "op",
                                op_name(r->op), "host", r->host, "testbed", r->testbed, "name",
                                r->name, "version", r->version, "folder", path_to_json(r->folder),
                                "generation", r->generation, "attach", r->attach, "discover",
                                r->discover, "scenario", r->scenario, "trial", r->trial, "ends",
                                ends_to_json(r->ends), "start_ns", (json_int_t)r->start_ns,
                                "confirmed", progress_to_json(&r->progress), "filter", r->filter,
                                "zero", r->zero),
                      err);
}

int request_receive(struct jsonl *channel, int timeout_ms, struct request *request,
                    struct error *err)
{
    json_t *json;
    int rc = jsonl_receive(channel, timeout_ms, &json, err);

    request_free(request);
    if (rc)
        return rc;
    unescape_path(json, "folder");
    *request = (struct request){
        .op = op_from_json(json),
        .host = member_text(json, "host"),
        .testbed = member_text(json, "testbed"),
        .name = member_text(json, "name"),
        .version = member_text(json, "version"),
        .folder = member_text(json, "folder"),
        .generation = (unsigned)member_count(json, "generation"),
        .attach = member_flag(json, "attach"),
        .discover = member_flag(json, "discover"),
        .scenario = member_text(json, "scenario"),
        .trial = (uint32_t)member_count(json, "trial"),
        .ends = ends_from_json(json_object_get(json, "ends")),
        .start_ns = member_count(json, "start_ns"),
        .progress = progress_from_json(json_object_get(json, "confirmed")),
        .filter = member_text(json, "filter"),
        .zero = member_flag(json, "zero"),
        .received = json,
    };
    return 0;
}

void request_free(struct request *request)
{
    g_clear_pointer(&request->ends, g_array_unref);
    json_decref(request->received);
    *request = (struct request){ 0 };
}

static json_t *streams_to_json(const struct answer *answer)
{
    json_t *list = json_array();

    for (size_t i = 0; i < answer->stream_count; i++) {
        const struct stream_rows *rows = &answer->streams[i];

        json_array_append_new(
            list,
            answer->op != OP_DRAIN
                ? json_string(rows->name)
                : json_pack("{ss sI sI so*}", "name", rows->name, "first_row",
                            (json_int_t)rows->first_row, "end_row", (json_int_t)rows->end_row,
                            "checksum", rows->checksum < 0 ? NULL : json_integer(rows->checksum)));
    }
    return list;
}

static struct stream_rows stream_from_json(const json_t *json)
{
    const json_t *checksum = json_object_get(json, "checksum");

    return (struct stream_rows){
        .name = json_is_string(json) ? json_string_value(json) : member_text(json, "name"),
        .first_row = member_count(json, "first_row"),
        .end_row = member_count(json, "end_row"),
        .checksum = checksum ? json_integer_value(checksum) : -1,
    };
}

static json_t *answer_to_json(const struct answer *a)
{
    json_t *json = a->facts ? json_copy(a->facts) : json_object();
    bool is_status = a->op == OP_START || a->op == OP_STATUS;

    json_object_update_new(
        json,
        json_pack("{ss sb so* sO* sO* ss* ss* so* sO* ss* so* ss*}", "op", op_name(a->op), "ok",
                  !a->error, "error", json_clean_string(a->error), "notices", a->notices,
                  "disturbed", a->disturbed, "link_fault", a->link_fault, "overpaused",
                  a->overpaused, "ends", ends_to_json(a->ends), "snapshots", a->snapshots,
                  "testbed", a->testbed, "path", path_to_json(a->path), "chunk", a->chunk));
    if (is_status)
        json_object_update_new(json,
                               json_pack("{ss* ss* sI sI sb sb so so*}", "mode", a->mode, "phase",
                                         a->phase, "now_ns", (json_int_t)a->now_ns, "paused_ns",
                                         (json_int_t)a->paused_ns, "done", a->done, "virtual",
                                         a->virtual_time, "stages", roster_to_json(&a->roster),
                                         "confirmed", progress_to_json(&a->progress)));
    if (is_status || a->op == OP_DRAIN)
        json_object_set_new(json, "streams", streams_to_json(a));
    if (a->workload_ended)
        json_object_set_new(json, "workload_ended", json_true());
    if (a->op == OP_RUN)
        member_set_count(json, "start_ns", a->start_ns);
    if (a->op == OP_RUN && a->clock_error_ns)
        member_set_count(json, "clock_error_ns", a->clock_error_ns);
    if (a->op == OP_CHUNK)
        member_set_count(json, "offset", a->offset);
    return json;
}

int answer_send(struct jsonl *channel, const struct answer *answer, struct error *err)
{
    return jsonl_send(channel, answer_to_json(answer), err);
}

json_t *answer_for_trace(const struct answer *answer)
{
    /* A host's clock_error_ns is the orchestrator's to say. */
    static const char *const left_out[] = { "op", "ok", "notices", "disturbed", "clock_error_ns" };
    json_t *json = answer_to_json(answer);

    for (size_t i = 0; i < ARRAY_SIZE(left_out); i++)
        json_object_del(json, left_out[i]);
    return json;
}

static void answer_from_json(json_t *json, struct answer *answer)
{
    const json_t *streams = json_object_get(json, "streams"),
                 *ports = json_object_get(json, "ports");

    unescape_path(json, "path");
    *answer = (struct answer){
        .op = op_from_json(json),
        .error = member_flag(json, "ok") ? NULL : member_text(json, "error"),
        .notices = json_incref(json_object_get(json, "notices")),
        .facts = json,
        .disturbed = json_incref(json_object_get(json, "disturbed")),
        .link_fault = member_text_or_null(json, "link_fault"),
        .overpaused = member_text_or_null(json, "overpaused"),
        .mode = member_text_or_null(json, "mode"),
        .phase = member_text_or_null(json, "phase"),
        .now_ns = member_count(json, "now_ns"),
        .paused_ns = member_count(json, "paused_ns"),
        .done = member_flag(json, "done"),
        .workload_ended = member_flag(json, "workload_ended"),
        .virtual_time = member_flag(json, "virtual"),
        .roster = roster_from_json(json_object_get(json, "stages")),
        .progress = progress_from_json(json_object_get(json, "confirmed")),
        .port_count = min_u64(json_array_size(ports), HOST_PORTS_MAX),
        .stream_count = min_u64(json_array_size(streams), ROSTER_STAGES_MAX),
        .ends = ends_from_json(json_object_get(json, "ends")),
        .start_ns = member_count(json, "start_ns"),
        .clock_error_ns = member_count(json, "clock_error_ns"),
        .snapshots = json_incref(json_object_get(json, "snapshots")),
        .testbed = g_strdup(member_text_or_null(json, "testbed")),
        .path = member_text_or_null(json, "path"),
        .offset = member_count(json, "offset"),
        .chunk = member_text_or_null(json, "chunk"),
    };
    for (size_t i = 0; i < answer->stream_count; i++)
        answer->streams[i] = stream_from_json(json_array_get(streams, i));
    for (size_t i = 0; i < answer->port_count; i++) {
        const json_t *port = json_array_get(ports, i);

        answer->ports[i] =
            (struct port_status){ member_text(port, "name"), member_count(port, "speed_bps"),
                                  json_object_get(port, "notes") };
    }
}

int answer_receive(struct jsonl *channel, int timeout_ms, struct answer *answer, struct error *err)
{
    json_t *json;
    int rc = jsonl_receive(channel, timeout_ms, &json, err);

    answer_free(answer);
    if (rc)
        return rc;
    answer_from_json(json, answer);
    return json_object_get(json, "ok")
               ? 0
               : error_set(err, -EBADMSG, "bad control message: it is no answer");
}

void answer_free(struct answer *answer)
{
    json_decref(answer->notices);
    json_decref(answer->facts);
    json_decref(answer->disturbed);
    json_decref(answer->snapshots);
    g_clear_pointer(&answer->ends, g_array_unref);
    g_free(answer->testbed);
    *answer = (struct answer){ 0 };
}

int primary_describe(const struct runtime *runtime, struct answer *answer, struct error *err)
{
    int fd = runtime_connect(runtime, err);

    if (fd < 0)
        return fd;
    struct jsonl channel = jsonl_open(fd, fd);
    int rc = request_send(&channel, &(struct request){ .op = OP_DESCRIBE }, err);

    if (!rc && !(rc = answer_receive(&channel, DESCRIBE_MS, answer, err)) && answer->error)
        rc = error_set(err, -EPROTO, "%s", answer->error);
    if (rc)
        error_prefix(err, "the primary of %s", runtime->name);
    jsonl_close(&channel);
    close(fd);
    return rc;
}
