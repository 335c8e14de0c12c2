#include "analyzer/source/stored_trial.h"

#include <glib.h>

#include "analyzer/base/text.h"

/* Each element of the array that an object has under `key`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name. */
#define EACH_ELEMENT(item, object, key)                                                            \
    for (size_t at_##item = 0; (item = json_array_get(json_object_get(object, key), at_##item));   \
         at_##item++)
/* NOLINTEND(bugprone-macro-parentheses) */

static struct fact *read_facts(const json_t *object, const char *key)
{
    struct fact *facts = NULL, **end = &facts;
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(object, key), name, value) {
        *end =
            ARENA_NEW(struct fact, NULL, name, json_string_value(value), json_integer_value(value));
        end = &(*end)->next;
    }
    return facts;
}

/* A host's own row, with the trial and the host before its members. */
static json_t *labelled(const struct source_trial *trial, const char *host, const char *port,
                        json_t *members)
{
    json_t *row = json_pack("{si ss ss*}", "trial", trial->index, "host", host, "port", port);

    json_object_update_missing(row, members);
    return row;
}

/* A stream with no recorded end runs to where a later trial takes it up. */
static uint64_t next_first_row(const struct trace_meta *meta, size_t row, const char *name)
{
    json_t *host, *stream;

    while (++row < meta->trial_count)
        EACH_ELEMENT (host, meta->trials[row].info, "hosts")
            if ((stream = member_find(json_object_get(host, "streams"), "name", name)))
                return member_count(stream, "first_row");
    return UINT64_MAX;
}

static struct stream_part read_stream(const struct trace_meta *meta, size_t row, const json_t *host,
                                      const json_t *stream)
{
    const char *name = member_text(stream, "name");
    bool ended = json_object_get(stream, "end_row");

    return (struct stream_part){
        .host = member_text(host, "name"),
        .name = name,
        .first_row = member_count(stream, "first_row"),
        .end_row = ended ? member_count(stream, "end_row") : next_first_row(meta, row, name),
        .start_ns = member_count(host, "start_ns"),
        .ended = ended,
        .has_checksum = json_object_get(stream, "checksum"),
        .checksum = (uint32_t)member_count(stream, "checksum"),
    };
}

static void add_stage(struct source_trial *trial, const json_t *host, const json_t *json)
{
    struct stage_report stage = {
        .host = member_text(host, "name"),
        .name = member_text(json, "name"),
        .counters = read_facts(json, "counters"),
        .cpu_ns = member_number(json, "cpu_ns"),
        .wall_ns = member_number(host, "wall_ns"),
        .longest_stall_ns = member_number_or(json, "longest_stall_ns", NAN),
        .peak_rss_bytes = member_number_or(json, "peak_rss_bytes", NAN),
    };
    json_t *rule;

    /* The logger has its rings, and a verbs stage that posts nothing leaves all to its NIC. */
    stage.handles_traffic = !strncmp(stage.name, "tx", 2) || !strncmp(stage.name, "rx", 2) ||
                            member_count(json_object_get(json, "counters"), "verbs_posts");
    APPEND(trial->reports.stages, stage);
    EACH (counter, stage.counters)
        member_set_count(trial->counters, counter->name,
                         member_count(trial->counters, counter->name) + (uint64_t)counter->number);
    trial->reports.lists_rules |= json_object_get(json, "rules_reached") != NULL;
    EACH_ELEMENT (rule, json, "rules_reached")
        trial->reports.rule_reached[(size_t)json_integer_value(rule) % SCENARIO_RULES_MAX] = true;
}

