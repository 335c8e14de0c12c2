#include "common/util/hostlist.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/util/text.h"

#define SEPARATORS ", \t\r\n"
#define DIGITS_MAX 18
#define NAME_MAX_BYTES 512

struct expansion {
    GPtrArray *names;
    size_t most;
    GString *name; /* as far as it is made */
    struct error *err;
};

static int expand_from(struct expansion *x, const char *rest, const char *end);

/* Returns how many digits it read, or 0. */
static int read_number(const char **at, unsigned long long *number)
{
    size_t digits = strspn(*at, G_CSET_DIGITS);

    *number = strtoull(*at, NULL, 10);
    *at += digits;
    return digits <= DIGITS_MAX ? (int)digits : 0;
}

/* `at` follows the opening bracket. */
static int expand_ranges(struct expansion *x, const char *at, const char *end)
{
    const char *close = memchr(at, ']', (size_t)(end - at));
    size_t kept = x->name->len;

    if (!close)
        return error_set(x->err, -EINVAL, "a [ has no closing ]");
    for (; at <= close; at++) {
        const char *range = at += strspn(at, " ");
        unsigned long long low, high;
        int width = read_number(&at, &low);
        bool whole = width;

        high = low;
        if (*at == '-' && at++)
            whole &= read_number(&at, &high) > 0;
        if (!whole || low > high || (*at != ',' && at != close))
            return error_set(x->err, -EINVAL,
                             "\"%.*s\" is no number or rising range; write as in gpu[001-128,130]",
                             (int)MIN(strcspn(range, ",]"), 40), range);
        for (; low <= high; low++) {
            g_string_append_printf(g_string_truncate(x->name, kept), "%0*llu", width, low);
            if (expand_from(x, close + 1, end))
                return -EINVAL;
        }
    }
    return 0;
}

static int expand_from(struct expansion *x, const char *rest, const char *end)
{
    while (rest < end && !strchr("[]", *rest))
        g_string_append_c(x->name, *rest++);
    if (x->name->len > NAME_MAX_BYTES)
        return error_set(x->err, -EINVAL, "a name is longer than %d bytes", NAME_MAX_BYTES);
    if (rest < end)
        return *rest == '[' ? expand_ranges(x, rest + 1, end)
                            : error_set(x->err, -EINVAL, "a ] has no opening [");
    if (x->names->len == x->most)
        return error_set(x->err, -EINVAL, "it has more than %zu names", x->most);
    g_ptr_array_add(x->names, g_strdup(x->name->str));
    return 0;
}

GStrv hostlist_expand(const char *list, size_t most, struct error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) name = g_string_new(NULL);
    struct expansion x = { names, most, name, err };

    while (*(list += strspn(list, SEPARATORS))) {
        const char *end = list;

        for (bool inside = false; *end && (inside || !strchr(SEPARATORS, *end)); end++)
            inside = *end == '[' || (inside && *end != ']');
        g_string_truncate(name, 0);
        if (expand_from(&x, list, end))
            return NULL;
        list = end;
    }
    if (!names->len)
        return error_set(err, NULL, "it names nothing");
    g_ptr_array_add(names, NULL);
    return (GStrv)g_ptr_array_free(g_steal_pointer(&names), FALSE);
}

/* The length of what comes before its last digits. Older Slurm takes nothing after a bracket. */
static size_t stem_of(const char *name)
{
    size_t length = strlen(name), stem = length;

    while (stem && g_ascii_isdigit(name[stem - 1]) && length - stem < DIGITS_MAX)
        stem--;
    return stem;
}

static bool shares_stem(const char *first, const char *other)
{
    size_t stem = stem_of(first);

    return first[stem] && stem_of(other) == stem && other[stem] && !strncmp(first, other, stem);
}

/* Whether the digits are those that a range from `first` has so many steps on. */
static bool continues(const char *first, size_t steps, const char *digits)
{
    char expected[DIGITS_MAX + 4];

    g_snprintf(expected, sizeof(expected), "%0*llu", (int)strlen(first),
               strtoull(first, NULL, 10) + steps);
    return !strcmp(expected, digits);
}

const char *hostlist_compress(const GPtrArray *array)
{
    const char *const *names = (const char *const *)array->pdata;
    size_t count = array->len;
    GString *list = g_string_new(NULL);

    for (size_t first = 0, end; first < count; first = end) {
        size_t stem = stem_of(names[first]);

        for (end = first + 1; end < count && shares_stem(names[first], names[end]);)
            end++;
        g_string_append(list, first ? "," : "");
        if (end == first + 1) {
            g_string_append(list, names[first]);
            continue;
        }
        g_string_append_printf(list, "%.*s[", (int)stem, names[first]);
        for (size_t low = first, next; low < end; low = next) {
            for (next = low + 1;
                 next < end && continues(names[low] + stem, next - low, names[next] + stem);)
                next++;
            g_string_append(list, names[low] + stem);
            if (next > low + 1)
                g_string_append_printf(list, "-%s", names[next - 1] + stem);
            g_string_append_c(list, next < end ? ',' : ']');
        }
    }
    return text_take(g_string_free(list, FALSE));
}
