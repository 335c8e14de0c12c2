#include "common/config/normalise.h"

#include <glib.h>
#include <stdio.h>

#include "common/config/encoding.h"

#define NESTING_MAX 16
#define GROUP_KEYS_MAX 512 /* libconfig compares each key of a group with all before it */
#define SHOWN_MAX 60

struct normaliser {
    const char *at, *file;
    GString *out;
    unsigned line, out_line, error_line;
    struct error *err;
};

/* Keeps the first error, and jumps to the end of the text so that every loop ends. */
#define FAIL(n, on_line, ...)                                                                      \
    do {                                                                                           \
        if (!(n)->error_line)                                                                      \
            error_format((n)->err, __VA_ARGS__), (n)->error_line = (on_line);                      \
        (n)->at = "";                                                                              \
    } while (0)

/* Straight or curly, double or single: any quote of a row closes what any of that row opened. */
static const char *const quotes[][5] = {
    { "\"" },
    { "\u201c", "\u201d", "\u201e", "\"" },
    { "'", "\u2018", "\u2019" },
};

static size_t quote_length(const char *text, const char *const *row)
{
    for (; *row; row++)
        if (*text == **row && !strncmp(text, *row, strlen(*row)))
            return strlen(*row);
    return 0;
}

static const char *const *quote_row(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
        if (quote_length(text, quotes[i]))
            return quotes[i];
    return NULL;
}

/* Comments never come here, so they may hold any bytes. */
static void require_utf8(struct normaliser *n, const char *text, size_t length)
{
    if (!g_utf8_validate_len(text, length, NULL))
        FAIL(n, n->line, "this line is not UTF-8; " ICONV_ADVICE, "WINDOWS-1252", n->file);
}

static void unexpected(struct normaliser *n, const char *remedy)
{
    require_utf8(n, n->at, strcspn(n->at, "\n#/"));
    FAIL(n, n->line, "syntax error at `%.*s`; %s", (int)min_u64(strcspn(n->at, "\r\n"), SHOWN_MAX),
         n->at, remedy);
}

/* Newlines go out just before a token, since libconfig gives a string the next token's line. */
static void catch_up(struct normaliser *n)
{
    for (; n->out_line < n->line; n->out_line++)
        g_string_append_c(n->out, '\n');
}

static bool opens_comment(const char *at, char second)
{
    return at[0] == '/' && at[1] == second;
}

static void skip_block_comment(struct normaliser *n)
{
    unsigned first_line = n->line;

    /* A comment that lacks its end must not run on to the end of the next one. */
    for (n->at += 2; n->at[0] != '*' || n->at[1] != '/'; n->line += *n->at++ == '\n') {
        if (!*n->at || (opens_comment(n->at, '*') && strchr(" \t\n;,", n->at[-1]))) {
            FAIL(n, first_line, "this comment is never closed; end it with */");
            return;
        }
    }
    n->at += 2;
}

/* Skips blanks and comments, and returns the character after them. */
static char peek(struct normaliser *n)
{
    for (;;) {
        n->line += *n->at == '\n';
        size_t blank = *n->at == '\n' ? 1 : encoding_space(n->at);

        if (blank)
            n->at += blank;
        else if (*n->at == '#' || opens_comment(n->at, '/'))
            n->at += strcspn(n->at, "\n");
        else if (opens_comment(n->at, '*'))
            skip_block_comment(n);
        else
            return *n->at;
    }
}

static void copy_quoted(struct normaliser *n, const char *const *row)
{
    const char *start = n->at, *at = start + quote_length(start, row);

    for (; *at && *at != '\n' && !quote_length(at, row); at++) {
        if (*at == '\\' && !g_ascii_strncasecmp(at, "\\x00", 4)) {
            n->at = at;
            unexpected(n, "text cannot hold a NUL");
            return;
        }
        if (*at == '\\' && at[1] && strchr("\\\"", at[1]))
            g_string_append_c(n->out, *at++);
        else if (*at == '"' || (*at == '\\' && !strchr("fnrtx", at[1])))
            g_string_append_c(n->out, '\\');
        g_string_append_c(n->out, *at);
    }
    n->at = at + quote_length(at, row);
    require_utf8(n, start, (size_t)(at - start));
    if (!quote_length(at, row))
        FAIL(n, n->line, "this quote is never closed; close it on the same line");
}

static void copy_word(struct normaliser *n)
{
    const char *start = n->at;

    while (!strchr("\n;,=(){}[]#\\\"", *n->at) && !encoding_space(n->at) &&
           !opens_comment(n->at, '/') && !opens_comment(n->at, '*'))
        g_string_append_c(n->out, *n->at++);
    if (n->at == start)
        unexpected(n, "a value must come here");
    else
        require_utf8(n, start, (size_t)(n->at - start));
}

