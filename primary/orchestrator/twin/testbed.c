/* The twin as a testbed: one host with the fabric's ports and NICs, and `model.` keys. */
#include <errno.h>
#include <glib.h>

#include "common/config/nics.h"
#include "common/util/random.h"
#include "common/util/text.h"
#include "primary/orchestrator/twin/twin.h"

#define LINKS 4        /* of a round trip through the switch */
#define AMPLE_XOFFS 40 /* a lossless buffer that every ingress together cannot fill */
#define LEAST_DELAY_NS 100.
#define MODEL_NICS_NS 1600  /* what the model adds to that, between two NICs */
#define MODEL_TESTER_NS 400 /* and between two of the tester's ports */

/* Adds a KEY=VALUE of the model, as printf makes it. */
#define add_set(sets, ...) g_ptr_array_add(sets, (char *)textf("model." __VA_ARGS__))

/* The NIC's name in the twin, where all NICs share one host. */
static const char *name_of(const struct testbed *testbed, const struct host_conf *host,
                           const char *name)
{
    const char *whole = testbed->host_count > 1 ? textf("%s-%s", host->name, name) : name;

    /* Long names of hosts differ at their ends, and redaction would not know a part of one. */
    return strlen(whole) < CONFIG_NAME_MAX ? whole
                                           : textf("host%td-%s", host - testbed->hosts + 1, name);
}

static int gather_devices(const struct testbed *testbed, struct host_conf *own, struct error *err)
{
    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count;
         h++) {
        if (own->nic_count + h->nic_count > HOST_NICS_MAX ||
            own->port_count + h->port_count > HOST_PORTS_MAX)
            return error_set(err, -E2BIG, "the model has at most %d NICs and %d ports",
                             HOST_NICS_MAX, HOST_PORTS_MAX);
        for (const struct nic_conf *nic = h->nics; nic < h->nics + h->nic_count; nic++) {
            struct nic_conf *copy = &own->nics[own->nic_count++];

            *copy = (struct nic_conf){
                "", "model", 1, nic->roles, nic->address, nic->address6, .gid_index = CONFIG_ANY
            };
            g_strlcpy(copy->name, name_of(testbed, h, nic->name), sizeof(copy->name));
        }
        for (const struct port_conf *port = h->ports; port < h->ports + h->port_count; port++) {
            struct port_conf *copy = &own->ports[own->port_count++];

            *copy = (struct port_conf){ "",
                                        "model",
                                        port->roles,
                                        port->address,
                                        port->address6,
                                        port->addresses,
                                        .numa_node = CONFIG_ANY };
            g_strlcpy(copy->name, name_of(testbed, h, port->name), sizeof(copy->name));
        }
    }
    return 0;
}

/* All but `model.`. Free it. */
static char *frame_text(const struct twin *twin, struct error *err)
{
    struct nic_conf nics[HOST_NICS_MAX];
    struct port_conf ports[HOST_PORTS_MAX];
    struct host_conf host = { "twin", .nics = nics, .ports = ports };
    struct config frame = { 0 };
    struct testbed *own = &frame.testbed;

    if (gather_devices(&twin->testbed, &host, err))
        return NULL;
    EACH_KEY (section, key, &testbed_table)
        key_set_default(key, (char *)&frame + section->offset);
    g_strlcpy(own->name, "twin", sizeof(own->name));
    g_strlcpy(own->twin_of, twin->name, sizeof(own->twin_of));
    g_strlcpy(own->description, "A model with the values that were measured on a fabric",
              sizeof(own->description));
    own->kind = TESTBED_MODEL;
    own->link = twin->testbed.link;
    own->tester.min_duration_ns = twin->testbed.tester.min_duration_ns;
    own->tester.linger_ns = twin->testbed.tester.linger_ns;
    own->limits.fill_buffer = true;
    own->hosts = &host;
    own->host_count = 1;
    return config_text(&frame, CONFIG_TESTBED_PUBLIC);
}

/* A bound gives the default, moved inside it. A limit that did not show is none. */
static struct value value_within(enum parameter_id id, const struct measurement *m)
{
    struct value usual = parameter_default(&parameters[id]);

    if (id == RP_BYTE_RESET && (m->inapplicable || isinf(m->high)))
        return value_of(0);
    if (usual.kind == VALUE_NUMBER && !parameters[id].harmless && !m->inapplicable &&
        (usual.number > 0 || isfinite(m->high)))
        usual.number = fmin(fmax(usual.number, m->low), m->high);
    return usual;
}

/* Runs 1 and 2 take opposite ends of each interval, which a fixed draw picks; so do 3 and 4. */
static struct value value_in_run(enum parameter_id id, const struct measurement *m, unsigned run)
{
    struct random dice = random_stream(run ? (run - 1) / 2 : 0, id);

    /* Any other timeout is fixed, and does not follow that of the load's QPs. */
    if (id == RP_ACK_TIMEOUT && m->configured.kind && m->low <= 1.1 * m->configured.number &&
        m->high >= 0.9 * m->configured.number)
        return value_of(0);
    if (!m->value.kind)
        return value_within(id, m);
    if (m->value.kind != VALUE_NUMBER || !run || m->low <= 0)
        return m->value;
    return value_of((random_next(&dice) + run) % 2 ? m->low : m->high);
}

static const struct twin_change *change_of(struct twin_change *changes,
                                           const struct twin_setting *setting)
{
    return FIND(change, changes,
                text_is(change->key, parameter_key(setting->id)) &&
                    (!change->devices || change->devices == setting->devices));
}

