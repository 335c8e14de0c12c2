#include "primary/orchestrator/search/diagnosis.h"

#include "primary/orchestrator/search/rp.h"

#define FULL_QPS 256U

static bool is_answered(const struct search_result *trial, enum parameter_id id)
{
    const struct measurement *m = search_entry(trial, id);

    return m &&
           (m->value.kind || m->inapplicable || m->at_highest_load || search_shows(trial, m->key));
}

/*
 * Large packets are too few to resolve some parameters, or to carry the marks that show a cap on
 * CNPs. So those that the steps since `from` left without a value are sought again with small ones.
 */
static void retry_with_small_packets(struct search *search, enum role role, size_t from)
{
    const struct search_step *first = search->steps + from,
                             *end = search->steps + search->step_count;
    struct text_list *open = NULL;

    for (const struct search_step *step = first; step < end; step++)
        if (step->result->ran && !rp_may_be_dcqcn(step->result))
            return;
    for (enum parameter_id id = 0; id < PARAMETER_COUNT; id++) {
        const struct search_step *step = first;

        while (step < end && !is_answered(step->result->last, id))
            step++;
        if (step == end && parameters[id].role == role && search_wants(search, id))
            text_list_add(&open, parameter_key(id));
    }
    search->scale.mtu_bytes = 0;
    search->only_keys = open;
    if (open)
        search_parameters(search, role);
    search->only_keys = NULL;
}

/* The QPs that make the scale are idle, so a fault that shows with few shows among them too. */
static void measure_devices(struct search *search, enum role role, struct device_range devices)
{
    size_t from = search->step_count;
    bool needs_peers = false;

    for (uint32_t device = devices.first; device < devices.end; device++) {
        size_t first = search->step_count;

        search->scale = (struct scale){ device, FULL_QPS, search_full_senders(search, role),
                                        search->testbed.link.mtu_bytes };
        if (search_role(search, role) && search->scale.mtu_bytes > SEARCH_MTU_BYTES)
            retry_with_small_packets(search, role, first);
    }

    /* Devices are compared with each other only when all their trials are read as one run. */
    for (size_t step = from; step < search->step_count; step++)
        needs_peers |= search->steps[step].result->needs_peers;
    if (needs_peers && search_devices(&search->testbed, role) >= SEARCH_PEERS_MIN)
        search_review(search, from);
}

/* The step that ran this trial. */
static size_t step_of(const struct search *search, size_t from, const struct search_result *trial)
{
    size_t step = from;

    while (step + 1 < search->step_count &&
           !(search->steps[step].result->ran &&
             search->steps[step].result->last->index == trial->index))
        step++;
    return step;
}

/* A trial that barely showed the fault may fail to when repeated, and so give a wrong trigger. */
static bool is_sharper(const struct search_step *step, const struct search_step *known,
                       const char *key)
{
    double width = search_key_width(step->result, key);

    return step->request->scale.qps == known->request->scale.qps && !isnan(width) &&
           !(search_key_width(known->result, key) <= width);
}

static void add_suspects(const struct search *search, const struct search_result *trial,
                         enum role role, size_t step, struct suspect **suspects)
{
    EACH (fault, trial->shows) {
        const struct measurement *m = measurement_known(trial->measurements, fault->key);
        struct suspect *known =
            FIND(s, *suspects, text_is(s->key, fault->key) && text_is(s->device, fault->device));

        if (!known) {
            APPEND(*suspects, (struct suspect){ .key = fault->key,
                                                .device = fault->device,
                                                .peers = m ? m->reference : (struct value){ 0 },
                                                .role = role,
                                                .step = step });
        } else if (!known->smallest &&
                   (trial->tags.smallest ||
                    is_sharper(&search->steps[step], &search->steps[known->step], fault->key))) {
            known->step = step;
            known->smallest = trial->tags.smallest;
        }
    }
}

static void list_suspects(const struct search *search, enum role role, size_t from,
                          struct suspect **suspects)
{
    for (size_t step = from; step < search->step_count; step++)
        EACH (trial, search->steps[step].result->trials)
            add_suspects(search, trial, role, step_of(search, from, trial), suspects);
}

/* A named symptom limits what is judged, but its twin needs every parameter. */
static void measure_the_rest(struct search *search, const struct diagnosis *diagnosis)
{
    for (enum role role = 0; role < DEVICE_ROLES; role++) {
        struct text_list *rest = NULL;

        EACH_PARAMETER (row)
            if (row->role == role && !parameter_causes(row, diagnosis->symptom))
                text_list_add(&rest, row->key.name);
        search->scale = (struct scale){ .device = diagnosis->devices[role].first };
        search->tags = (struct trial_tags){ 0 };
        search->only_keys = rest;
        if (rest && diagnosis->roles[role])
            search_role(search, role);
    }
    search->only_keys = NULL;
}

/* At once, so that a finding stands even if the budget ends the search. */
static void confirm_suspects(struct search *search, enum role role, size_t from,
                             struct suspect **suspects)
{
    list_suspects(search, role, from, suspects);
    EACH (suspect, *suspects)
        if (suspect->step >= from)
            search_confirm(search, suspect);
}

struct suspect *search_diagnosis(struct search *search, const struct diagnosis *diagnosis)
{
    const struct symptom *symptom = diagnosis->symptom;
    struct suspect *suspects = NULL;

    search->rough = true;
    search->symptom = symptom;
    for (enum role role = 0; role < DEVICE_ROLES; role++) {
        if (!diagnosis->roles[role])
            continue;
        search->tags = (struct trial_tags){ .size = SIZE_FULL };
        search_gates_side_by_side(search, role, diagnosis->devices[role]);

        size_t from = search->step_count;

        measure_devices(search, role, diagnosis->devices[role]);
        confirm_suspects(search, role, from, &suspects);
    }
    if (diagnosis->roles[ROLE_RP]) {
        size_t from = search->step_count;

        search_pause_response(search, diagnosis->devices[ROLE_RP]);
        confirm_suspects(search, ROLE_RP, from, &suspects);
    }
    if (diagnosis->end_to_end && search_symptoms(search, symptom, diagnosis->devices, suspects) &&
        symptom)
        measure_the_rest(search, diagnosis);

    /* Devices that share a fault share its trigger, so only the first of them is bisected. */
    EACH (suspect, suspects)
        if (suspect == FIND(s, suspects, s->confirmed && text_is(s->key, suspect->key)))
            search_trigger(search, suspect);

    /* A host can add latency even where the fabric is at fault too. */
    if (diagnosis->hosts && diagnosis->roles[ROLE_RP] && search_all_answered(search) &&
        (!FIND(s, suspects, s->confirmed) || symptom == &symptoms[SYMPTOM_LATENCY]))
        search_hosts(search, diagnosis->devices[ROLE_RP]);
    return suspects;
}

void search_fingerprint(struct search *search, enum role role)
{
    struct suspect *suspects = NULL;

    if (search_role(search, role) && role == ROLE_RP)
        search_pause_response(search, (struct device_range){ 0, 1 });
    list_suspects(search, role, 0, &suspects);
    EACH (suspect, suspects) {
        size_t showing = 0;

        for (size_t step = 0; step < search->step_count; step++)
            showing += search_shows(search->steps[step].result->last, suspect->key);
        if (parameter_find(suspect->key) && showing < 2)
            search_confirm(search, suspect);
    }
}
