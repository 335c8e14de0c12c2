#include "analyzer/verdict/findings.h"

#include "analyzer/verdict/evidence.h"
#include "analyzer/verdict/remedy.h"
#include "analyzer/verdict/symptoms.h"

#define PEERS_MIN 3U

bool findings_asks_link_rate(const struct trial_result *trial, const char *key,
                             struct value reference)
{
    return text_is(key, parameter_key(NP_DRAIN_RATE)) &&
           (reference.number == 0 || reference.number >= (double)trial->link_bps);
}

static void judge(struct trial_result *trial, struct measurement *m, struct value reference,
                  enum basis basis)
{
    if (!reference.kind)
        return;

    /* An egress does no harm by being faster than the link. */
    bool ample = basis == BASIS_HARM && parameter_find(m->key)->harmless == HARMLESS_LINK_RATE &&
                 m->low >= reference.number * (1 - trial->tolerance);
    /* Only drops show a headroom, and one that the hardest pause does not fill is enough. */
    bool has_room = m->at_highest_load && text_is(m->key, parameter_key(CP_HEADROOM));

    m->basis = basis;
    m->reference = reference;
    m->side = ample ? 0 : reference_side(m, reference, trial->tolerance);
    m->within = ample || reference_within(m, reference, trial->tolerance) || (has_room && !m->side);
    if (findings_asks_link_rate(trial, m->key, reference)) {
        double least_bps = (double)trial->link_bps * (1 - trial->tolerance);

        m->side = m->high < least_bps ? -1 : 0;
        m->within = m->low >= least_bps || m->at_highest_load;
    }
    if (m->side)
        result_trial_shows(trial, m->key, m->device);
}

struct value findings_qp_timeout(const struct source_trial *trial)
{
    uint32_t code = CONFIG_ANY;

    for (size_t i = 0; i < trial->scenario->flow_count; i++) {
        const struct flow_conf *flows = &trial->scenario->flows[i];

        if (flows->crowd || flows->reverse)
            continue;
        if (code != CONFIG_ANY && code != flows->ack_timeout)
            return (struct value){ 0 };
        code = flows->ack_timeout;
    }
    return code && code != CONFIG_ANY ? value_of((double)roce_ack_timeout_ns(code))
                                      : (struct value){ 0 };
}

void findings_judge_trial(struct result *result)
{
    struct trial_result *trial = result->current;

    EACH_PARAMETER (parameter) {
        struct measurement *m = measurement_find(trial->measurements, parameter->key.name);

        if (!m)
            continue;
        if (parameter == &parameters[RP_ACK_TIMEOUT])
            m->configured = findings_qp_timeout(result->trial);
        /* A probe's size suits its own key, and may be one at which others cannot be measured. */
        if (trial->tags.varies && !text_is(trial->tags.probe, m->key))
            continue;
        if (parameter == &parameters[RP_ACK_TIMEOUT] && value_equals(m->declared, value_of(0)))
            judge(trial, m, m->configured, BASIS_DECLARED);
        else if (m->declared.kind)
            judge(trial, m, m->declared, BASIS_DECLARED);
        else if (parameter->harmless && result->run->command == COMMAND_DIAGNOSE)
            judge(trial, m, parameter_harmless(parameter, trial->link_bps), BASIS_HARM);
        else if (text_is(trial->tags.probe, m->key))
            judge(trial, m, trial->tags.peers, BASIS_PEERS);
    }
}

/* An operator who asks for a symptom's cause has not accepted that cause by declaring it. */
static void question_declared(struct result *result, const struct symptom *symptom)
{
    EACH (trial, result->trials)
        EACH (m, trial->measurements)
            judge(trial, m, symptom_cure(symptom, m, trial), BASIS_HARM);
}

/* The key's value in a trial that treats all devices alike, or NULL. */
static struct measurement *comparable(struct trial_result *trial, const char *key)
{
    return trial->tags.size == SIZE_FULL ? measurement_known(trial->measurements, key) : NULL;
}

/* The value that more than half of three or more devices have, within half the tolerance. */
static struct value common_value(struct trial_result *trials, const char *key)
{
    struct measurement *devices = NULL; /* the narrowest of each */
    struct value best = { 0 };

