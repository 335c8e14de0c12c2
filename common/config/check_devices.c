#include <string.h>

#include "common/config/check.h"
#include "common/config/nearest.h"
#include "common/config/parameters.h"

static void derive_declared(const struct draft *draft, struct declared *declared)
{
    for (size_t i = 0; i < draft->count; i++)
        if (draft->values[i].section->use == SECTION_DECLARED && draft->values[i].origin.label)
            declared->stated |= UINT64_C(1) << (draft->values[i].key - device_keys);
}

static int secrets_suit_kind(const struct draft *draft, struct config *config, struct error *err)
{
    for (size_t i = 0; i < draft->count; i++) {
        const struct draft_value *value = &draft->values[i];
        char path[KEY_PATH_MAX];

        if (value->origin.label && !section_suits(value->section, &config->testbed))
            return origin_error(
                value->origin, err, "%s needs a testbed of kind %s, which %s is not; remove it",
                draft_path(value, path), value->section->use == SECTION_MODEL ? "model" : "lab",
                config->testbed.name);
    }
    return 0;
}

static int thresholds_rise(const struct draft *draft, const char *low, uint64_t low_bytes,
                           const char *high, uint64_t high_bytes, struct error *err)
{
    char low_text[UNITS_TEXT_MAX], high_text[UNITS_TEXT_MAX];

    if (low_bytes < high_bytes)
        return 0;
    return draft_error(draft, check_blame(draft, low, high), err,
                       "%s (%s) must be below %s (%s); change one of them", low,
                       units_format(UNITS_SIZE, low_bytes, low_text), high,
                       units_format(UNITS_SIZE, high_bytes, high_text));
}

static int marking_curves_rise(const struct draft *draft, struct config *config, struct error *err)
{
    const struct cp_params *model = &config->model.params.cp;
    const struct cp_params *declared = &config->testbed.declared.params.cp;
    int rc = thresholds_rise(draft, "model.cp.kmin", model->kmin_bytes, "model.cp.kmax",
                             model->kmax_bytes, err);

    /* A real switch may mark in one step, at kmin = kmax. */
    if (!rc && draft_states(draft, "declared.cp.kmin") && draft_states(draft, "declared.cp.kmax") &&
        declared->kmin_bytes != declared->kmax_bytes)
        rc = thresholds_rise(draft, "declared.cp.kmin", declared->kmin_bytes, "declared.cp.kmax",
                             declared->kmax_bytes, err);
    if (!rc)
        rc = thresholds_rise(draft, "lab.red_min", config->lab.red_min_bytes, "lab.red_max",
                             config->lab.red_max_bytes, err);
    return rc;
}

static int derive_fault_params(const struct draft *draft, struct config *config, struct error *err)
{
    struct fault_conf *fault = &config->model.fault;
    const struct parameter *row = parameter_find(fault->key);
    const struct key *key = row ? &row->key : NULL;
    struct nearest nearest = { .wanted = fault->key };
    char advice[CONFIG_TEXT_MAX];

    fault->params = config->model.params;
    if (!fault->key[0]) {
        /* An empty key that is stated switches off the fault of a base. */
        if (draft_states(draft, "model.fault.key") ||
            !(fault->value[0] || fault->when[0] || fault->device[0]))
            return 0;
        return draft_error(draft, check_blame(draft, "model.fault.value", "model.fault.when"), err,
                           "the fault has no parameter to change; add model.fault.key");
    }
    if (!key) {
        for (key = device_keys; key->name; key++)
            nearest_offer(&nearest, key->name);
        return draft_error(draft, "model.fault.key", err, "model.fault.key is \"%s\"; %s",
                           fault->key,
                           nearest_advice(&nearest, "name one such as np.cnp_interval", advice));
    }
    if (!fault->value[0])
        return draft_error(draft, "model.fault.key", err,
                           "the fault has no value for %s; add model.fault.value", key->name);
    if (key_parse(key, fault->value, (char *)&fault->params + key->offset, err))
        return draft_error(draft, "model.fault.value", err,
                           "model.fault.value is \"%s\"; for %s, %s", fault->value, key->name,
                           err->text);
    if (fault->params.cp.kmin_bytes >= fault->params.cp.kmax_bytes)
        return draft_error(draft, "model.fault.value", err,
                           "the fault must leave cp.kmin below cp.kmax; change its value");
    return 0;
}

