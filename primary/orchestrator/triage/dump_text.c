/* What stands around the counters in a dump: prompts, commands, headings and pdsh's prefixes. */
#include <time.h>

#include "common/config/encoding.h"
#include "common/config/files.h"
#include "common/util/base.h"
#include "common/util/list.h"
#include "common/util/text.h"
#include "primary/orchestrator/triage/dump.h"

#define DECORATION "=#*<>-~:[]|+ \t"
#define HEADING_WORDS 6
#define CONTEXT_BYTES_MAX 2048
#define ESCAPE '\033'

static void free_context(void *context)
{
    if (((struct host_context *)context)->json)
        g_string_free(((struct host_context *)context)->json, TRUE);
    g_free(context);
}

static void follow_command(const struct dump *dump, struct host_context *context)
{
    if (context->command == dump->command)
        return;
    context->command = dump->command;
    context->device = dump->device;
    context->link = context->bond = context->shown = context->file = NULL;
}

static struct host_context *context_of(struct dump *dump, const char *host)
{
    struct host_context *context = g_hash_table_lookup(dump->contexts, host ? host : "");

    if (!context) {
        context = g_new0(struct host_context, 1);
        context->host = host ? g_string_chunk_insert(dump->texts, host) : NULL;
        g_hash_table_insert(dump->contexts, (void *)(host ? context->host : ""), context);
    }
    follow_command(dump, context);
    return context;
}

/* What a line without a prefix names holds for every host that answers after it. */
static void set_device(struct dump *dump, struct host_context *context, const char *device)
{
    device = device ? g_string_chunk_insert_const(dump->texts, device) : NULL;
    if (context == dump->context) {
        dump->device = device;
        context->command = ++dump->command;
    }
    context->device = device;
    context->link = context->bond = context->shown = context->file = NULL;
}

static void set_host(struct dump *dump, const char *host)
{
    if (!text_is(host, "localhost") && !text_is(host, "127.0.0.1"))
        dump->context = context_of(dump, host);
}

static const char *operand_of(char **words, const char *flags_with_values)
{
    for (; *words && **words == '-'; words++)
        words += words[1] && strlen(*words) == 2 && strchr(flags_with_values, (*words)[1]);
    return *words && !strpbrk(*words, "$*{|") ? *words : NULL;
}

static GStrv words_of(const char *text, const char *separators)
{
    GStrv words = g_strsplit_set(text, separators, 0);
    size_t kept = 0;

    for (char **word = words; *word; word++)
        if (**word)
            words[kept++] = *word;
        else
            g_free(*word);
    words[kept] = NULL;
    return words;
}

static void take_command(struct dump *dump, struct host_context *context, const char *command)
{
    g_auto(GStrv) words = words_of(command, " \t;'\"");
    const char *device = NULL, *file = NULL, *host;
    bool own = context == dump->context, several = text_is(*words, "for"), rdma;

    for (char **word = words; *word; word++) {
        if (own && text_is(*word, "ssh") && (host = operand_of(word + 1, "oilpFJ")))
            set_host(dump, strchr(host, '@') ? strchr(host, '@') + 1 : host);
        else if (own && (host = strstr(*word, ":9100")))
            set_host(dump, basename(textf("%.*s", (int)(host - *word), *word)));
        else if (text_is(basename(*word), "ethtool"))
            device = operand_of(word + 1, "");
        else if (strchr(*word, '/') && !device)
            device = sysfs_device(dump, *word, &rdma);
        else if (!device && name_is_device(*word))
            device = *word;
        if (word > words && text_is(word[-1], "cat") && !word[1] && sysfs_is_known(*word))
            file = g_string_chunk_insert(dump->texts, *word);
    }
    context = own ? dump->context : context;
    set_device(dump, context, several ? NULL : device);
    context->file = file;
}

/* "[root@gpu017 ~]# ", "user@gpu017:~$ ", "gpu017:~ # ", "$ ", or a command with no prompt. */
static bool is_command(struct dump *dump, struct host_context *context, const char *line)
{
    static GRegex *prompt;
    g_autoptr(GMatchInfo) match = NULL;

    if (!prompt)
        prompt = g_regex_new(
            "^(?:\\([^)]*\\) *)?(?|\\[?[\\w.-]+@([\\w.-]+)[^$#%>]*[$#%>]|([\\w.-]+):[~/][^$#]*[$#]|"
            "()(?:[\\w.-]*[$#%>+] "
            "+)?(?=(?:sudo|ethtool|rdma|grep|cat|cd|for|ssh|pdsh|clush|srun|curl|"
            "mlnx_qos|lspci|watch) ))(.*)",
            G_REGEX_RAW, 0, NULL);
    if (!g_regex_match(prompt, line, 0, &match))
        return false;
    g_autofree char *host = g_match_info_fetch(match, 1), *command = g_match_info_fetch(match, 2);
    bool own = context == dump->context;

    if (own && *host)
        set_host(dump, host);
    take_command(dump, own ? dump->context : context, command);
    return true;
}