    EACH (trial, trials) {
        const struct measurement *m = comparable(trial, key);
        struct measurement *known =
            m ? FIND(item, devices, text_is(item->device, m->device)) : NULL;

        if (m && !known) {
            APPEND(devices, *m);
        } else if (m && measurement_is_narrower(m, known)) {
            struct measurement *next = known->next;

            *known = *m;
            known->next = next;
        }
    }

    size_t most = LENGTH(devices) / 2;

    EACH (candidate, LENGTH(devices) >= PEERS_MIN ? devices : NULL) {
        size_t alike =
            COUNT(other, devices, !reference_side(other, candidate->value, trials->tolerance / 2));

        if (alike > most) {
            most = alike;
            best = candidate->value;
        }
    }
    return best;
}

static void judge_against_peers(struct trial_result *trials, const char *key)
{
    struct value common = common_value(trials, key);

    EACH (trial, trials) {
        struct measurement *m = comparable(trial, key);

        if (m && !m->declared.kind && !m->side)
            judge(trial, m, common, BASIS_PEERS);
    }
}

static void report(struct result *result, const struct departure *departure)
{
    const struct measurement *m = departure->narrowest;
    const struct parameter *parameter = parameter_find(m->key);

    result_finding(result, (struct finding){
                               .role = parameter->role,
                               .device = m->device,
                               .key = m->key,
                               .summary = evidence_summary(m),
                               .evidence = evidence_text(result, departure),
                               .remedy = remedy_next_step(parameter),
                               .basis = m->basis,
                           });
}

const char *departure_note(const struct departure *departure)
{
    enum basis basis = departure->narrowest->basis;

    if (basis == BASIS_TWIN)
        return "differs from its reference, and a twin shows that it causes a symptom";
    if (departure_needs_one_trial(departure))
        return "is as declared, and causes the symptom";
    return textf("differs from %s%s", basis == BASIS_HARM ? "what is harmless" : basis_name(basis),
                 departure_is_confirmed(departure) ? " in more than one trial"
                                                   : "; not confirmed by a second trial");
}

static void list_departures(struct result *result, const char *key, int side, bool twin)
{
    struct departure *devices = NULL;

    EACH (trial, result->trials) {
        const struct measurement *m = measurement_find(trial->measurements, key);

        if (!m || m->side != side || (m->basis == BASIS_TWIN) != twin)
            continue;

        struct departure *own = FIND(item, devices, text_is(item->narrowest->device, m->device));

        if (!own)
            own = APPEND(devices, (struct departure){ .narrowest = m });
        if (measurement_is_narrower(m, own->narrowest))
            own->narrowest = m;
        APPEND(own->trials, (struct departing_trial){ .index = trial->index });
    }
    EACH (departure, devices)
        APPEND(result->departures, *departure);
}

/* A sender that differs from its peers in its controller is one finding, whatever follows from
 * that. */
static void drop_consequences(struct result *result)
{
    for (struct finding **at = &result->findings; *at;) {
        if (text_is((*at)->key, parameter_key(RP_HEEDS_CNP)) &&
            result_find_finding(result->findings, parameter_key(RP_CONTROLLER), (*at)->device))
            *at = (*at)->next;
        else
            at = &(*at)->next;
    }
}

void findings_decide(struct result *result)
{
    const struct symptom *named = result->run->symptom;

    if (named && symptom_appeared(result, named))
        question_declared(result, named);
    EACH_PARAMETER (parameter) {
        judge_against_peers(result->trials, parameter->key.name);
        list_departures(result, parameter->key.name, 1, false);
        list_departures(result, parameter->key.name, -1, false);
    }
    EACH (departure, result->departures)
        if (departure_is_confirmed(departure))
            report(result, departure);
    drop_consequences(result);
}

void findings_blame(struct result *result, const struct twin_change *change)
{
    EACH (trial, result->trials) {
        struct measurement *m = measurement_find(trial->measurements, change->key);

        if (!m || !(m->value.kind || measurement_is_bracketed(m)) || m->side ||
            !FIND(device, change->devices, text_is(device->text, m->device)))
            continue;

        struct measurement judged = *m;

        judge(trial, &judged, change->origin == ORIGIN_CONFIGURED ? m->configured : change->value,
              BASIS_TWIN);
        *m = judged.side ? judged : *m;
    }
    list_departures(result, change->key, 1, true);
    list_departures(result, change->key, -1, true);
    EACH (departure, result->departures)
        if (departure->narrowest->basis == BASIS_TWIN &&
            text_is(departure->narrowest->key, change->key))
            report(result, departure);
}
