/* From the trials' measurements to the values of the twin's devices. */
#include "common/config/nics.h"
#include "common/util/text.h"
#include "primary/orchestrator/twin/twin.h"

#define ALIKE 0.05 /* of several devices' 95% intervals, a few miss each other */

static const struct suspect *suspect_of(struct suspect *suspects, const struct measurement *m)
{
    return FIND(s, suspects,
                s->confirmed && text_is(s->key, m->key) && text_is(s->device, m->device));
}

/* A confirmed departure counts most, then a value over a bound, then the scale of the loads. */
static int rank_of(const struct search_result *trial, const struct measurement *m,
                   struct suspect *suspects)
{
    return 8 * (m->side && suspect_of(suspects, m)) + 4 * (m->value.kind != VALUE_NONE) +
           2 * (m->inapplicable || measurement_has_bound(m)) + (trial->tags.size != SIZE_SMALLEST);
}

/* `device` is NULL for the switch. */
static const struct measurement *best_of(const struct twin *twin, enum parameter_id id,
                                         const char *device, struct suspect *suspects)
{
    const struct measurement *best = NULL;
    int best_rank = 0;

    EACH (trial, twin->trials) {
        const struct measurement *m = search_entry(trial->result, id);

        if (!m || trial->result->tags.varies || (device && !text_is(m->device, device)))
            continue;

        int rank = rank_of(trial->result, m, suspects);

        if (rank > 1 &&
            (rank > best_rank || (rank == best_rank && measurement_is_narrower(m, best)))) {
            best = m;
            best_rank = rank;
        }
    }
    return best;
}

static bool are_alike(const struct measurement *a, const struct measurement *b)
{
    if (a->value.kind != VALUE_NUMBER || b->value.kind != VALUE_NUMBER)
        return value_equals(a->value, b->value) && a->inapplicable == b->inapplicable;
    return a->low <= b->high * (1 + ALIKE) && b->low <= a->high * (1 + ALIKE);
}

static void add_device(struct twin *twin, enum parameter_id id, const struct measurement *m,
                       struct suspect *suspects)
{
    struct twin_setting *setting =
        FIND(s, twin->settings, s->id == id && are_alike(s->measured, m));

    if (!setting)
        setting = APPEND(twin->settings, (struct twin_setting){ .id = id, .measured = m });
    if (measurement_is_narrower(m, setting->measured))
        setting->measured = m;
    if (!setting->suspect)
        setting->suspect = suspect_of(suspects, m);
    text_list_add(&setting->devices, m->device ? m->device : "");
}

static const struct measurement *below_trigger(const struct twin *twin,
                                               const struct suspect *suspect)
{
    const struct measurement *best = NULL;

    EACH (trial, suspect && suspect->trigger ? twin->trials : NULL) {
        const struct measurement *m = measurement_find(trial->result->measurements, suspect->key);

        if (m && trial->result->tags.varies && text_is(trial->result->tags.probe, m->key) &&
            !m->side && (m->value.kind || measurement_has_bound(m)) &&
            (!best || (m->value.kind && (!best->value.kind || measurement_is_narrower(m, best)))))
            best = m;
    }
    return best;
}

/* A trial that is read alone cannot tell the headroom from the XOFF below it, but the twin can. */
static const struct measurement *headroom_of(const struct twin *twin, const struct measurement *m)
{
    const struct measurement *held = twin_fact(twin, "cp.held_at_loss");
    struct value xoff = twin_value(twin, CP_XOFF);
    struct measurement own = *m;

    if (m->value.kind || !isfinite(m->high) || !held || !xoff.kind)
        return m;
    own.value = value_of(fmax(held->value.number - xoff.number, 0));
    own.low = fmax(held->low - xoff.number, 0);
    own.high = fmax(held->high - xoff.number, 0);
    return arena_copy(&own, sizeof(own));
}

static const struct measurement *middle_of(const struct measurement *m)
{
    struct measurement own = *m;

    own.value = value_of((m->low + m->high) / 2);
    return arena_copy(&own, sizeof(own));
}

static void add_parameter(struct twin *twin, enum parameter_id id, struct suspect *suspects)
{
    enum role role = parameters[id].role;
    struct twin_setting *common = NULL;

    for (uint32_t n = 0; n < search_devices(&twin->testbed, role); n++) {
        const struct measurement *m =
            best_of(twin, id, role == ROLE_CP ? NULL : nics_name_of(&twin->testbed, role, n).text,
                    suspects);

        if (m && id == CP_HEADROOM)
            m = headroom_of(twin, m);
        if (m)
            add_device(twin, id, measurement_is_bracketed(m) ? middle_of(m) : m, suspects);
    }
    EACH (setting, twin->settings)
        if (setting->id == id && (!common || LENGTH(setting->devices) > LENGTH(common->devices)))
            common = setting;
    if (!common)
        return;
    common->common = true;
    common->below = below_trigger(twin, common->suspect);
}

struct twin *twin_from_trials(const struct testbed *testbed, const char *name,
                              struct twin_trial *trials, struct suspect *suspects)
{
    struct twin *twin = ARENA_NEW(struct twin, *testbed, name, trials, NULL);

    for (enum parameter_id id = 0; id < PARAMETER_COUNT; id++)
        add_parameter(twin, id, suspects);
    return twin;
}

const char *twin_unmeasured_roles(const struct twin *twin)
{
    const char *text = NULL;

    for (enum role role = 0; role < DEVICE_ROLES; role++)
        if (!FIND(setting, twin->settings, parameters[setting->id].role == role))
            text = text_join(text, " and ", textf("the %s", role_rows[role].noun));
    return text;
}

const struct measurement *twin_fact(const struct twin *twin, const char *key)
{
    const struct measurement *best = NULL, *m;

    EACH (trial, twin->trials)
        if ((m = measurement_known(trial->result->measurements, key)) &&
            (!best || (m->value.kind == VALUE_FLAG ? m->value.number > best->value.number
                                                   : measurement_is_narrower(m, best))))
            best = m;
    return best;
}

struct value twin_value(const struct twin *twin, enum parameter_id id)
{
    const struct twin_setting *setting = FIND(s, twin->settings, s->id == id && s->common);

    return setting ? setting->measured->value : (struct value){ 0 };
}

static bool is_true(const struct twin *twin, const char *key)
{
    return FIND(trial, twin->trials, search_is_true(trial->result, key));
}

bool twin_is_lossless(const struct twin *twin)
{
    return is_true(twin, "cp.lossless") || twin_value(twin, CP_XOFF).kind;
}

bool twin_sprays(const struct twin *twin)
{
    return is_true(twin, "cp.sprays");
}

/* The gates' own; through the switch. Where that went untested, a NIC's is taken for half of it. */
struct observed_facts twin_path(const struct twin *twin)
{
    struct observed_facts path = { .round_trip_ns = NAN };

    EACH (trial, twin->trials) {
        const struct observed_facts *seen = &trial->result->observed;

        if (isnan(seen->noise_ns + seen->round_trip_ns))
            continue;
        if (trial->result->role == ROLE_CP)
            return *seen;
        path = *seen;
        path.round_trip_ns *= 2;
    }
    return path;
}
