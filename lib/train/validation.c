/* Validation. The run's loss is that of `val-data` if there is one. Otherwise it is the mean over
 * the datasets that are trained on, weighted as they are drawn. */
#include "train/validation.h"

#include "base/size.h"
#include "score/windows.h"

typedef struct validation {
    tn_learner *learner;
    tn_stop_check stop;
    bool was_stopped;
} validation;

/* Starts as {0}, and leaves out what was not measured. */
typedef struct weighted_mean {
    double sum, weight;
} weighted_mean;

static void mean_add(weighted_mean *mean, double value, double weight)
{
    if (!isnan(value) && weight > 0)
        *mean = (weighted_mean){mean->sum + weight * value, mean->weight + weight};
}

static double mean_of(weighted_mean mean)
{
    return mean.weight > 0 ? mean.sum / mean.weight : NAN;
}

static bool has_val_data(const tn_data *data)
{
    return data->count > data->named_count;
}

static double weight_in_val_loss(const tn_learner *learner, size_t dataset)
{
    if (has_val_data(learner->data))
        return dataset == learner->data->named_count;
    return tn_mixture_share(&learner->loader.mixture, dataset);
}

static bool goes_on(void *state, const tn_score *score)
{
    (void)score;
    const tn_stop_check *stop = state;
    return !stop->is_asked(stop->state);
}

static bool pairs_go_on(void *stop, size_t done)
{
    (void)done;
    return goes_on(stop, NULL);
}

/* The loss is NaN if there was no target. */
static tn_status score_split(validation *work, size_t dataset, tn_split split, uint64_t cap,
                             double *loss)
{
    tn_learner *learner = work->learner;
    const tn_data *data = learner->data;
    /* A run on conversations gives BOS to no text of its own, but text beside it still needs it. */
    bool is_beside_chat = data->is_chat && dataset < data->named_count;
    tn_score_options options = {.context = learner->plan->recipe.context,
                                .progress = goes_on,
                                .state = &work->stop,
                                .bos_from = data->adds_bos || is_beside_chat ? data->vocab : NULL,
                                .rank = (size_t)learner->ranks->world.rank,
                                .rank_count = (size_t)learner->ranks->world.size};
    tn_score score;
    TN_TRY(tn_score_split(learner->runner, data->datasets[dataset].shards, split, cap, &options,
                          &score));
    double sums[] = {(double)score.tokens, score.loss_sum, score.was_stopped};
    TN_TRY(tn_ranks_sum(learner->ranks, sums, TN_COUNT(sums)));
    *loss = sums[0] > 0 ? sums[1] / sums[0] : NAN;
    work->was_stopped = sums[2] > 0;
    return work->was_stopped ? TN_OK
                             : tn_learner_check_finite(learner, "the validation loss is", sums[1]);
}

static tn_status validate_dataset(validation *work, size_t index, tn_log_row *row)
{
    tn_learner *learner = work->learner;
    const tn_dataset *dataset = &learner->data->datasets[index];
    if (dataset->val_tokens == 0)
        return TN_OK;
    if (!learner->dpo)
        return score_split(work, index, dataset->val_split, learner->plan->recipe.eval_tokens,
                           &row->val_loss);
    tn_dpo_scoring scoring = {.goes_on = pairs_go_on, .state = &work->stop};
    TN_TRY(tn_dpo_validate(learner->dpo, learner->ranks, index, scoring, learner->step == 0, row));
    work->was_stopped = isnan(row->val_loss);
    return work->was_stopped
               ? TN_OK
               : tn_learner_check_finite(learner, "the validation loss is", row->val_loss);
}

/* Over the datasets that val_loss stands for, so that the two can be compared. */
static tn_status score_training_data(validation *work, double *result)
{
    const tn_learner *learner = work->learner;
    const tn_data *data = learner->data;
    uint64_t cap = learner->plan->recipe.eval_tokens;
    cap = tn_min(cap ? cap : UINT64_MAX, tn_min(data->val_tokens, TN_TRAIN_EVAL_TOKENS));
    weighted_mean mean = {0};
    for (size_t i = 0; i < data->train_count && !work->was_stopped; i++) {
        double share = tn_mixture_share(&learner->loader.mixture, i), loss = NAN;
        if (has_val_data(data) || data->datasets[i].val_tokens > 0)
            TN_TRY(
                score_split(work, i, TN_SPLIT_TRAIN, (uint64_t)ceil(share * (double)cap), &loss));
        mean_add(&mean, loss, share);
    }
    *result = mean_of(mean);
    return TN_OK;
}

tn_status tn_learner_validate(tn_learner *learner, tn_stop_check stop, tn_log_row *row)
{
    const tn_data *data = learner->data;
    validation work = {learner, stop};
    tn_log_row all = *row;
    weighted_mean loss = {0}, margin = {0}, accuracy = {0};
    for (size_t i = 0; i < data->count && !work.was_stopped; i++) {
        tn_log_row own = tn_blank_row(0, 0);
        TN_TRY(validate_dataset(&work, i, &own));
        if (i < data->named_count)
            all.dataset_losses[i] = own.val_loss;
        double weight = weight_in_val_loss(learner, i);
        mean_add(&loss, own.val_loss, weight);
        mean_add(&margin, own.val_margin, weight);
        mean_add(&accuracy, own.val_accuracy, weight);
    }
    all.val_loss = mean_of(loss);
    all.val_margin = mean_of(margin);
    all.val_accuracy = mean_of(accuracy);
    if (!learner->dpo)
        TN_TRY(score_training_data(&work, &all.train_eval_loss));
    if (!work.was_stopped)
        *row = all;
    return TN_OK;
}
