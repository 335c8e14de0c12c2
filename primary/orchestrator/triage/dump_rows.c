/* Gives each row of a dump to its NIC, by the names in the text or else in the path. */
#include "common/config/testbed.h"
#include "common/util/hostlist.h"
#include "common/util/list.h"
#include "common/util/sort.h"
#include "primary/orchestrator/triage/dump.h"

#define FEW_NICS 64

void dump_problem(struct dump *dump, size_t line, const char *clause)
{
    if (!dump->problem)
        dump->problem = textf("line %zu: %s", line, clause);
}

void dump_note(struct dump *dump, enum taken taken, const char *name, const char *value,
               size_t line)
{
    dump->taken += taken == TAKEN;
    dump->clashed |= taken == TAKEN_CLASH;
    if (taken == TAKEN_NO_NUMBER)
        dump_problem(dump, line, textf("%s is \"%.40s\", which is no count", name, value));
    if (taken == TAKEN_CLASH)
        dump_problem(dump, line,
                     textf("another file gave %s for the same NIC, and their names do not say "
                           "which is the earlier; lay the files out as HOST/DEVICE.txt, and give "
                           "before and after as two paths",
                           name));
}

void dump_add(struct dump *dump, struct row row)
{
    const struct counter *counter = counter_named(row.name);

    if (!counter && !setting_is_known(row.name))
        return;
    row.time_s = dump->origin.time_s;
    row.line = dump->line;
    g_array_append_val(dump->rows, row);
    if (!counter)
        return;
    __auto_type seen = &row.context->devices[row.rdma || counter->traits & COUNTER_OF_RDMA];

    seen->several |= seen->any && !text_is(seen->first, row.device);
    seen->first = seen->any ? seen->first : row.device;
    seen->any = true;
}

static bool may_be(const char *name, const char *other)
{
    return !*name || !*other || text_is(name, other);
}

/* Of before and after, one may have its prompt and the other not. */
static struct nic *find_earlier(const struct dump *dump, const char *host, const char *name,
                                const char *rdma)
{
    struct nic *found = NULL;

    if (!dump->pairs_up || dump->census->list->len > FEW_NICS ||
        census_find(dump->census, host, name))
        return NULL;
    EACH_NIC (nic, dump->census->list) {
        if (nic->first_reading >= dump->origin.reading || !may_be(nic->host, host) ||
            !(may_be(nic->name, name) || (rdma && text_is(nic->rdma, rdma))))
            continue;
        if (found)
            return NULL;
        found = nic;
    }
    return found;
}

/* One interface and one RDMA device in a file are taken for one NIC. */
static bool is_pair(const struct host_context *context)
{
    const char *rdma = context->devices[1].first;

    return context->devices[0].any && context->devices[1].any && !context->devices[0].several &&
           !context->devices[1].several && !(rdma && strstr(rdma, "bond"));
}

static struct nic *nic_of(struct dump *dump, const struct row *row, const char *host)
{
    const struct host_context *context = row->context;
    const char *interface = context->devices[0].first, *rdma = context->devices[1].first;
    const char *name = row->device;
    bool paired = is_pair(context) && (!name || text_is(name, interface) || text_is(name, rdma));
    bool by_path = dump->names.device && (paired ? !interface : !name);

    if (paired)
        name = interface ? interface : rdma;
    name = by_path ? dump->names.device : name ? name : "";

    struct nic *nic = find_earlier(dump, host, name, paired && !by_path ? rdma : NULL);
    bool is_rdma = text_is(name, rdma) || (row->rdma && !paired && !by_path) || name_is_rdma(name);

    nic = nic ? nic : census_get(dump->census, host, name, is_rdma);
    if (paired && rdma && !nic->rdma)
        nic->rdma = g_intern_string(rdma);
    if (paired && by_path)
        nic->label = nic->name;
    if (by_path && dump->names.bond)
        nic->settings[SET_BOND] = dump->names.bond;
    return nic;
}

static const char *host_of(const struct dump *dump, const struct host_context *context)
{
    bool named = context->devices[0].first || context->devices[1].first;
    bool unnamed = context->devices[0].any && !context->devices[0].first;
    const char *host = named && !unnamed ? dump->names.host_of_named : dump->names.host;

    return context->host ? context->host : host ? host : "";
}

static void commit(struct dump *dump, const struct row *rows, size_t count, const char *host)
{
    struct nic *nic = rows->nic ? rows->nic : nic_of(dump, rows, host);

    for (const struct row *row = rows; row < rows + count; row++) {
        const struct counter *counter = counter_named(row->name);
        const struct track *track = counter ? nic_track(nic, counter) : NULL;
        bool repeats = track && track->readings && track->latest.file == dump->origin.file;
        size_t falls = census_falls(dump->census);

        /* Two jobs or replicas may hold one sample, which is not a second reading. */
        if (track && row->stamped && track->latest.time_s == row->time_s &&
            track->latest.reading == dump->origin.reading)
            continue;
        dump->origin.time_s = row->time_s;
        dump->origin.format = row->format;
        dump_note(dump, census_take(dump->census, nic, row->name, row->value, &dump->origin),
                  row->name, row->value, row->line);
        if (repeats && !row->device && !dump->names.device && !dump->ambiguous &&
            census_falls(dump->census) > falls) {
            dump->problem = NULL;
            dump->ambiguous = true;
            dump_problem(dump, row->line,
                         textf("%s comes again and is less, so this may be another NIC; put the "
                               "device's name on a line before each, or save one file for each",
                               row->name));
        }
    }
}

static int by_time(const void *a, const void *b)
{
    const struct row *one = a, *other = b;

    return COMPARE(one->time_s, other->time_s);
}

/* What only the whole file tells of its settings. */
static void settle_settings(struct dump *dump)
{
    bool by_path = dump->names.device && name_is_device(dump->names.device);
    guint kept = 0;

    EACH_OF (struct row, row, dump->rows) {
        const __auto_type counted = &row->context->devices[0];

        /* Where the path names the NIC of the counters, it may call it otherwise than ethtool. */
        if (row->format == FORMAT_SETTINGS && (counted->any ? !counted->first : by_path))
            row->device = NULL;
        /* A list of a whole machine's cards does not say which one is this NIC. */
        if (row->format != FORMAT_LSPCI || !row->context->several_cards)
            g_array_index(dump->rows, struct row, kept++) = *row;
    }
    g_array_set_size(dump->rows, kept);
}

void dump_commit(struct dump *dump)
{
    const struct row *rows = (struct row *)dump->rows->data;

    settle_settings(dump);
    g_array_sort(dump->rows, by_time); /* which keeps the order of equals */
    for (size_t first = 0, end; first < dump->rows->len; first = end) {
        const char *host = host_of(dump, rows[first].context);
        g_auto(GStrv) hosts = rows[first].context->host && strpbrk(host, "[,")
                                  ? hostlist_expand(host, FLEET_HOSTS_MAX, &(struct error){ "" })
                                  : NULL;

        for (end = first; end < dump->rows->len && rows[end].context == rows[first].context &&
                          rows[end].rdma == rows[first].rdma && rows[end].nic == rows[first].nic &&
                          text_is(rows[end].device, rows[first].device);)
            end++;
        if (!hosts)
            commit(dump, rows + first, end - first, host);
        for (char **each = hosts; each && *each; each++)
            commit(dump, rows + first, end - first, *each);
    }
}
