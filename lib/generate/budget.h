/* Keeping an engine's KV cache within its limit. */
#ifndef GENERATE_BUDGET_H
#define GENERATE_BUDGET_H

#include "generate/engine.h"

/* The plan for one step. */
typedef struct tn_cache_budget {
    size_t bytes;    /* that the cache will hold after it */
    bool is_busy;    /* some request goes on */
    bool is_blocked; /* one was refused, and younger ones may not overtake it */
} tn_cache_budget;

/* Drops what finished requests left, if that is much, and preempts requests if it must. */
tn_cache_budget tn_budget_plan(tn_engine *engine);

/* Whether a request that waits, or was preempted, can run now. If so, it is added to the plan. */
bool tn_budget_admit(tn_cache_budget *budget, const tn_request *request);

#endif
