/* Dumps that lack what the others have, as when a file was cut off or one command failed. */
#include "primary/orchestrator/counters/judge.h"
#include "primary/orchestrator/triage/triage.h"

/* Where most NICs have a counter's growth, one's total would pass an old count for news. */
void gaps_drop_lone_readings(struct triage *triage, bool always)
{
    ssize_t lead[COUNTERS_MAX] = { 0 }; /* of NICs with several readings over those with one */

    EACH_NIC (nic, triage->census.list)
        EACH_TRACK (track, nic)
            lead[track->counter->id] += (track->readings > 1) - (track->readings == 1);
    EACH_NIC (nic, triage->census.list) {
        bool dropped = false;

        EACH_TRACK (track, nic) {
            if (track->readings != 1 || (!always && lead[track->counter->id] < 0))
                continue;
            track_clear(track);
            dropped = true;
        }
        if (dropped)
            survey_leave_out(&triage->survey, nic->host, nic->name,
                             "some of its counters are in only one reading, and were not judged");
    }
}

static bool has_link_counter(const struct nic *nic, unsigned kinds)
{
    EACH_TRACK (track, nic)
        if (kinds & KIND(track->counter->kind) && !(track->counter->traits & COUNTER_OF_RDMA))
            return true;
    return false;
}

/* Every driver counts CRC errors, and prints them after its packets. */
static void note_cut_off(struct triage *triage)
{
    g_autoptr(GHashTable) leads = g_hash_table_new(NULL, NULL);

    EACH_NIC (nic, triage->census.list) {
        int lead = GPOINTER_TO_INT(g_hash_table_lookup(leads, nic->name));

        lead += has_link_counter(nic, LINK_ERRORS) ? 1 : -has_link_counter(nic, ~0U);
        g_hash_table_insert(leads, (void *)nic->name, GINT_TO_POINTER(lead));
    }
    EACH_NIC (nic, triage->census.list)
        if (GPOINTER_TO_INT(g_hash_table_lookup(leads, nic->name)) > 0 &&
            has_link_counter(nic, ~0U) && !has_link_counter(nic, LINK_ERRORS))
            survey_leave_out(
                &triage->survey, nic->host, nic->name,
                "its counters seem cut off, with no CRC errors among them as its peers have");
}

void dumps_note_gaps(struct triage *triage)
{
    note_cut_off(triage);
    gaps_drop_lone_readings(triage, false);
}
