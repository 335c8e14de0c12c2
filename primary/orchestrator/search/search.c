#include "primary/orchestrator/search/search.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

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

const json_t *search_run(struct search *search, const char *scenario, const char *purpose, ...)
{
    va_list args;

    if (search->scenario)
        return NULL;
    if (search->replayed < json_array_size(search->results)) {
        json_array_clear(search->sets);
        search->pooled = 0;
        return json_array_get(search->results, search->replayed++);
    }
    search->scenario = scenario;
    va_start(args, purpose);
    vsnprintf(search->purpose, sizeof(search->purpose), purpose, args);
    va_end(args);
    return NULL;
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

const char *search_choice(const json_t *result, const char *key)
{
    const json_t *value = json_object_get(search_measured(result, key), "value");

    return json_is_string(value) ? json_string_value(value) : "";
}

bool search_held(const json_t *result, const char *invariant)
{
    const json_t *rows = json_object_get(result, "invariants"), *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        const char *name = json_string_value(json_object_get(row, "name"));

        if (name && !strcmp(name, invariant))
            return json_is_true(json_object_get(row, "held"));
    }
    return false;
}

uint64_t search_longest_ns(const struct testbed *testbed)
{
    uint64_t limit_ns = testbed->limits.duration_ns;

    return limit_ns ? min_u64(limit_ns, SEARCH_DURATION_MAX_NS) : SEARCH_DURATION_MAX_NS;
}
