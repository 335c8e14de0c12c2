/* The state in which a fingerprint or a diagnosis leaves each parameter, device by device. */
#include "analyzer/core/lossless.h"
#include "analyzer/measures/host/patterns.h"
#include "analyzer/verdict/coverage.h"
#include "analyzer/verdict/search_run.h"
#include "analyzer/verdict/symptoms.h"

/* A check without which the parameters of CNPs cannot act. */
static const struct premise {
    enum parameter_id check;
    const char *reason;
} premises[] = {
    { NP_SENDS_CNP, "the receiver sends no CNP" },
    { RP_HEEDS_CNP, "the sender does not slow down on CNPs" },
    { RP_DCQCN, "the sender does not behave like DCQCN" },
};

/* What one device's trials showed of one key. Each may be NULL. */
struct key_evidence {
    const struct measurement *settled;   /* it excludes a departure, or has no reference */
    const struct measurement *departing; /* and no repetition has cleared it */
    const struct measurement *unsettled, *inapplicable;
    bool settled_when_small; /* in the smallest set-up of a diagnosis */
};

static bool is_at_fault(const struct result *result, const char *key, const char *device)
{
    EACH (finding, result->findings)
        if (text_is(finding->key, key) &&
            (text_is(finding->device, device) ||
             (finding->diagnosed &&
              FIND(name, finding->diagnosed->devices, text_is(name->text, device)))))
            return true;
    return false;
}

static bool tests_device(const struct trial_result *trial, enum role role, const char *device)
{
    return trial->role == role && !trial->tags.host.set && text_is(trial->device, device);
}

/* A fault may show only at scale, so the smallest set-up of a diagnosis clears nothing. */
static void weigh(struct key_evidence *seen, const struct trial_tags *tags,
                  const struct measurement *m)
{
    bool repeats = text_is(tags->probe, m->key) && !tags->varies;
    bool settled = m->basis ? m->within : m->value.kind != VALUE_NONE;

    if (m->side) {
        seen->departing = m;
    } else if (tags->size == SIZE_SMALLEST && !m->at_highest_load) {
        seen->settled_when_small |= settled;
    } else if (tags->probe && !repeats) {
        return;
    } else if (m->inapplicable) {
        seen->inapplicable = m;
    } else if (settled) {
        seen->settled = seen->settled && seen->settled->within ? seen->settled : m;
        seen->departing = repeats ? NULL : seen->departing;
    } else if (!seen->unsettled || !measurement_is_narrower(seen->unsettled, m)) {
        seen->unsettled = m;
    }
}

static const char *why_idle(const struct result *result, const struct parameter *parameter,
                            const char *device)
{
    for (const struct premise *p = premises; p < premises + ARRAY_SIZE(premises); p++)
        if (parameter->of_cnps && parameters[p->check].role == parameter->role &&
            is_at_fault(result, parameter_key(p->check), device))
            return p->reason;
    if (parameter == &parameters[RP_HEEDS_PAUSE] && result_is_lossy(result))
        return LOSSY_NO_PAUSE;
    return NULL;
}

static const char *why_open(const struct result *result, enum role role, struct key_evidence seen)
{
    const struct measurement *m = seen.unsettled;
    const struct skipped_trial *skipped = FIND(trial, result->run->skipped, trial->role == role);

    if (seen.departing)
        return textf("one trial showed %s, which departs, and no other settled that",
                     measurement_text(seen.departing));
    if (m && m->value.kind)
        return textf("its interval, %s, reaches past the tolerance", measurement_range(m));
    if (m)
        return text_join(seen.settled_when_small ? "it showed only in the smallest set-up" : NULL,
                         "; at scale, ", m->reason);
    return skipped ? textf("a trial was skipped, since %s", skipped->cause)
                   : "no trial that could show it was reached";
}

static struct covered cover(const struct result *result, const struct parameter *parameter,
                            const char *device)
{
    struct covered covered = { .key = parameter->key.name, .device = device };
    struct key_evidence seen = { 0 };
    const struct measurement *m;

    EACH (trial, result->trials)
        if (tests_device(trial, parameter->role, device) &&
            (m = measurement_find(trial->measurements, covered.key)))
            weigh(&seen, &trial->tags, m);
    if (is_at_fault(result, covered.key, device)) {
        covered.state = COVERAGE_AT_FAULT;
    } else if ((covered.reason = why_idle(result, parameter, device))) {
        covered.state = COVERAGE_DOES_NOT_APPLY;
    } else if (seen.settled && !seen.departing) {
        covered.state = seen.settled->within ? COVERAGE_IN_ORDER : COVERAGE_NOT_JUDGED;
    } else if (seen.inapplicable && !seen.departing &&
               !(seen.unsettled && seen.unsettled->value.kind)) {
        covered.state = COVERAGE_DOES_NOT_APPLY;
        covered.reason = seen.inapplicable->reason;
    } else {
        covered.state = COVERAGE_OPEN;
        covered.reason = why_open(result, parameter->role, seen);
        covered.needs_answer = parameter_declared(parameter, &result->declared).kind ||
                               seen.departing || symptoms_may_follow_from(result, parameter);
    }
    return covered;
}

