#include "primary/orchestrator/search/search.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/util/member.h"

void search_set(struct search *search, const char *format, ...)
{
    va_list args;

    if (search->scenario)
        return;
    if (!search->sets)
        search->sets = json_array();
    va_start(args, format);
    json_array_append_new(search->sets, json_vsprintf(format, args));
    va_end(args);
}

void search_pool_since(struct search *search, size_t mark)
{
    if (!search->scenario)
        search->pooled = search->replayed - mark;
}

static __attribute__((format(printf, 3, 0))) const json_t *
step(struct search *search, const char *scenario, const char *purpose, va_list args)
{
    if (search->scenario)
        return NULL;
    if (search->replayed == json_array_size(search->results)) {
        if (!search->tags)
            search->tags = json_copy(search->standing);
        else
            json_object_update_missing(search->tags, search->standing);
        search->scenario = scenario;
        vsnprintf(search->purpose, sizeof(search->purpose), purpose, args);
        return NULL;
    }
    if (!search->asked)
        search->asked = json_array();
    json_array_append_new(search->asked, json_pack("[so?iiii]", scenario, search->sets,
                                                   search->scale.device, search->scale.qps,
                                                   search->scale.senders, search->scale.mtu_bytes));
    json_decref(search->tags);
    search->sets = search->tags = NULL;
    search->pooled = 0;
    return json_array_get(search->results, search->replayed++);
}

const json_t *search_run(struct search *search, const char *scenario, const char *purpose, ...)
{
    va_list args;

    va_start(args, purpose);
    const json_t *result = step(search, scenario, purpose, args);

    va_end(args);
    return result;
}

const json_t *search_repeat(struct search *search, size_t earlier, const char *purpose, ...)
{
    const json_t *asked = json_array_get(search->asked, earlier), *set;
    va_list args;
    size_t i;

    json_array_foreach (json_array_get(asked, 1), i, set)
        search_set(search, "%s", json_string_value(set));
    va_start(args, purpose);
    const json_t *result = step(search, json_string_value(json_array_get(asked, 0)), purpose, args);

    va_end(args);
    return result;
}

const json_t *search_review(struct search *search, size_t mark)
{
    search_pool_since(search, mark);
    return search_run(search, "", "review");
}

void search_tag(struct search *search, const char *name, json_t *value)
{
    if (!search->scenario && !search->tags)
        search->tags = json_object();
    json_object_set_new(search->scenario ? NULL : search->tags, name, value);
}

void search_stand(struct search *search, json_t *tags)
{
    json_decref(search->standing);
    search->standing = tags;
}

struct scale search_scale_of(const struct search *search, size_t step)
{
    const json_t *asked = json_array_get(search->asked, step);
    uint32_t sizes[4];

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        sizes[i] = (uint32_t)json_integer_value(json_array_get(asked, 2 + i));
    return (struct scale){ sizes[0], sizes[1], sizes[2], sizes[3] };
}

bool search_all_answered(const struct search *search)
{
    for (size_t step = 0; step < search->replayed; step++) {
        const json_t *result = json_array_get(search->results, step);

        if (json_object_size(result) && !search_held(result, "device_answered"))
            return false;
    }
    return true;
}

void search_role(struct search *search, enum role role)
{
    static void (*const searches[])(struct search *) = { search_np, search_rp, search_cp };

    searches[role](search);
}

const json_t *search_last_trial(const json_t *result)
{
    const json_t *trials = json_object_get(result, "trials");

    return json_array_get(trials, json_array_size(trials) - 1);
}

bool search_wants(const struct search *search, ...)
{
    bool wanted = !search->keys;
    va_list args;

    va_start(args, search);
    for (const char *key; !wanted && (key = va_arg(args, const char *));)
        for (const char *const *listed = search->keys; *listed; listed++)
            wanted |= !strcmp(*listed, key);
    va_end(args);
    return wanted;
}

void search_close(struct search *search)
{
    json_decref(search->sets);
    json_decref(search->tags);
    json_decref(search->asked);
    json_decref(search->standing);
}

const json_t *search_measured(const json_t *result, const char *key)
{
    return json_object_get(json_object_get(result, "measured"), key);
}

const json_t *search_observed(const json_t *result, const char *key)
{
    return json_object_get(json_object_get(result, "observed"), key);
}

double search_figure(const json_t *result, const char *key)
{
    const json_t *value = json_object_get(search_measured(result, key), "value");

    return json_is_number(value) ? json_number_value(value) : NAN;
}

double search_width(const json_t *result, const char *key)
{
    const json_t *entry = search_measured(result, key);

    return (member_number(entry, "high") - member_number(entry, "low")) /
           search_figure(result, key);
}

const char *search_choice(const json_t *result, const char *key)
{
    const json_t *value = json_object_get(search_measured(result, key), "value");

    return json_is_string(value) ? json_string_value(value) : "";
}

bool search_held(const json_t *result, const char *invariant)
{
    const json_t *row = member_find(json_object_get(result, "invariants"), "name", invariant);

    return json_is_true(json_object_get(row, "held"));
}

uint64_t search_longest_ns(const struct testbed *testbed)
{
    uint64_t limit_ns = testbed->limits.duration_ns;

    return limit_ns ? min_u64(limit_ns, SEARCH_DURATION_MAX_NS) : SEARCH_DURATION_MAX_NS;
}
