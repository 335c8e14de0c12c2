#include "primary/orchestrator/system/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void put(struct launch *launch, char letter)
{
    if (launch->used < sizeof(launch->text))
        launch->text[launch->used++] = letter;
    else
        launch->overflowed = true;
}

static void end_word(struct launch *launch, size_t start)
{
    put(launch, '\0');
    launch->overflowed |= launch->count + 1 == LAUNCH_WORDS_MAX;
    if (!launch->overflowed)
        launch->argv[launch->count++] = launch->text + start;
}

void launch_add(struct launch *launch, const char *format, ...)
{
    size_t start = launch->used, room = sizeof(launch->text) - start;
    va_list args;

    va_start(args, format);
    launch->used += min_u64((size_t)vsnprintf(launch->text + start, room, format, args), room);
    va_end(args);
    end_word(launch, start);
}

void launch_add_quoted(struct launch *launch, const char *word)
{
    size_t start = launch->used;

    put(launch, '\'');
    for (; *word; word++) {
        /* Inside quotes, fish still reads a backslash and csh an exclamation mark. */
        bool outside = strchr("'\\!", *word);

        if (outside) {
            put(launch, '\'');
            put(launch, '\\');
        }
        put(launch, *word);
        if (outside)
            put(launch, '\'');
    }
    put(launch, '\'');
    end_word(launch, start);
}

void launch_add_for_rsync(struct launch *launch, const struct launch *other)
{
    size_t start = launch->used;

    for (size_t i = 0; i < other->count; i++) {
        if (i)
            put(launch, ' ');
        put(launch, '"');
        for (const char *letter = other->argv[i]; *letter; letter++) {
            if (*letter == '"')
                put(launch, '"');
            put(launch, *letter);
        }
        put(launch, '"');
    }
    launch->overflowed |= other->overflowed;
    end_word(launch, start);
}
