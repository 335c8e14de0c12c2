/* Reads, and never writes, the files under /sys, or under $ANYTEST_SYSFS where that is set. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define SYSFS_PATH __attribute__((format(printf, 1, 2)))

/* Returned by value. Always valid UTF-8; "" stands for what is absent or cannot be read. */
struct sysfs_text {
    char text[256];
};

/* Every path is relative to the root: "class/net/%s/mtu". */

/* The file's first line. */
struct sysfs_text sysfs_line(const char *format, ...) SYSFS_PATH;

/* The last part of what a link points to. */
struct sysfs_text sysfs_link(const char *format, ...) SYSFS_PATH;

/* The whole number that a file holds; -1 if it holds none. */
int64_t sysfs_number(const char *format, ...) SYSFS_PATH;

/* 0 if it can be read, or else a negative errno. */
int sysfs_access(const char *format, ...) SYSFS_PATH;

/* The names in a folder, in natural order. */
GStrv sysfs_list(const char *format, ...) SYSFS_PATH;

/* {name: number}, of the files in a folder that hold one. */
json_t *sysfs_numbers(const char *format, ...) SYSFS_PATH;

struct sysfs_text sysfs_text_of(const char *text);
