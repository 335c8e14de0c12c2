#include "primary/orchestrator/run/journal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/message.h"

#define SHORT_RUN_TRIALS 16
#define WRITE_SPACING 20

enum end_field {
    END_FLOW,
    END_SIDE,
    END_QPN
};

int journal_open(struct journal *journal, const char *folder, const char *command,
                 const char *title, const struct testbed *testbed, struct error *err)
{
    char started[32];
    time_t now = time(NULL);
    struct tm utc;
    int rc = path_format(journal->path, err, "%s/trace.h5", folder);

    if (rc)
        return rc;
    strftime(started, sizeof(started), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    journal->meta.run = json_pack("{sssssssssssbs[]s[]}", "version", ANYTEST_VERSION, "command",
                                  command, "name", title, "started", started, "testbed",
                                  testbed->name, "interrupted", 0, "streams", "hosts");
    return journal->meta.run ? 0 : error_set(err, -ENOMEM, "out of memory");
}

void journal_close(struct journal *journal)
{
    trace_meta_free(&journal->meta);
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

int journal_write_excerpt(const struct journal *journal, size_t first, size_t end,
                          char path[PATH_MAX], struct error *err)
{
    struct trace_meta excerpt = { json_copy(journal->meta.run), journal->meta.trials + first,
                                  end - first };
    int rc = path_format(path, err, "%s" TRACE_EXCERPT_SUFFIX, journal->path);

    json_object_set_new(excerpt.run, TRACE_EXCERPT_FIRST, json_integer((json_int_t)first));
    if (!rc)
        rc = trace_meta_write(path, &excerpt, err);
    json_decref(excerpt.run);
    return rc;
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
    for (size_t i = 0; i < fleet->count; i++) {
        const struct remote *host = &fleet->hosts[i];
        json_t *streams = json_object_get(host->answer, "streams");

        json_array_extend(json_object_get(run, "streams"), streams);
        json_array_append_new(json_object_get(run, "hosts"),
                              json_pack("{sssssbsO*sO*}", "name", host->name, "mode",
                                        member_text(host->answer, "mode"), "virtual",
                                        member_flag(host->answer, "virtual"), "ports",
                                        json_object_get(host->answer, "ports"), "streams",
                                        streams));
    }
}

static struct trace_flow describe_flow(const struct plan_flow *flow)
{
    const struct plan_end *requester = &flow->end[SIDE_REQUESTER];
    const struct plan_end *responder = &flow->end[SIDE_RESPONDER];

    return (struct trace_flow){
        .requester_ip = requester->ip,
        .responder_ip = responder->ip,
        .first_psn = flow->first_psn,
        .group = flow->group,
        .sender = requester->number,
        .receiver = responder->number,
        .src_port = flow->src_port,
    };
}

static struct trace_flow *list_flows(const struct plan *plan, const json_t *ends)
{
    struct trace_flow *flows = calloc(plan->flow_count + 1, sizeof(*flows));
    json_t *end;
    size_t i;

    if (!flows)
        return NULL;
    for (i = 0; i < plan->flow_count; i++) {
        flows[i] = describe_flow(&plan->flows[i]);
        if (plan->groups[flows[i].group].conf.reverse) {
            flows[i].sender = plan->flows[i].end[SIDE_RESPONDER].number;
            flows[i].receiver = plan->flows[i].end[SIDE_REQUESTER].number;
        }
    }
    json_array_foreach (ends, i, end) {
        uint64_t flow = (uint64_t)json_integer_value(json_array_get(end, END_FLOW));
        uint32_t qpn = (uint32_t)json_integer_value(json_array_get(end, END_QPN));

        if (flow >= plan->flow_count)
            continue;
        if (json_integer_value(json_array_get(end, END_SIDE)) == SIDE_REQUESTER)
            flows[flow].requester_qpn = qpn;
        else
            flows[flow].responder_qpn = qpn;
    }
    return flows;
}

static json_t *trial_hosts(const struct journal *journal)
{
    const struct trace_meta *meta = &journal->meta;

    if (!meta->trial_count)
        return NULL;
    return json_object_get(meta->trials[meta->trial_count - 1].info, "hosts");
}

static uint64_t find_end_row(const json_t *host, const char *name)
{
    json_t *stream;
    size_t i;

    json_array_foreach (json_object_get(host, "streams"), i, stream) {
        if (member_is(stream, "name", name))
            return member_count(stream, "end_row");
    }
    return 0;
}

/* Until a trial is drained, its rows are known only to follow those of the trial before. */
static json_t *list_open_hosts(const struct journal *journal)
{
    json_t *hosts = json_array(), *host, *name;
    size_t i, j;

    json_array_foreach (json_object_get(journal->meta.run, "hosts"), i, host) {
        const json_t *before = json_array_get(trial_hosts(journal), i);
        json_t *streams = json_array();

        json_array_foreach (json_object_get(host, "streams"), j, name) {
            json_int_t row = (json_int_t)find_end_row(before, json_string_value(name));

            json_array_append_new(streams, json_pack("{sOsI}", "name", name, "first_row", row));
        }
        json_array_append_new(hosts, json_pack("{sssos[]}", "name", member_text(host, "name"),
                                               "streams", streams, "stages"));
    }
    return hosts;
}

static json_t *describe_trial(const struct journal *journal, const struct config *config,
                              const char *label)
{
    char *scenario = config_text(config, CONFIG_SCENARIO);
    char *testbed = config_text(config, CONFIG_TESTBED_PUBLIC);
    json_t *info = json_pack("{sIsssbssssso}", "index", (json_int_t)journal->meta.trial_count,
                             "label", label, "complete", 0, "scenario", scenario, "testbed",
                             testbed, "hosts", list_open_hosts(journal));

    free(scenario);
    free(testbed);
    return info;
}

/* A trial that is run again takes the place and number of its disturbed attempt, and lists it. */
static void void_last_trial(struct trace_meta *meta, json_t *successor)
{
    struct trace_trial *last = &meta->trials[--meta->trial_count];
    json_t *voided = json_array();

    json_array_extend(voided, json_object_get(last->info, "voided"));
    json_array_append_new(voided,
                          json_pack("{sOsO}", "disturbed", json_object_get(last->info, "disturbed"),
                                    "hosts", json_object_get(last->info, "hosts")));
    json_object_set_new(successor, "voided", voided);
    json_object_set_new(successor, "index", json_integer((json_int_t)meta->trial_count));
    json_decref(last->info);
    free(last->flows);
}

int journal_add_trial(struct journal *journal, const struct config *config, const char *label,
                      const struct plan *plan, const json_t *ends, struct error *err)
{
    struct trace_meta *meta = &journal->meta;
    struct trace_trial trial = {
        .info = describe_trial(journal, config, label),
        .flows = list_flows(plan, ends),
        .flow_count = plan->flow_count,
    };
    struct trace_trial *trials = NULL;

    if (trial.info && trial.flows)
        trials = reallocarray(meta->trials, meta->trial_count + 1, sizeof(*trials));
    if (!trials) {
        json_decref(trial.info);
        free(trial.flows);
        return error_set(err, -ENOMEM, "out of memory");
    }
    json_object_set(trial.info, "tags", journal->tags);
    meta->trials = trials;
    if (plan->trial < meta->trial_count)
        void_last_trial(meta, trial.info);
    trials[meta->trial_count++] = trial;
    return 0;
}

void journal_set_start(struct journal *journal, size_t host, uint64_t start_ns,
                       uint64_t clock_error_ns)
{
    json_t *entry = json_array_get(trial_hosts(journal), host);

    json_object_set_new(entry, "start_ns", json_integer((json_int_t)start_ns));
    json_object_set_new(entry, "clock_error_ns", json_integer((json_int_t)clock_error_ns));
}

void journal_set_drift(struct journal *journal, size_t host, double low, double high)
{
    json_object_set_new(
        json_array_get(trial_hosts(journal), host), "clock_drift_ppm",
        json_pack("[II]", (json_int_t)floor(low * 1e6), (json_int_t)ceil(high * 1e6)));
}

void journal_set_disturbed(struct journal *journal, json_t *stages)
{
    json_object_set(journal->meta.trials[journal->meta.trial_count - 1].info, "disturbed", stages);
}

void journal_complete_trial(struct journal *journal, const struct fleet *fleet)
{
    struct trace_meta *meta = &journal->meta;

    for (size_t i = 0; i < fleet->count; i++) {
        json_t *drained = fleet->hosts[i].answer;

        json_object_del(drained, "ok");
        json_object_del(drained, "disturbed");
        json_object_del(drained, "clock_error_ns"); /* only we can know it */
        json_object_update(json_array_get(trial_hosts(journal), i), drained);
    }
    json_object_set_new(meta->trials[meta->trial_count - 1].info, "complete", json_true());
}

void journal_set_stopped(struct journal *journal)
{
    json_object_set_new(journal->meta.trials[journal->meta.trial_count - 1].info, "stopped",
                        json_true());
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

void journal_set_interrupted(struct journal *journal)
{
    json_object_set_new(journal->meta.run, "interrupted", json_true());
}

void journal_set_error(struct journal *journal, const struct error *failure)
{
    struct error first = *failure;

    first.text[strcspn(first.text, "\n")] = '\0';
    json_object_set_new(journal->meta.run, "error", message_of_error(first));
}
