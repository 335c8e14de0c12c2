#include "analyzer/export/rate_table.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdalign.h>

#include "common/util/array.h"
#include "common/util/base.h"
#include "common/util/csv.h"

#define PLOT_BINS_MAX 250U
#define BINS_MAX 10000000U /* beyond it, --bin is taken for a slip of the unit */

struct series_state {
    uint64_t bytes; /* in the open bin */
    bool has_bytes;
    char *cells; /* those that all its rows begin with */
};

/* Of a bin that may since have become part of a wider one. */
struct bin_sum {
    alignas(32) uint64_t from_ns;
    uint64_t number, bytes;
};
static_assert(SPOOL_HOLDS(struct bin_sum), "a spool must hold it");

static void clear_series(void *series)
{
    free(((struct series_state *)series)->cells);
}

void rate_table_open(struct rate_table *table, uint64_t grain_ns, uint64_t wanted_ns)
{
    *table = (struct rate_table){
        .bin_ns = wanted_ns ? (wanted_ns + grain_ns - 1) / grain_ns * grain_ns : grain_ns,
        .growth = wanted_ns ? 0 : 5,
        .series = g_array_new(false, true, sizeof(struct series_state)),
        .open = g_array_new(false, false, sizeof(size_t)),
        .sums.pager = &table->pager,
    };
    g_array_set_clear_func(table->series, clear_series);
    pager_open(&table->pager, 1);
}

void rate_table_close(struct rate_table *table)
{
    g_clear_pointer(&table->series, g_array_unref);
    g_clear_pointer(&table->open, g_array_unref);
    pager_close(&table->pager);
}

static struct series_state *series_at(struct rate_table *table, size_t number)
{
    if (number >= table->series->len)
        g_array_set_size(table->series, (guint)number + 1);
    return &g_array_index(table->series, struct series_state, number);
}

static void close_bin(struct rate_table *table)
{
    EACH_OF (const size_t, number, table->open) {
        struct series_state *series = series_at(table, *number);
        struct bin_sum sum = { table->from_ns, *number, series->bytes };

        spool_append(&table->sums, &sum, sizeof(sum));
        series->bytes = 0;
    }
    g_array_set_size(table->open, 0);
}

/* Widths go 1, 5, 10, 50, so that each bin lies within one of every later width. */
void rate_table_reach(struct rate_table *table, uint64_t time_ns)
{
    table->last_ns = max_u64(table->last_ns, time_ns);
    if (table->last_ns - table->from_ns < table->bin_ns)
        return;
    close_bin(table);
    while (table->growth && table->last_ns / table->bin_ns >= PLOT_BINS_MAX) {
        table->bin_ns *= table->growth;
        table->growth = 10 / table->growth;
    }
    table->from_ns = table->last_ns - table->last_ns % table->bin_ns;
}

void rate_table_add(struct rate_table *table, size_t number, uint64_t time_ns, uint64_t bytes)
{
    struct series_state *series = series_at(table, number);

    rate_table_reach(table, time_ns);
    if (bytes && !series->bytes)
        g_array_append_val(table->open, number);
    series->bytes += bytes;
    series->has_bytes |= bytes > 0;
}

bool rate_table_has_bytes(const struct rate_table *table, size_t number)
{
    return number < table->series->len &&
           g_array_index(table->series, struct series_state, number).has_bytes;
}

static const char *address_text(const struct roce_ip *ip, char text[ROCE_IP_TEXT_MAX])
{
    return roce_ip_is_set(ip) ? roce_ip_format(ip, text) : "";
}

void rate_table_name(struct rate_table *table, size_t number, const struct rate_series *series)
{
    char source[ROCE_IP_TEXT_MAX], destination[ROCE_IP_TEXT_MAX];
    size_t from = series->reverse, size;
    FILE *out = open_memstream(&series_at(table, number)->cells, &size);

    if (!out)
        g_error("out of memory");
    fprintf(out, "%" PRIu32 ",", series->trial);
    csv_text(out, series->label);
    fprintf(out, ",%" PRIu32 ",", series->flow);
    csv_text(out, series->group);
    fprintf(out, ",%s,%s,%" PRIu32 ",%" PRIu32 ",%s", address_text(&series->ips[from], source),
            address_text(&series->ips[!from], destination), series->qpns[from], series->qpns[!from],
            series->counted);
    fclose(out);
}

static void write_bin(struct rate_table *table, uint64_t from_ns, FILE *out)
{
    EACH_OF (struct series_state, series, table->series) {
        if (series->cells)
            fprintf(out, "%s,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%.0f\n", series->cells, from_ns,
                    table->bin_ns, series->bytes,
                    (double)series->bytes * 8e9 / (double)table->bin_ns);
        series->bytes = 0;
    }
}

int rate_table_write(struct rate_table *table, FILE *out, struct error *err)
{
    uint64_t bins = table->last_ns / table->bin_ns + 1;
    size_t next = 0;

    if (bins > BINS_MAX)
        return error_set(err, -EINVAL,
                         "--bin would give each QP %" PRIu64 " rows; give a longer one", bins);
    close_bin(table);
    for (uint64_t bin = 0; bin < bins && !ferror(out) && !table->pager.error; bin++) {
        for (struct bin_sum sum; next < table->sums.count; next++) {
            spool_get(&table->sums, next, &sum, sizeof(sum));
            if (sum.from_ns / table->bin_ns > bin)
                break;
            series_at(table, sum.number)->bytes += sum.bytes;
        }
        write_bin(table, bin * table->bin_ns, out);
    }
    if (table->pager.error)
        return error_set(err, -ENOSPC,
                         "cannot keep the rates in a temporary file in %s: %s; set TMPDIR to "
                         "another folder",
                         spill_folder(), strerror(-table->pager.error));
    return 0;
}
