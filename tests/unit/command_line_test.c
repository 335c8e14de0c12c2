#include "common/config/command_line.h"
#include "tests/unit/support.h"

struct request {
    const char *folder;
    bool quiet;
    struct option_list sets;
    struct option_optional draft;
    const char *operands[OPERANDS_MAX];
    struct error err;
};

static const struct option_row options[] = {
    { "output", 'o', "DIR", OPTION(struct request, folder), "where" },
    { "quiet", 'q', NULL, OPTION(struct request, quiet), "hush" },
    { "set", 0, "K=V", OPTION(struct request, sets), "a key" },
    { "draft", 0, "[FILE]", OPTION(struct request, draft), "a draft" },
    { 0 },
};

static struct request parse(char **argv)
{
    struct request request = { 0 };
    int argc = 0;

    while (argv[argc])
        argc++;
    command_line_parse(&(struct command_line){ "try", options, 2 }, argc, argv, &request,
                       request.operands, &request.err);
    return request;
}

#define PARSE(...) parse((char *[]){ "try", __VA_ARGS__, NULL })

static void every_spelling_gives_the_value(void **state)
{
    const struct request requests[] = { PARSE("-o", "x"),       PARSE("-ox"),
                                        PARSE("-o=x"),          PARSE("-qo", "x"),
                                        PARSE("--output", "x"), PARSE("--output=x") };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        assert_string_equal(requests[i].folder, "x");
}

static void operands_and_options_mix(void **state)
{
    struct request request = PARSE("--set", "a=1", "--draft", "-", "--set=b=2", "--", "--quiet");

    (void)state;
    assert_string_equal(request.err.text, "");
    assert_int_equal(request.sets.count, 2);
    assert_string_equal(request.sets.values[1], "b=2");
    assert_string_equal(request.operands[0], "-");
    assert_ptr_equal(request.draft.next_word, request.operands[0]);
    assert_string_equal(request.operands[1], "--quiet");
    assert_false(request.quiet);
}

static void refusals_name_the_word_and_the_remedy(void **state)
{
    const struct {
        struct request request;
        const char *message;
    } cases[] = {
        { PARSE("--ouput=x"), "unknown option \"--ouput\"; did you mean \"--output\"?" },
        { PARSE("--outpu", "x"), "unknown option \"--outpu\"; did you mean \"--output\"?" },
        { PARSE("-qz"), "unknown option \"-z\"; `try --help` lists them" },
        { PARSE("-o"), "-o needs a value: -o DIR" },
        { PARSE("--output="), "--output needs a value: --output DIR" },
        { PARSE("-o", "--quiet"), "-o needs a value: -o DIR" },
        { PARSE("--quiet=no"), "--quiet takes no value" },
        { PARSE("a", "b", "c"), "unexpected argument \"c\"; see `try --help`" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_string_equal(cases[i].request.err.text, cases[i].message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_the_value),
        cmocka_unit_test(operands_and_options_mix),
        cmocka_unit_test(refusals_name_the_word_and_the_remedy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
