/* The rules of `declared.`, `model.` and `lab.`. */
#include "common/config/check.h"
#include "common/config/nics.h"
#include "common/config/parameters.h"
#include "common/config/suggestion.h"
#include "common/util/arena.h"

static void check_rising(const struct settings *settings, const char *low, uint64_t low_bytes,
                         const char *high, uint64_t high_bytes)
{
    if (low_bytes >= high_bytes)
        refuse_key(settings, key_to_blame(settings, low, high),
                   "%s (%s) must be below %s (%s); change one of them", low,
                   UNITS_TEXT(UNITS_SIZE, low_bytes), high, UNITS_TEXT(UNITS_SIZE, high_bytes));
}

static void check_marking(const struct settings *settings, const char *prefix,
                          const struct cp_params *cp)
{
    g_autofree char *low = g_strconcat(prefix, parameter_key(CP_KMIN), NULL);
    g_autofree char *high = g_strconcat(prefix, parameter_key(CP_KMAX), NULL);

    /* A switch may mark in one step, at kmin = kmax. */
    if (cp->kmin_bytes != cp->kmax_bytes)
        check_rising(settings, low, cp->kmin_bytes, high, cp->kmax_bytes);
}

static void check_controller(const struct settings *settings, const char *key,
                             const struct rp_params *rp)
{
    if (rp->controller == CONTROLLER_OTHER)
        refuse_key(settings, key,
                   "the model has no other controller; set %s to dcqcn, rtt, "
                   "window or none",
                   key);
}

/* `prefix` leads to the fault's keys: "model.fault.", or "" in an entry of a list. */
static void derive_fault_params(const struct settings *settings, const char *prefix,
                                struct fault_conf *fault)
{
    const char *key = textf("%skey", prefix), *value = textf("%svalue", prefix);
    const struct parameter *row = parameter_find(fault->key);
    struct suggestion nearest = { .wanted = fault->key };
    struct error why;

    if (!fault->key[0]) {
        /* An empty key that is stated switches off the fault of a base. */
        if (!is_stated(settings, key) && (fault->value[0] || fault->when[0] || fault->device[0]))
            refuse_key(settings, key_to_blame(settings, value, textf("%swhen", prefix)),
                       "the fault has no parameter to change; add %s", key);
    } else if (!row) {
        EACH_PARAMETER (other)
            suggestion_offer(&nearest, other->key.name);
        refuse_key(settings, key, "%s is \"%s\"; %s", key, fault->key,
                   SUGGESTION_OR(&nearest, "name one such as " EXAMPLE_PARAMETER));
    } else if (!fault->value[0]) {
        refuse_key(settings, key, "the fault has no value for %s; add %s", fault->key, value);
    } else if (key_parse(&row->key, fault->value, (char *)&fault->params + row->key.offset, &why)) {
        refuse_key(settings, value, "%s is \"%s\"; for %s, %s", value, fault->value, fault->key,
                   why.text);
    }
}

static void derive_fault_condition(const struct settings *settings, const char *key,
                                   struct fault_conf *fault)
{
    static const char *const subjects[] = {
        [FAULT_QPS] = "qps", [FAULT_SENDERS] = "senders", [FAULT_MTU] = "mtu"
    };
    struct key threshold = { .size = sizeof(uint32_t), .max = UINT32_MAX };
    struct error ignored;
    char name[16];
    int used = 0;

    if (!fault->when[0] || strcasecmp(fault->when, "always") == 0)
        return;
    if (sscanf(fault->when, " %15[A-Za-z] >=%n", name, &used) == 1 && used)
        for (enum fault_condition subject = FAULT_QPS; subject <= FAULT_MTU; subject++)
            if (key_same_word(name, subjects[subject]))
                fault->condition = subject;
    threshold.type = fault->condition == FAULT_MTU ? KEY_SIZE : KEY_COUNT;
    if (!fault->condition || key_parse(&threshold, fault->when + used, &fault->threshold, &ignored))
        refuse_key(settings, key,
                   "%s is \"%s\"; it must be qps, senders or mtu, then >= and a whole number, such "
                   "as \"qps >= 48\"",
                   key, fault->when);
}

/* The NIC's bit among its host's. */
static uint32_t find_nic(const struct settings *settings, const struct testbed *testbed,
                         const char *key, const char *name)
{
    struct suggestion nearest = { .wanted = name };

    FOR_EACH_NIC (host, nic, testbed) {
        if (strcmp(nic->name, name) == 0)
            return 1U << (nic - host->nics);
        suggestion_offer(&nearest, nic->name);
    }
    refuse_key(settings, key, "no NIC is named %s; %s", name,
               SUGGESTION_OR(&nearest, "use a name that nics gives"));
    return 0;
}

static void derive_fault(const struct settings *settings, const char *prefix,
                         const struct config *config, struct fault_conf *fault)
{
    fault->params = config->model.params;
    derive_fault_params(settings, prefix, fault);
    check_controller(settings, textf("%svalue", prefix), &fault->params.rp);
    derive_fault_condition(settings, textf("%swhen", prefix), fault);
    if (*fault->device)
        find_nic(settings, &config->testbed, textf("%sdevice", prefix), fault->device);
}

/* A --set of a parameter holds for every device, and so overrides the files' exceptions to it. */
static void derive_exceptions(const struct settings *settings, struct config *config)
{
    struct model_conf *model = &config->model;
    size_t count = model->exception_count;

    model->exception_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct fault_conf *exception = &model->exceptions[i];
        const struct setting *common = settings_find(settings, textf("model.%s", exception->key));

        derive_fault(entry_at(settings, "model.exceptions", i), "", config, exception);
        if (!common || !common->origin.label || common->origin.line ||
            !origin_of(settings, "model.exceptions").line)
            model->exceptions[model->exception_count++] = *exception;
    }
}

