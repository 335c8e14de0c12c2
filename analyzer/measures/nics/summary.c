/* The NICs' summaries as result.json's "nics", and as warnings. */
#include <inttypes.h>

#include "analyzer/measures/nics/nics.h"

/* A cluster's NICs are mostly set alike, so one warning stands for all that it is true of. */
struct complaint {
    struct complaint *next;
    const char *clause;
    const struct nic_summary *first;
    size_t others;
};

static void complain(struct complaint **list, const struct nic_summary *nic, const char *clause)
{
    struct complaint *known = FIND(item, *list, text_is(item->clause, clause));

    if (known)
        known->others++;
    else
        APPEND(*list, (struct complaint){ NULL, clause, nic, 0 });
}

static void add_complaints(struct complaint **list, const struct nic_summary *nic)
{
    EACH (row, nic->parameters) {
        const char *key = row->parameter->key.name, *unit = parameter_unit(row->parameter);
        const char *configured = textf("is configured for %s = %s (%s)", key,
                                       quantity(row->configured, unit), row->setting);

        if (row->declared_differs)
            complain(list, nic,
                     textf("%s, but the testbed declares %s", configured,
                           setting_text(key, row->declared, unit)));
        if (row->departing_trials)
            complain(list, nic,
                     textf("%s, but the wire shows %s%s", configured,
                           measurement_text(row->measured),
                           row->departing_trials > 1 ? "" : ", in one trial"));
    }
    EACH (check, nic->checks)
        if (check->agreement == COUNTER_DISAGREES)
            complain(
                list, nic,
                textf("has a counter that disagrees with the wire: in trial %u %s rose by %" PRIu64
                      ", for %" PRIu64 " %s",
                      check->trial, check->name, check->counted, check->seen, check->what));
    EACH (remark, nic->remarks)
        complain(list, nic, remark->text);
}

static json_t *facts_json(const struct fact *facts)
{
    json_t *json = json_object();

    EACH (fact, facts)
        json_object_set_new(json, fact->name, fact_json(fact));
    return json;
}

static json_t *parameter_json(const struct configured_parameter *row)
{
    const struct measurement *m = row->measured;
    json_t *json = json_pack("{so ss ss so* so*}", "configured", number_json(row->configured),
                             "unit", parameter_unit(row->parameter), "setting", row->setting,
                             "declared", value_json(row->declared), "declared_differs",
                             row->declared.kind ? json_boolean(row->declared_differs) : NULL);

    if (m)
        json_object_update_new(json, json_pack("{si sb s{so* so* so* ss}}", "departing_trials",
                                               row->departing_trials, "measured_differs",
                                               row->departing_trials, "measured", "value",
                                               value_json(m->value), "low", finite_json(m->low),
                                               "high", finite_json(m->high), "unit", m->unit));
    return json;
}

static json_t *check_json(const struct counter_check *check)
{
    static const char *const words[] = { "cannot tell", "agrees", "disagrees" };

    return json_pack("{sI sI ss ss ss* si}", "counted", (json_int_t)check->counted, "wire",
                     (json_int_t)check->seen, "what", check->what, "outcome",
                     words[check->agreement], "detail", check->detail, "trial", check->trial);
}

static json_t *pause_json(const struct pause_time *pause)
{
    return json_pack("{ss ss so* sI sI so*}", "device", pause->interface, "direction",
                     pause->received ? "rx" : "tx", "priority",
                     pause->priority < 0 ? NULL : json_integer(pause->priority), "frames",
                     (json_int_t)pause->frames, "ns", (json_int_t)pause->ns, "at_most",
                     pause->at_most ? json_true() : NULL);
}

static json_t *nic_json(const struct nic_summary *nic)
{
    const struct interface_state *interface = &nic->interface;
    json_t *configured = json_object(), *checks = json_object();

    EACH (row, nic->parameters)
        json_object_set_new(configured, row->parameter->key.name, parameter_json(row));
    EACH (check, nic->checks)
        json_object_set_new(checks, check->name, check_json(check));
    return json_pack(
        "{ss ss ss ss so so* ss* ss* so so so so so}", "host", nic->host, "name", nic->name, "kind",
        nic->is_port ? "port" : "nic", "device", nic->device, "versions", facts_json(nic->versions),
        "settings", interface->settings ? facts_json(interface->settings) : NULL, "settings_from",
        interface->settings_from, "settings_unread", interface->settings_unread, "parameters",
        configured, "counters", facts_json(nic->counters), "checks", checks, "paused",
        ARRAY_OF(pause, nic->paused, pause_json(pause)), "remarks", facts_json(nic->remarks));
}

void nics_report(struct result *result)
{
    struct complaint *complaints = NULL;

    if (result->nics)
        result_section(result, "nics", ARRAY_OF(nic, result->nics, nic_json(nic)));
    EACH (nic, result->nics)
        add_complaints(&complaints, nic);
    EACH (complaint, complaints)
        result_warning(result,
                       textf("%s %s%s %s.", complaint->first->host, complaint->first->name,
                             complaint->others ? textf(", like %zu more,", complaint->others) : "",
                             complaint->clause));
}
