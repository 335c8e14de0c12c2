#include "analyzer/verdict/difference.h"

#include "analyzer/result/entry.h"

#define SHARE_FLOOR 0.01   /* near 0, no part of a share is a floor */
#define COUNT_DEVIATIONS 3 /* chance alone moves a count by about its square root */

static bool has_interval(const json_t *entry)
{
    return isfinite(entry_low(entry)) || isfinite(entry_high(entry));
}

static bool is_count(const json_t *entry)
{
    return json_is_integer(json_object_get(entry, "value")) &&
           entry_low(entry) == entry_high(entry);
}

/* Whether all of `lower` lies below all of `upper`, by more than the floor. */
static bool lies_below(const char *key, const json_t *lower, const json_t *upper)
{
    double gap = entry_low(upper) - entry_high(lower);
    double larger = fmax(fabs(entry_low(upper)), fabs(entry_high(lower)));
    double least = DIFFERENCE_FLOOR * larger;

    if (!*member_text(upper, "unit") && !device_key_help(key))
        least = fmax(least, is_count(lower) && is_count(upper) && larger > 1
                                ? COUNT_DEVIATIONS * sqrt(larger)
                                : SHARE_FLOOR);
    return gap > least;
}

enum difference difference_between(const char *key, const json_t *before, const json_t *after)
{
    const json_t *old = json_object_get(before, "value"), *new = json_object_get(after, "value");

    if (has_interval(before) && has_interval(after))
        return lies_below(key, before, after) || lies_below(key, after, before) ? DIFFERENCE_REAL
                                                                                : DIFFERENCE_NONE;
    if (!old || !new)
        return DIFFERENCE_UNKNOWN;
    return json_equal(old, new) ? DIFFERENCE_NONE : DIFFERENCE_REAL;
}

static struct phrase fully(const json_t *entry)
{
    return entry_low(entry) < entry_high(entry) && has_interval(entry) ? range_phrase(entry)
                                                                       : value_phrase(entry);
}

struct finding difference_finding(const char *key, const json_t *before, const json_t *after,
                                  struct sides sides)
{
    return (struct finding){
        .role = entry_role(key, sides.role),
        .device = member_text(after, "device"),
        .key = key,
        .summary = text_json("changed %s from %s to %s", key, entry_phrase(before).text,
                             entry_phrase(after).text),
        .evidence = text_json("%s%s%s %s, and %s %s.", sides.place, *sides.place ? ": " : "",
                              sides.before, fully(before).text, sides.after, fully(after).text),
        .next = "Look at what changed between the runs: firmware, driver or a setting. If the new "
                "behaviour is not intended, restore it and run again.",
    };
}
