/* A draft as a scenario's file. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/draft/draft.h"
#include "common/util/arena.h"
#include "common/util/array.h"

#define EXISTS "%s exists; give --write-scenario a new file's name"
#define DEPTH_MIN 16U
#define DEPTH_MAX 8192U /* which every NIC's queues hold */

/* What a node's requests took in the original. */
struct node_facts {
    uint32_t number; /* in the scenario; DRAFT_NONE if it has no part there */
    uint64_t first_ns, last_ns, took_ns, timed;
};

struct draft_text {
    const struct draft *draft;
    FILE *out;
    struct node_facts *nodes;
    uint32_t *qps; /* their numbers in the scenario */
    uint64_t first_ns, last_ns;
};

int draft_check_unused(const char *path, struct error *err)
{
    struct stat status;

    if (strcmp(path, "-") != 0 && !lstat(path, &status))
        return error_set(err, -EEXIST, EXISTS, path);
    return 0;
}

/* Names come from hosts and programs, and must stay within their quotes and their field. */
static const char *plain(const char *text, size_t room)
{
    g_autofree char *copy = g_strndup(text ? text : "", room - 1);

    return textf("%s", g_strcanon(copy, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS " .,:;_-+()", '_'));
}

static void gather(struct draft_text *text)
{
    const struct draft *draft = text->draft;
    uint32_t qps = 0, nodes = 0;

    for (guint i = 0; i < draft->nodes->len; i++)
        text->nodes[i] = (struct node_facts){ .number = DRAFT_NONE, .first_ns = TIME_NEVER };
    for (guint q = 0; q < draft->qps->len; q++) {
        const struct draft_qp *qp = draft_qp(draft, q);
        struct node_facts *node = &text->nodes[qp->from];

        text->qps[q] = qp->entries->len ? qps++ : DRAFT_NONE;
        EACH_OF (const struct draft_entry, entry, qp->entries) {
            node->number = text->nodes[qp->to].number = 0;
            node->first_ns = min_u64(node->first_ns, entry->first_ns);
            node->last_ns = max_u64(node->last_ns, max_u64(entry->last_ns, entry->done_ns));
            node->took_ns += entry->took_ns;
            node->timed += entry->timed;
        }
        text->first_ns = min_u64(text->first_ns, node->first_ns);
        text->last_ns = max_u64(text->last_ns, node->last_ns);
    }
    for (guint i = 0; i < draft->nodes->len; i++)
        text->nodes[i].number = text->nodes[i].number ? DRAFT_NONE : nodes++;
}

static void write_time(FILE *out, const char *key, uint64_t ns)
{
    if (ns)
        fprintf(out, " %s = \"%" PRIu64 "ns\";", key, min_u64(ns, NS_PER_S * 24 * 3600));
}

static void write_nodes(const struct draft_text *text)
{
    char address[ROCE_IP_TEXT_MAX];

    fputs("    nodes = (", text->out);
    for (guint i = 0; i < text->draft->nodes->len; i++) {
        const struct draft_node *node = draft_node(text->draft, i);
        const struct node_facts *facts = &text->nodes[i];

        if (facts->number == DRAFT_NONE)
            continue;
        fprintf(text->out, "%s\n        { name = \"%s\";", facts->number ? "," : "",
                plain(node->name, sizeof((struct node_conf){ 0 }.name)));
        if (roce_ip_is_set(&node->address))
            fprintf(text->out, " address = \"%s\";", roce_ip_format(&node->address, address));
        write_time(text->out, "took", facts->last_ns ? facts->last_ns - facts->first_ns : 0);
        write_time(text->out, "completion", facts->took_ns / max_u64(facts->timed, 1));
        fputs(" }", text->out);
    }
    fputs("\n    );\n    qps = (", text->out);
    for (guint q = 0; q < text->draft->qps->len; q++) {
        const struct draft_qp *qp = draft_qp(text->draft, q);

        if (text->qps[q] != DRAFT_NONE)
            fprintf(text->out, "%s\n        { from = %u; to = %u; dscp = %u; }",
                    text->qps[q] ? "," : "", text->nodes[qp->from].number,
                    text->nodes[qp->to].number, qp->dscp);
    }
    fputs("\n    );\n", text->out);
}

