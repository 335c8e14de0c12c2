/* Passes on what the hosts reported: void attempts, links, bonds, and each stage's cost. */
#include <inttypes.h>

#include "analyzer/trust/invariants.h"

#define STOPPED_NS 2e9 /* no load on a machine explains so long a stall */

struct port_rows *port_rows(struct result *result)
{
    if (result->ports)
        return result->ports;
    struct port_rows *rows = ARENA_NEW(struct port_rows, json_array(), json_array(), json_array());

    result_section(result, "ports",
                   json_pack("{so so so}", "changes", rows->changes, "counters", rows->counters,
                             "periods", rows->periods));
    return result->ports = rows;
}

void hosts_add_trial(struct hosts_summary *summary, const struct source_trial *trial,
                     struct result *result)
{
    const struct host_reports *reports = &trial->reports;
    size_t attempts = 0;

    EACH (stages, reports->void_attempts)
        result_warning(result, textf("The end of %s disturbed attempt %zu at trial %u. That "
                                     "attempt is left out, and the trial was run again.",
                                     stages->text, ++attempts, trial->index));
    EACH (change, reports->link_changes)
        json_array_append(port_rows(result)->changes, change->row);
    EACH (host, reports->changes_left_out)
        result_warning(result, textf("Host %s met %" PRId64 " more changes of links and "
                                     "peers than are listed.",
                                     host->name, host->number));
    if (json_array_size(reports->port_counters))
        json_array_extend(port_rows(result)->counters, reports->port_counters);
    if (json_array_size(reports->bond_members) && !summary->bond_members)
        result_section(result, "bond_members", summary->bond_members = json_array());
    json_array_extend(summary->bond_members, reports->bond_members);
}

static void add_stage(struct hosts_summary *summary, const struct stage_report *stage)
{
    struct stage_report *sum =
        FIND(item, summary->stages,
             text_is(item->host, stage->host) && text_is(item->name, stage->name));

    if (!sum) {
        APPEND(summary->stages, *stage);
        return;
    }
    sum->cpu_ns += stage->cpu_ns;
    sum->wall_ns += stage->wall_ns;
    sum->longest_stall_ns = fmax(sum->longest_stall_ns, stage->longest_stall_ns);
    sum->peak_rss_bytes = fmax(sum->peak_rss_bytes, stage->peak_rss_bytes);
}

static json_t *stage_json(const struct stage_report *sum)
{
    return json_pack("{ss ss so so* so* so so}", "host", sum->host, "name", sum->name, "cpu_share",
                     number_json(round(1000 * sum->cpu_ns / sum->wall_ns) / 1000),
                     "longest_stall_ns", finite_json(sum->longest_stall_ns), "peak_rss_bytes",
                     finite_json(sum->peak_rss_bytes), "cpu_ns", number_json(sum->cpu_ns),
                     "wall_ns", number_json(sum->wall_ns));
}

void hosts_add_stages(struct hosts_summary *summary, const struct source_trial *trial,
                      struct result *result)
{
    const struct stage_report *stalled = longest_stall(trial);

    EACH (stage, trial->reports.stages)
        if (stage->wall_ns > 0)
            add_stage(summary, stage);
    if (summary->stages)
        result_section(result, "stages", ARRAY_OF(sum, summary->stages, stage_json(sum)));
    if (trial->testbed->kind == TESTBED_MODEL && stalled && stalled->longest_stall_ns >= STOPPED_NS)
        result_warning(result, textf("Stage %s was stopped for %s in trial %u. Virtual time "
                                     "waited for it, so no record changed.",
                                     stalled->name, quantity(stalled->longest_stall_ns, "ns"),
                                     trial->index));
}
