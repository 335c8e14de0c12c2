/* What a NIC's settings mean for the device parameters, and whether they changed. */
#include <inttypes.h>

#include "analyzer/core/reference.h"
#include "analyzer/measures/nics/nics.h"
#include "analyzer/source/channel.h"

/* The share by which a declared figure may differ and still be the configured one, rounded. */
#define SLACK_EXACT 0.01
#define SLACK_DERIVED 0.05
#define ALPHA_ONE 1024.0

/* NAN where it is absent. */
static double setting(struct fact *settings, const char *name)
{
    const struct fact *fact = fact_find(settings, name);

    return fact && !fact->text ? (double)fact->number : NAN;
}

/* A cut keeps 1 - alpha / 2^gd, down to a floor; unless the first CNP sets a rate of its own. */
static double first_cut(struct fact *settings)
{
    double kept = 1 - setting(settings, "initial_alpha_value") / exp2(setting(settings, "rpg_gd"));
    double least = setting(settings, "rpg_min_dec_fac") / 100;

    if (isnan(kept + least) || setting(settings, "rate_to_set_on_first_cnp") > 0)
        return NAN;
    return fmax(kept, least);
}

/* Every dce_tcp_rtt, alpha keeps dce_tcp_g / 1024 of itself. */
static double alpha_half_life_ns(struct fact *settings)
{
    return round(1e3 * setting(settings, "dce_tcp_rtt") /
                 -log2(setting(settings, "dce_tcp_g") / ALPHA_ONE));
}

/* Keeps a measurement that departs rather than one that does not, and then the narrower. */
static void take_measurement(struct configured_parameter *row, const struct measurement *measured,
                             bool departs)
{
    bool departed = row->departing_trials;

    if (departs == departed ? measurement_is_narrower(measured, row->measured) : departs)
        row->measured = measured;
    row->departing_trials += departs;
}

static void add_parameter(struct nic_summary *nic, const struct snapshot *snapshot,
                          struct result *result, const struct parameter *parameter,
                          const char *files, double value)
{
    /* A setting of 0 means "off" or "the firmware's choice", and so configures no figure. */
    if (!isfinite(value) || value <= 0 ||
        !(snapshot->nic->roles & (parameter->role == ROLE_NP ? NIC_RECEIVER : NIC_SENDER)))
        return;

    struct configured_parameter *row = FIND(item, nic->parameters, item->parameter == parameter);
    struct measurement *measured =
        measurement_find(result->current->measurements, parameter->key.name);
    struct value declared = parameter_declared(parameter, &result->declared);
    bool exact = parameter->nic_file && parameter != &parameters[RP_BYTE_RESET];
    double slack = value * (exact ? SLACK_EXACT : SLACK_DERIVED);

    if (!row)
        row = APPEND(nic->parameters,
                     (struct configured_parameter){ .parameter = parameter,
                                                    .setting = files,
                                                    .configured = value,
                                                    .declared = declared,
                                                    .declared_differs =
                                                        declared.kind &&
                                                        fabs(declared.number - value) > slack });
    if (!measured || snapshot->channel == SIZE_MAX ||
        !text_is(measured->device, channel_name(result->trial, snapshot->channel)))
        return;
    measured->configured = value_of(value);
    if (*measurement_text(measured) && value == row->configured)
        take_measurement(
            row, measured,
            reference_side(measured, measured->configured, result->current->tolerance));
}

/* The first on each subject counts. */
static void remark(struct nic_summary *nic, const char *subject, const char *clause)
{
    if (!fact_find(nic->remarks, subject))
        APPEND(nic->remarks, (struct fact){ .name = subject, .text = clause });
}

static const char *fact_text(const struct fact *fact)
{
    return fact->text ? fact->text : textf("%" PRId64, fact->number);
}

static void remark_on_changes(struct nic_summary *nic, struct fact *first, struct fact *later,
                              const char *where)
{
    EACH (fact, first) {
        const struct fact *other = fact_find(later, fact->name);

        if (other && (!text_is(fact->text, other->text) || fact->number != other->number))
            remark(nic, fact->name,
                   textf("has %s %s, but %s %s", fact->name, fact_text(fact), fact_text(other),
                         where));
    }
}

static void compare_state(struct nic_summary *nic, const struct device_state *state,
                          const char *when)
{
    remark_on_changes(nic, nic->versions, state->versions, when);
    EACH (member, state->interfaces)
        remark_on_changes(
            nic, nic->interface.settings, member->settings,
            member == state->interfaces ? when : textf("on the bond's member %s", member->name));
}

/* Which priority our traffic gets depends on the NIC's DSCP map, so only "none" is surely off. */
static bool is_off(struct fact *settings, const char *priorities)
{
    return FIND(fact, settings, text_is(fact->name, priorities) && text_is(fact->text, "none"));
}

void nic_add_settings(struct nic_summary *nic, const struct snapshot *snapshot,
                      struct result *result)
{
    struct fact *settings =
        snapshot->before.interfaces ? snapshot->before.interfaces->settings : NULL;

    compare_state(nic, &snapshot->before, textf("before trial %u", result->trial->index));
    compare_state(nic, &snapshot->after, textf("after trial %u", result->trial->index));
    if (!snapshot->nic)
        return;
    if (snapshot->nic->roles & NIC_RECEIVER && is_off(settings, "np_priorities"))
        remark(nic, "np_off", "has CNP generation switched off on every priority");
    if (snapshot->nic->roles & NIC_SENDER && is_off(settings, "rp_priorities"))
        remark(nic, "rp_off", "has its reaction to CNPs switched off on every priority");
    EACH_PARAMETER (row)
        if (row->nic_file)
            add_parameter(nic, snapshot, result, row, row->nic_file,
                          setting(settings, row->nic_file) * row->nic_step);
    add_parameter(nic, snapshot, result, &parameters[RP_FIRST_CUT],
                  "initial_alpha_value, rpg_gd, rpg_min_dec_fac", first_cut(settings));
    add_parameter(nic, snapshot, result, &parameters[RP_ALPHA_HALF_LIFE], "dce_tcp_g, dce_tcp_rtt",
                  alpha_half_life_ns(settings));
}
