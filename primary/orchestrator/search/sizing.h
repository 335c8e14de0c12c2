/* Sizes trials by what the latest gates showed of the path and of the tester. */
#pragma once

#include "common/config/parameters.h"
#include "primary/orchestrator/search/scenario_edit.h"

#define SEARCH_HEADER_BYTES 82.0 /* that a packet has on the wire besides its payload */
#define SEARCH_PACKETS_MAX 8e6   /* of one trial */

struct search;
struct search_result;
struct search_step;

/* How long so many full packets take at that rate. */
static inline double search_packets_ns(double packets, uint32_t mtu_bytes, double bps)
{
    return packets * (mtu_bytes + SEARCH_HEADER_BYTES) * 8e9 / bps;
}

/* The most that limits.rate allows and the tester carries, in full packets on so many QPs. */
double search_rate_bps(const struct search *search, uint32_t mtu_bytes, uint32_t qps);

/* The path's largest, unless the scale fixes one. */
uint32_t search_largest_mtu_bytes(const struct search *search);

/*
 * The smallest MTU, from `least_bytes` on, at which the tester carries that rate on so many QPs; or
 * else the path's largest. A scale that fixes the MTU has the last word.
 */
uint32_t search_mtu_bytes(const struct search *search, uint32_t least_bytes, double bps,
                          uint32_t qps);

/* False if the key takes a full link of such packets, and one lane cannot receive so many. */
bool search_can_measure(const struct search *search, const char *key, uint32_t mtu_bytes);

/* Time enough for any answer under load: twice the round trip, the noise and the tester's lead. */
double search_answer_ns(const struct search *search);

/* The `depth` with which a NIC keeps that rate; or, for one packet's bytes, a `window`. */
uint32_t search_depth(const struct search *search, double bps, uint32_t message_bytes);

/* How long a stretch must last for the noise at its two ends to be this share of it at most. */
double search_length_ns(const struct search *search, double share);

/* For a delay that is the median of many round trips: */

/* A time of at least `least_ns`, whose multiples meet a scheduler's tick at every phase. */
static inline uint64_t search_dithered_ns(double least_ns)
{
    return whole_ns(ceil(least_ns / 1000) * 1000) + 618;
}

/* How many to time at first, given the noise. */
double search_first_samples(const struct search *search);

/* How many would make that result's figure sure enough; 0 if it is, or if more would not help. */
double search_more_samples(const struct search *search, const struct search_result *result,
                           enum parameter_id id, double samples);

/* As many of them as a trial has time for. */
uint32_t search_samples(const struct search *search, double wanted, double each_ns);

/* For search.c: */

/* If the tester spoilt the step's trial, eases its scenario. Returns whether to run it again. */
bool search_back_off(const struct search *search, struct search_step *step, bool again);

/* Limits the messages of the groups that could pass SEARCH_PACKETS_MAX. Returns their bits. */
uint64_t search_cap_packets(const struct search *search, struct scenario *scenario);
