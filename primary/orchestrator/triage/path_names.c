#include "primary/orchestrator/triage/path_names.h"

#include "common/util/list.h"
#include "primary/orchestrator/counters/census.h"

#define START "(?:^|[-_. ]+)"
#define END "(?:$|[-_. ]+)"
#define RDMA "mlx[45]_(?:bond_)?\\d+|bnxt_re(?:_bond)?\\d+|irdma\\d+|roce[psPo]\\d[a-z0-9]*|rxe\\d+"
#define DEVICE RDMA "|(?:eth|bond|eno|ens|enp|enP|ibp)\\d[a-z0-9]*|enx[0-9a-f]{12}"
/* Hosts have such words in their names too, so these count only when they stand alone. */
#define LONE_DEVICE                                                                                \
    DEVICE "|(?:ib|em|nic|net|rail|rdma|roce|p)\\d+(?:p\\d+)?|(?:rdma|roce|eth)_\\w+\\d"
#define DATE                                                                                       \
    "(20\\d\\d)-?([01]\\d)-?([0-3]\\d)(?:[T_ -]?([0-2]\\d)[-:.]?([0-5]\\d)(?:[-:.]?([0-6]\\d))?"   \
    "(?:[.,]\\d+)?(Z|[-+]\\d\\d:?\\d\\d)?)?"
#define EARLY "before|pre|old|first|start|begin|earlier|baseline|prev"
#define LATE "after|post|new|second|end|later|now"
#define NUMBERED "(?:t|(?:reading|snap|snapshot|sample|run|round|day)[-_]?)\\d+"
#define FILLER                                                                                     \
    "(?i:(?:ethtool|stats?|counters?|dumps?|metrics|scrape|file)\\d*|tmp[a-z0-9]+|"                \
    "S|i|j|statistics?|hw|rdma|roce|show|link|"                                                    \
    "node.exporter|sysfs|sys|proc|class|infiniband|net|ports?|device|bonding|ecn|np|rp|enable|"    \
    "nics?|out(?:put)?\\d*|stdout|stdin|logs?|data|grep|info|fw|firmware|lspci|mlnx.qos|tmp|home|" \
    "root|downloads|desktop|dev|fd|hosts|nodes|fleet|tree|all|readings?|snapshots?|triage|cases)"

enum pattern {
    ENDING,
    ANY_DATE,
    ONLY_DATE,
    TIME_WORD,
    SOME_DEVICE,
    ONLY_DEVICE,
    ONLY_RDMA,
    ONLY_FILLER,
    OUTER_FILLER,
    HOST_WORD,
    PATTERNS,
};

static GRegex *pattern(enum pattern which)
{
    static const char *const texts[PATTERNS] = {
        [ENDING] = "(?i:\\.(?:txt|text|log|out|json|prom|metrics|dump|dat))+$",
        [ANY_DATE] = START "(" DATE "|1\\d{9})" END,
        [ONLY_DATE] = "^" DATE "$",
        [TIME_WORD] =
            "(?i)(?|^(" EARLY "|" LATE ")" END "|" START "(" EARLY "|" LATE "|" NUMBERED ")$)",
        [SOME_DEVICE] = "(?|^(" LONE_DEVICE ")$|" START "(" DEVICE ")" END ")",
        [ONLY_DEVICE] = "^(?:" LONE_DEVICE ")$",
        [ONLY_RDMA] = "^(?:" RDMA ")$",
        [ONLY_FILLER] = "^(?:" FILLER END ")*$",
        [OUTER_FILLER] = "^[-_. ]*(?:" FILLER END ")*|(?:[-_. ]+" FILLER ")*[-_. ]*$",
        [HOST_WORD] = "(?i)^(?:node|host|server|srv|gpu|worker|compute|machine)[-_.]?[a-z]",
    };
    static GRegex *patterns[PATTERNS];

    if (!patterns[which])
        patterns[which] = g_regex_new(texts[which], G_REGEX_RAW, 0, NULL);
    return patterns[which];
}

static bool matches(enum pattern which, const char *text)
{
    return g_regex_match(pattern(which), text, 0, NULL);
}

