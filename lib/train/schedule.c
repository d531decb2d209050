/* Learning rate schedules: a linear warmup, then constant, cosine, linear, warmup-stable-decay
 * (WSD) or inverse square root. */
#include "train/schedule.h"

#include <math.h>

/* The fraction of the run after the warmup that is done before this step. It is short of 1 even at
 * the last step, so that none is wasted on a rate of 0. */
static double progress_before(const tn_plan *plan, uint64_t step, double seconds)
{
    uint64_t warmup = plan->recipe.warmup;
    if (plan->steps == 0)
        return fmin(seconds / plan->recipe.time, 1);
    return (double)(step - 1 - warmup) / (double)(plan->steps - warmup);
}

static double decayed_scale(const tn_plan *plan, uint64_t step, double seconds)
{
    const tn_recipe *recipe = &plan->recipe;
    double least = recipe->lr > 0 ? recipe->min_lr / recipe->lr : 0;
    double progress = progress_before(plan, step, seconds);
    switch (recipe->schedule) {
    case TN_SCHEDULE_COSINE:
        return least + (1 - least) * (1 + cos(M_PI * progress)) / 2;
    case TN_SCHEDULE_LINEAR:
        return least + (1 - least) * (1 - progress);
    case TN_SCHEDULE_WSD:
        return least + (1 - least) * fmin((1 - progress) / recipe->cooldown, 1);
    case TN_SCHEDULE_INVERSE_SQRT:
        return fmax(sqrt(fmax((double)recipe->warmup, 1) / (double)step), least);
    case TN_SCHEDULE_CONSTANT:
        break;
    }
    return 1;
}

/* A warmup is counted in steps, and may outlast a run that ends by the clock. That still decays on
 * time. */
double tn_lr_scale(const tn_plan *plan, uint64_t step, double seconds)
{
    if (step > plan->recipe.warmup)
        return decayed_scale(plan, step, seconds);
    double risen = (double)step / (double)plan->recipe.warmup;
    return plan->steps ? risen : fmin(risen, decayed_scale(plan, step, seconds));
}