/* What `date -R` prints, or else 0. */
static double mail_date_seconds(const char *line)
{
    struct tm time = { 0 };

    if (!strptime(line, "%a, %d %b %Y %T %z", &time))
        return 0;
    long offset_s = time.tm_gmtoff; /* timegm() clears it */

    return (double)(timegm(&time) - offset_s);
}

/* What `date` prints in the C and the English locales. */
static bool is_date(struct dump *dump, const char *line)
{
    static const char *const formats[] = { "%a %b %d %r %Z %Y", "%a %d %b %Y %r",
                                           "%a %b %d %T %Z %Y", "%a %d %b %T %Z %Y",
                                           "%a %d %b %Y %T",    "%a %b %d %T %Y" };
    double seconds = date_seconds(line);

    if (!(seconds > 0))
        seconds = mail_date_seconds(line);
    for (size_t i = 0; !(seconds > 0) && i < ARRAY_SIZE(formats); i++) {
        struct tm time = { .tm_isdst = -1 };

        if (strptime(line, formats[i], &time))
            seconds = (double)(strstr(line, " UTC") ? timegm(&time) : mktime(&time));
    }
    if (seconds > 0)
        dump->origin.time_s = seconds;
    return seconds > 0;
}

/* "==> gpu017/eth3.txt <==", as head and tail print it. */
static void take_path(struct dump *dump, struct host_context *context, const char *path)
{
    struct path_names names = { 0 };
    bool rdma;

    if (sysfs_is_known(path)) {
        context->file = g_string_chunk_insert(dump->texts, path);
        return;
    }
    if (!(names.device = *path == '/' ? sysfs_device(dump, path, &rdma) : NULL))
        names = path_names(path, 2);
    if (names.host && context == dump->context)
        context = dump->context = context_of(dump, names.host);
    set_device(dump, context, names.device);
}

static bool is_label(const char *word)
{
    static const char *const labels[] = { "host",   "hostname", "node", "interface",
                                          "device", "nic",      "for",  "on" };

    for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
        if (!g_ascii_strcasecmp(word, labels[i]))
            return true;
    return false;
}

/* "eth3", "=== gpu017 eth3 ===", and the hosts' lines of dshbak, clush -b and ansible. */
static void take_heading(struct dump *dump, struct host_context *context, const char *line,
                         bool after_rule)
{
    const char *ansible = strstr(line, " | "), *host = NULL, *device = NULL;
    g_auto(GStrv) words = words_of(line, "=#*<>~:|+ \t");
    bool marked = after_rule || strchr(DECORATION, *line) || g_str_has_suffix(line, ":") ||
                  (words[0] && (is_label(words[0]) || !words[1]));

    if (ansible && strstr(ansible, "rc=") && context == dump->context) {
        set_host(dump, *words);
        return;
    }
    for (char **word = words; *word && g_strv_length(words) <= HEADING_WORDS; word++) {
        if (!(*word)[strspn(*word, DECORATION)] || **word == '(' || is_label(*word))
            continue;
        if (**word == '[' && g_str_has_suffix(*word, "]"))
            g_strstrip(g_strdelimit(*word, "[]", ' '));
        if (strchr(*word, '/') && strchr(DECORATION "/", *line)) {
            take_path(dump, context, *word);
            return;
        }
        if (name_is_device(*word))
            device = *word;
        else if (name_is_filler(*word))
            continue;
        else if (!host && g_ascii_isalnum(**word) &&
                 (after_rule || strpbrk(*word, G_CSET_DIGITS)) &&
                 !(*word)[strspn(*word, NAME_CHARACTERS "[],")] &&
                 (*word)[strspn(*word, G_CSET_DIGITS "-")])
            host = *word;
        else
            return;
    }
    if (host && context == dump->context && (marked || device))
        context = dump->context = context_of(dump, host);
    if (device)
        set_device(dump, context, device);
}