bool name_is_device(const char *word)
{
    return matches(ONLY_DEVICE, word);
}

bool name_is_rdma(const char *word)
{
    return matches(ONLY_RDMA, word);
}

double date_seconds(const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;

    if (*text == '1' && strlen(text) == 10 && strspn(text, G_CSET_DIGITS) == 10)
        return g_ascii_strtod(text, NULL);
    if (*text != '2' || !g_regex_match(pattern(ONLY_DATE), text, 0, &match))
        return 0;
    g_auto(GStrv) parts = g_match_info_fetch_all(match);
    guint count = g_strv_length(parts);
    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    g_autofree char *iso =
        g_strdup_printf("%s-%s-%sT%s:%s:%s%s", parts[1], parts[2], parts[3],
                        count > 5 ? parts[4] : "00", count > 5 ? parts[5] : "00",
                        count > 6 && *parts[6] ? parts[6] : "00", count > 7 ? parts[7] : "");
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(iso, local);

    return time ? (double)g_date_time_to_unix(time) : 0;
}

/* Takes the match out of the text, and returns its first group. */
static const char *cut(GString *text, enum pattern which)
{
    g_autoptr(GMatchInfo) match = NULL;
    int from, to;

    if (!g_regex_match(pattern(which), text->str, 0, &match))
        return NULL;
    g_autofree char *group = g_match_info_fetch(match, 1);

    g_match_info_fetch_pos(match, 0, &from, &to);
    bool between = from && text->str[to];

    g_string_erase(text, from, to - from);
    g_string_insert(text, from, between ? "_" : "");
    return g_intern_string(group);
}

struct part {
    const char *device, *when, *rest;
    double time_s;
    bool maybe_host; /* a host may have this name too */
};

static bool has_digit(const char *text)
{
    return strpbrk(text, G_CSET_DIGITS);
}

static const char *order_of(const char *word)
{
    g_autofree char *lower = g_ascii_strdown(word, -1);

    return has_digit(word) ? word : strstr("|" EARLY "|", textf("|%s|", lower)) ? "0" : "1";
}

static struct part read_part(const char *name, bool is_file)
{
    g_autoptr(GString) text = g_string_new(name);
    struct part part = { 0 };
    const char *word = NULL;

    if (is_file)
        cut(text, ENDING);
    if (name_is_known(text->str))
        return part;
    if ((part.when = cut(text, ANY_DATE)))
        part.time_s = date_seconds(part.when);
    else if ((word = cut(text, TIME_WORD)))
        part.when = order_of(word);
    /* A folder such as rack1-t2 or new-york-3 is a host's, and old-counters a reading's. */
    if (!is_file && word && !matches(ONLY_FILLER, text->str) &&
        (has_digit(word) || (has_digit(text->str) && g_ascii_strcasecmp(word, "before") &&
                             g_ascii_strcasecmp(word, "after"))))
        return (struct part){ .rest = g_intern_string(name) };
    if (is_file || name_is_device(text->str))
        part.device = cut(text, SOME_DEVICE);
    if (matches(ONLY_FILLER, text->str)) {
        part.maybe_host = !is_file && !part.device && g_ascii_isalpha(*name) &&
                          !(part.time_s > 0) && (!word || has_digit(word));
        if (part.maybe_host && !word && has_digit(name))
            part.when = g_intern_string(name);
        return part;
    }
    g_autofree char *rest =
        is_file ? g_regex_replace_literal(pattern(OUTER_FILLER), text->str, -1, 0, "", 0, NULL)
                : g_strdup(text->str);

    if (rest && !part.device && name_is_device(rest))
        part.device = g_intern_string(rest);
    else if (rest && *rest)
        part.rest = g_intern_string(rest);
    return part;
}

/* The same few names recur thousands of times in a tree. */
static const struct part *part_of(const char *name, bool is_file)
{
    static GHashTable *known[2];

    if (!known[is_file])
        known[is_file] = g_hash_table_new(g_str_hash, g_str_equal);
    struct part *part = g_hash_table_lookup(known[is_file], name);

    if (!part) {
        part = g_new(struct part, 1);
        *part = read_part(name, is_file);
        g_hash_table_insert(known[is_file], g_strdup(name), part);
    }
    return part;
}

