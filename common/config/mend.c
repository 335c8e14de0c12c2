#include "common/config/mend.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/config/encoding.h"

/* libconfig compares each key of a group with all before it. No table has nearly this many. */
#define GROUP_KEYS_MAX 512
#define SHOWN_MAX 60

enum expecting {
    EXPECT_KEY,
    EXPECT_EQUALS,
    EXPECT_VALUE,
    EXPECT_SEPARATOR
};

struct bracket {
    char opener; /* 0: the file itself */
    unsigned line;
    unsigned items;
};

struct mender {
    const char *at;
    FILE *out;
    unsigned line, out_line;
    enum expecting expecting;
    bool after_string;
    const char *key; /* the latest */
    int key_length;
    unsigned key_line;
    struct bracket open[MEND_NESTING_MAX + 1];
    unsigned depth;
    struct error *err;
};

/* Straight or curly, double or single: any of a row closes what any of it opened. */
static const char *const quotes[][5] = {
    { "\"" },
    { "\u201c", "\u201d", "\u201e", "\"" },
    { "'", "\u2018", "\u2019" },
};

static bool starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static size_t quote_length(const char *text, const char *const *family)
{
    for (; *family; family++)
        if (starts(text, *family))
            return strlen(*family);
    return 0;
}

static const char *const *quote_family(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
        if (quote_length(text, quotes[i]))
            return quotes[i];
    return NULL;
}

static bool in_list(const struct mender *m)
{
    return m->open[m->depth].opener == '(' || m->open[m->depth].opener == '[';
}

static int unexpected(struct mender *m, const char *remedy)
{
    return error_set(m->err, -EINVAL, "syntax error at `%.*s`; %s",
                     (int)min_u64(strcspn(m->at, "\n"), SHOWN_MAX), m->at, remedy);
}

static int lacks_value(struct mender *m)
{
    m->line = m->key_line;
    return error_set(m->err, -EINVAL,
                     "syntax error: `%.*s` has no value; write KEY = VALUE; with a value that "
                     "holds spaces in quotes",
                     m->key_length, m->key);
}

/*
 * Newlines go out late, just before a key or a value: libconfig gives a string the line of the
 * token after it.
 */
static void catch_up(struct mender *m)
{
    for (; m->out_line < m->line; m->out_line++)
        fputc('\n', m->out);
}

static int skip_block_comment(struct mender *m)
{
    const char *end = m->at + 2;

    /* A comment that lacks its end would run to the end of the next one. */
    while (*end && !starts(end, "*/") && !(starts(end, "/*") && strchr(" \t\n;,", end[-1])))
        end++;
    if (*end != '*')
        return error_set(m->err, -EINVAL, "this comment is never closed; end it with */");
    for (; m->at < end + 2; m->at++)
        m->line += *m->at == '\n';
    return 0;
}

static int skip_blanks(struct mender *m)
{
    int rc = 0;

    while (!rc) {
        if (*m->at == '\n') {
            m->line++;
            m->at++;
        } else if (encoding_space(m->at)) {
            m->at += encoding_space(m->at);
        } else if (*m->at == '#' || starts(m->at, "//")) {
            m->at += strcspn(m->at, "\n");
        } else if (starts(m->at, "/*")) {
            rc = skip_block_comment(m);
        } else {
            break;
        }
    }
    return rc;
}

static int copy_string(struct mender *m)
{
    const char *const *family = quote_family(m->at);

    fputc('"', m->out);
    for (m->at += quote_length(m->at, family); !quote_length(m->at, family); m->at++) {
        if (!*m->at || *m->at == '\n')
            return error_set(m->err, -EINVAL,
                             "this quote is never closed; close it on the same line");
        if (strncasecmp(m->at, "\\x00", 4) == 0)
            return unexpected(m, "text cannot hold a NUL");
        if (*m->at == '\\' && m->at[1] && strchr("\\\"", m->at[1]))
            fputc(*m->at++, m->out);
        else if (*m->at == '"' || (*m->at == '\\' && !strchr("fnrtx", m->at[1])))
            fputc('\\', m->out);
        fputc(*m->at, m->out);
    }
    m->at += quote_length(m->at, family);
    fputc('"', m->out);
    m->after_string = true;
    return 0;
}

static bool ends_word(const char *at)
{
    return !*at || strchr("\n;,=(){}[]#\\\"", *at) || encoding_space(at) || starts(at, "//") ||
           starts(at, "/*");
}

static int quote_word(struct mender *m)
{
    if (ends_word(m->at))
        return unexpected(m, "a value must come here");
    fputc('"', m->out);
    while (!ends_word(m->at))
        fputc(*m->at++, m->out);
    fputc('"', m->out);
    return 0;
}

static int open_bracket(struct mender *m)
{
    if (m->depth == MEND_NESTING_MAX)
        return error_set(m->err, -EINVAL, "nesting is deeper than %d; flatten it",
                         MEND_NESTING_MAX);
    m->open[++m->depth] = (struct bracket){ .opener = *m->at, .line = m->line };
    m->expecting = *m->at == '{' ? EXPECT_KEY : EXPECT_VALUE;
    fputc(*m->at++ == '{' ? '{' : '(', m->out);
    return 0;
}

