#include "common/config/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

/* The length of the character at `text`, or 0 when it is not UTF-8 (RFC 3629, section 4). */
static size_t character_length(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    unsigned low = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;

    if (at[0] < 0x80)
        return 1;
    if (at[0] < 0xc2 || at[0] > 0xf4 || at[1] < low || at[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

static size_t clean_length(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    bool control = (at[0] < 0x20 && at[0] != '\t' && at[0] != '\n') || at[0] == 0x7f ||
                   (at[0] == 0xc2 && at[1] < 0xa0);

    return control ? 0 : character_length(text);
}

static bool is_made_of(const char *text, size_t (*length_of)(const char *))
{
    while (*text && length_of(text))
        text += length_of(text);
    return !*text;
}

bool encoding_is_clean(const char *text)
{
    return is_made_of(text, clean_length);
}

void encoding_clean(char *text)
{
    for (; *text; text += clean_length(text))
        if (!clean_length(text))
            *text = '?';
}

size_t encoding_space(const char *text)
{
    /* No-break, en, em, figure, thin, zero-width, narrow, ideographic; and a byte order mark. */
    static const char *const wide[] = { "\u00a0", "\u2002", "\u2003", "\u2007", "\u2009",
                                        "\u200b", "\u202f", "\u3000", "\ufeff" };

    if ((unsigned char)*text < 0x80)
        return *text && strchr(" \t\f\v\r", *text);
    for (size_t i = 0; i < ARRAY_SIZE(wide); i++)
        if (strncmp(text, wide[i], strlen(wide[i])) == 0)
            return strlen(wide[i]);
    return 0;
}

/* NULL: UTF-8 already. `text` is `bytes` with a NUL after them. */
static const char *guess_encoding(const char *text, size_t size)
{
    if (size >= 4 && (!memcmp(text, "\xff\xfe\0\0", 4) || !memcmp(text, "\0\0\xfe\xff", 4)))
        return "UTF-32";
    if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2)))
        return "UTF-16";
    if (size >= 4 && text[0] && !text[1] && text[2] && !text[3])
        return "UTF-16LE";
    if (size >= 4 && !text[0] && text[1] && !text[2] && text[3])
        return "UTF-16BE";
    return is_made_of(text, character_length) ? NULL : "WINDOWS-1252";
}

/* Leaves in `*size` how much it wrote, which on failure is what came before the fault. */
static bool convert(const char *encoding, const char *bytes, size_t *size, char *text, size_t room)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    char *in = (char *)bytes, *out = text;
    bool done = false;

    if ((intptr_t)converter != -1) {
        done = iconv(converter, &in, size, &out, &room) != (size_t)-1;
        iconv_close(converter);
    }
    *out = '\0';
    *size = (size_t)(out - text);
    return done;
}

/* Returns the number of the last line. */
static unsigned unify_line_ends(char *text)
{
    unsigned line = 1;
    char *out = text;

    for (; *text; text++) {
        if (text[0] == '\r' && text[1] == '\n')
            continue;
        *out = (char)(*text == '\r' ? '\n' : *text);
        line += *out++ == '\n';
    }
    *out = '\0';
    return line;
}

int encoding_decode(const char *label, const char *bytes, size_t size, char **text,
                    struct error *err)
{
    size_t room = 3 * size; /* the most that a byte of Windows-1252 grows */
    char *out = calloc(room + 1, 1);
    const char *encoding;
    bool converted, has_nul;
    unsigned line;

    if (!out)
        return error_set(err, -ENOMEM, "%s: out of memory", label);
    memcpy(out, bytes, size);
    encoding = guess_encoding(out, size);
    converted = !encoding || convert(encoding, bytes, &size, out, room);
    has_nul = strlen(out) != size;
    line = unify_line_ends(out);
    if (converted && !has_nul) {
        *text = out;
        return 0;
    }
    free(out);
    return error_set(err, -EINVAL, "%s:%u: %s; save the file as UTF-8 text", label, line,
                     has_nul ? "a NUL byte is not text" : "these bytes are not text");
}
