#include "analyzer/trust/links.h"

#include <inttypes.h>

#include "analyzer/trust/judgement.h"
#include "analyzer/trust/pci.h"

static const json_t *member_of_links(const json_t *host, const char *key)
{
    return json_object_get(json_object_get(host, "links"), key);
}

const json_t *links_faulted_host(const struct source_trial *trial)
{
    json_t *host;
    size_t h;

    json_array_foreach (json_object_get(trial->info, "hosts"), h, host)
        if (*member_text(host, "link_fault"))
            return host;
    return NULL;
}

bool links_changed(const struct source_trial *trial)
{
    json_t *host;
    size_t h;

    json_array_foreach (json_object_get(trial->info, "hosts"), h, host)
        if (json_array_size(member_of_links(host, "changes")))
            return true;
    return false;
}

static json_t *row_of(const struct source_trial *trial, const json_t *host, json_t *facts)
{
    json_t *row =
        json_pack("{si ss}", "trial", (int)trial->index, "host", member_text(host, "name"));

    json_object_update_missing(row, facts);
    return row;
}

json_t *links_changes(const struct source_trial *trial)
{
    json_t *changes = json_array(), *host, *change;
    size_t h, i;

    json_array_foreach (json_object_get(trial->info, "hosts"), h, host) {
        json_array_foreach (member_of_links(host, "changes"), i, change) {
            size_t at = json_array_size(changes);

            while (at && member_count(json_array_get(changes, at - 1), "time_ns") >
                             member_count(change, "time_ns"))
                at--;
            json_array_insert_new(changes, at, row_of(trial, host, change));
        }
    }
    return changes;
}

json_t *links_rows(struct result *result, const char *key)
{
    if (!json_object_get(result->sections, "ports"))
        result_section(result, "ports",
                       json_pack("{s[] s[] s[]}", "changes", "counters", "periods"));
    return json_object_get(json_object_get(result->sections, "ports"), key);
}

void links_report(struct result *result, const struct source_trial *trial)
{
    json_t *changes = links_changes(trial), *host, *port;
    size_t h, i;

    if (json_array_size(changes))
        json_array_extend(links_rows(result, "changes"), changes);
    json_decref(changes);
    pci_ports_report(result, trial);
    json_array_foreach (json_object_get(trial->info, "hosts"), h, host) {
        uint64_t left_out = member_count(json_object_get(host, "links"), "changes_left_out");

        json_array_foreach (member_of_links(host, "ports"), i, port)
            json_array_append_new(links_rows(result, "counters"), row_of(trial, host, port));
        if (left_out)
            result_warning(result, textf("Host %s met %" PRIu64 " more changes of links and "
                                         "peers than are listed.",
                                         member_text(host, "name"), left_out));
    }
}

void links_withhold(struct result *result, const char *measure)
{
    result_undecided(result, textf("a link or a peer went down during the trial, and the "
                                   "measure \"%s\" needs a path that holds; run it again",
                                   measure));
}

struct judgement judge_links_held(const struct tally *tally)
{
    /* A trial that a link made void never gets as far as a tally. */
    if (links_changed(tally->trial))
        return HELD("no pinned flow lost its link, and every spread flow kept a path");
    return NOT_JUDGED;
}

struct judgement judge_link_fault(const struct source_trial *trial)
{
    const json_t *host = links_faulted_host(trial);

    return BROKEN("trial %u is void: on host %s, %s", (unsigned)trial->index,
                  member_text(host, "name"), member_text(host, "link_fault"));
}