static void add_links(struct source_trial *trial, const char *host, const json_t *links)
{
    struct host_reports *reports = &trial->reports;
    int64_t left_out = (int64_t)member_count(links, "changes_left_out");
    json_t *item;

    EACH_ELEMENT (item, links, "changes") {
        struct link_report **at = &reports->link_changes;
        uint64_t time_ns = member_count(item, "time_ns");

        while (*at && (*at)->time_ns <= time_ns)
            at = &(*at)->next;
        *at = ARENA_NEW(struct link_report, *at, time_ns,
                        arena_json(labelled(trial, host, NULL, item)));
    }
    EACH_ELEMENT (item, links, "ports")
        json_array_append_new(reports->port_counters, labelled(trial, host, NULL, item));
    if (left_out)
        APPEND(reports->changes_left_out, (struct fact){ .name = host, .number = left_out });
}

static void keep_worst(struct worst_port *worst, const char *host, const json_t *port,
                       const char *key)
{
    if (member_count(port, key) > worst->count)
        *worst = (struct worst_port){ host, member_text(port, "name"), member_count(port, key) };
}

static void add_pci_port(struct source_trial *trial, const char *host, const json_t *port)
{
    struct host_reports *reports = &trial->reports;
    json_t *member;

    keep_worst(&reports->schedule_errors, host, port, "schedule_errors");
    keep_worst(&reports->port_clock_error_ns, host, port, "clock_error_ns");
    keep_worst(&reports->port_resolution_ns, host, port, "resolution_ns");
    keep_worst(&reports->unseen_wait_ns, host, port, "unseen_wait_ns");
    EACH_ELEMENT (member, port, "members")
        json_array_append_new(reports->bond_members,
                              labelled(trial, host, member_text(port, "name"), member));
}

static struct device_state read_device_state(const json_t *json)
{
    struct device_state state = { read_facts(json, "versions"), read_facts(json, "hw_counters"),
                                  read_facts(json, "port_counters"), NULL };
    json_t *item;

    EACH_ELEMENT (item, json, "interfaces")
        APPEND(state.interfaces,
               (struct interface_state){
                   .name = member_text(item, "device"),
                   .settings = read_facts(item, "settings"),
                   .pause_counters = read_facts(item, "pause_counters"),
                   .settings_from = member_text_or_null(item, "settings_from"),
                   .settings_unread = member_text_or_null(item, "settings_unread"),
               });
    return state;
}

static struct pause_time read_pause(const json_t *json)
{
    return (struct pause_time){
        .interface = member_text(json, "device"),
        .received = member_is(json, "direction", "rx"),
        .priority = json_object_get(json, "priority") ? (int)member_count(json, "priority") : -1,
        .frames = member_count(json, "frames"),
        .ns = member_count(json, "ns"),
        .at_most = member_flag(json, "at_most"),
    };
}

static struct snapshot read_snapshot(const char *host, const json_t *json)
{
    struct snapshot snapshot = { .host = host,
                                 .name = member_text(json, "name"),
                                 .before = read_device_state(json_object_get(json, "before")),
                                 .after = read_device_state(json_object_get(json, "after")),
                                 .stale = member_flag(json, "stale") };
    json_t *pause;

    EACH_ELEMENT (pause, json, "paused")
        APPEND(snapshot.paused, read_pause(pause));
    return snapshot;
}

static struct perftest_report read_perftest(json_t *json)
{
    return (struct perftest_report){
        .flows = member_text(json, "flows"),
        .role = member_text(json, "role"),
        .version = member_text(json, "version"),
        .command_line = member_text(json, "command_line"),
        .departures = member_text(json, "departures"),
        .finished = member_flag(json, "finished"),
        .messages = member_number_or(json, "messages", NAN),
        .payload_bps = member_number_or(json, "payload_bps", NAN),
        .row = json,
    };
}