static bool moves_marking(const struct fault_conf *fault)
{
    const struct parameter *row = parameter_find(fault->key);

    return !*fault->device && (row == &parameters[CP_KMIN] || row == &parameters[CP_KMAX]);
}

/* Whether `moves` leave kmin above kmax in the smallest trial that meets both conditions. */
static bool marking_crosses(const struct model_conf *model, const GPtrArray *moves,
                            const struct fault_conf *one, const struct fault_conf *other)
{
    struct cp_params cp = model->params.cp;
    uint32_t trial[FAULT_MTU + 1] = { 0 };

    trial[one->condition] = one->threshold;
    trial[other->condition] = MAX(trial[other->condition], other->threshold);
    for (size_t i = 0; i < moves->len; i++) {
        const struct fault_conf *move = moves->pdata[i];

        if (move->threshold > trial[move->condition])
            continue;
        if (parameter_find(move->key) == &parameters[CP_KMIN])
            cp.kmin_bytes = move->params.cp.kmin_bytes;
        else
            cp.kmax_bytes = move->params.cp.kmax_bytes;
    }
    return cp.kmin_bytes > cp.kmax_bytes;
}

/*
 * The exceptions and the fault are judged together. Values that cross only each other must still
 * load, since stored runs may have them: plan_compile() refuses those.
 */
static void derive_marking(const struct settings *settings, struct config *config)
{
    struct model_conf *model = &config->model;
    g_autoptr(GPtrArray) moves = g_ptr_array_new();
    bool crosses = false;

    for (size_t i = 0; i <= model->exception_count; i++) {
        struct fault_conf *fault =
            i < model->exception_count ? &model->exceptions[i] : &model->fault;

        if (moves_marking(fault))
            g_ptr_array_add(moves, fault);
    }
    for (size_t i = 0; !crosses && i < moves->len; i++)
        for (size_t j = 0; !crosses && j <= i; j++)
            crosses = marking_crosses(model, moves, moves->pdata[i], moves->pdata[j]);
    config->testbed.marking_crosses = crosses;
    for (size_t i = 0; crosses && i < moves->len; i++) {
        const struct fault_conf *move = moves->pdata[i];
        const char *key = move == &model->fault ? "model.fault.value" : "model.exceptions";

        if (move->params.cp.kmin_bytes > move->params.cp.kmax_bytes)
            refuse_key(settings, key, "%s must leave %s below %s; change one of them", key,
                       parameter_key(CP_KMIN), parameter_key(CP_KMAX));
    }
}

static void derive_tap(const struct settings *settings, const struct testbed *testbed,
                       struct tap_conf *tap)
{
    for (size_t i = 0; i < tap->nic_count; i++)
        tap->nic_mask |= find_nic(settings, testbed, "model.tap.nics", tap->nics[i]);
    if (tap->nic_count && !*tap->folder)
        refuse_key(settings, "model.tap.nics", "the captures need a place; add model.tap.folder");
}

static void derive_outage(const struct settings *settings, const struct host_conf *tester,
                          struct outage_conf *outage)
{
    if (outage->until_ns <= outage->from_ns)
        refuse_key(settings, "model.outage.until",
                   "the outage would never happen; put its until after its from");
    for (size_t i = 0; i < outage->port_count; i++) {
        struct suggestion nearest = { .wanted = outage->ports[i] };
        size_t port = 0, count = tester ? tester->port_count : 0;

        while (port < count && strcmp(tester->ports[port].name, nearest.wanted) != 0)
            suggestion_offer(&nearest, tester->ports[port++].name);
        if (port == count)
            refuse_key(settings, "model.outage.ports", "no port is named %s; %s", nearest.wanted,
                       SUGGESTION_OR(&nearest, "use a name that ports gives"));
        outage->port_mask |= 1U << port;
    }
}

void check_devices(const struct settings *settings, struct config *config)
{
    struct declared *declared = &config->testbed.declared;
    struct model_conf *model = &config->model;
    g_autofree char *controller = g_strconcat("model.", parameter_key(RP_CONTROLLER), NULL);

    EACH_SETTING (value, settings) {
        if (value->origin.label && value->section->use == SECTION_DECLARED)
            declared->stated |= UINT64_C(1) << (value->key - device_keys);
        if (value->origin.label && !section_suits(value->section, &config->testbed))
            refuse_at(value->origin, "%s%s needs a testbed of kind %s, which %s is not; remove it",
                      SETTING_PATH(value), value->section->use == SECTION_MODEL ? "model" : "lab",
                      config->testbed.name);
    }
    check_marking(settings, "model.", &model->params.cp);
    check_controller(settings, controller, &model->params.rp);
    if (!declared->params.cp.xoff_bytes) /* "auto" names no figure */
        declared->stated &= ~(UINT64_C(1) << CP_XOFF);
    if (declared->stated >> CP_KMIN & declared->stated >> CP_KMAX & 1)
        check_marking(settings, "declared.", &declared->params.cp);
    check_rising(settings, "lab.red_min", config->lab.red_min_bytes, "lab.red_max",
                 config->lab.red_max_bytes);
    derive_fault(settings, "model.fault.", config, &model->fault);
    derive_exceptions(settings, config);
    derive_marking(settings, config);
    derive_tap(settings, &config->testbed, &model->tap);
    derive_outage(settings, testbed_tester(&config->testbed), &model->outage);
}
