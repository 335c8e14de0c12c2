/* The command line of every program. One table of options drives parsing, refusals and help. */
#pragma once

#include <stdio.h>

#include "common/config/suggestion.h"
#include "common/util/error.h"

#define OPERANDS_MAX 2

/* The values of an option that may be repeated. The array lies in the arena. */
struct option_list {
    const char **values;
    size_t count;
};

/* An option whose value may be left out. Only --flag=VALUE sets `value`. */
struct option_optional {
    bool given;
    const char *value;
    const char *next_word; /* the word after a bare --flag, which counts as an operand */
};

enum option_kind {
    OPTION_SWITCH,
    OPTION_TEXT,
    OPTION_LIST,
    OPTION_OPTIONAL,
};

/* For example: { "output", 'o', "DIR", OPTION(struct request, folder), "where to write" } */
struct option_row {
    const char *name;  /* without its dashes; NULL: it has only a letter */
    char letter;       /* or 0 */
    const char *value; /* what the help calls it; NULL for a switch */
    size_t offset;
    enum option_kind kind;
    const char *help; /* NULL: the help leaves it out. Lines after the first are indented. */
};

/* The member that an option is stored in. Its type says what kind of option it is. */
/* clang-format off */
#define OPTION(type, member)                                                                       \
    offsetof(type, member),                                                                        \
    _Generic(((type *)0)->member, bool: OPTION_SWITCH, const char *: OPTION_TEXT,                  \
             struct option_list: OPTION_LIST, struct option_optional: OPTION_OPTIONAL)
/* clang-format on */

struct command_line {
    const char *command;              /* what takes --help: "anytest run", "anytest-tx" */
    const struct option_row *options; /* up to a row of zeros; NULL: none */
    size_t operands_max;
};

/* Whether -h or --help stands before any "--". Ask this first: help goes before any refusal. */
bool command_line_asks_help(int argc, char **argv);

/*
 * Reads the words after argv[0]. Options go into the struct at `values`, whose other members keep
 * their defaults. The other words go into `operands`, and those not given are NULL there; it may
 * itself be NULL if none is allowed. All texts point into argv.
 */
int command_line_parse(const struct command_line *line, int argc, char **argv, void *values,
                       const char *operands[OPERANDS_MAX], struct error *err);

/* One line for each option. */
void command_line_print_options(FILE *out, const struct option_row *options);

/* Refuses an unknown option or command, and suggests the nearest of those offered. */
int command_line_refuse_unknown(const struct suggestion *nearest, const char *command,
                                struct error *err);
