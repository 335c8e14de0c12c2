#include "primary/orchestrator/search/result.h"

#include <errno.h>
#include <glib.h>

#include "common/result/json.h"
#include "common/util/member.h"

static double *numbers_of(const json_t *object, const char *member, size_t *count)
{
    const json_t *array = json_object_get(object, member);
    double *numbers = g_new0(double, json_array_size(array) + 1);

    for (*count = 0; *count < json_array_size(array); ++*count)
        numbers[*count] = json_number_value(json_array_get(array, *count));

    double *kept = arena_copy(numbers, *count * sizeof(*numbers));

    g_free(numbers);
    return kept;
}

static struct observed_paths paths_from_json(const json_t *json)
{
    struct observed_paths paths;

    paths.sharing_ports = numbers_of(json, "sharing_ports", &paths.sender_count);
    paths.other_ports = numbers_of(json, "other_ports", &paths.other_count);
    return paths;
}

static double number(const json_t *object, const char *member)
{
    return member_number_or(object, member, NAN);
}

static struct observed_queue queue_from_json(const json_t *json)
{
    return (struct observed_queue){
        .drain_bps = number(json, "drain_bps"),
        .drain_error_bps = number(json, "drain_error_bps"),
        .frame_bytes = number(json, "frame_bytes"),
        .marks = number(json, "marks"),
        .peak_bytes = number(json, "peak_bytes"),
        .all_marked_bytes = number(json, "all_marked_bytes"),
        .knee_low_bytes = number(json, "knee_low_bytes"),
        .knee_high_bytes = number(json, "knee_high_bytes"),
        .marks_per_byte = number(json, "marks_per_byte"),
        .error_bytes = number(json, "error_bytes"),
        .noise_ns = number(json, "noise_ns"),
        .skew_ns = number(json, "skew_ns"),
        .sprayed = member_flag(json, "sprayed"),
        .overflowed = member_flag(json, "overflowed"),
    };
}

static struct observed_facts observed_from_json(const json_t *json)
{
    const json_t *facts = json_object_get(json, "observed");
    const json_t *measured = json_object_get(json, "measured");
    const json_t *floor = json_object_get(facts, "rate_floor");
    const json_t *fading = json_object_get(facts, "cut_fading");
    const json_t *recovery = json_object_get(facts, "recovery");
    const json_t *onset = json_object_get(facts, "delay_onset");
    const json_t *ets = json_object_get(facts, "ets"), *xoff = json_object_get(facts, "xoff");
    const json_t *trip = json_object_get(facts, "round_trip");
    const json_t *ceiling = json_object_get(facts, "ceiling");
    const json_t *drain = json_object_get(facts, "drain");

    return (struct observed_facts){
        .kinds = (ets ? OBSERVED_ETS : 0U) |
                 (json_object_get(facts, "nak_round_trip") ? OBSERVED_NAK_ROUND_TRIP : 0U) |
                 (json_object_get(facts, "resend_round_trip") ? OBSERVED_RESEND_ROUND_TRIP : 0U) |
                 (json_object_get(facts, "retries") ? OBSERVED_RETRIES : 0U),
        .round_trip_ns =
            number(trip ?: json_object_get(json_object_get(facts, "by_qp"), "delay"), "median_ns"),
        .noise_ns = number(trip, "noise_ns"),
        .largest_mtu_bytes = number(facts, "largest_mtu"),
        .alike_senders = number(facts, "alike_senders"),
        .drain = { number(drain, "pace_bps"), number(drain, "least_bps"),
                   member_flag(drain, "limited"), member_flag(drain, "discards") },
        .lane = { number(ceiling, "lane_sends"), number(ceiling, "lane_receives") },
        .port = { number(ceiling, "port_sends"), number(ceiling, "port_receives") },
        .cnp.count = number(json_object_get(measured, "np.cnp_count"), "value"),
        .cnp.gap_ns = number(json_object_get(measured, "np.cnp_gap"), "value"),
        .cnp.latency_ns = number(json_object_get(measured, "np.cnp_latency"), "value"),
        .rate_floor = { number(floor, "during_bps"), number(floor, "burst_bps") },
        .cuts = { number(fading, "cuts"), member_flag(fading, "faded"),
                  member_flag(facts, "every_cnp_cuts") },
        .recovery = { number(recovery, "first_step_ns"), number(recovery, "early_steps"),
                      number(recovery, "repeats"), member_flag(recovery, "timer_only") },
        .delay_onset = { number(onset, "low_ns"), number(onset, "high_ns") },
        .ets = { number(ets, "loaded_ns"), number(ets, "deviation_ns"), number(ets, "bias_ns") },
        .queue = queue_from_json(json_object_get(facts, "queue")),
        .paths = paths_from_json(json_object_get(facts, "paths")),
        .xoff = { number(xoff, "unpaused_bytes"), number(xoff, "paused_bytes") },
    };
}

