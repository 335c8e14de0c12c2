/* From suspects to a survey: findings, coverage, the picture of the fleet and the draft. */
#include <errno.h>

#include "common/fleet/handover.h"
#include "common/util/hostlist.h"
#include "common/util/text.h"
#include "primary/orchestrator/remote/start_host.h"
#include "primary/orchestrator/triage/triage.h"

#define NAMED_MAX 64 /* findings of one rule; one more covers the rest */
#define LIST_BYTES 80
#define PEERS_DRAFTED 5

static void add_host(GPtrArray *hosts, const struct nic *nic)
{
    if (*nic->host && (!hosts->len || hosts->pdata[hosts->len - 1] != nic->host))
        g_ptr_array_add(hosts, (void *)nic->host);
}

static void add_finding(struct survey *survey, const struct nic_suspect *suspect, const char *noun)
{
    const char *key = rule_key(suspect->rule);

    APPEND(survey->findings,
           (struct survey_finding){ NULL, role_of(key, ROLE_PATH), noun, suspect->device, key,
                                    suspect->summary, suspect->evidence,
                                    rules[suspect->rule].remedy, .by_harm = !suspect->stands_out });
}

/* One finding for all of these, which have one rule and come the worst first. */
static void add_many(struct survey *survey, const struct suspects *suspects,
                     const struct nic_suspect *first, size_t count)
{
    g_autoptr(GHashTable) among = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    struct nic_suspect many = *first;

    for (size_t i = 0; i < count; i++)
        g_hash_table_add(among, first[i].nic);
    EACH_NIC (nic, suspects->nics)
        if (g_hash_table_contains(among, nic))
            add_host(hosts, nic);
    many.device = hostlist_compress(hosts);
    many.summary =
        textf("has %zu %s that %s", count,
              first->common ? textf("of %zu NICs", suspects->judged[first->rule]) : "more NICs",
              rules[first->rule].in_many);
    many.evidence =
        textf("%sThe worst, %s, %s: %s",
              first->common ? "So many point to the fabric or to a setting that they share. " : "",
              first->device, first->summary, first->evidence);
    if (strlen(many.device) > LIST_BYTES) {
        many.evidence = textf("%s They are on %s.", many.evidence, many.device);
        many.device = textf("%u hosts", hosts->len);
    }
    if (first->common && first->rule == RULE_DCQCN)
        text_list_add(&survey->warnings,
                      textf("The fleet %s, which is taken to be on purpose.", many.summary));
    else
        add_finding(survey, &many, "suspect fleet");
}

static void add_findings(struct survey *survey, const struct suspects *suspects)
{
    const struct nic_suspect *all = (struct nic_suspect *)suspects->list->data;

    for (size_t first = 0, end; first < suspects->list->len; first = end) {
        for (end = first; end < suspects->list->len && all[end].rule == all[first].rule &&
                          all[end].common == all[first].common;)
            end++;
        size_t count = end - first;
        size_t named = all[first].common && count > 1 ? 0
                       : count > NAMED_MAX + 1        ? NAMED_MAX
                                                      : count;

        for (size_t i = first; i < first + named; i++)
            add_finding(survey, &all[i],
                        all[i].rule == RULE_BOND ? "suspect interface" : "suspect NIC");
        if (named < count)
            add_many(survey, suspects, all + first + named, count - named);
    }
}

/* Rules that share a key: what is unsettled in one outweighs what another found in order. */
static void add_keys(struct survey *survey, const struct suspects *suspects)
{
    for (enum rule_id rule = 0; rule < RULES; rule++) {
        struct survey_key *key = FIND(old, survey->keys, text_is(old->key, rule_key(rule)));
        size_t judged = suspects->judged[rule];

        if (!key)
            key = APPEND(survey->keys,
                         (struct survey_key){ NULL, rule_key(rule), SURVEY_OPEN,
                                              textf("the input has no %s", rules[rule].needs) });
        if (suspects->unsettled[rule]) {
            key->state = SURVEY_NEEDS_ANSWER;
            key->reason = suspects->unsettled[rule];
        } else if (judged && key->state == SURVEY_OPEN) {
            key->state = SURVEY_IN_ORDER;
            key->reason = textf("judged on %zu NIC%s", judged, plural(judged));
        }
    }
    /* What is only another finding's evidence is not in order for that. */
    EACH_NIC (nic, suspects->nics)
        for (unsigned bits = nic->suspected; bits; bits &= bits - 1) {
            enum rule_id rule = (enum rule_id)__builtin_ctz(bits);
            struct survey_key *key = FIND(old, survey->keys, text_is(old->key, rule_key(rule)));

            if (key && key->state == SURVEY_IN_ORDER) {
                key->state = survey->findings ? SURVEY_AT_FAULT : SURVEY_DOES_NOT_APPLY;
                key->reason =
                    survey->findings ? "see the findings' evidence" : "most NICs have it so";
            }
        }
}

