#include "primary/orchestrator/run/journal.h"

#include <math.h>

#include "common/util/array.h"
#include "common/util/member.h"
#include "common/util/text.h"

#define SHORT_RUN_TRIALS 16
#define WRITE_SPACING 50

void journal_open(struct journal *journal, const char *folder, const char *command,
                  const char *title, const struct testbed *testbed)
{
    journal->path = g_build_filename(folder, "trace.h5", NULL);
    journal->meta.run =
        json_pack("{ss ss so ss ss sb s[] s[]}", "version", ANYTEST_VERSION, "command", command,
                  "name", json_clean_string(title), "started", utc_now_text(), "testbed",
                  testbed->name, "interrupted", 0, "streams", "hosts");
}

void journal_close(struct journal *journal)
{
    trace_meta_free(&journal->meta);
    g_clear_pointer(&journal->path, g_free);
}

int journal_write(const struct journal *journal, struct error *err)
{
    return trace_meta_write(journal->path, &journal->meta, err);
}

int journal_checkpoint(struct journal *journal, bool trial_ended, struct error *err)
{
    uint64_t begun_ns = monotonic_ns();

    if (journal->meta.trial_count > SHORT_RUN_TRIALS &&
        (!trial_ended || begun_ns < journal->next_write_ns))
        return 0;

    int rc = journal_write(journal, err);

    journal->next_write_ns = begun_ns + WRITE_SPACING * (monotonic_ns() - begun_ns);
    return rc;
}

int journal_write_excerpt(const struct journal *journal, size_t first, size_t end, const char *path,
                          struct error *err)
{
    json_auto_t *run = json_copy(journal->meta.run);

    member_set_count(run, TRACE_EXCERPT_FIRST, first);
    return trace_meta_write(
        path, &(struct trace_meta){ run, journal->meta.trials + first, end - first }, err);
}

unsigned journal_count_start(struct journal *journal)
{
    unsigned before = (unsigned)member_count(journal->meta.run, "starts");

    json_object_set_new(journal->meta.run, "starts", json_integer(before + 1));
    return before;
}

void journal_add_hosts(struct journal *journal, const struct fleet *fleet)
{
    json_t *run = journal->meta.run;

    json_array_clear(json_object_get(run, "hosts"));
    EACH_HOST (host, fleet) {
        const struct answer *start = &host->answer;
        json_t *streams = json_array();

        for (size_t i = 0; i < start->stream_count; i++)
            json_array_append_new(streams, json_string(start->streams[i].name));
        json_array_extend(json_object_get(run, "streams"), streams);
        json_array_append_new(json_object_get(run, "hosts"),
                              json_pack("{ss ss sb sO* so}", "name", host->name, "mode",
                                        start->mode, "virtual", start->virtual_time, "ports",
                                        json_object_get(start->facts, "ports"), "streams",
                                        streams));
    }
}

static struct trace_flow *list_flows(const struct plan *plan, const GArray *ends)
{
    struct trace_flow *flows = g_new0(struct trace_flow, plan->flow_count + 1);

    for (uint32_t i = 0; i < plan->flow_count; i++) {
        const struct plan_flow *flow = &plan->flows[i];
        bool reverse = plan->groups[flow->group].conf.reverse;

        flows[i] = (struct trace_flow){
            .requester_ip = flow->end[SIDE_REQUESTER].ip,
            .responder_ip = flow->end[SIDE_RESPONDER].ip,
            .first_psn = flow->first_psn,
            .group = flow->group,
            .sender = flow->end[reverse ? SIDE_RESPONDER : SIDE_REQUESTER].number,
            .receiver = flow->end[reverse ? SIDE_REQUESTER : SIDE_RESPONDER].number,
            .src_port = flow->src_port,
        };
    }
    EACH_OF (const struct flow_end, end, ends) {
        if (end->flow < plan->flow_count && end->side == SIDE_REQUESTER)
            flows[end->flow].requester_qpn = end->binding.qpn;
        else if (end->flow < plan->flow_count)
            flows[end->flow].responder_qpn = end->binding.qpn;
    }
    return flows;
}

static json_t *latest_trial(const struct journal *journal)
{
    const struct trace_meta *meta = &journal->meta;

    return meta->trial_count ? meta->trials[meta->trial_count - 1].info : NULL;
}

static json_t *latest_host(const struct journal *journal, size_t host)
{
    return json_array_get(json_object_get(latest_trial(journal), "hosts"), host);
}

/* Until a trial is drained, its rows are known only to follow those of the trial before. */
static json_t *list_open_hosts(const struct journal *journal)
{
    json_t *hosts = json_array(), *host, *name;
    size_t i, j;

    json_array_foreach (json_object_get(journal->meta.run, "hosts"), i, host) {
        const json_t *before = json_object_get(latest_host(journal, i), "streams");
        json_t *streams = json_array();

        json_array_foreach (json_object_get(host, "streams"), j, name) {
            json_int_t row = (json_int_t)member_count(
                member_find(before, "name", json_string_value(name)), "end_row");

            json_array_append_new(streams, json_pack("{sOsI}", "name", name, "first_row", row));
        }
        json_array_append_new(hosts, json_pack("{sssos[]}", "name", member_text(host, "name"),
                                               "streams", streams, "stages"));
    }
    return hosts;
}

