/* Finding and reading files: short names, bases, encodings and limits. */
#include "tests/unit/config_support.h"

#include <sys/stat.h>

#define LIMIT (16 << 20)

static const char *put_bytes(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

static const char *put(const char *path, const char *text)
{
    return put_bytes(path, text, strlen(text));
}

static void names_resolve(void **state)
{
    (void)state;
    assert_int_equal(mkdir("lab", 0700), 0);
    assert_string_equal(LOAD(.testbed.file = "lab.cfg")->testbed.name, "lab");
    assert_int_equal(LOAD(.testbed.file = "lab")->testbed.kind, TESTBED_LAB);
    put("null.cfg", "base = \"null\"; link.vlan = 7;");
    assert_int_equal(LOAD(.testbed.file = "null")->testbed.link.vlan, 7);
    assert_string_equal(LOAD(.scenario.file = put("lab/\xff.cfg", MINIMAL))->scenario.name, "?");
    assert_string_equal(LOAD(.scenario.file = put("A.CFG", MINIMAL))->scenario.name, "A");
    REFUSED("modle: no such file or shipped testbed; did you mean model?", .testbed.file = "modle");
    REFUSED("./x.cfg: no such file or shipped scenario", .scenario.file = "./x.cfg");
    REFUSED("lab is a directory", .scenario.file = "lab");
    REFUSED("name is empty", .scenario.file = "");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    REFUSED("pipe: not a regular file", .scenario.file = "pipe");
}

static void bases_merge(void **state)
{
    (void)state;
    assert_int_equal(mkdir("sub", 0700), 0);
    put("sub/low.cfg", ON_MODEL "name = \"low\"; link = { vlan = 5; mtu = 512; };");
    LOAD(.testbed.file = put("sub/high.cfg", "link = { mtu = 256; }; base = \"low\";"));
    assert_string_equal(loaded.testbed.name, "high");
    assert_int_equal(loaded.testbed.link.vlan, 5);
    assert_int_equal(loaded.testbed.link.mtu_bytes, 256);
    put("two.cfg", HEAD "flows = ({ qps = 2; }, {});");
    LOAD(.scenario.text = "base = \"two\"; flows = { dscp = 1; };");
    assert_int_equal(loaded.scenario.flow_count, 1);
    assert_int_equal(loaded.scenario.flows->qps, 1);
    put("sub/low.cfg", ON_MODEL "\nlink.vlan = 9999;");
    REFUSED("sub/low.cfg:3: link.vlan", .testbed.file = "sub/high");
    put("sub/low.cfg", "base = \"../sub/high.cfg\";");
    REFUSED("sub/low.cfg:1: base leads back to sub/high.cfg", .testbed.file = "sub/high");
    REFUSED("in a cycle", .scenario.file = put("self.cfg", "base = \"self\";"));
}

static void only_comments_may_be_other_than_utf8(void **state)
{
    static const uint16_t wide[] = u"\ufeff" MINIMAL "question = \"4\u00b5s\";";
    static const char with_nul[] = MINIMAL "\0seed = 2;";
    static const char *const latin[] = {
        MINIMAL "question = \"4\xb5s\";",
        MINIMAL "question = \x93it\x94;",
        MINIMAL "seed\xa0= 2;",
        MINIMAL "\xa0seed = 2;",
        MINIMAL "seed = 2;\xa0# a comment",
        MINIMAL "question = \"open\x94;",
    };

    (void)state;
    LOAD(.scenario.file = put("a", MINIMAL "# \x81\n/* \xb5 */ question = \"4\u00b5s\"; // \xff"));
    assert_string_equal(loaded.scenario.question, "4\u00b5s");
    for (size_t i = 0; i < ARRAY_SIZE(latin); i++)
        REFUSED("a:3: this line is not UTF-8; save the file as UTF-8, or convert it from "
                "its encoding, as in `iconv -f WINDOWS-1252 -t UTF-8 a",
                .scenario.file = put("a", latin[i]));
    REFUSED("iconv -f UTF-16 -t UTF-8 a", .scenario.file = put_bytes("a", wide, sizeof(wide) - 2));
    REFUSED("a:1: a NUL byte", .scenario.file = put_bytes("a", wide + 1, sizeof(wide) - 4));
    REFUSED("a:3: a NUL byte", .scenario.file = put_bytes("a", with_nul, sizeof(with_nul) - 1));
}

static void only_files_are_limited(void **state)
{
    static char text[LIMIT + 2];

    (void)state;
    strcpy(text, MINIMAL);
    memset(text + strlen(MINIMAL), '#', LIMIT + 1 - strlen(MINIMAL));
    LOAD(.scenario.file = put_bytes("big", text, LIMIT));
    REFUSED("big: it is over the limit of 16 MiB", .scenario.file = put("big", text));
    LOAD(.scenario.text = text);
    assert_non_null(freopen("big", "r", stdin));
    assert_int_equal(LOAD(.scenario.file = "-")->scenario.duration_ns, NS_PER_MS);
}

static void everything_shipped_loads(void **state)
{
    struct config_summary *list;
    struct error err;
    size_t count;

    (void)state;
    assert_int_equal(config_shipped(CONFIG_TESTBED, &list, &count, &err), 0);
    assert_true(count >= 3);
    for (size_t i = 0; i < count; i++)
        assert_string_equal(LOAD(.testbed.file = list[i].name, .fleet = true)->testbed.description,
                            list[i].text);
    free(list);
    assert_int_equal(config_shipped(CONFIG_SCENARIO, &list, &count, &err), 0);
    assert_true(count > 0);
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(LOAD(.scenario.file = list[i].name)->scenario.question, list[i].text);
        assert_string_equal(loaded.scenario.name, list[i].name);
    }
    free(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everything_shipped_loads),
        cmocka_unit_test(names_resolve),
        cmocka_unit_test(bases_merge),
        cmocka_unit_test(only_comments_may_be_other_than_utf8),
        cmocka_unit_test(only_files_are_limited),
    };

    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
