#include "analyzer/report/scenario_draft.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/config/units.h"

/* The draft runs as it is on the model, which has this many sender NICs and one receiver. */
#define SENDERS_MAX 8U
#define LINK_BPS 100e9
#define DURATION_MIN_NS NS_PER_MS
#define DURATION_MAX_NS (20 * NS_PER_MS)
#define MESSAGE_MAX_BYTES (UINT64_C(1) << 30)
#define PACED_MESSAGES_MIN 4.0

#define EXISTS "%s exists; give --write-scenario a new file's name"

struct draft {
    FILE *out;
    const json_t *groups;
    uint64_t span_ns, duration_ns;
    bool congested;  /* so the senders offered more than the capture shows */
    bool ends_early; /* a group has a set number of messages, so there is no steady goodput */
};

int draft_check_unused(const char *path, struct error *err)
{
    struct stat status;

    if (strcmp(path, "-") != 0 && !lstat(path, &status))
        return error_set(err, -EEXIST, EXISTS, path);
    return 0;
}

/* Senders are numbered in the order of their first groups. */
static size_t sender_number(const json_t *groups, size_t group)
{
    const char *address = member_text(json_array_get(groups, group), "sender");
    json_t *seen = json_object();
    size_t number;

    for (size_t i = 0; strcmp(member_text(json_array_get(groups, i), "sender"), address) != 0; i++)
        json_object_set_new(seen, member_text(json_array_get(groups, i), "sender"), json_true());
    number = json_object_size(seen);
    json_decref(seen);
    return number;
}

static void write_load(struct draft *draft, const json_t *group)
{
    double messages = member_number(group, "messages") / member_number(group, "qps");
    double span_ns = fmax((double)draft->span_ns, 1);
    double rate_bps = member_number(group, "data_bytes") * 8e9 / span_ns;
    bool paced = messages * fmin((double)draft->duration_ns / span_ns, 1) >= PACED_MESSAGES_MIN &&
                 draft->span_ns >= draft->duration_ns && rate_bps < LINK_BPS;

    draft->ends_early |= !draft->congested && !paced;
    if (draft->congested)
        fputs("rate = \"100%\";", draft->out);
    else if (paced)
        fprintf(draft->out, "rate = \"%.0fMbps\";", ceil(rate_bps / 1e6));
    else
        fprintf(draft->out, "messages = %.0f;", fmin(ceil(messages), INT32_MAX));
}

static void write_group(struct draft *draft, size_t index)
{
    const json_t *group = json_array_get(draft->groups, index);
    size_t sender = sender_number(draft->groups, index);
    char size[UNITS_TEXT_MAX];

    units_format(UNITS_SIZE, min_u64(member_count(group, "message"), MESSAGE_MAX_BYTES), size);
    fprintf(draft->out, "    # %s%s\n", member_text(group, "sender"),
            sender < SENDERS_MAX ? "" : ", played by a NIC that has another's part too");
    fprintf(draft->out,
            "    { first_sender = %zu; qps = %" PRIu64 "; verb = \"%s\"; message = \"%s\";\n"
            "      dscp = %" PRIu64 "; ecn = \"%s\"; ",
            sender % SENDERS_MAX, member_count(group, "qps"), member_text(group, "verb"), size,
            member_count(group, "dscp"),
            json_is_true(json_object_get(group, "ect")) ? "ect0" : "not-ect");
    write_load(draft, group);
    fputs(index + 1 < json_array_size(draft->groups) ? " },\n" : " }\n", draft->out);
}

static void write_text(const json_t *root, FILE *out)
{
    const json_t *traffic = json_object_get(root, "traffic");
    const json_t *packets = json_object_get(root, "packets");
    struct draft draft = { out, json_object_get(traffic, "groups"),
                           member_count(traffic, "span_ns"),
                           .congested =
                               member_count(packets, "ce") || member_count(packets, "cnp") };
    char duration[UNITS_TEXT_MAX];

    draft.duration_ns =
        min_u64(max_u64(draft.span_ns / NS_PER_MS * NS_PER_MS, DURATION_MIN_NS), DURATION_MAX_NS);
    fprintf(out, "question = \"Does the traffic of the capture behave the same here?\";\n");
    fprintf(out, "# Drafted from %s of traffic. Sizes are means, and every connection is RC.\n",
            quantity((double)draft.span_ns, "ns"));
    if (draft.congested)
        fputs("# It met congestion, which hides the load offered, so each sender offers all it "
              "can.\n",
              out);
    if (member_count(traffic, "receivers") > 1)
        fprintf(out,
                "# Its %" PRIu64 " receivers became one; where the testbed has more, set "
                "first_receiver.\n",
                member_count(traffic, "receivers"));
    if (member_count(traffic, "groups_left_out"))
        fprintf(out, "# The %" PRIu64 " lightest groups were left out.\n",
                member_count(traffic, "groups_left_out"));
    fprintf(out, "\nrole = \"e2e\";\nduration = \"%s\";\nelastic = true;\nmtu = %" PRIu64 ";\n\n",
            units_format(UNITS_TIME, draft.duration_ns, duration), member_count(traffic, "mtu"));
    fputs("flows = (\n", out);
    for (size_t i = 0; i < json_array_size(draft.groups); i++)
        write_group(&draft, i);
    fprintf(out, ");\n\nmeasures = [ %s\"completions\" ];\n",
            draft.ends_early ? "" : "\"goodput\", ");
}

int draft_write(const struct result *result, const char *path, struct error *err)
{
    const json_t *traffic = json_object_get(result->sections, "traffic");
    FILE *out;
    int cause;

    if (!json_array_size(json_object_get(traffic, "groups")))
        return error_set(err, -EINVAL,
                         "no scenario was written, because the capture holds no request; capture "
                         "the direction from the senders too");
    if (strcmp(path, "-") == 0) {
        write_text(result->sections, stdout);
        return 0;
    }
    out = fopen(path, "wxe");
    if (!out && errno == EEXIST)
        return error_set(err, -EEXIST, EXISTS, path);
    if (out) {
        write_text(result->sections, out);
        if (!(ferror(out) | fclose(out)))
            return 0;
    }
    cause = errno;
    if (out)
        unlink(path);
    return error_set(err, -cause, "cannot write %s: %s; give --write-scenario another file", path,
                     strerror(cause));
}
