#include "analyzer/trust/snapshots.h"

#include <inttypes.h>
#include <stdio.h>

#include "analyzer/base/text.h"

static bool locate(const struct testbed *testbed, const char *host_name,
                   struct snapshot_cursor *cursor)
{
    const char *name = member_text(cursor->snapshot, "name");

    for (cursor->host_index = 0; cursor->host_index < testbed->host_count; cursor->host_index++) {
        const struct host_conf *host = cursor->host = &testbed->hosts[cursor->host_index];

        if (strcmp(host->name, host_name) != 0)
            continue;
        cursor->nic = NULL;
        for (cursor->index = 0; cursor->index < host->port_count; cursor->index++)
            if (!strcmp(host->ports[cursor->index].name, name))
                return true;
        for (cursor->index = 0; cursor->index < host->nic_count; cursor->index++)
            if (!strcmp((cursor->nic = &host->nics[cursor->index])->name, name))
                return true;
    }
    return false;
}

bool snapshots_next(const struct source_trial *trial, struct snapshot_cursor *cursor)
{
    const json_t *hosts = json_object_get(trial->info, "hosts"), *host;

    while ((host = json_array_get(hosts, cursor->next_host))) {
        cursor->snapshot =
            json_array_get(json_object_get(host, "snapshots"), cursor->next_device++);
        if (!cursor->snapshot) {
            cursor->next_host++;
            cursor->next_device = 0;
        } else if (locate(trial->testbed, member_text(host, "name"), cursor)) {
            return true;
        }
    }
    return false;
}

size_t snapshots_channel(const struct source_trial *trial, const struct snapshot_cursor *cursor)
{
    for (size_t channel = 0; channel < 2 * trial->flow_count; channel++) {
        const struct plan_end *end =
            &trial->plan->flows[channel / 2].end[channel % 2 ? SIDE_REQUESTER : SIDE_RESPONDER];

        if (end->host == cursor->host_index && end->device == cursor->index &&
            end->emulated == !cursor->nic)
            return channel;
    }
    return SIZE_MAX;
}

json_t *snapshots_pause_clause(const struct source_trial *trial)
{
    for (struct snapshot_cursor at = { 0 }; snapshots_next(trial, &at);) {
        const json_t *row = json_array_get(json_object_get(at.snapshot, "paused"), 0);
        char priority[48] = "";

        if (!row || snapshots_channel(trial, &at) == SIZE_MAX)
            continue;
        if (json_object_get(row, "priority"))
            snprintf(priority, sizeof(priority), " on priority %" PRIu64,
                     member_count(row, "priority"));
        return text_json("%s %s %s%s for %s%s", at.host->name, member_text(at.snapshot, "name"),
                         strcmp(member_text(row, "direction"), "rx") ? "paused its switch"
                                                                     : "was paused",
                         priority, json_object_get(row, "at_most") ? "up to " : "",
                         quantity(member_number(row, "ns"), "ns"));
    }
    return NULL;
}
