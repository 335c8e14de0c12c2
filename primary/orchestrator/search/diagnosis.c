#include "primary/orchestrator/search/diagnosis.h"

#include <math.h>

#include "primary/orchestrator/search/scale.h"

#define SCALE_QPS 256U
#define SCALE_SENDERS 8U
#define PEERS_MIN 3U
#define SUSPECTS_MAX 256U

struct suspects {
    struct suspect list[SUSPECTS_MAX];
    size_t count;
};

static bool try_symptoms(struct search *search, const struct diagnosis *diagnosis)
{
    search_stand(search, json_pack("{sb}", "drawn", true));
    for (const struct symptom *symptom = symptoms;
         diagnosis->end_to_end && symptom < symptoms + SYMPTOM_COUNT; symptom++)
        if ((!diagnosis->symptom || symptom == diagnosis->symptom) &&
            !search_symptom(search, symptom))
            return false;
    return true;
}

/*
 * A path that fails its gates must not be loaded end to end. But silence may only mean that the
 * tester's NIC keeps RoCE from DPDK, and then the NICs can still show that they reach each other.
 */
static bool may_load(struct search *search, const struct diagnosis *diagnosis)
{
    uint32_t senders = (uint32_t)min_u64(scale_senders(search->testbed, ROLE_E2E), SCALE_SENDERS);

    if (search_all_answered(search))
        return true;
    search_stand(search, NULL);
    return diagnosis->end_to_end && senders && search_gate_verbs(search, senders);
}

static bool fingerprint(struct search *search, enum role role, struct scale scale)
{
    search->scale = scale;
    search_stand(search, json_pack("{si sb}", "number", scale.device, "peer", scale.qps > 0));
    search_role(search, role);
    return !search->scenario;
}

/*
 * A fault that shows with few QPs nearly always shows with many too, so every device is tested at
 * full scale, and only the first of each role in the smallest set-up as well.
 */
static bool survey(struct search *search, enum role role)
{
    const struct diagnosis *diagnosis = search->context;
    const struct testbed *testbed = search->testbed;
    struct scale full = {
        .device = diagnosis->devices[role].first,
        .qps = SCALE_QPS,
        .senders = (uint32_t)min_u64(scale_senders(testbed, role), SCALE_SENDERS),
        .mtu_bytes = testbed->link.mtu_bytes,
    };

    if (!fingerprint(search, role, (struct scale){ .device = full.device }))
        return false;
    for (; full.device < diagnosis->devices[role].end; full.device++)
        if (!fingerprint(search, role, full))
            return false;
    return true;
}

static bool lacks_a_reference(const struct search *search, size_t from)
{
    for (size_t step = from; step < search_mark(search); step++) {
        EACH_PARAMETER (row) {
            const json_t *entry =
                search_measured(json_array_get(search->results, step), row->key.name);

            if (entry && !json_object_get(entry, "declared"))
                return true;
        }
    }
    return false;
}

/* The step whose own trial had that index. */
static size_t step_of(const struct search *search, size_t from, const json_t *trial)
{
    size_t step = from;

    while (step + 1 < search_mark(search) &&
           !json_equal(
               json_object_get(search_last_trial(json_array_get(search->results, step)), "index"),
               json_object_get(trial, "index")))
        step++;
    return step;
}

static struct suspect *find(struct suspects *suspects, const char *key, const char *device)
{
    for (size_t i = 0; i < suspects->count; i++)
        if (!strcmp(suspects->list[i].key, key) && !strcmp(suspects->list[i].device, device))
            return &suspects->list[i];
    return NULL;
}

/* A trial that barely showed the fault may fail to when repeated, and so give a wrong trigger. */
static bool is_sharper(const struct search *search, size_t step, const struct suspect *suspect)
{
    double width = search_width(json_array_get(search->results, step), suspect->key);

    return search_scale_of(search, step).qps == search_scale_of(search, suspect->step).qps &&
           !isnan(width) &&
           !(search_width(json_array_get(search->results, suspect->step), suspect->key) <= width);
}

