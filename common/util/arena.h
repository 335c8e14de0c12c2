/*
 * Texts and small records that live as long as a result does, so that nothing frees them one by
 * one. There is one arena in a process, for its main thread. It aborts when memory runs out.
 */
#pragma once

#include <jansson.h>
#include <stdarg.h>
#include <stddef.h>

void *arena_copy(const void *bytes, size_t size);

/* A new `type` with these initializers. */
#define ARENA_NEW(type, ...) ((type *)arena_copy(&(type){ __VA_ARGS__ }, sizeof(type)))

/* As printf, made valid UTF-8. */
const char *textf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
const char *vtextf(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* FOLDER/NAME, byte for byte: textf() would spoil a name that is not UTF-8. */
const char *arena_path(const char *folder, const char *name);

/* Takes the reference, and returns the value. */
json_t *arena_json(json_t *value);

/* Frees it all. Only a process that makes one result after another needs this. */
void arena_release(void);