static void write_request(const struct draft_text *text, const struct request_conf *request)
{
    static const char *const keys[WAIT_KINDS][2] = { { "completed", "on" },
                                                     { "received", "from" } };

    fprintf(text->out, "\n        { qp = %u; verb = \"%s\"; bytes = %u;", text->qps[request->qp],
            request_verb_names[request->verb], request->bytes);
    if (request->count > 1)
        fprintf(text->out, " count = %u;", request->count);
    write_time(text->out, "gap", request->gap_ns / request->count);
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++)
        if (request->waits[kind].count)
            fprintf(text->out, " %s = %u; %s = %u;", keys[kind][0], request->waits[kind].count,
                    keys[kind][1], text->qps[request->waits[kind].qp]);
    write_time(text->out, "reaction", request->reaction_ns / request->count);
    fputs(" }", text->out);
}

static void write_head(const struct draft_text *text)
{
    const struct draft *draft = text->draft;
    uint64_t span_ns = max_u64(text->last_ns - text->first_ns, 1);
    uint32_t centre =
        draft->centre < draft->nodes->len ? text->nodes[draft->centre].number : DRAFT_NONE;

    fprintf(
        text->out,
        "# The traffic of %s.\nname = \"replay\";\nquestion = \"Does the recorded traffic behave "
        "the same here?\";\n\n"
        "# Every connection is RC, and every request is signalled.\nrole = \"e2e\";\nmtu = %u;\n"
        "duration = \"%" PRIu64 "ms\"; # it ends once all requests have completed\n"
        "flows = ( { depth = %u; ecn = \"%s\"; } );\n\nworkload = {\n    original = {",
        plain(draft->name, CONFIG_NAME_MAX), draft->mtu_bytes,
        min_u64(2 * span_ns / NS_PER_MS + 1, UINT64_C(1000) * 24 * 3600),
        CLAMP(draft->depth, DEPTH_MIN, DEPTH_MAX), draft->not_ect ? "not-ect" : "ect0");
    write_time(text->out, "duration", span_ns);
    if (draft->symptom && centre != DRAFT_NONE)
        fprintf(text->out, " symptom = \"%s\"; node = %u;", workload_symptom_names[draft->symptom],
                centre);
    if (draft->symptom && draft->peer != draft->centre &&
        text->nodes[draft->peer].number != DRAFT_NONE)
        fprintf(text->out, " peer = %u;", text->nodes[draft->peer].number);
    if (draft->left_out)
        fprintf(text->out, "\n                 left_out = \"%s\";",
                plain(draft->left_out, CONFIG_TEXT_MAX));
    fputs(" };\n", text->out);
}

static void write_text(const struct draft *draft, FILE *out)
{
    struct node_facts *nodes = g_malloc0_n(draft->nodes->len, sizeof(*nodes));
    uint32_t *qps = g_malloc0_n(draft->qps->len, sizeof(*qps));
    struct draft_text text = { draft, out, nodes, qps, TIME_NEVER, 0 };
    const char *comma = "";

    gather(&text);
    write_head(&text);
    write_nodes(&text);
    fputs("    requests = (", out);
    EACH_OF (const struct draft_qp, qp, draft->qps)
        EACH_OF (const struct draft_entry, entry, qp->entries) {
            fputs(comma, out);
            write_request(&text, &entry->request);
            comma = ",";
        }
    fputs("\n    );\n};\n", out);
    g_free(nodes);
    g_free(qps);
}

int draft_write(const struct draft *draft, const char *path, struct error *err)
{
    FILE *out;
    int cause;

    if (!draft->entry_count)
        return error_set(err, -EINVAL,
                         "no scenario was written, because the capture holds no request; capture "
                         "the direction from the senders too");
    if (strcmp(path, "-") == 0) {
        write_text(draft, stdout);
        return 0;
    }
    out = fopen(path, "wxe");
    if (!out && errno == EEXIST)
        return error_set(err, -EEXIST, EXISTS, path);
    if (out) {
        write_text(draft, out);
        if (!(ferror(out) | fclose(out)))
            return 0;
    }
    cause = errno;
    if (out)
        unlink(path);
    return error_set(err, -cause, "cannot write %s: %s; give --write-scenario another file", path,
                     strerror(cause));
}
