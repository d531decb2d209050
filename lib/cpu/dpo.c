/* DPO's loss and its derivatives, from the targets' cross-entropies. */
#include "cpu/operations.h"

tn_status cpu_dpo(tn_device *device, const tn_dpo_args *args)
{
    (void)device;
    for (const tn_preference *pair = args->pairs; pair < args->pairs + args->count; pair++) {
        if (pair->start == pair->end)
            continue;
        double ratio = 0;
        for (int32_t i = pair->start; i < pair->end; i++)
            ratio += i < pair->middle ? -args->values[i] : args->values[i];
        float derivative = tn_dpo_tally(args->sums, args->beta, (float)ratio, pair->reference);
        for (int32_t i = pair->start; i < pair->end; i++)
            args->values[i] = i < pair->middle ? derivative : -derivative;
    }
    return TN_OK;
}