static void describe(struct triage *triage, struct survey_nic *cells)
{
    struct survey *survey = &triage->survey;
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    g_autoptr(GPtrArray) reset = g_ptr_array_new();
    size_t judged = 0, grown = 0, moved = 0;

    EACH_NIC (nic, triage->census.list) {
        bool has_grown = false, has_moved = false;

        EACH_TRACK (track, nic) {
            has_grown |= track->readings > 1;
            has_moved |= track->rise > 0;
        }
        judged += nic->judged != 0;
        grown += has_grown;
        moved += has_moved;
        add_host(hosts, nic);
        if (nic_was_reset(nic))
            g_ptr_array_add(reset, (void *)nic_text(nic, false));
        cells[nic->index] =
            (struct survey_nic){ textf("%s", *nic->host ? nic->host : "its host"),
                                 textf("%s", nic->label   ? nic->label
                                             : *nic->name ? nic->name
                                                          : "its NIC"),
                                 .mark = nic->suspected && survey->findings ? MARK_OUTLIER
                                         : nic->unsettled                   ? MARK_UNSETTLED
                                         : nic->judged                      ? MARK_IN_ORDER
                                                                            : MARK_UNJUDGED };
    }
    survey->nics = cells;
    survey->nic_count = triage->census.list->len;
    survey->headline = textf("%zu NIC%s judged by %s", judged, judged == 1 ? " was" : "s were",
                             grown ? "how the counters grew" : "one reading of the counters");
    if (!judged && !survey->undecided)
        survey->undecided = survey->nic_count
                                ? "no NIC shows a counter of errors, pauses or congestion"
                                : "no NIC was read";
    if (grown && !moved)
        text_list_add(&survey->warnings, "No counter grew between the readings. A fault that needs "
                                         "traffic cannot show without it.");
    if (reset->len)
        text_list_add(&survey->warnings,
                      textf("The counters of %s%s began again from 0, as after a reboot; only what "
                            "they counted since then was judged.",
                            *(char *)reset->pdata[0] ? (char *)reset->pdata[0] : "the NIC",
                            reset->len > 1 ? textf(" and %u more", reset->len - 1) : ""));
    survey->facts =
        arena_json(json_pack("{sI sI sI}", "host_count", (json_int_t)hosts->len, "nics",
                             (json_int_t)survey->nic_count, "nics_judged", (json_int_t)judged));
}

static struct handover_nic handed_over(const struct triage *triage, const struct nic *nic,
                                       const struct nic_suspect *suspect)
{
    const char *rdma = nic->rdma ? nic->rdma : nic->settings[SET_BONDED_RDMA];
    const char *name = rdma ? rdma : *nic->name ? nic->name : "CHECK-its-device";
    const char *slash = nic->rdma ? strrchr(name, '/') : NULL;
    struct handover_nic draft = {
        *nic->host ? nic->host : "CHECK-its-host",
        slash ? textf("%.*s", (int)(slash - name), name) : name,
        slash ? (uint32_t)strtoul(slash + 1, NULL, 10) : 1,
        .pci = nic->settings[SET_PCI],
        .remark = suspect ? textf("A suspect: it %s.", suspect->summary) : NULL,
        .suspect = suspect,
    };

    if (nic->settings[SET_ADDRESS])
        roce_ip_parse(nic->settings[SET_ADDRESS], &draft.address);
    for (size_t i = 0; triage->testbed && i < triage->testbed->host_count; i++) {
        const struct host_conf *host = &triage->testbed->hosts[i];

        if (text_is(host->name, nic->host)) {
            draft.launcher = launcher_of(host)->name;
            draft.login = host->login;
        }
    }
    return draft;
}

static const char *draft(const struct triage *triage, const struct suspects *suspects,
                         const char *base, const char *folder, struct error *err)
{
    g_autoptr(GArray) nics = g_array_new(FALSE, FALSE, sizeof(struct handover_nic));
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    const struct nic_suspect *worst = (struct nic_suspect *)suspects->list->data;
    bool pauses = true;
    size_t peers = 0;

    EACH_SUSPECT (suspect, suspects) {
        pauses &= suspect->rule == RULE_PAUSING || suspect->rule == RULE_PAUSED;
        g_hash_table_add(taken, (void *)suspect->nic->host);
        if (nics->len >= 4 * HANDOVER_NICS_MAX || (suspect->common && nics->len >= PEERS_DRAFTED))
            continue;
        struct handover_nic nic = handed_over(triage, suspect->nic, suspect);

        if (g_hash_table_add(taken, (void *)textf("%s/%s/%u", nic.host, nic.device, nic.port)))
            g_array_append_val(nics, nic);
    }
    /* Those of the suspect's own rail first. */
    for (int pass = 0; pass < 2; pass++)
        EACH_NIC (nic, suspects->nics)
            if (peers < PEERS_DRAFTED && nic->judged && !nic->unsettled && *nic->host &&
                (pass || nic->name == worst->nic->name) &&
                g_hash_table_add(taken, (void *)nic->host)) {
                struct handover_nic peer = handed_over(triage, nic, NULL);

                g_array_append_val(nics, peer);
                peers++;
            }
    return handover_write(&(struct handover){ "triage", base, NULL,
                                              (uint64_t)(1e9 * nic_number(worst->nic, SET_SPEED)),
                                              pauses ? symptoms[SYMPTOM_PAUSE].name : NULL,
                                              (struct handover_nic *)nics->data, nics->len },
                          folder, err);
}

int triage_conclude(struct triage *triage, const char *base, const char *folder, struct error *err)
{
    g_autofree struct survey_nic *cells = g_new(struct survey_nic, triage->census.list->len + 1);
    struct survey *survey = &triage->survey;
    struct suspects suspects;

    suspects_find(&suspects, &triage->census, triage->testbed ? &triage->testbed->declared : NULL);
    add_findings(survey, &suspects);
    add_keys(survey, &suspects);
    describe(triage, cells);
    EACH (remark, suspects.remarks)
        text_list_add(&survey->warnings, remark->text);
    if (survey->findings)
        survey->next_command = draft(triage, &suspects, base, folder, err);
    suspects_close(&suspects);

    int rc = survey->findings && !survey->next_command ? -EIO : survey_save(survey, folder, err);

    survey->nics = NULL;
    return rc;
}