static void list_trial(const struct search *search, const json_t *trial, enum role role,
                       size_t step, struct suspects *suspects)
{
    const char *key;
    json_t *device;

    json_object_foreach (json_object_get(trial, "shows"), key, device) {
        const json_t *entry = search_measured(trial, key);
        const char *basis = json_string_value(json_object_get(entry, "basis"));
        struct suspect *known = find(suspects, key, json_string_value(device));

        bool smallest = json_object_get(json_object_get(trial, "tags"), "smallest");

        if (known && !known->smallest && (smallest || is_sharper(search, step, known))) {
            known->step = step;
            known->smallest = smallest;
        } else if (!known && suspects->count < SUSPECTS_MAX) {
            suspects->list[suspects->count++] = (struct suspect){
                .key = key,
                .device = json_string_value(device),
                .peers =
                    basis && !strcmp(basis, "peers") ? json_object_get(entry, "reference") : NULL,
                .role = role,
                .step = step,
            };
        }
    }
}

static void list_suspects(const struct search *search, enum role role, size_t from,
                          struct suspects *suspects)
{
    const json_t *trial;
    size_t i;

    for (size_t step = from; step < search_mark(search); step++)
        json_array_foreach (json_object_get(json_array_get(search->results, step), "trials"), i,
                            trial)
            if (json_object_get(trial, "shows"))
                list_trial(search, trial, role, step_of(search, from, trial), suspects);
}

/* Devices are compared with each other only when all their trials are read as one run. */
static bool gather(struct search *search, enum role role, size_t from, struct suspects *suspects)
{
    if (scale_devices(search->testbed, role) >= PEERS_MIN && lacks_a_reference(search, from) &&
        !search_review(search, from))
        return false;
    list_suspects(search, role, from, suspects);
    return true;
}

/* Devices that share a fault share its trigger: it is narrowed down on the first of them alone. */
static enum pursuit pursue_all(struct search *search, const struct suspects *suspects)
{
    bool confirmed[SUSPECTS_MAX] = { false }, any = false;

    for (size_t i = 0; i < suspects->count; i++) {
        bool narrow = true;

        for (size_t earlier = 0; earlier < i; earlier++)
            narrow &= !confirmed[earlier] ||
                      strcmp(suspects->list[earlier].key, suspects->list[i].key) != 0;

        enum pursuit pursuit = search_pursue(search, &suspects->list[i], narrow);

        if (pursuit == PURSUIT_PENDING)
            return pursuit;
        any |= confirmed[i] = pursuit == PURSUIT_CONFIRMED;
    }
    return any ? PURSUIT_CONFIRMED : PURSUIT_DROPPED;
}

static bool suspects_hosts(const struct search *search, enum pursuit fabric)
{
    const struct diagnosis *diagnosis = search->context;

    return diagnosis->hosts && diagnosis->roles[ROLE_RP] && fabric != PURSUIT_PENDING &&
           search_all_answered(search) &&
           (fabric == PURSUIT_DROPPED || diagnosis->symptom == symptom_named("latency"));
}

void search_diagnosis(struct search *search)
{
    const struct diagnosis *diagnosis = search->context;
    struct suspects suspects = { .count = 0 };
    const char *track[PARAMETER_ROWS + 1] = { NULL };

    search->rough = true;
    for (size_t i = 0, count = 0; diagnosis->symptom && i < PARAMETER_ROWS; i++)
        if (parameter_causes(&parameters[i], diagnosis->symptom))
            track[count++] = parameters[i].key.name;
    search->keys = diagnosis->symptom ? track : NULL;
    for (enum role role = ROLE_NP; role < ROLE_E2E; role++) {
        size_t from = search_mark(search);

        if (diagnosis->roles[role] &&
            (!survey(search, role) || !gather(search, role, from, &suspects)))
            return;
    }
    search->scale = (struct scale){ 0 };
    if ((may_load(search, diagnosis) && !try_symptoms(search, diagnosis)) || search->scenario)
        return;
    if (suspects_hosts(search, pursue_all(search, &suspects)))
        search_hosts(search, diagnosis->devices[ROLE_RP].first, diagnosis->devices[ROLE_RP].end);
}

static size_t steps_showing(const struct search *search, const char *key)
{
    size_t count = 0;

    for (size_t step = 0; step < search_mark(search); step++) {
        const json_t *trial = search_last_trial(json_array_get(search->results, step));

        count += json_object_get(json_object_get(trial, "shows"), key) != NULL;
    }
    return count;
}

void search_fingerprint(struct search *search, enum role role)
{
    struct suspects suspects = { .count = 0 };

    search_role(search, role);
    list_suspects(search, role, 0, &suspects);
    for (const struct suspect *s = suspects.list; s < suspects.list + suspects.count; s++)
        if (!search->scenario && parameter_find(s->key) && steps_showing(search, s->key) < 2)
            search_pursue(search, s, false);
}
