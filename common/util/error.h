/* A message for the user, carried up to the main that prints it. */
#pragma once

struct error {
    char text[1024];
};

/* The exit status of every program. */
enum exit_status {
    EXIT_CLEAN = 0,
    EXIT_FINDING = 1,
    EXIT_USAGE = 2,
    EXIT_NO_VERDICT = 3,
};

void error_format(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts "CONTEXT: " before the message that is already there. */
void error_prefix(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets the message and yields `code`, a negative errno. A macro, so that checkers see the value. */
#define error_set(err, code, ...) (error_format((err), __VA_ARGS__), (code))
