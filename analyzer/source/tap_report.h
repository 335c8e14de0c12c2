/* What two taps show of the path between two hosts. It lies in the arena. */
#pragma once

#include "common/roce/address.h"

/* The frames that one host sent. They passed the first tap, and then the second. */
struct way_counts {
    uint64_t passed;                    /* both taps */
    uint64_t requests;                  /* among those */
    uint64_t lost_before, lost_between; /* requests; the first are those that a NAK names */
    uint64_t lost_beyond;               /* requests that passed both, and drew a NAK */
    uint64_t replies_lost, cnps_lost;   /* between the taps; the first counts the second too */
    uint64_t missed_by_first, missed_by_second; /* they arrived all the same */
    uint64_t reordered; /* requests that overtook the one before, in between */
    uint64_t marked_before, marked_between;
    uint64_t unshared; /* seen by one tap, before or after the time that both cover */
};

struct delay_range {
    double least_ns, mean_ns, most_ns; /* NAN: unknown */
};

struct tap_way {
    struct way_counts counts;
    struct delay_range between; /* from the first tap to the second */
    struct delay_range beyond;  /* from the second tap to the receiver, and its reply back */
};

/* Index 0 is the first host, its tap, and the frames that it sent. */
struct tap_report {
    struct tap_report *next;
    struct roce_ip hosts[2];
    uint32_t files[2]; /* a file of each tap, counted from 1; 0 if one file holds both */
    /* How far the clock of tap 1 is ahead, when both first saw a frame. NAN: an open end. */
    double offset_ns, offset_low_ns, offset_high_ns;
    double drift; /* how much faster it runs; 0 if none shows */
    bool clock_wanders;
    bool one_clock; /* they are the tester's own ports */
    struct tap_way ways[2];
};
