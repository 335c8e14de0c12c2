/* The gaps between CNPs under one guess at who shares a limiter. */
#pragma once

#include "analyzer/measures/np/cnp_interval.h"

/* Fills `gaps`, which has room for one for each CNP. Returns how many, or -ENOMEM. */
ssize_t limiter_gaps(const struct exchange *exchange, enum np_scope scope,
                     struct limiter_gap *gaps);

/* How many CNPs such limiters would have let out for the exchange's marks, or -ENOMEM. */
ssize_t limiter_predict_cnps(const struct exchange *exchange, enum np_scope scope,
                             double interval_ns);

/*
 * How many CNPs came before a cap on their total rate took hold; all of them if none did. Behind a
 * token bucket they run ahead of their final pace at first, and then keep to it closely.
 */
size_t limiter_cnps_before_cap(const struct exchange *exchange);
