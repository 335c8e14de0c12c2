#include "primary/orchestrator/counters/census.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/util/list.h"
#include "common/util/text.h"

static guint hash_nic(const void *nic)
{
    return g_str_hash(((const struct nic *)nic)->host) * 1000003 +
           g_str_hash(((const struct nic *)nic)->name);
}

static gboolean is_same(const void *a, const void *b)
{
    return text_is(((const struct nic *)a)->host, ((const struct nic *)b)->host) &&
           text_is(((const struct nic *)a)->name, ((const struct nic *)b)->name);
}

static void free_nic(void *nic)
{
    EACH_TRACK (track, (struct nic *)nic)
        track_clear(track);
    g_array_unref(((struct nic *)nic)->tracks);
    g_free(nic);
}

void census_open(struct census *census)
{
    *census =
        (struct census){ .list = g_ptr_array_new(),
                         .by_name = g_hash_table_new_full(hash_nic, is_same, free_nic, NULL) };
}

void census_close(struct census *census)
{
    g_clear_pointer(&census->list, g_ptr_array_unref);
    g_clear_pointer(&census->by_name, g_hash_table_unref);
}

struct nic *census_find(const struct census *census, const char *host, const char *name)
{
    struct nic wanted;

    wanted.host = host;
    wanted.name = name;
    return g_hash_table_lookup(census->by_name, &wanted);
}

struct nic *census_get(struct census *census, const char *host, const char *name, bool rdma)
{
    g_autofree char *first_port =
        rdma && g_str_has_suffix(name, "/1") ? g_strndup(name, strlen(name) - 2) : NULL;
    struct nic *nic = census_find(census, host, first_port ? first_port : name);

    if (!nic) {
        nic = g_new0(struct nic, 1);
        nic->host = g_intern_string(host);
        nic->name = g_intern_string(first_port ? first_port : name);
        nic->tracks = g_array_new(FALSE, FALSE, sizeof(struct track));
        nic->first_reading = UINT32_MAX;
        g_hash_table_add(census->by_name, nic);
        g_ptr_array_add(census->list, nic);
    }
    if (rdma)
        nic->rdma = nic->name;
    return nic;
}

struct track *nic_track(struct nic *nic, const struct counter *counter)
{
    if (!nic->places[counter->id]) {
        g_array_append_vals(nic->tracks, &(struct track){ .counter = counter }, 1);
        nic->places[counter->id] = (uint16_t)nic->tracks->len;
    }
    return &g_array_index(nic->tracks, struct track, nic->places[counter->id] - 1);
}

/* Digits, perhaps with commas between the thousands, or a whole number such as 1.2e+09. */
static bool read_count(const char *text, uint64_t *count)
{
    char *end;

    errno = 0;
    *count = strtoull(text, &end, 10);
    if (!g_ascii_isdigit(*text) || errno)
        return false;
    while (*end == ',' && strspn(end + 1, G_CSET_DIGITS) == 3 && *count < UINT64_MAX / 1000)
        *count = *count * 1000 + strtoull(end + 1, &end, 10);
    if (!*end)
        return true;
    double number = g_ascii_strtod(text, &end);

    *count = number < 0x1p64 ? (uint64_t)number : UINT64_MAX;
    return !*end && (double)*count == number;
}

/* One reading may hold a counter twice, as `rdma statistic` and as a grep of sysfs give it. */
static bool is_later(const struct sample_origin *now, const struct sample_origin *then)
{
    return now->reading != then->reading ||
           (now->format == then->format &&
            (now->file == then->file || (then->time_s > 0 && now->time_s > then->time_s)));
}

static void take_members(struct census *census, const struct nic *bond, const char *list)
{
    g_auto(GStrv) names = g_strsplit(list, " ", 0);

    for (char **name = names; *name; name++)
        if (**name)
            census_get(census, bond->host, *name, false)->settings[SET_BOND] = bond->name;
}

enum taken census_take(struct census *census, struct nic *nic, const char *name, const char *value,
                       const struct sample_origin *origin)
{
    const struct counter *counter = counter_named(name);
    uint64_t count;

    if (text_is(name, "bonding/slaves"))
        take_members(census, nic, value);
    else if (!counter && !setting_take(nic, name, value))
        return TAKEN_UNKNOWN;
    if (counter && !read_count(value, &count))
        return TAKEN_NO_NUMBER;
    nic->first_reading = MIN(nic->first_reading, origin->reading);
    nic->last_reading = MAX(nic->last_reading, origin->reading);
    if (!counter)
        return TAKEN;
    struct track *track = nic_track(nic, counter);

    if (!track->readings || is_later(origin, &track->latest)) {
        census->changes[track_add(track, count, origin)]++;
        return TAKEN;
    }
    /* Each interface's file may well list every RDMA device of its host. */
    if (origin->format != track->latest.format ||
        (nic->rdma == nic->name && origin->folder == track->latest.folder &&
         (origin->of_device || track->latest.of_device) && counter->traits & COUNTER_OF_RDMA))
        return TAKEN;
    nic->repeated = true;
    nic->clashed |= count != track->last;
    return count == track->last ? TAKEN : TAKEN_CLASH;
}

struct nic *census_take_line(struct census *census, const char *host, const char *line,
                             const struct sample_origin *origin)
{
    g_auto(GStrv) fields = g_strsplit(line, "|", 4);

    if (g_strv_length(fields) < 4)
        return NULL;
    struct nic *nic = census_get(census, host, fields[1], text_is(fields[0], "rdma"));

    if (nic->rdma)
        nic->label = nic->rdma;
    census_take(census, nic, fields[2], fields[3], origin);
    return nic;
}

bool nic_was_reset(const struct nic *nic)
{
    unsigned sank = 0, rose = 0;
    bool from_top = false, went_on = false;

    EACH_TRACK (track, nic) {
        if (track->resets > (track->if_wrapped > 0))
            return true;
        from_top |= track->resets > 0;
        went_on |= !track->resets && track->rise > 0 && (double)track->last > track->rise;
        sank += track->doubtful > 0;
        rose += track->rise > 0;
    }
    return (sank > 1 && sank > rose) || (from_top && !went_on);
}

const char *nic_text(const struct nic *nic, bool by_rdma)
{
    const char *name = nic->label                              ? nic->label
                       : nic->rdma && (by_rdma || !*nic->name) ? nic->rdma
                                                               : nic->name;

    return text_join(nic->host, " ", name);
}
