#include "analyzer/report/scenario_draft.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/measures/traffic/traffic.h"
#include "common/config/units.h"

/* The draft runs as it is on the model, which has this many sender NICs and one receiver. */
#define SENDERS_MAX 8U
#define LINK_BPS 100e9
#define DURATION_MIN_NS NS_PER_MS
#define DURATION_MAX_NS (20 * NS_PER_MS)
#define MESSAGE_MAX_BYTES (UINT64_C(1) << 30)
#define PACED_MESSAGES_MIN 4.0

#define EXISTS "%s exists; give --write-scenario a new file's name"

struct scenario_draft {
    FILE *out;
    struct text_list *senders; /* numbered in the order of their first groups */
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

static size_t sender_number(struct scenario_draft *draft, const char *address)
{
    const struct text_list *known = FIND(item, draft->senders, text_is(item->text, address));

    if (!known)
        text_list_add(&draft->senders, address);
    return LENGTH(draft->senders) - (known ? LENGTH(known) : 1);
}

static void write_load(struct scenario_draft *draft, const struct captured_group *group)
{
    double messages = (double)group->messages / (double)group->qps;
    double span_ns = fmax((double)draft->span_ns, 1);
    double rate_bps = (double)group->data_bytes * 8e9 / span_ns;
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

static void write_group(struct scenario_draft *draft, const struct captured_group *group)
{
    size_t sender = sender_number(draft, group->sender);
    char size[UNITS_TEXT_MAX];

    units_format(UNITS_SIZE, min_u64(group->message_bytes, MESSAGE_MAX_BYTES), size);
    fprintf(draft->out, "    # %s%s\n", group->sender,
            sender < SENDERS_MAX ? "" : ", played by a NIC that has another's part too");
    fprintf(draft->out,
            "    { first_sender = %zu; qps = %" PRIu64 "; verb = \"%s\"; message = \"%s\";\n"
            "      dscp = %u; ecn = \"%s\"; ",
            sender % SENDERS_MAX, group->qps, group->verb, size, group->dscp,
            group->ect ? "ect0" : "not-ect");
    write_load(draft, group);
    fputs(group->next ? " },\n" : " }\n", draft->out);
}

static void write_text(const struct result *result, FILE *out)
{
    const struct captured_traffic *traffic = result->traffic;
    struct scenario_draft draft = { .out = out,
                                    .span_ns = traffic->span_ns,
                                    .congested =
                                        result->frame_counts->ce || result->frame_counts->cnp };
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
    if (traffic->receivers > 1)
        fprintf(out,
                "# Its %u receivers became one; where the testbed has more, set "
                "first_receiver.\n",
                traffic->receivers);
    if (traffic->groups_left_out)
        fprintf(out, "# The %zu lightest groups were left out.\n", traffic->groups_left_out);
    fprintf(out, "\nrole = \"e2e\";\nduration = \"%s\";\nelastic = true;\nmtu = %u;\n\n",
            units_format(UNITS_TIME, draft.duration_ns, duration), traffic->mtu_bytes);
    fputs("flows = (\n", out);
    EACH (group, traffic->groups)
        write_group(&draft, group);
    fprintf(out, ");\n\nmeasures = [ %s\"completions\" ];\n",
            draft.ends_early ? "" : "\"goodput\", ");
}

int draft_write(const struct result *result, const char *path, struct error *err)
{
    FILE *out;
    int cause;

    if (!result->traffic || !result->traffic->groups)
        return error_set(err, -EINVAL,
                         "no scenario was written, because the capture holds no request; capture "
                         "the direction from the senders too");
    if (strcmp(path, "-") == 0) {
        write_text(result, stdout);
        return 0;
    }
    out = fopen(path, "wxe");
    if (!out && errno == EEXIST)
        return error_set(err, -EEXIST, EXISTS, path);
    if (out) {
        write_text(result, out);
        if (!(ferror(out) | fclose(out)))
            return 0;
    }
    cause = errno;
    if (out)
        unlink(path);
    return error_set(err, -cause, "cannot write %s: %s; give --write-scenario another file", path,
                     strerror(cause));
}