/* A run and each of its trials have the same form. Each lacks the members of the other. */
static struct search_result *read_entry(const json_t *json)
{
    struct search_result *result = ARENA_NEW(
        struct search_result, .ran = json != NULL, .measurements = measurements_from_json(json),
        .observed = observed_from_json(json),
        .has_finding = json_array_size(json_object_get(json, "findings")) > 0,
        .index = (uint32_t)member_count(json, "index"),
        .packets = (double)member_count(json_object_get(json, "packets"), "roce"),
        .size = trial_size_from_json(json_object_get(json, "scale")),
        .role = role_of(member_text(json, "role"), ROLE_E2E),
        .tags = tags_from_json(json_object_get(json, "tags")),
        .repeat = member_flag(json, "repeat"));
    const char *key;
    json_t *item;
    size_t i;

    result->last = result;
    json_array_foreach (json_object_get(json, "invariants"), i, item)
        result->held |= member_flag(item, "held") ? invariant_named(member_text(item, "name")) : 0;
    json_array_foreach (json_object_get(json, "broken"), i, item)
        result->broken |= json_is_string(item) ? invariant_named(json_string_value(item)) : 0;
    json_object_foreach (json_object_get(json, "shows"), key, item)
        APPEND(result->shows, (struct shown_fault){ .key = textf("%s", key),
                                                    .device = value_from_json(item).choice });
    EACH (m, result->measurements) {
        result->needs_peers |= m->value.kind && parameter_find(m->key) && !m->declared.kind;
        m->declared = (struct value){ 0 };
        if (m->basis != BASIS_PEERS)
            m->reference = m->declared;
    }
    return result;
}

const struct search_result *search_result_from_json(const json_t *json)
{
    struct search_result *result = read_entry(json), **end = &result->trials;
    json_t *trial;
    size_t i;

    json_array_foreach (json_object_get(json, "trials"), i, trial) {
        result->last = *end = read_entry(trial);
        end = &(*end)->next;
    }
    return result;
}

double search_low(const struct search_result *result, enum parameter_id id)
{
    const struct measurement *m = search_entry(result, id);

    return m && isfinite(m->low) ? m->low : NAN;
}

double search_high(const struct search_result *result, enum parameter_id id)
{
    const struct measurement *m = search_entry(result, id);

    return m && isfinite(m->high) ? m->high : NAN;
}

double search_key_width(const struct search_result *result, const char *key)
{
    const struct measurement *m = measurement_known(result->measurements, key);

    return m && m->value.kind == VALUE_NUMBER ? (m->high - m->low) / m->value.number : NAN;
}

int baseline_read(const char *folder, const struct testbed *testbed, json_t **baseline,
                  struct error *err)
{
    g_autofree char *path = g_build_filename(folder, "result.json", NULL);
    json_error_t problem;
    json_t *result = arena_json(json_load_file(path, 0, &problem));
    json_t *tests = json_object_get(result, "tests");
    const char *its_testbed = member_text(json_object_get(result, "setup"), "testbed");
    struct config config;

    if (!result)
        return error_set(err, -EINVAL,
                         "--baseline %s has no result.json that can be read (%s); give the folder "
                         "of an earlier `anytest suite`",
                         folder, problem.text);
    if (!json_is_array(tests) ||
        config_load(&(struct config_request){ .testbed.text = its_testbed }, &config, err))
        return error_set(err, -EINVAL,
                         "--baseline %s is not the result of a suite; give the folder of an "
                         "earlier `anytest suite`, or use `anytest compare`",
                         folder);
    bool alike = config.testbed.kind == testbed->kind;

    config_free(&config);
    if (!alike)
        return error_set(err, -EINVAL,
                         "--baseline %s ran on testbed %s, which is of another kind than %s; "
                         "make a baseline on this one",
                         folder, member_text(result, "testbed"), testbed->name);
    *baseline = arena_json(
        json_pack("{sO* sO}", "about", json_object_get(result, "about"), "tests", tests));
    return 0;
}

int stored_search_read(const char *folder, const struct search_result **result,
                       struct config *config, struct error *err)
{
    json_error_t problem;
    json_t *json = arena_json(json_load_file(arena_path(folder, "result.json"), 0, &problem));
    struct config_request request = { .testbed.text =
                                          member_text(json_object_get(json, "setup"), "testbed") };

    if (!json)
        return error_set(err, -EINVAL,
                         "%s has no result.json that can be read (%s); give the folder of a "
                         "diagnosis or a fingerprint",
                         folder, problem.text);
    if (!member_is(json, "scenario", "diagnose") && !member_is(json, "scenario", "fingerprint"))
        return error_set(err, -EINVAL, "%s holds no diagnosis or fingerprint, so it has no twin",
                         folder);
    *result = search_result_from_json(json);
    return config_load(&request, config, err);
}
