#include "analyzer/verdict/evidence.h"

#include "analyzer/core/exhibit.h"

static bool is_word(const struct parameter *parameter, struct value value)
{
    return value_equals(value, value_of((double)parameter->key.word_value));
}

static const char *doing(const struct parameter *parameter, struct value value, const char *text)
{
    size_t choice = value.number != 0;

    if (!parameter->choice_wordings)
        return textf("%s%s%s", parameter->wording, text,
                     parameter->wording_end ? parameter->wording_end : "");
    while (value.kind == VALUE_CHOICE && parameter->key.choices[choice + 1] &&
           !text_is(parameter->key.choices[choice], value.choice))
        choice++;
    return parameter->choice_wordings[choice];
}

/* What the device does: "waits 16 us between CNPs". */
static const char *behaviour(const struct parameter *parameter, const struct measurement *m)
{
    /* A limit that did not show is bounded only from below. */
    bool absent =
        m->value.kind ? !parameter->key.word && is_word(parameter, m->value) : m->at_highest_load;

    return absent && parameter->word_wording ? parameter->word_wording
                                             : doing(parameter, m->value, measurement_text(m));
}

/* Whose value the reference is. */
static const char *standard_of(const struct measurement *m)
{
    if (m->basis == BASIS_TWIN)
        return value_equals(m->reference, m->configured) ? "configured" : "usual";
    return m->basis == BASIS_DECLARED ? "declared" : m->basis == BASIS_PEERS ? "peers'" : "healthy";
}

static const char *reference_clause(const struct parameter *parameter, const struct measurement *m)
{
    const char *value = setting_text(m->key, m->reference, m->unit);

    if (text_is(value, parameter->key.word))
        value = textf("\"%s\"", value);
    if (m->basis == BASIS_PEERS)
        return textf("where its peers show %s", value);
    if (m->basis != BASIS_HARM)
        return textf("where %s is %s", value, standard_of(m));
    if (m->declared.kind)
        return "which is declared, but can cause the symptom";
    return parameter->harmless == HARMLESS_LINK_RATE ? textf("on a link of %s", value)
                                                     : "which nothing declared explains";
}

const char *evidence_summary(const struct measurement *m)
{
    const struct parameter *parameter = parameter_find(m->key);

    return textf("%s, %s", behaviour(parameter, m), reference_clause(parameter, m));
}

static const char *healthy_sentence(const struct parameter *parameter, const struct measurement *m)
{
    const char *noun = parameter->role == ROLE_CP ? "switch" : "NIC";
    bool harm = m->basis == BASIS_HARM;
    const char *does = parameter->word_wording && (harm || is_word(parameter, m->reference))
                           ? parameter->word_wording
                           : doing(parameter, m->reference, value_text(m->reference, m->unit));

    return harm ? textf("A healthy %s %s.", noun, does)
                : textf("With the %s value, a %s %s.", standard_of(m), noun, does);
}

/* The NIC's own setting, where a snapshot has it, tells a wrong setting from a wrong NIC. */
static const char *configured_sentence(const struct measurement *m, double tolerance)
{
    if (!m->configured.kind)
        return "";
    return textf(" This NIC is configured for %s, %s.",
                 setting_text(m->key, m->configured, m->unit),
                 reference_side(m, m->configured, tolerance) ? "and does not keep to that"
                                                             : "which explains it");
}

/* The first trial that shows the fault well. One that a twin blames may have been too rough. */
static const struct trial_result *best_trial(const struct result *result, const char *key,
                                             const char *device)
{
    const struct trial_result *best = NULL;
    int most = 0;

    EACH (trial, result->trials) {
        const struct exhibit *exhibit = exhibit_find(trial, key);
        const struct measurement *m = measurement_known(trial->measurements, key);
        const struct suspicion *shown = FIND(it, trial->shows, text_is(it->key, key));

        if (!exhibit || !(shown || (m && !m->within && text_is(m->device, device))))
            continue;

        int rank = 1 + 16 * (chart_find(result, trial->index, exhibit->title) != NULL) +
                   8 * (shown != NULL) + 4 * (shown && text_is(shown->device, device)) +
                   2 * (m != NULL);

        if (rank > most) {
            most = rank;
            best = trial;
        }
    }
    return best;
}

const char *evidence_text(const struct result *result, const struct departure *departure)
{
    const struct measurement *m = departure->narrowest;
    const struct parameter *parameter = parameter_find(m->key);
    const struct trial_result *trial = best_trial(result, m->key, m->device);
    size_t trials = LENGTH(departure->trials);
    bool has_interval = m->value.kind == VALUE_NUMBER && m->low < m->high;

    return textf("%s %s that it %s%s. %s%s",
                 text_join(textf("Anytest %s.", parameter->method), " ",
                           trial ? exhibit_find(trial, m->key)->seen : NULL),
                 trials > 1 ? textf("%zu separate trials each showed", trials) : "One trial showed",
                 behaviour(parameter, m),
                 has_interval ? textf(" (95%% interval: %s)", measurement_range(m)) : "",
                 healthy_sentence(parameter, m), configured_sentence(m, result->trials->tolerance));
}

static void draw_value(json_t *guides, struct place place, const struct measurement *m,
                       bool healthy)
{
    struct value value = healthy         ? m->reference
                         : m->value.kind ? m->value
                                         : value_of((m->low + m->high) / 2);
    const struct parameter *parameter = parameter_find(m->key);
    const char *name = healthy ? textf("%s: %s", standard_of(m), value_text(value, m->unit))
                               : textf("measured: %s", measurement_text(m));

    if (value.kind != VALUE_NUMBER || !isfinite(value.number) ||
        (parameter->key.word && is_word(parameter, value)))
        return;
    if (place.kind == PLACE_RUN)
        chart_guide(guides, name, healthy, "y", place.origin, 1 / value.number);
    else if (place.kind)
        chart_guide(guides, name, healthy, place.kind == PLACE_X ? "x" : "y",
                    place.origin + place.factor * value.number, 0);
}

void evidence_draw(struct result *result)
{
    EACH (finding, result->findings) {
        const struct trial_result *trial = best_trial(result, finding->key, finding->device);
        const struct exhibit *exhibit = trial ? exhibit_find(trial, finding->key) : NULL;
        json_t *chart = exhibit ? chart_find(result, trial->index, exhibit->title) : NULL;
        json_t *guides = chart ? chart_dedicate(result, chart, finding->key) : NULL;
        const struct departure *departure = departure_of(result, finding);

        for (int healthy = 0; guides && departure && healthy < 2; healthy++)
            draw_value(guides, exhibit->place, departure->narrowest, healthy);
    }
}
