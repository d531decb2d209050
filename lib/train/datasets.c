/* Naming, opening and describing a trainer's datasets. */
#include "train/datasets.h"

#include "base/file.h"
#include "base/memory.h"
#include "train/config_file.h"
#include "train/settings.h"
#include "train/spool.h"

void tn_path_list_release(tn_path_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    *list = (tn_path_list){0};
}

static tn_status add_path(tn_path_list *list, unsigned source, const char *path)
{
    if (!*path)
        return tn_fail(TN_ERROR_ARGUMENT, "the path is empty");
    if (strcmp(path, "-") == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "only the first dataset can be a stream on stdin");
    if (list->source == source && list->count == TN_DATASET_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "past the limit of %d directories", TN_DATASET_LIMIT);
    char *copy;
    TN_TRY(tn_format(&copy, "%s", path));
    if (list->source != source)
        tn_path_list_release(list);
    list->source = source;
    list->items[list->count++] = copy;
    return TN_OK;
}

tn_status tn_add_data(void *handle, const char *path)
{
    tn_trainer *trainer = handle;
    return add_path(&trainer->also_data, trainer->source, path);
}

tn_status tn_add_val(void *handle, const char *path)
{
    tn_trainer *trainer = handle;
    return add_path(&trainer->also_val, trainer->source, path);
}

tn_status tn_set_data(void *handle, const char *path)
{
    tn_trainer *trainer = handle;
    TN_TRY(tn_store_setting(trainer, tn_find_setting(&tn_trainer_class, "data"), path));
    if (trainer->also_data.source != 0 && trainer->also_data.source != trainer->source)
        tn_path_list_release(&trainer->also_data);
    return TN_OK;
}

tn_status tn_set_weights(void *trainer, const char *text)
{
    tn_mixture mixture;
    TN_SCOPED(tn_buffer) spelling = {0};
    TN_TRY(tn_parse_weights(text, &mixture, &spelling));
    return tn_store_setting(trainer, tn_find_setting(&tn_trainer_class, "weights"), spelling.data);
}

static tn_status refuse_old_spool(const tn_trainer *trainer, const tn_path_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (tn_is_same_file(list->items[i], trainer->folder.spool))
            return tn_fail(TN_ERROR_ARGUMENT,
                           "%s: would be replaced by the stream on stdin; use another `output`",
                           list->items[i]);
    return TN_OK;
}

tn_status tn_open_datasets(tn_trainer *trainer)
{
    const char *path = trainer->data_path;
    if (!path)
        return tn_fail_usage("%s names no data; give a shard directory", trainer->folder.path);
    /* A mixture always records its weights, so that resuming cannot change them. */
    if (trainer->also_data.count > 0 && !trainer->weights)
        trainer->weights = TN_WEIGHTS_BY_SIZE;
    tn_data_request request = {.name = tn_name_of_path(path),
                               .path = path,
                               .also_data = &trainer->also_data,
                               .also_val = &trainer->also_val,
                               .val_data = trainer->val_data_path,
                               .weights = trainer->weights};
    if (strcmp(path, "-") == 0) {
        TN_TRY(refuse_old_spool(trainer, &trainer->also_data));
        TN_TRY(refuse_old_spool(trainer, &trainer->also_val));
        TN_TRY(tn_spool_stdin(trainer, &request.path));
    }
    return tn_data_open(&trainer->data, request);
}

tn_status tn_tabulate_datasets(tn_trainer *trainer)
{
    const tn_data *data = &trainer->data;
    const tn_plan *plan = &trainer->plan;
    const tn_loader *loader = &trainer->learner->loader;
    tn_buffer *table = &trainer->dataset_table;
    table->size = 0;
    for (size_t i = 0; i < tn_data_columns(data); i++) {
        double epochs = i >= data->train_count ? 0
                        : plan->steps > 0 ? tn_loader_epochs(loader, i, plan->steps, plan->batch)
                                          : NAN;
        TN_TRY(tn_buffer_print(table, "%.7g\t%.7g\t%.7g\t", tn_mixture_share(&loader->mixture, i),
                               epochs, trainer->row.dataset_losses[i]));
        TN_TRY(tn_append_config_value(table, data->datasets[i].name));
        TN_TRY(tn_buffer_print(table, "\n"));
    }
    return TN_OK;
}