static int derive_fault_condition(const struct draft *draft, struct config *config,
                                  struct error *err)
{
    const struct key subject = { .type = KEY_CHOICE,
                                 .size = sizeof(int),
                                 CHOICES("qps", "senders", "mtu") };
    struct fault_conf *fault = &config->model.fault;
    struct key threshold = { .type = KEY_COUNT, .size = sizeof(uint32_t), .max = UINT32_MAX };
    char name[16];
    int index, used = 0;

    if (!fault->when[0] || strcasecmp(fault->when, "always") == 0)
        return 0;
    if (sscanf(fault->when, " %15[A-Za-z] >=%n", name, &used) == 1 && used &&
        !key_parse(&subject, name, &index, err)) {
        fault->condition = (enum fault_condition)(FAULT_QPS + index);
        if (fault->condition == FAULT_MTU)
            threshold.type = KEY_SIZE;
        if (!key_parse(&threshold, fault->when + used, &fault->threshold, err))
            return 0;
    }
    return draft_error(draft, "model.fault.when", err,
                       "model.fault.when is \"%s\"; it must be qps, senders or mtu, then >= and a "
                       "whole number, such as \"qps >= 48\"",
                       fault->when);
}

static int fault_device_exists(const struct draft *draft, struct config *config, struct error *err)
{
    struct nearest nearest = { .wanted = config->model.fault.device };
    char advice[CONFIG_TEXT_MAX];

    if (!*nearest.wanted)
        return 0;
    for (size_t h = 0; h < config->testbed.host_count; h++) {
        const struct host_conf *host = &config->testbed.hosts[h];

        for (size_t i = 0; i < host->nic_count; i++) {
            if (strcmp(host->nics[i].name, nearest.wanted) == 0)
                return 0;
            nearest_offer(&nearest, host->nics[i].name);
        }
    }
    return draft_error(draft, "model.fault.device", err, "no NIC is named %s; %s", nearest.wanted,
                       nearest_advice(&nearest, "use a name that nics gives", advice));
}

static int derive_outage(const struct draft *draft, struct config *config, struct error *err)
{
    struct outage_conf *outage = &config->model.outage;
    const struct host_conf *host = testbed_tester(&config->testbed);
    char advice[CONFIG_TEXT_MAX];

    if (outage->until_ns <= outage->from_ns)
        return draft_error(draft, "model.outage.until", err,
                           "the outage would never happen; put its until after its from");
    outage->port_mask = 0;
    for (size_t i = 0; i < outage->port_count; i++) {
        struct nearest nearest = { .wanted = outage->ports[i] };
        size_t port = 0, count = host ? host->port_count : 0;

        while (port < count && strcmp(host->ports[port].name, nearest.wanted) != 0)
            nearest_offer(&nearest, host->ports[port++].name);
        if (port == count)
            return draft_error(draft, "model.outage.ports", err, "no port is named %s; %s",
                               nearest.wanted,
                               nearest_advice(&nearest, "use a name that ports gives", advice));
        outage->port_mask |= 1U << port;
    }
    return 0;
}

int check_devices(const struct draft *draft, struct config *config, struct error *err)
{
    static int (*const rules[])(const struct draft *, struct config *, struct error *) = {
        secrets_suit_kind,      marking_curves_rise, derive_fault_params,
        derive_fault_condition, fault_device_exists, derive_outage,
    };
    int rc = 0;

    derive_declared(draft, &config->testbed.declared);
    for (size_t i = 0; !rc && i < ARRAY_SIZE(rules); i++)
        rc = rules[i](draft, config, err);
    return rc;
}