/* "gpu017: " of pdsh and clush, "eth3: " of a loop, or "gpu017/eth3.txt:" of grep. */
static char *take_prefix(struct dump *dump, struct host_context **context, char *line)
{
    char *colon = line + strspn(line, NAME_CHARACTERS "[],/");
    char *rest = *colon == ':' ? colon + 1 + strspn(colon + 1, " \t") : NULL;

    if (!rest || colon == line || *line == '[' || !*rest)
        return NULL;
    bool is_file = memchr(line, '/', (size_t)(colon - line)) ||
                   (colon - line > 4 && !memcmp(colon - 4, ".txt", 4));

    if (!is_file && rest == colon + 1)
        return NULL;
    *colon = '\0';
    if (is_file ? *line == '/' || sysfs_is_known(line) || strstr(line, "ports/")
                : name_is_known(line) || is_label(line) || name_is_of_lspci(line)) {
        *colon = ':';
        return NULL;
    }
    struct path_names names = { .host = line };

    if (is_file)
        names = path_names(line, 2);
    else if (!g_hash_table_contains(dump->contexts, line) && name_is_device(line))
        names = (struct path_names){ .device = g_intern_string(line) };
    if (names.host)
        *context = context_of(dump, names.host);
    if (names.device)
        (*context)->device = names.device;
    return rest;
}

static bool is_data(struct dump *dump, struct host_context *context, char *line)
{
    if (context->depth || context->file)
        return line_is_json(dump, context, line) || line_is_sysfs(dump, context, line);
    return line_is_row(dump, context, line) || line_is_metric(dump, context, line) ||
           line_is_rdma(dump, context, line) || line_is_json(dump, context, line);
}

static void take_line(struct dump *dump, char *line)
{
    struct host_context *context = dump->context;
    bool after_rule = dump->after_rule;

    follow_command(dump, context);
    dump->after_rule = false;
    for (char *rest = line; rest; rest = take_prefix(dump, &context, line))
        if (is_data(dump, context, line = rest))
            return;
    if (line_is_sysfs(dump, context, line) || line_is_of_tool(dump, context, line))
        return;
    if (g_str_has_prefix(line, "NIC statistics")) {
        context->device = context->bond ? NULL : context->device;
        context->link = context->bond = NULL;
    } else if (!line[strspn(line, "-")]) {
        dump->after_rule = true;
    } else if (strlen(line) < CONTEXT_BYTES_MAX && !is_command(dump, context, line) &&
               !is_date(dump, line + strspn(line, DECORATION))) {
        take_heading(dump, context, line, after_rule);
    }
}

/* A terminal's colours and titles, which `script` and `grep --color` leave in. */
static const char *after_escape(const char *at)
{
    if (at[1] == ']')
        at += strcspn(at, "\a");
    else if (at[1] == '[')
        at += 2 + strspn(at + 2, G_CSET_DIGITS ";?");
    return at + (*at != '\0');
}

static void clean(char *line)
{
    char *to = line;

    for (const char *at = line; *at;) {
        size_t blank = (unsigned char)*at < 0x80 ? 0 : encoding_space(at);

        if (*at == ESCAPE) {
            at = after_escape(at);
            continue;
        }
        *to++ = (char)(blank ? ' ' : *at);
        at += MAX(blank, 1);
    }
    *to = '\0';
    encoding_clean(g_strchomp(line));
}

static char *trimmed(char *line, char *end)
{
    bool plain = true;

    for (*end = '\0'; end > line && g_ascii_isspace(end[-1]);)
        *--end = '\0';
    for (const char *at = line; at < end; at++)
        plain &= (*at >= ' ' && *at < 0x7f) || *at == '\t';
    if (!plain)
        clean(line);
    return line + strspn(line, " \t");
}

/* Nine in ten of ethtool's rows are such as "     rx12_packets: 7", and mean nothing here. */
static bool is_of_queue(const char *line)
{
    const char *name = line;

    while (*name == ' ')
        name++;
    return name > line &&
           (((*name == 'r' || *name == 't') && name[1] == 'x') ||
            (*name == 'c' && name[1] == 'h')) &&
           g_ascii_isdigit(name[2]);
}

void dump_read(struct dump *dump, char *text)
{
    GHashTableIter contexts;
    void *context;

    dump->contexts = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_context);
    dump->rows = g_array_new(FALSE, FALSE, sizeof(struct row));
    dump->texts = g_string_chunk_new(4096);
    dump->context = context_of(dump, NULL);
    dump->uname = config_file_unify_lines(text);
    if (sysfs_is_known(dump->path) && strlen(text) < 256)
        dump->context->file = dump->path;
    for (char *line = text, *end; *line; line = (char *)dump->rest) {
        end = strchrnul(line, '\n');
        dump->rest = end + (*end != '\0');
        dump->line++;
        if (!is_of_queue(line) && *(line = trimmed(line, end)))
            take_line(dump, line);
    }
    for (g_hash_table_iter_init(&contexts, dump->contexts);
         g_hash_table_iter_next(&contexts, NULL, &context);)
        if (((struct host_context *)context)->depth)
            dump_problem(dump, dump->line, "its JSON is cut off");
    dump_commit(dump);
    g_hash_table_unref(dump->contexts);
    g_array_unref(dump->rows);
    g_string_chunk_free(dump->texts);
}
