/* Loops over GLib's arrays, which must not grow meanwhile. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` are names. */

/* Of a GPtrArray: `item` is each of its pointers. */
#define EACH_IN(type, item, array)                                                                 \
    for (type **at_##item = (type **)(array)->pdata, *item;                                        \
         at_##item && at_##item < (type **)(array)->pdata + (array)->len &&                        \
         ((item = *at_##item), true);                                                              \
         at_##item++)

/* Of a GArray: `item` points to each of its elements. */
#define EACH_OF(type, item, array)                                                                 \
    for (type *item = (type *)(array)->data; item && item < (type *)(array)->data + (array)->len;  \
         item++)

/* NOLINTEND(bugprone-macro-parentheses) */