/* Notes the largest sizes in the row. Returns whether anything was learnt of the device. */
static bool note_sizes(const struct result *result, struct coverage_row *row, const char *device)
{
    struct trial_size *most = &row->largest;
    bool learnt = false;

    EACH (trial, result->trials) {
        if (!tests_device(trial, row->role, device) ||
            !(trial->shows ||
              FIND(m, trial->measurements, m->value.kind && parameter_find(m->key))))
            continue;
        learnt = true;
        most->qps = (uint32_t)max_u64(most->qps, trial->size.qps);
        most->senders = (uint32_t)max_u64(most->senders, trial->size.senders);
        most->mtu_bytes = (uint32_t)max_u64(most->mtu_bytes, trial->size.mtu_bytes);
    }
    return learnt;
}

/* Those that the command was to test: a diagnosis's are all that --device leaves. */
static struct text_list *devices_of(const struct result *result, enum role role)
{
    const struct run_facts *run = result->run;
    bool all = run->command == COMMAND_DIAGNOSE && run->tested[role] && !run->narrowed[role];
    struct text_list *devices = NULL;

    EACH (name, result->devices[role])
        if (!FIND(known, devices, text_is(known->text, name->text)) &&
            (all || FIND(trial, result->trials, tests_device(trial, role, name->text))))
            text_list_add(&devices, name->text);
    return devices;
}

static const char *why_untested(const struct result *result, const struct coverage_row *row,
                                size_t devices)
{
    if (!result->run->tested[row->role])
        return "it was left out, or the testbed cannot test it";
    if (!row->devices)
        return "none of its parameters could be measured";
    if (row->devices < devices)
        return "on some of the devices no parameter could be measured";
    EACH (covered, row->keys)
        if (covered->state == COVERAGE_OPEN &&
            FIND(m, result->measurements, m->withheld_by && text_is(m->key, covered->key)))
            return "a broken invariant withheld some of its parameters";
    return result->run->narrowed[row->role] ? "--device left out all but one of them" : NULL;
}

static void cover_role(struct result *result, enum role role)
{
    const struct symptom *named = result->run->symptom;
    struct coverage_row *row = coverage_row(&result->coverage, role);
    struct text_list *devices = devices_of(result, role);

    row->searched = true;
    row->devices = COUNT(device, devices, note_sizes(result, row, device->text));
    EACH_PARAMETER (parameter) {
        if (parameter->role != role || (named && !parameter_causes(parameter, named)))
            continue;
        if (!devices)
            coverage_note(row, (struct covered){ .key = parameter->key.name,
                                                 .state = COVERAGE_OPEN,
                                                 .reason = "its role went untested" });
        EACH (device, devices)
            coverage_note(row, cover(result, parameter, device->text));
    }
    if ((row->untested = why_untested(result, row, LENGTH(devices))))
        result_undecided(result,
                         textf("the %s went untested (%s)", role_rows[role].noun, row->untested));
}

void cover_devices(struct result *result)
{
    for (enum role role = 0; role < DEVICE_ROLES; role++)
        if (result->run->command == COMMAND_DIAGNOSE || result->run->tested[role])
            cover_role(result, role);
}

static bool is_found(const struct result *result, const char *key)
{
    return FIND(finding, result->findings, text_is(finding->key, key));
}

static struct covered cover_pattern(const struct result *result, const char *key)
{
    const char *reason = NULL;
    bool clear = false;

    if (text_is(key, "host.contention") && is_found(result, "host.slow_completion"))
        reason = "workers that mostly wait for completions seldom meet in the post call";
    EACH (trial, result->trials) {
        const struct measurement *m = measurement_find(trial->measurements, key);

        clear |= m && m->value.kind && m->value.number == 0;
        reason = !reason && m && trial->tags.host.set ? m->reason : reason;
    }
    return (struct covered){ .key = key,
                             .state = is_found(result, key) ? COVERAGE_AT_FAULT
                                      : clear && !reason    ? COVERAGE_IN_ORDER
                                                            : COVERAGE_OPEN,
                             .reason = reason ? reason : "no trial could show it" };
}

void cover_hosts(struct result *result)
{
    const struct trial_result *last = NULL;
    const char *key;

    EACH (trial, result->trials) {
        if (!trial->tags.host.set)
            continue;

        struct coverage_row *row = coverage_row(&result->host_coverage, ROLE_HOST);

        row->searched = true;
        row->devices += !last || last->tags.host.value != trial->tags.host.value;
        row->largest = last ? row->largest : trial->size;
        last = trial;
    }
    for (size_t i = 0; last && (key = patterns_key(i)); i++)
        coverage_note(result->host_coverage, cover_pattern(result, key));
}
