#include "common/config/command_line.h"

#include <errno.h>
#include <getopt.h>
#include <glib.h>

#include "common/util/arena.h"

#define ROWS_MAX 32
#define GOT_OPERAND 1 /* getopt's answer for a word that is no option */
#define GOT_NAME 256  /* and ours for a long option, plus the index of its row */
#define FLAG_WIDTH 18

static bool is_row(const struct option_row *row)
{
    return row && (row->name || row->letter);
}

/* A table in the two forms that getopt_long() takes. */
struct getopt_table {
    char letters[2 * ROWS_MAX + 3];
    struct option names[ROWS_MAX + 1];
};

bool command_line_asks_help(int argc, char **argv)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h"))
            return true;
    return false;
}

static const char *flag_of(const struct option_row *row, bool by_letter)
{
    return by_letter || !row->name ? textf("-%c", row->letter) : textf("--%s", row->name);
}

void command_line_print_options(FILE *out, const struct option_row *options)
{
    for (const struct option_row *row = options; is_row(row); row++) {
        if (!row->help)
            continue;
        const char *flags =
            textf("%s%s %s", row->name && row->letter ? textf("-%c, ", row->letter) : "",
                  flag_of(row, false), row->value ? row->value : "");
        g_auto(GStrv) lines = g_strsplit(row->help, "\n", 0);

        if (strlen(flags) > FLAG_WIDTH + 1) {
            fprintf(out, "  %s\n", flags);
            flags = "";
        }
        for (char **line = lines; *line; line++, flags = "")
            fprintf(out, "  %-*s %s\n", FLAG_WIDTH, flags, *line);
    }
}

int command_line_refuse_unknown(const struct suggestion *nearest, const char *command,
                                struct error *err)
{
    return error_set(err, -EINVAL, "unknown %s \"%s\"; %s",
                     nearest->wanted[0] == '-' ? "option" : "command", nearest->wanted,
                     nearest->best[0] ? textf("did you mean \"%s\"?", nearest->best)
                                      : textf("`%s --help` lists them", command));
}

static int refuse_flag(const struct command_line *line, const char *flag, struct error *err)
{
    struct suggestion nearest = { .wanted = flag };

    for (const struct option_row *row = line->options; is_row(row); row++)
        suggestion_offer(&nearest, flag_of(row, false));
    suggestion_offer(&nearest, "--help");
    return command_line_refuse_unknown(&nearest, line->command, err);
}

static struct getopt_table getopt_table_of(const struct option_row *options)
{
    struct getopt_table table = { .letters = "-:" }; /* keep the words' order; print nothing */
    struct option *name = table.names;

    for (const struct option_row *row = options; is_row(row); row++) {
        int argument = row->kind == OPTION_SWITCH     ? no_argument
                       : row->kind == OPTION_OPTIONAL ? optional_argument
                                                      : required_argument;

        g_assert(row - options < ROWS_MAX);
        if (row->name)
            *name++ = (struct option){ row->name, argument, NULL, GOT_NAME + (int)(row - options) };
        if (row->letter)
            g_strlcat(table.letters, (char[]){ row->letter, argument ? ':' : '\0', '\0' },
                      sizeof(table.letters));
    }
    return table;
}

static void store(const struct option_row *row, const char *value, int argc, char **argv,
                  void *values)
{
    void *member = (char *)values + row->offset;
    struct option_list *list = member;

    if (row->kind == OPTION_SWITCH) {
        *(bool *)member = true;
    } else if (row->kind == OPTION_TEXT) {
        *(const char **)member = value;
    } else if (row->kind == OPTION_OPTIONAL) {
        *(struct option_optional *)member =
            (struct option_optional){ true, value, value ? NULL : argv[optind] };
    } else {
        if (!list->count) /* room for as many values as there are words */
            list->values = arena_copy(argv, (size_t)argc * sizeof(*argv));
        list->values[list->count++] = value;
    }
}

/* `got` is getopt's answer to `word`. Its failures, ':' and '?', leave the option in optopt. */
static int take_option(const struct command_line *line, int got, const char *word, int argc,
                       char **argv, void *values, struct error *err)
{
    bool failed = got == ':' || got == '?', by_letter = word[1] != '-';
    int id = failed ? optopt : got;
    const char *flag = by_letter && id != word[1] ? textf("-%c", id)
                                                  : textf("%.*s", (int)strcspn(word, "="), word);
    const char *value = failed ? NULL : optarg;
    const struct option_row *found = NULL;

    for (const struct option_row *row = line->options; is_row(row); row++)
        if (by_letter ? row->letter == id : row->name && !strcmp(row->name, flag + 2))
            found = row;
    if (!found) /* also an abbreviation, which a later option could make ambiguous */
        return refuse_flag(line, flag, err);
    flag = flag_of(found, by_letter);
    if (by_letter && value == word + 2 && *value == '=')
        value++;
    if (found->kind == OPTION_SWITCH && failed)
        return error_set(err, -EINVAL, "%s takes no value", flag);
    /* In `-o --dry-run` the value was forgotten, and traffic is the last thing wanted. */
    if ((found->kind == OPTION_TEXT || found->kind == OPTION_LIST) &&
        (!value || !*value || (value == argv[optind - 1] && g_str_has_prefix(value, "--"))))
        return error_set(err, -EINVAL, "%s needs a value: %s %s", flag, flag, found->value);
    store(found, value, argc, argv, values);
    return 0;
}

int command_line_parse(const struct command_line *line, int argc, char **argv, void *values,
                       const char *operands[OPERANDS_MAX], struct error *err)
{
    struct getopt_table table = getopt_table_of(line->options);
    bool options_ended = false;
    size_t count = 0;

    if (operands)
        memset(operands, 0, OPERANDS_MAX * sizeof(*operands));
    optind = 0; /* makes getopt start afresh */
    for (int at = 1; at < argc; at = options_ended ? at + 1 : optind) {
        int got =
            options_ended ? GOT_OPERAND : getopt_long(argc, argv, table.letters, table.names, NULL);

        if (got == -1)
            options_ended = true; /* at "--" */
        else if (got == GOT_OPERAND && operands && count < line->operands_max)
            operands[count++] = argv[at];
        else if (got == GOT_OPERAND)
            return error_set(err, -EINVAL, "unexpected argument \"%s\"; see `%s --help`", argv[at],
                             line->command);
        else if (take_option(line, got, argv[at], argc, argv, values, err))
            return -EINVAL;
    }
    return 0;
}