static char closer_of(char opener)
{
    return (char)(opener == '{' ? '}' : opener == '(' ? ')' : ']');
}

static int close_bracket(struct mender *m)
{
    const struct bracket *open = &m->open[m->depth];

    if (!m->depth)
        return unexpected(m, "nothing is open here, so remove the bracket");
    if (*m->at != closer_of(open->opener))
        return error_set(m->err, -EINVAL, "syntax error at `%c`; close the %c of line %u with %c",
                         *m->at, open->opener, open->line, closer_of(open->opener));
    fputc(*m->at++ == '}' ? '}' : ')', m->out);
    m->depth--;
    m->expecting = EXPECT_SEPARATOR;
    m->after_string = false;
    return 0;
}

static int take_key(struct mender *m)
{
    if (starts(m->at, "@include"))
        return error_set(m->err, -EINVAL,
                         "@include is not supported; to start from another file, write "
                         "base = \"FILE\";");
    if (!isalpha((unsigned char)*m->at) || (unsigned char)*m->at >= 0x80)
        return unexpected(m, isdigit((unsigned char)*m->at)
                                 ? "write numbers with a decimal point and no separators"
                                 : "write KEY = VALUE; with no quotes around the key");
    if (++m->open[m->depth].items > GROUP_KEYS_MAX)
        return error_set(m->err, -EINVAL, "over %d keys in one group; state each key once",
                         GROUP_KEYS_MAX);
    m->key = m->at;
    m->key_line = m->line;
    catch_up(m);
    fputc(' ', m->out);
    for (; *m->at && (unsigned char)*m->at < 0x80 &&
           (isalnum((unsigned char)*m->at) || strchr("_-.", *m->at));
         m->at++)
        fputc(*m->at == '.' ? MEND_DOT : *m->at, m->out);
    m->key_length = (int)min_u64((uint64_t)(m->at - m->key), SHOWN_MAX);
    m->expecting = EXPECT_EQUALS;
    return 0;
}

static int take_equals(struct mender *m)
{
    if (*m->at == '=' || *m->at == ':')
        m->at++;
    else if (*m->at != '{')
        return lacks_value(m);
    fputc('=', m->out);
    m->expecting = EXPECT_VALUE;
    return 0;
}

static int take_value(struct mender *m)
{
    if (!in_list(m) && strchr(";,)]}", *m->at))
        return lacks_value(m);
    /* A comma goes out only with the item after it, which drops a trailing one. */
    if (in_list(m) && m->open[m->depth].items++)
        fputc(',', m->out);
    catch_up(m);
    if (strchr("{([", *m->at))
        return open_bracket(m);
    m->expecting = EXPECT_SEPARATOR;
    m->after_string = false;
    return quote_family(m->at) ? copy_string(m) : quote_word(m);
}

static int take_separator(struct mender *m)
{
    bool separated = *m->at == ',' || *m->at == ';';

    if (m->after_string && quote_family(m->at))
        return copy_string(m); /* libconfig joins them */
    if (!in_list(m) && !m->after_string && *m->at == '=' && m->line > m->key_line)
        return lacks_value(m); /* what passed for its value is the next key */
    if (in_list(m) && !separated)
        return unexpected(m, "a list takes values or { groups } with commas between, and ends "
                             "with its bracket");
    m->at += separated;
    m->expecting = in_list(m) ? EXPECT_VALUE : EXPECT_KEY;
    if (!in_list(m))
        fputc(';', m->out);
    return 0;
}

static int take_token(struct mender *m)
{
    bool needs_value =
        m->expecting == EXPECT_EQUALS || (m->expecting == EXPECT_VALUE && !in_list(m));

    if (!needs_value && strchr(")]}", *m->at))
        return close_bracket(m);
    switch (m->expecting) {
    case EXPECT_KEY:
        if (*m->at != ';')
            return take_key(m);
        m->at++;
        return 0;
    case EXPECT_EQUALS:
        return take_equals(m);
    case EXPECT_VALUE:
        return take_value(m);
    default:
        return take_separator(m);
    }
}

static int take_all(struct mender *m)
{
    int rc;

    while (!(rc = skip_blanks(m)) && *m->at)
        if ((rc = take_token(m)))
            return rc;
    if (rc)
        return rc;
    if (m->depth) {
        m->line = m->open[m->depth].line;
        return error_set(m->err, -EINVAL, "this %c is never closed; end it with %c",
                         m->open[m->depth].opener, closer_of(m->open[m->depth].opener));
    }
    return m->expecting == EXPECT_EQUALS || m->expecting == EXPECT_VALUE ? lacks_value(m) : 0;
}

int mend_text(const char *text, char **mended, unsigned *line, struct error *err)
{
    size_t size;
    struct mender m = {
        .at = text, .out = open_memstream(mended, &size), .line = 1, .out_line = 1, .err = err
    };
    int rc;

    *line = 1;
    if (!m.out)
        return error_set(err, -ENOMEM, "out of memory");
    rc = take_all(&m);
    if ((ferror(m.out) | fclose(m.out)) && !rc)
        rc = error_set(err, -ENOMEM, "out of memory");
    if (rc)
        free(*mended);
    *line = m.line;
    return rc;
}
