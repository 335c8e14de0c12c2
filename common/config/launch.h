/* `launch.`: how hosts are reached by ssh or srun. keys_testbed.c gives each field's meaning. */
#pragma once

#include "common/config/types.h"

#define LAUNCH_OPTIONS_MAX 32

struct launch_conf {
    char ssh_config[CONFIG_TEXT_MAX];
    char (*ssh_options)[CONFIG_TEXT_MAX];
    size_t ssh_option_count;
    char (*srun_options)[CONFIG_TEXT_MAX];
    size_t srun_option_count;
    char dir[CONFIG_TEXT_MAX];
    char program[CONFIG_TEXT_MAX];
    char bundle[CONFIG_TEXT_MAX];
    bool sudo;
    uint64_t timeout_ns; /* 0: the launcher's own */
    uint64_t silence_ns;
};