bool name_is_filler(const char *word)
{
    const struct part *part = part_of(word, true);

    return !part->rest && !part->device;
}

static bool is_number(const char *text)
{
    return text && !text[strspn(text, G_CSET_DIGITS)];
}

static void take_time(struct path_names *names, const char *when, double time_s)
{
    if (when)
        names->when = g_intern_string(textf("%s/%s", when, names->when));
    names->time_s = MAX(names->time_s, time_s);
}

/* Returns the nearest folder that may be a host's. `outer` gets the one outside the tree. */
static const char *read_folders(char **parts, size_t count, size_t inside, size_t of_host,
                                struct path_names *names, const char **outer)
{
    const char *host = NULL, *number = NULL;

    for (size_t i = 2; i <= count; i++) {
        const struct part *part = part_of(parts[count - i], false);
        bool of_port = i < count && text_is(parts[count - i - 1], "ports");

        if (i == of_host) {
            host = g_intern_string(parts[count - i]);
            continue;
        }
        /* The nearest that is numbered, or else the outermost. */
        if (part->maybe_host && i <= inside && !host &&
            !(names->maybe_host && has_digit(parts[count - names->maybe_host])))
            names->maybe_host = i;
        if (i <= inside)
            take_time(names, is_number(part->rest) && host ? part->rest : part->when, part->time_s);
        if (part->device && !names->device)
            names->device = part->device;
        else if (part->device && g_str_has_prefix(part->device, "bond"))
            names->bond = part->device;
        else if (part->device && !host && !name_is_rdma(part->device) && i <= inside + 1)
            host = part->device;
        else if (i > inside && !part->device && !(part->when && !part->rest)) {
            *outer = is_number(part->rest) ? NULL : part->rest;
            break;
        } else if (!host && is_number(part->rest) && !of_port)
            number = part->rest;
        else if (!host && !of_port)
            host = part->rest;
    }
    if (host && number)
        take_time(names, number, 0);
    names->host_in_tree = host || number;
    if (names->host_in_tree && names->maybe_host && !has_digit(parts[count - names->maybe_host]))
        names->maybe_host = 0;
    return host ? host : number;
}

struct path_names path_names(const char *path, size_t inside)
{
    return path_names_of_host(path, inside, 0);
}

struct path_names path_names_of_host(const char *path, size_t inside, size_t maybe_host)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", 0);
    size_t count = g_strv_length(parts);
    const struct part *file = part_of(count ? parts[count - 1] : "", true);
    struct path_names names = { .device = file->device, .when = "" };
    const char *own = file->rest, *outer = NULL;

    take_time(&names, file->when, file->time_s);

    const char *folder = read_folders(parts, count, inside, maybe_host, &names, &outer);

    if (is_number(own) && (folder || names.device || !inside)) {
        take_time(&names, own, 0);
        own = NULL;
    }
    if (own && !has_digit(own) && (inside ? folder && names.device : !matches(HOST_WORD, own)))
        own = names.device && !folder ? own : NULL;
    if (outer && (strchr(outer, '_') || !(has_digit(outer) || (names.device && strlen(outer) > 2))))
        outer = NULL;
    names.host = names.host_of_named = own ? own : folder ? folder : outer;
    names.maybe_host = own && (names.device || has_digit(own)) ? 0 : names.maybe_host;
    if (own && folder && !names.device) {
        names.host = folder;
        names.device = own;
        names.host_of_named = has_digit(own) ? own : folder;
    }
    /* In a flat tree, rdma01.txt may be a host's file, and dump7.txt is somebody's. */
    if (!names.host && inside && !*names.when && has_digit(parts[count - 1]) &&
        !(names.device && name_is_rdma(names.device))) {
        names.host = names.device ? NULL : g_intern_string(parts[count - 1]);
        names.host_of_named =
            g_str_has_prefix(parts[count - 1], "rdma") ? names.device : names.host;
    }
    return names;
}
