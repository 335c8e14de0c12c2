#include "common/trace/counters.h"

const char *const counter_names[COUNTER_COUNT] = {
#define X(id, name, help) name,
    COUNTER_TABLE(X)
#undef X
};
