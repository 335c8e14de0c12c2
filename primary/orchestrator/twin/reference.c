/* What each of the twin's settings is held against, and what else might be changed. */
#include "primary/orchestrator/twin/twin.h"

#define NO_DELAY_NS 2000 /* as long as a few packets take */
#define SPRAY_WINDOW 4096

/* The values that devices of one kind ship with, and the one to go back to. */
struct usual {
    double least, most;
    struct value value;
};

static struct usual exactly(struct value value)
{
    return (struct usual){ value.number, value.number, value };
}

/*
 * A NIC's are those of ConnectX firmware, old and new. A switch's are the range of the Cumulus and
 * SONiC profiles and of HPCC's rule for each 25 Gb/s, widened where a round trip holds more.
 */
static struct usual usual_of(const struct twin *twin, enum parameter_id id)
{
    double link_bps = (double)twin->testbed.link.rate_bps;
    double trip_bytes = fmax(link_bps * twin_path(twin).round_trip_ns / 8e9, 0);
    double kmin = fmax(150e3, trip_bytes), kmax = fmax(1500e3, 4 * trip_bytes);
    double own_kmax = fmax(twin_value(twin, CP_KMAX).number, twin_value(twin, CP_KMIN).number);
    struct value value = parameter_default(&parameters[id]);

    switch (id) {
    case NP_CNP_INTERVAL:
    case NP_NAK_LATENCY:
        return (struct usual){ 0, value.number, value };
    case NP_REORDER_WINDOW:
        return (struct usual){ twin_sprays(twin) ? 2 : 0, INFINITY, value_of(SPRAY_WINDOW) };
    case NP_CNP_CAPACITY:
    case CP_HEADROOM:
        return (struct usual){ INFINITY, INFINITY, value };
    case NP_DRAIN_RATE:
    case CP_RATE:
        return (struct usual){ link_bps, INFINITY, id == CP_RATE ? value_of(link_bps) : value };
    case RP_MIN_RATE:
        return (struct usual){ 1e6, value.number, value };
    case RP_ETS_LATENCY:
        return (struct usual){ 0, NO_DELAY_NS, value };
    case CP_KMIN:
        return (struct usual){ 100e3, fmax(fmax(1 << 20, link_bps * 4e-6), 1.5 * trip_bytes),
                               value_of(kmin) };
    case CP_KMAX:
        return (struct usual){ 100e3, fmax(fmax(2 << 20, link_bps * 16e-6), 8 * trip_bytes),
                               value_of(kmax) };
    case CP_PMAX:
        return (struct usual){ 0.05, 1, value };
    case CP_BUFFER: /* it holds what is marked, and what is under way meanwhile */
        return (struct usual){ fmax(2 * own_kmax, 2 * trip_bytes), INFINITY,
                               value_of(3 * fmax(own_kmax, kmax)) };
    case CP_XOFF: /* two senders reach full marking before either is paused */
        return (struct usual){ fmax(own_kmax / 2, trip_bytes / 2), INFINITY,
                               value_of(fmax(own_kmax, kmax)) };
    case NP_CNP_ON_NAK:
    case RP_RECOVERY:
    case CP_MARK_POINT: /* devices ship either way */
        return (struct usual){ 0 };
    default:
        return exactly(value);
    }
}

static bool lies_outside(const struct twin *twin, const struct measurement *m, struct usual usual)
{
    double tolerance = twin->testbed.tolerance;

    if (usual.value.kind != VALUE_NUMBER)
        return usual.value.kind && !value_equals(m->value, usual.value);
    return m->low > usual.most * (1 + tolerance) || m->high < usual.least * (1 - tolerance);
}

static struct twin_change *change_to(const struct twin_setting *setting, struct value value,
                                     enum twin_origin origin)
{
    const struct parameter *row = &parameters[setting->id];

    /* A NIC that keeps to its timeout follows that of each QP. */
    if (setting->id == RP_ACK_TIMEOUT && origin != ORIGIN_DECLARED)
        value = parameter_default(row);
    return ARENA_NEW(struct twin_change, NULL, row->key.name, parameter_spelt(row, value), value,
                     origin, setting->devices);
}

/* The setting that more than half of three or more devices have, or NULL. */
static const struct twin_setting *peers_of(const struct twin *twin, enum parameter_id id)
{
    size_t devices = 0;

    EACH (setting, twin->settings)
        devices += setting->id == id ? LENGTH(setting->devices) : 0;
    return FIND(setting, twin->settings,
                setting->id == id && devices >= SEARCH_PEERS_MIN &&
                    2 * LENGTH(setting->devices) > devices);
}

struct twin_change *twin_departure(const struct twin *twin, const struct twin_setting *setting)
{
    const struct measurement *m = setting->measured;
    const struct twin_setting *peers = peers_of(twin, setting->id);
    struct value declared = parameter_declared(&parameters[setting->id], &twin->testbed.declared);
    struct usual usual = usual_of(twin, setting->id);

    if (setting->suspect && declared.kind)
        return change_to(setting, declared, ORIGIN_DECLARED);
    if (!m->value.kind)
        return NULL;
    if (peers && peers != setting && peers->measured->value.kind &&
        lies_outside(twin, m, exactly(peers->measured->value)))
        return change_to(setting, peers->measured->value, ORIGIN_PEERS);
    if (m->configured.kind && lies_outside(twin, m, exactly(m->configured)))
        return change_to(setting, m->configured, ORIGIN_CONFIGURED);
    /* Any controller is a choice, and any timeout that the QP was given. */
    if ((setting->id == RP_CONTROLLER &&
         !text_is(m->value.choice, parameters[RP_CONTROLLER].key.choices[CONTROLLER_NONE])) ||
        setting->id == RP_ACK_TIMEOUT)
        return NULL;
    return setting->suspect || lies_outside(twin, m, usual)
               ? change_to(setting, usual.value, ORIGIN_DEFAULTS)
               : NULL;
}

static struct twin_change scaled(const struct twin *twin, enum parameter_id id, double factor)
{
    struct value value = value_of(factor * twin_value(twin, id).number);

    return (struct twin_change){ NULL,  parameter_key(id), parameter_spelt(&parameters[id], value),
                                 value, ORIGIN_NONE,       NULL };
}

struct twin_attempt *twin_work_arounds(const struct twin *twin, const struct symptom *symptom)
{
    struct twin_attempt *attempts = NULL;
    struct twin_change **changes;

    if (symptom != &symptoms[SYMPTOM_COLLAPSE] && symptom != &symptoms[SYMPTOM_PAUSE])
        return NULL;
    if (!twin_is_lossless(twin)) {
        changes = &APPEND(attempts, (struct twin_attempt){ 0 })->changes;
        APPEND(*changes,
               (struct twin_change){
                   NULL, "switch.pfc", "true", { VALUE_FLAG, 1, NULL }, ORIGIN_NONE, NULL });
    }
    if (twin_value(twin, NP_CNP_INTERVAL).number > 0) {
        changes = &APPEND(attempts, (struct twin_attempt){ 0 })->changes;
        APPEND(*changes, scaled(twin, NP_CNP_INTERVAL, 0));
    }
    if (twin_value(twin, CP_KMIN).kind && twin_value(twin, CP_KMAX).kind) {
        changes = &APPEND(attempts, (struct twin_attempt){ 0 })->changes;
        APPEND(*changes, scaled(twin, CP_KMIN, 0.25));
        APPEND(*changes, scaled(twin, CP_KMAX, 0.25));
    }
    return attempts;
}
