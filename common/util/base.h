/* Units and small helpers that every part uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define PS_PER_NS UINT64_C(1000)
#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#undef NS_PER_S /* DPDK has it as an int */
#define NS_PER_S UINT64_C(1000000000)
#define TIME_NEVER UINT64_MAX

#define MIB (UINT64_C(1) << 20)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* By how much `a` exceeds `b`, or 0. */
static inline uint64_t excess_u64(uint64_t a, uint64_t b)
{
    return a - min_u64(a, b);
}

/* For loops over packets, where fmin(), fmax() and llround() would each be a call. Not for NAN. */
static inline double min_double(double a, double b)
{
    return a < b ? a : b;
}

static inline double max_double(double a, double b)
{
    return a > b ? a : b;
}

static inline int64_t round_to_i64(double value)
{
    return (int64_t)(value + __builtin_copysign(0x1.fffffffffffffp-2, value));
}

/* a + b, where TIME_NEVER stays TIME_NEVER. */
static inline uint64_t time_add(uint64_t a, uint64_t b)
{
    return a > TIME_NEVER - b ? TIME_NEVER : a + b;
}

static inline uint64_t ns_to_ps(uint64_t ns)
{
    return ns > TIME_NEVER / PS_PER_NS ? TIME_NEVER : ns * PS_PER_NS;
}

static inline uint64_t ps_to_ns(uint64_t ps)
{
    return ps == TIME_NEVER ? TIME_NEVER : ps / PS_PER_NS;
}

static inline uint64_t system_time_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t monotonic_ns(void)
{
    return system_time_ns(CLOCK_MONOTONIC);
}