void journal_drop_trial(struct journal *journal)
{
    struct trace_trial *last = &journal->meta.trials[--journal->meta.trial_count];

    json_decref(last->info);
    free(last->flows);
}

/* A trial that is run again takes the place and number of its disturbed attempt, and lists it. */
static void void_last_trial(struct journal *journal, json_t *successor)
{
    const json_t *last = latest_trial(journal);
    json_t *voided = json_array();

    json_array_extend(voided, json_object_get(last, "voided"));
    json_array_append_new(voided,
                          json_pack("{sOsO}", "disturbed", json_object_get(last, "disturbed"),
                                    "hosts", json_object_get(last, "hosts")));
    json_object_set_new(successor, "voided", voided);
    journal_drop_trial(journal);
}

void journal_add_trial(struct journal *journal, const struct config *config, const char *label,
                       const struct plan *plan, const GArray *ends)
{
    struct trace_meta *meta = &journal->meta;
    g_autofree char *scenario = config_text(config, CONFIG_SCENARIO);
    g_autofree char *testbed = config_text(config, CONFIG_TESTBED_PUBLIC);
    json_t *info =
        json_pack("{si so sb ss ss so sO*}", "index", plan->trial, "label",
                  json_clean_string(label), "complete", 0, "scenario", scenario, "testbed", testbed,
                  "hosts", list_open_hosts(journal), "tags", journal->tags);

    if (plan->trial < meta->trial_count)
        void_last_trial(journal, info);
    meta->trials = g_renew(struct trace_trial, meta->trials, meta->trial_count + 1);
    meta->trials[meta->trial_count++] =
        (struct trace_trial){ info, list_flows(plan, ends), plan->flow_count };
}

void journal_set_start(struct journal *journal, size_t host, uint64_t start_ns,
                       uint64_t clock_error_ns, const struct clock_offset_range *drift)
{
    json_t *entry = latest_host(journal, host);

    member_set_count(entry, "start_ns", start_ns);
    member_set_count(entry, "clock_error_ns", clock_error_ns);
    if (drift)
        json_object_set_new(entry, "clock_drift_ppm",
                            json_pack("[II]", (json_int_t)floor(drift->low * 1e6),
                                      (json_int_t)ceil(drift->high * 1e6)));
}

void journal_set_stopped(struct journal *journal)
{
    json_object_set_new(latest_trial(journal), "stopped", json_true());
}

const char *journal_complete_trial(struct journal *journal, const struct fleet *fleet)
{
    json_auto_t *names = json_array();
    const char *disturbed = NULL;
    json_t *stage;
    size_t i;

    for (size_t h = 0; h < fleet->count; h++) {
        const struct host_connection *host = &fleet->hosts[h];

        json_object_update_new(latest_host(journal, h), answer_for_trace(&host->answer));
        json_array_foreach (host->answer.disturbed, i, stage) {
            const char *name = textf("%s-%s", host->name, json_string_value(stage));

            disturbed = text_join(disturbed, ", ", name);
            json_array_append_new(names, json_string(name));
        }
    }
    if (json_array_size(names))
        json_object_set(latest_trial(journal), "disturbed", names);
    json_object_set_new(latest_trial(journal), "complete", json_true());
    return disturbed;
}

bool journal_used_pwrite(const struct journal *journal, size_t host)
{
    const json_t *stages = json_object_get(latest_host(journal, host), "stages");
    const json_t *counters = json_object_get(member_find(stages, "name", "logger"), "counters");

    return member_count(counters, "logger_pwrites") &&
           !member_count(counters, "logger_uring_writes");
}

void journal_list(struct journal *journal, const char *list, const char *text)
{
    json_t *listed;
    size_t i;

    json_array_foreach (json_object_get(journal->meta.run, list), i, listed)
        if (json_is_string(listed) && strcmp(json_string_value(listed), text) == 0)
            return;
    if (!json_object_get(journal->meta.run, list))
        json_object_set_new(journal->meta.run, list, json_array());
    json_array_append_new(json_object_get(journal->meta.run, list), json_string(text));
}

void journal_clear_list(struct journal *journal, const char *list)
{
    json_object_del(journal->meta.run, list);
}

void journal_set_failure(struct journal *journal, const struct error *failure)
{
    /* The lines after the first may quote a log. */
    g_autofree char *line = failure ? g_strndup(failure->text, strcspn(failure->text, "\n")) : NULL;

    json_object_set_new(journal->meta.run, line ? "error" : "interrupted",
                        line ? json_clean_string(line) : json_true());
}