static void add_exception(GString *list, enum parameter_id id, struct value value, const char *when,
                          const char *nic)
{
    g_string_append_printf(list,
                           "%s{ key = \"%s\"; value = \"%s\"; when = \"%s\"; device = \"%s\"; }",
                           list->len ? ", " : "", parameter_key(id),
                           parameter_spelt(&parameters[id], value), when ?: "", nic);
}

/* A common value that holds always goes into `values`; any other becomes exceptions. */
static void place_setting(const struct twin *twin, const struct twin_setting *setting,
                          struct twin_change *changes, unsigned run, struct value *values,
                          GString *exceptions)
{
    const struct twin_change *change = change_of(changes, setting);
    const char *when = setting->suspect && !change ? setting->suspect->trigger : NULL;
    enum parameter_id id = setting->id;
    struct value value = change ? change->value : value_in_run(id, setting->measured, run);

    if (setting->common && when && setting->below) {
        values[id] = value_in_run(id, setting->below, run);
        add_exception(exceptions, id, value, when, "");
    } else if (setting->common) {
        values[id] = value;
    } else {
        FOR_EACH_NIC (host, nic, &twin->testbed)
            if (FIND(name, setting->devices,
                     text_is(name->text, nics_name(&twin->testbed, host, nic).text)))
                add_exception(exceptions, id, value, when,
                              name_of(&twin->testbed, host, nic->name));
    }
}

static void add_fact(const struct twin *twin, const char *fact, const char *key, GPtrArray *sets)
{
    const struct measurement *m = twin_fact(twin, fact);

    if (m)
        add_set(sets, "%s=%s", key, m->value.choice ?: textf("%.9g", m->value.number));
}

static void add_fabric(const struct twin *twin, GPtrArray *sets)
{
    struct observed_facts path = twin_path(twin);
    double alike = 0;
    double noise_ns = fmin(path.noise_ns, NS_PER_S);
    double frames_ns = 2 * 8e9 * SEARCH_FRAME_BYTES / (double)twin->testbed.link.rate_bps;
    /* The NICs' own time for a small message is free of the tester's delays. */
    const struct measurement *idle = twin_fact(twin, "victim.p50_before");
    double trip_ns = idle ? idle->value.number - MODEL_NICS_NS
                          : path.round_trip_ns - MODEL_TESTER_NS - frames_ns;
    double delay_ns = (trip_ns - noise_ns) / LINKS;

    add_set(sets, "noise=%.0fns", noise_ns);
    if (!isnan(delay_ns))
        add_set(sets, "link_delay=%.0fns", fmin(fmax(delay_ns, LEAST_DELAY_NS), NS_PER_S));
    add_set(sets, "switch.pfc=%s", twin_is_lossless(twin) ? "true" : "false");
    add_set(sets, "switch.spray=%s", twin_sprays(twin) ? "true" : "false");
    EACH (trial, twin->trials)
        alike = fmax(alike, trial->result->observed.alike_senders);
    if (alike > 0)
        add_set(sets, "alike_nics=%.0f", fmin(alike, HOST_NICS_MAX));
    add_fact(twin, "cp.paths", "switch.paths", sets);
    add_fact(twin, "cp.voq_group", "switch.group_ports", sets);
    add_fact(twin, "rp.variant", "dcqcn", sets);
}

/* What was not measured, or was measured apart, must still make a switch that can exist. */
static void settle_switch(const struct twin *twin, struct value *values)
{
    if (!twin_value(twin, CP_RATE).kind)
        values[CP_RATE] = value_of((double)twin->testbed.link.rate_bps);
    values[CP_KMAX].number = fmax(values[CP_KMAX].number, values[CP_KMIN].number);
    if (twin_is_lossless(twin) && !twin_value(twin, CP_BUFFER).kind)
        values[CP_BUFFER].number =
            fmax(values[CP_BUFFER].number, AMPLE_XOFFS * values[CP_XOFF].number);
}

static GPtrArray *model_sets(const struct twin *twin, struct twin_change *changes, unsigned run)
{
    GPtrArray *sets = g_ptr_array_new();
    g_autoptr(GString) exceptions = g_string_new(NULL);
    struct value values[PARAMETER_COUNT];

    for (enum parameter_id id = 0; id < PARAMETER_COUNT; id++)
        values[id] = parameter_default(&parameters[id]);
    EACH (setting, twin->settings)
        place_setting(twin, setting, changes, run, values, exceptions);
    settle_switch(twin, values);
    EACH_PARAMETER (row)
        add_set(sets, "%s=%s", row->key.name, parameter_spelt(row, values[row - parameters]));
    add_fabric(twin, sets);
    EACH (change, changes)
        if (!change->devices)
            add_set(sets, "%s=%s", change->key, change->setting);
    add_set(sets, "exceptions=(%s)", exceptions->str);
    return sets;
}

const char *twin_text(const struct twin *twin, struct twin_change *changes, unsigned run,
                      struct error *err)
{
    g_autofree char *frame = frame_text(twin, err);
    g_autoptr(GPtrArray) sets = model_sets(twin, changes, run);
    struct config_request request = { .testbed.text = frame,
                                      .sets = (const char *const *)sets->pdata,
                                      .set_count = sets->len };
    struct config config;

    if (!frame || config_load(&request, &config, err))
        return NULL;

    const char *text = text_take(config_text(&config, CONFIG_TESTBED));

    config_free(&config);
    return text;
}