static void add_host(struct source_trial *trial, size_t index, const json_t *host)
{
    struct host_reports *reports = &trial->reports;
    const char *name = member_text(host, "name");
    uint64_t start_ns = member_count(host, "start_ns"), stop_ns = member_count(host, "stop_ns");
    json_t *item;

    if (index < TESTBED_HOSTS_MAX) {
        reports->start_ns[index] = start_ns;
        reports->clock_error_ns[index] = member_count(host, "clock_error_ns");
    }
    if (trial->complete && json_object_get(host, "stop_ns"))
        trial->stop_ns = min_u64(trial->stop_ns, max_u64(stop_ns, start_ns) - start_ns);
    if (!reports->link_fault && *member_text(host, "link_fault"))
        reports->link_fault = textf("on host %s, %s", name, member_text(host, "link_fault"));
    add_links(trial, name, json_object_get(host, "links"));
    EACH_ELEMENT (item, host, "stages")
        add_stage(trial, host, item);
    EACH_ELEMENT (item, host, "pci_ports")
        add_pci_port(trial, name, item);
    EACH_ELEMENT (item, host, "snapshots")
        APPEND(reports->snapshots, read_snapshot(name, item));
    EACH_ELEMENT (item, host, "perftest")
        APPEND(reports->perftests, read_perftest(item));
}

static const char *ended_stages(const json_t *attempt)
{
    const char *names = NULL;
    json_t *name;

    EACH_ELEMENT (name, attempt, "disturbed")
        names = text_join(names, ", ", json_string_value(name));
    return names ? names : "";
}

/* A PCI port may gain or lose its timestamps between trials, and so reports after each. */
static uint64_t coarsest_resolution_ns(const json_t *run, uint64_t of_pci_ports_ns)
{
    uint64_t resolution_ns = max_u64(of_pci_ports_ns, 1);
    json_t *host, *port;

    EACH_ELEMENT (host, run, "hosts")
        EACH_ELEMENT (port, host, "ports")
            if (!of_pci_ports_ns || !json_object_get(port, "pci"))
                resolution_ns = max_u64(resolution_ns, member_count(port, "resolution_ns"));
    return resolution_ns;
}

struct source_trial stored_trial_read(const struct trace_meta *meta, size_t row)
{
    /* The texts point into the object, so the arena keeps it. */
    json_t *info = arena_json(json_incref(meta->trials[row].info)), *host, *item;
    struct source_trial trial = {
        .index = (uint32_t)(row + member_count(meta->run, TRACE_EXCERPT_FIRST)),
        .label = member_text(info, "label"),
        .complete = member_flag(info, "complete"),
        .searched = member_is(meta->run, "command", "diagnose") ||
                    member_is(meta->run, "command", "fingerprint"),
        .flows = meta->trials[row].flows,
        .flow_count = meta->trials[row].flow_count,
        .stop_ns = TIME_NEVER,
        .scenario_text = member_text(info, "scenario"),
        .testbed_text = member_text(info, "testbed"),
        .tags = tags_from_json(json_object_get(info, "tags")),
        .counters = arena_json(json_object()),
        .reports = { .stopped = member_flag(info, "stopped"),
                     .ended_stages = json_object_get(info, "disturbed") ? ended_stages(info) : NULL,
                     .port_counters = arena_json(json_array()),
                     .bond_members = arena_json(json_array()) },
    };

    EACH_ELEMENT (host, info, "hosts") {
        add_host(&trial, at_host, host);
        EACH_ELEMENT (item, host, "streams")
            APPEND(trial.reports.streams, read_stream(meta, row, host, item));
    }
    EACH_ELEMENT (item, info, "voided")
        text_list_add(&trial.reports.void_attempts, ended_stages(item));
#define X(id, name, help) trial.counts[COUNTER_##id] = member_count(trial.counters, name);
    COUNTER_TABLE(X)
#undef X
    trial.resolution_ns = coarsest_resolution_ns(meta->run, trial.reports.port_resolution_ns.count);
    return trial;
}

json_t *stored_file_read(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);

    return json_load_file(path, 0, NULL);
}

void stored_run_read(const struct trace_meta *meta, struct source *source)
{
    source->files = json_incref(json_object_get(meta->run, "files"));
    json_object_del(meta->run, "files");
    source->about = meta->run;
    source->failure = *member_text(meta->run, "error") ? member_text(meta->run, "error") : NULL;
    source->interrupted = member_flag(meta->run, "interrupted");
    source->partial = json_object_get(meta->run, TRACE_EXCERPT_FIRST);
}
