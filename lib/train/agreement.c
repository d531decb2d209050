/* Checking that the processes of a job are about to do the same thing. */
#include "train/agreement.h"

#include "train/resume.h"
#include "train/settings.h"

#include <inttypes.h>
#include <stdio.h>

static const char SAME_DATA[] = "give all the same shards";

typedef struct comparison {
    char leaders[64];
    bool differs;
} comparison;

static tn_status compare_with_leader(tn_ranks *ranks, const char *own, comparison *result)
{
    *result = (comparison){0};
    snprintf(result->leaders, sizeof result->leaders, "%s", own);
    TN_TRY(tn_ranks_broadcast(ranks, result->leaders, sizeof result->leaders));
    result->differs = strncmp(own, result->leaders, sizeof result->leaders - 1) != 0;
    return TN_OK;
}

static tn_status agree(tn_ranks *ranks, const char *what, const char *own, const char *remedy)
{
    comparison found;
    TN_TRY(compare_with_leader(ranks, own, &found));
    if (found.differs)
        return tn_fail(TN_ERROR_DATA, "its %s is %s, but process 0's is %s; %s", what, own,
                       found.leaders, remedy);
    return TN_OK;
}

static tn_status agree_on_number(tn_ranks *ranks, const char *what, uint64_t own,
                                 const char *remedy)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, own);
    return agree(ranks, what, text, remedy);
}

/* `aspect` follows the setting's name in the message. */
static tn_status agree_on_setting(tn_ranks *ranks, const char *name, const char *aspect,
                                  const char *own)
{
    comparison found;
    TN_TRY(compare_with_leader(ranks, own, &found));
    if (found.differs)
        return tn_fail(TN_ERROR_DATA,
                       "its `%s`%s is %s, but process 0's is %s; give all the same command", name,
                       aspect, own, found.leaders);
    return TN_OK;
}

/* The data comes first, since the settings that were not given are chosen from it. */
tn_status tn_agree_on_run(tn_trainer *trainer)
{
    tn_ranks *ranks = &trainer->ranks;
    const tn_data *data = &trainer->data;
    if (trainer->processes == 1)
        return TN_OK;
    TN_TRY(agree(ranks, "version", tn_version(), "install the same on every host"));
    TN_TRY(agree_on_number(ranks, "training data's fingerprint", tn_data_train_fingerprint(data),
                           SAME_DATA));
    TN_TRY(agree_on_number(ranks, "validation data's fingerprint", tn_data_val_fingerprint(data),
                           SAME_DATA));
    TN_TRY(agree_on_number(ranks, "saved step", trainer->row.step,
                           "all must see the run's folder to resume"));
    TN_TRY(agree_on_setting(ranks, "init", "'s fingerprint", tn_noted_origin(trainer)));
    for (const tn_setting *setting = NULL; (setting = tn_next_setting(setting, TN_SAME_IN_ALL));) {
        const char *value = tn_get(trainer, setting->field.name);
        TN_TRY(agree_on_setting(ranks, setting->field.name, "", value ? value : "not given"));
    }
    return tn_ranks_barrier(ranks);
}

tn_status tn_agree_on_device(tn_ranks *ranks, const tn_device *device)
{
    comparison kind, precision;
    const char *own = device->is_host ? "a CPU" : "a GPU";
    TN_TRY(compare_with_leader(ranks, own, &kind));
    if (kind.differs)
        return tn_fail(
            TN_ERROR_DATA,
            "its device is %s, but process 0's is %s; start one process a GPU, or use `device` cpu",
            own, kind.leaders);
    own = tn_precision_names[device->precision];
    TN_TRY(compare_with_leader(ranks, own, &precision));
    if (precision.differs)
        return tn_fail(TN_ERROR_DATA,
                       "its precision is %s, but process 0's is %s; give `precision`", own,
                       precision.leaders);
    return tn_ranks_barrier(ranks);
}
