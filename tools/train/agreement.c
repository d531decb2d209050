/* Making sure that the processes of a job are about to do the same thing. */
#include "agreement.h"

#include <inttypes.h>
#include <stdio.h>

static const char SAME_COMMAND[] = "give all the same command";
static const char SAME_DATA[] = "give all the same shards";

static tn_status agree(tn_ranks *ranks, const char *what, const char *own, const char *remedy)
{
    char leaders[64] = "";
    snprintf(leaders, sizeof leaders, "%s", own);
    TN_TRY(tn_ranks_follow(ranks, leaders, sizeof leaders));
    if (strncmp(own, leaders, sizeof leaders - 1) != 0)
        return tn_fail(TN_ERROR_DATA, "its %s is %s, but process 0's is %s; %s", what, own, leaders,
                       remedy);
    return TN_OK;
}

static tn_status agree_on_number(tn_ranks *ranks, const char *what, uint64_t own,
                                 const char *remedy)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, own);
    return agree(ranks, what, text, remedy);
}

static bool must_be_the_same(const option_spec *option)
{
    const tn_field *field = &option->field;
    bool is_local = field->type == TN_FIELD_TEXT || strcmp(field->name, "threads") == 0;
    return ((option->marks & IN_CONFIG) && !is_local) || strcmp(field->name, "stop-after") == 0;
}

static tn_status agree_on_option(tn_ranks *ranks, const train_settings *settings,
                                 const option_spec *option)
{
    TN_SCOPED(tn_buffer) value = {0};
    if (has_value(settings, option))
        TN_TRY(tn_field_print(&option->field, settings, &value));
    char flag[64];
    snprintf(flag, sizeof flag, "--%s", option->field.name);
    return agree(ranks, flag, value.data ? value.data : "not given", SAME_COMMAND);
}

/* The data comes first, since the settings that were not given are chosen from it. */
tn_status agree_on_run(tn_ranks *ranks, const train_settings *settings, const kept_settings *kept,
                       const tn_data *data, uint64_t step)
{
    if (ranks->place.count == 1)
        return TN_OK;
    TN_TRY(agree(ranks, "version", tn_version(), "install the same on every host"));
    TN_TRY(agree_on_number(ranks, "training data's fingerprint",
                           tn_shards_fingerprint(data->shards, TN_PART_TRAIN), SAME_DATA));
    TN_TRY(agree_on_number(ranks, "validation data's fingerprint",
                           tn_shards_fingerprint(data->val_shards, data->val_split), SAME_DATA));
    TN_TRY(agree_on_number(ranks, "saved step", step, "all must see the run's folder to resume"));
    TN_TRY(agree(ranks, "--init's fingerprint", kept_origin(kept), SAME_COMMAND));
    for (size_t i = 0; i < train_command.option_count; i++)
        if (must_be_the_same(&train_command.options[i]))
            TN_TRY(agree_on_option(ranks, settings, &train_command.options[i]));
    return tn_ranks_meet(ranks);
}

tn_status agree_on_device(tn_ranks *ranks, const tn_device *device)
{
    TN_TRY(agree(ranks, "device", device->is_host ? "a CPU" : "a GPU",
                 "start one process a GPU, or use --device cpu"));
    TN_TRY(agree(ranks, "precision", tn_precision_names[device->precision], "give --precision"));
    return tn_ranks_meet(ranks);
}