static void copy_items(struct normaliser *n, char opener, unsigned depth);

static void copy_value(struct normaliser *n, unsigned depth)
{
    catch_up(n);
    if (*n->at && strchr("{([", *n->at)) {
        bool is_group = *n->at == '{';

        g_string_append_c(n->out, is_group ? '{' : '(');
        copy_items(n, *n->at++, depth + 1);
        g_string_append_c(n->out, is_group ? '}' : ')');
        return;
    }
    g_string_append_c(n->out, '"');
    if (!quote_row(n->at))
        copy_word(n);
    else
        while (peek(n) && quote_row(n->at)) { /* strings side by side are one */
            copy_quoted(n, quote_row(n->at));
            g_string_append(n->out, "\"\"");
        }
    g_string_append_c(n->out, '"');
}

/* KEY = VALUE; where ':' may stand for '=', a group needs neither, and ';' may be ',' or absent. */
static void copy_setting(struct normaliser *n, unsigned depth)
{
    const char *key = n->at;
    unsigned line = n->line;

    catch_up(n);
    for (; g_ascii_isalnum(*n->at) || *n->at == '_' || *n->at == '-' || *n->at == '.'; n->at++)
        g_string_append_c(n->out, *n->at == '.' ? *NORMALISED_DOT : *n->at);
    g_string_append_c(n->out, '=');
    int shown = (int)min_u64((uint64_t)(n->at - key), SHOWN_MAX);
    bool has_equals = peek(n) == '=' || *n->at == ':';

    n->at += has_equals;
    bool has_value = has_equals ? !strchr(";,)]}", peek(n)) : *n->at == '{';

    if (has_value) {
        bool is_quoted = quote_row(n->at);

        copy_value(n, depth);
        /* Otherwise, what passed for the value is the next line's key. */
        has_value = peek(n) != '=' || is_quoted || n->line == line;
    }
    n->at += *n->at == ';' || *n->at == ',';
    g_string_append_c(n->out, ';');
    if (has_value || (depth && !*n->at))
        return;
    require_utf8(n, n->at, strcspn(n->at, "\n#/"));
    FAIL(n, line,
         "syntax error: `%.*s` has no value; write KEY = VALUE; with a value that holds spaces in "
         "quotes",
         shown, key);
}

static void copy_group(struct normaliser *n, unsigned depth)
{
    for (unsigned keys = 0; !strchr(")]}", peek(n));) {
        if (*n->at == ';')
            n->at++;
        else if (!strncmp(n->at, "@include", strlen("@include")))
            FAIL(n, n->line,
                 "@include is not supported; to start from another file, write base = \"FILE\";");
        else if (g_ascii_isdigit(*n->at))
            unexpected(n, "write numbers with a decimal point and no separators");
        else if (!g_ascii_isalpha(*n->at))
            unexpected(n, "write KEY = VALUE; with no quotes around the key");
        else if (++keys > GROUP_KEYS_MAX)
            FAIL(n, n->line, "over %d keys in one group; state each key once", GROUP_KEYS_MAX);
        else
            copy_setting(n, depth);
    }
}

/* A comma goes out only with the item after it, which drops a trailing one. */
static void copy_list(struct normaliser *n, unsigned depth)
{
    for (const char *comma = ""; !strchr(")]}", peek(n)); comma = ",") {
        g_string_append(n->out, comma);
        copy_value(n, depth);
        if (peek(n) == ',' || *n->at == ';')
            n->at++;
        else if (!strchr(")]}", *n->at))
            unexpected(n, "a list takes values or { groups } with commas between, and ends with "
                          "its bracket");
    }
}

/* From after an opening bracket to after its closing one. */
static void copy_items(struct normaliser *n, char opener, unsigned depth)
{
    int closer = opener == '{' ? '}' : opener == '(' ? ')' : ']';
    unsigned line = n->line;

    if (depth > NESTING_MAX)
        FAIL(n, line, "nesting is deeper than %d; flatten it", NESTING_MAX);
    (opener == '{' ? copy_group : copy_list)(n, depth);
    if (*n->at == closer)
        n->at++;
    else if (*n->at)
        FAIL(n, n->line, "syntax error at `%c`; close the %c of line %u with %c", *n->at, opener,
             line, closer);
    else
        FAIL(n, line, "this %c is never closed; end it with %c", opener, closer);
}

char *normalise(const char *text, const char *file, unsigned *line, struct error *err)
{
    struct normaliser n = { text, file, g_string_new(""), .line = 1, .out_line = 1, .err = err };

    copy_group(&n, 0);
    if (*n.at)
        unexpected(&n, "nothing is open here, so remove the bracket");
    *line = n.error_line;
    return g_string_free(n.out, n.error_line != 0);
}
