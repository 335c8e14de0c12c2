#include "common/config/encoding.h"

#include <glib.h>

static const char *first_unclean(const char *text)
{
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar letter = g_utf8_get_char_validated(text, -1);

        if (!g_unichar_validate(letter) ||
            (g_unichar_iscntrl(letter) && letter != '\t' && letter != '\n'))
            return text;
    }
    return NULL;
}

bool encoding_is_clean(const char *text)
{
    return !first_unclean(text);
}

void encoding_clean(char *text)
{
    while ((text = (char *)first_unclean(text)))
        *text = '?';
}

size_t encoding_space(const char *text)
{
    if ((unsigned char)*text < 0x80)
        return *text == ' ' || (*text >= '\t' && *text <= '\r' && *text != '\n');
    gunichar letter = g_utf8_get_char_validated(text, -1);

    /* Unicode does not count these two as spaces: zero width, and the byte order mark. */
    if (letter == 0x200b || letter == 0xfeff || g_unichar_isspace(letter))
        return (size_t)(g_utf8_next_char(text) - text);
    return 0;
}
