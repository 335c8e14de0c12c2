/* config_tool scenario|testbed FILE [KEY=VALUE...] prints the resolved text. */
#include <stdlib.h>
#include <string.h>

#include "common/config/config.h"

int main(int argc, char **argv)
{
    struct config_request request = { 0 };
    struct config config;
    struct error err;
    bool is_scenario;
    char *text;

    if (argc < 3) {
        fputs("usage: config_tool scenario|testbed FILE [KEY=VALUE...]\n", stderr);
        return EXIT_USAGE;
    }
    is_scenario = strcmp(argv[1], "scenario") == 0;
    (is_scenario ? &request.scenario : &request.testbed)->file = argv[2];
    request.sets = (const char *const *)argv + 3;
    request.set_count = (size_t)argc - 3;
    if (config_load(&request, &config, &err)) {
        fprintf(stderr, "%s\n", err.text);
        return EXIT_USAGE;
    }
    text = config_text(&config, is_scenario ? CONFIG_SCENARIO : CONFIG_TESTBED);
    config_free(&config);
    fputs(text, stdout);
    free(text);
    return EXIT_CLEAN;
}
