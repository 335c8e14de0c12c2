#include "analyzer/verdict/remedy.h"

#include <glib.h>

#include "analyzer/verdict/findings.h"
#include "analyzer/verdict/proof.h"

#define ALPHA_ONE 1024.0

static const char no_setting[] = "No setting is known to govern this. Compare firmware versions "
                                 "with `anytest compare`, and take this run to the vendor.";

const char *remedy_next_step(const struct parameter *parameter)
{
    const char *setting = parameter->setting ? parameter->setting : parameter->nic_file;

    if (parameter->remedy)
        return parameter->remedy;
    if (!setting)
        return no_setting;
    return textf("Read %s back from the %s. If it is as intended, correct the testbed's declared "
                 "value; if it reads as declared, take this run to the vendor.",
                 setting,
                 parameter->role == ROLE_CP
                     ? "switch, for this class and egress port"
                     : "NIC (the ConnectX name; see mlxconfig or its sysfs ecn folder)");
}

/* The files of the mlx5 driver, and mlxconfig's names for them. */
static const char *nic_setting(const struct parameter *row, const char *file, double number)
{
    g_autofree char *name = g_ascii_strup(file, -1);

    return textf("%.0f in /sys/class/net/IFACE/ecn/roce_%s/%s (mlxconfig: %s_P1)", number,
                 role_name(row->role), file, name);
}

/* NULL if no file is known. */
static const char *nic_settings(const struct parameter *row, double value)
{
    if (row->nic_file)
        return nic_setting(row, row->nic_file, value / row->nic_step);
    if (row == &parameters[RP_CLAMP_TARGET])
        return nic_setting(row, "clamp_tgt_rate", value);
    /* A cut keeps 1 - 1024 / 2^gd of the rate, but no less than the least factor. */
    if (row == &parameters[RP_FIRST_CUT])
        return textf("%s, and %s", nic_setting(row, "rpg_min_dec_fac", 100 * value),
                     nic_setting(row, "rpg_gd", value < 0.5 ? 10 : 11));
    /* Every dce_tcp_rtt microseconds, alpha keeps dce_tcp_g / 1024 of itself. */
    if (row == &parameters[RP_ALPHA_HALF_LIFE]) {
        double period_us = ceil(value / 200e3);

        return textf("%s, and %s",
                     nic_setting(row, "dce_tcp_g", ALPHA_ONE * exp2(-1e3 * period_us / value)),
                     nic_setting(row, "dce_tcp_rtt", period_us));
    }
    return NULL;
}

static const char *how_to_set(const struct parameter *row, struct value value,
                              const struct measurement *m, double tolerance)
{
    const char *files = nic_settings(row, value.number), *spelt = parameter_spelt(row, value);

    if (m->configured.kind && reference_side(m, m->configured, tolerance))
        return textf("The NIC is configured for %s and does not keep to that, so take this run to "
                     "its vendor.%s",
                     setting_text(m->key, m->configured, m->unit),
                     row->setting ? textf(" First see whether %s governs it.", row->setting) : "");
    if (files)
        return textf("On a ConnectX NIC, write %s.", files);
    if (row->remedy)
        return row->remedy;
    if (!row->setting)
        return no_setting;
    return row->role == ROLE_CP
               ? textf("On the switch, for this class and port, set %s to %s.", row->setting, spelt)
               : textf("On a ConnectX NIC, %s governs this (see mlxconfig).", row->setting);
}

struct remedy *remedy_of(const struct result *result, const struct finding *finding)
{
    const struct departure *departure = departure_of(result, finding);
    struct remedy remedy = { .parameter = parameter_find(finding->key) };

    /* A harm such as pausing before marking has no reference, and so no value but the twin's. */
    const struct measurement *m = departure ? departure->narrowest : &(struct measurement){ 0 };

    if (!remedy.parameter)
        return NULL;
    remedy.value = m->reference;
    if (departure && remedy.parameter == &parameters[RP_ACK_TIMEOUT] && !m->declared.number)
        remedy.value = parameter_default(remedy.parameter);
    for (const struct symptom *s = symptoms; !remedy.cure && s < symptoms + SYMPTOM_COUNT; s++)
        if ((remedy.cure = proof_cure(result, finding, s))) {
            remedy.check = proof_check(result, s);
            remedy.value = proof_change(remedy.cure, finding)->value;
        }
    if (!departure && !remedy.cure)
        return NULL;
    remedy.how = how_to_set(remedy.parameter, remedy.value, m, result->trials->tolerance);
    return arena_copy(&remedy, sizeof(remedy));
}

const char *remedy_proof(const struct remedy *remedy)
{
    const struct twin_check *check = remedy->check;
    const char *unit = check->symptom->unit;
    const char *runs = remedy->cure->relapsed
                           ? textf("%u of %u", 2 * check->runs, 2 * check->runs + 1)
                           : textf("each of %u", check->runs);

    return textf("Under %s, %s was %s. A twin made of the measured values gives %s, and with %s it "
                 "gives %s, in %s runs without the symptom.",
                 check->load, check->symptom->figure_words, quantity(check->measured, unit),
                 quantity(check->predicted, unit), proof_changes_text(remedy->cure->changes),
                 quantity(remedy->cure->after, unit), runs);
}

const char *remedy_text(const struct remedy *remedy)
{
    return textf("Bring %s to %s. %s", remedy->parameter->key.name,
                 parameter_spelt(remedy->parameter, remedy->value), remedy->how);
}
