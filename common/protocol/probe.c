#include "common/protocol/probe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    size_t numbers, each; /* the latter for each of its `count`, which is the third number */
} verbs[] = {
    [PROBE_FIND] = { "find", 1, 0 },       [PROBE_OPEN] = { "open", 3, 0 },
    [PROBE_CONNECT] = { "connect", 8, 2 }, [PROBE_SEND] = { "send", 6, 0 },
    [PROBE_CLOSE] = { "close", 0, 0 },     [PROBE_SYNC] = { "sync", 0, 0 },
    [PROBE_NIC] = { "nic", 5, 0 },         [PROBE_ENDS] = { "ends", 5, 1 },
    [PROBE_FLOW] = { "flow", 6, 0 },       [PROBE_FAILED] = { "failed", 1, 0 },
};

static size_t numbers_of(const struct probe_line *line)
{
    return verbs[line->verb].numbers + verbs[line->verb].each * line->open.count;
}

void probe_format(const struct probe_line *line, GString *out)
{
    g_string_append(out, verbs[line->verb].name);
    /* A large fleet has millions of these, for which printf is slow. */
    for (size_t i = 0; i < numbers_of(line); i++) {
        char digits[24], *at = digits + sizeof(digits);
        uint64_t rest = line->numbers[i];

        do
            *--at = "0123456789abcdef"[rest & 15];
        while (rest >>= 4);
        *--at = ' ';
        g_string_append_len(out, at, digits + sizeof(digits) - at);
    }
    if (line->text)
        g_string_append_printf(out, " : %.*s", (int)MIN(strcspn(line->text, "\n"), 600),
                               line->text);
    g_string_append_c(out, '\n');
}

bool probe_parse(const char *text, struct probe_line *line)
{
    size_t length = strcspn(text, " "), count = 0, verb = 0;

    while (verb < ARRAY_SIZE(verbs) &&
           (strncmp(text, verbs[verb].name, length) != 0 || verbs[verb].name[length]))
        verb++;
    if (verb == ARRAY_SIZE(verbs))
        return false;
    line->verb = (enum probe_verb)verb;
    line->open = (__typeof__(line->open)){ 0 };
    for (text += length; *text && g_ascii_isxdigit(text[1]) && count < ARRAY_SIZE(line->numbers);) {
        char *end;

        line->numbers[count++] = strtoull(text, &end, 16);
        if (end == text)
            return false;
        text = end;
    }
    line->text = g_str_has_prefix(text, " : ") ? text + 3 : NULL;
    if ((verbs[verb].each || verb == PROBE_OPEN) &&
        (line->open.count > PROBE_FLOWS_MAX || line->open.side >= PROBE_SIDES))
        return false;
    return count == numbers_of(line) && line->nic < PROBE_NICS_MAX;
}

void probe_answer(const char *host, const struct probe_line *line)
{
    static GString *text;

    text = text ? g_string_truncate(text, 2) : g_string_new("@ ");
    probe_format(line, g_string_append_c(g_string_append(text, host), ' '));
    fputs(text->str, stdout);
}

bool probe_next_order(const char *only, struct probe_line *line)
{
    static char *text;
    static size_t room;

    while (getline(&text, &room, stdin) > 0) {
        char *rest = strchr(g_strchomp(text), ' ');

        if (!rest)
            continue;
        *rest++ = '\0';
        line->host = text;
        if ((!only || !strcmp(text, "*") || !strcmp(text, only)) && probe_parse(rest, line))
            return true;
    }
    return false;
}
