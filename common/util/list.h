/* Lists of any struct that has a `next`. An empty list is NULL. */
#pragma once

#include <string.h>

#include "common/util/arena.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` and `member` are names. */
#define EACH(item, list) for (__auto_type item = (list); item; item = item->next)

/* The first item for which the condition holds, or NULL. */
#define FIND(item, list, condition)                                                                \
    ({                                                                                             \
        __auto_type item = (list);                                                                 \
        while (item && !(condition))                                                               \
            item = item->next;                                                                     \
        item;                                                                                      \
    })

#define COUNT(item, list, condition)                                                               \
    ({                                                                                             \
        size_t count_ = 0;                                                                         \
        EACH (item, list)                                                                          \
            count_ += (condition) ? 1 : 0;                                                         \
        count_;                                                                                    \
    })
/* NOLINTEND(bugprone-macro-parentheses) */

#define LENGTH(list) COUNT(counted_, list, 1)

/* Adds a copy of the value, made in the arena, to the end, and returns that copy. */
#define APPEND(list, ...)                                                                          \
    ({                                                                                             \
        __auto_type value_ = (__VA_ARGS__);                                                        \
        __auto_type end_ = &(list);                                                                \
        while (*end_)                                                                              \
            end_ = &(*end_)->next;                                                                 \
        value_.next = NULL;                                                                        \
        *end_ = arena_copy(&value_, sizeof(value_));                                               \
    })

struct text_list {
    struct text_list *next;
    const char *text;
};

static inline void text_list_add(struct text_list **list, const char *text)
{
    APPEND(*list, (struct text_list){ .text = text });
}

/* NULL equals only NULL. */
static inline int text_is(const char *text, const char *other)
{
    return text && other ? !strcmp(text, other) : text == other;
}
