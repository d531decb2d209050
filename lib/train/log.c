/* Writing log.tsv, and truncating it to a checkpoint. */
#include "train/log.h"

#include "base/file.h"
#include "base/memory.h"
#include "train/config_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static const char HEADER[] =
    "step\ttokens\tseconds\tstep_ms\tlr\tloss\tgrad_norm\tval_loss\ttrain_eval_loss";
static const char DPO_HEADER[] = "\tmargin\taccuracy\tval_margin\tval_accuracy";

enum {
    ROW_LIMIT = 256 + 16 * TN_DATASET_LIMIT /* bytes; a field of seven digits takes at most 15 */
};

/* Columns, from 0. */
enum {
    SECONDS = 2,
    VAL_LOSS = 7,
    MARGIN = 9,
    ACCURACY,
};

struct tn_log {
    const char *path;
    int fd;
    size_t size; /* of its whole rows; a failed write is overwritten by the next */
    bool is_dpo;
    size_t dataset_columns;
    tn_log_mark mark;
};

void tn_drop_validation(tn_log_row *row)
{
    row->val_loss = row->train_eval_loss = row->val_margin = row->val_accuracy = NAN;
    for (size_t i = 0; i < TN_DATASET_LIMIT; i++)
        row->dataset_losses[i] = NAN;
}

bool tn_has_validation(const tn_log_row *row)
{
    bool has_one = !isnan(row->val_loss);
    for (size_t i = 0; i < TN_DATASET_LIMIT; i++)
        has_one |= !isnan(row->dataset_losses[i]);
    return has_one;
}

tn_log_row tn_blank_row(uint64_t step, uint64_t tokens)
{
    tn_log_row row = {step, tokens, NAN, NAN, NAN, NAN, NAN, .margin = NAN, .accuracy = NAN};
    tn_drop_validation(&row);
    return row;
}

/* The tab before a column of the line; or its end, if it has no such column. */
static const char *tab_before(const char *line, size_t column)
{
    for (line += strcspn(line, "\t\n"); column > 1 && *line == '\t'; column--)
        line += 1 + strcspn(line + 1, "\t\n");
    return line;
}

static double number_in(const char *line, size_t column)
{
    const char *tab = tab_before(line, column);
    return *tab == '\t' && !strchr("\t\n", tab[1]) ? strtod(tab + 1, NULL) : NAN;
}

/* Moves the mark past the line that follows it, if that is a whole row of a step up to `most`. */
static bool pass_row(tn_mapping file, uint64_t most, tn_log_mark *mark)
{
    char row[ROW_LIMIT] = "";
    memcpy(row, file.data + mark->bytes, tn_min(file.size - mark->bytes, sizeof row - 1));
    const char *end = strchr(row, '\n');
    char *tokens;
    uint64_t step = strtoull(row, &tokens, 10);
    if (!end || *tokens != '\t' || *tab_before(row, SECONDS) != '\t' || step > most)
        return false;
    *mark = (tn_log_mark){
        .bytes = mark->bytes + (size_t)(end + 1 - row),
        .step = step,
        .seconds = fmax(number_in(row, SECONDS), 0),
        .lacks_validation = isnan(number_in(row, VAL_LOSS)) && isnan(number_in(row, VAL_LOSS + 1)),
        .validation_offset = mark->bytes + (size_t)(tab_before(row, VAL_LOSS) - row),
        .margin = number_in(row, MARGIN),
        .accuracy = number_in(row, ACCURACY)};
    return true;
}

tn_status tn_log_find(const char *path, uint64_t step, tn_log_mark *mark)
{
    *mark = (tn_log_mark){0};
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return TN_OK;
    TN_SCOPED(tn_mapping) file = {0};
    TN_TRY(tn_mapping_open(&file, path));
    const char *header_end = memchr(file.data, '\n', file.size);
    if (!header_end)
        return TN_OK;
    mark->bytes = (size_t)(header_end + 1 - file.data);
    while (pass_row(file, step, mark))
        continue;
    return TN_OK;
}

bool tn_is_log(const char *path)
{
    TN_SCOPED(tn_mapping) file = {0};
    return tn_mapping_open(&file, path) == TN_OK &&
           memcmp(file.data, HEADER, tn_min(file.size, strlen(HEADER))) == 0;
}

/* Writes from `offset` to the new end. */
static tn_status write_end(tn_log *log, size_t offset, const char *text, size_t size)
{
    if (lseek(log->fd, (off_t)offset, SEEK_SET) < 0)
        return tn_fail_errno("%s: cannot seek", log->path);
    TN_TRY(tn_write_fully(log->fd, log->path, text, size));
    log->size = offset + size;
    return TN_OK;
}

tn_status tn_log_reopen(tn_log *log, tn_location file)
{
    int fd = openat(file.folder, file.name, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return tn_fail_errno("%s: cannot write", file.path);
    tn_close_descriptor(&log->fd);
    log->fd = fd;
    return TN_OK;
}

static tn_status write_header(tn_log *log, const tn_data *data)
{
    TN_SCOPED(tn_buffer) header = {0};
    TN_TRY(tn_buffer_print(&header, "%s%s", HEADER, log->is_dpo ? DPO_HEADER : ""));
    for (size_t i = 0; i < log->dataset_columns; i++) {
        TN_TRY(tn_buffer_print(&header, "\tval_loss:"));
        TN_TRY(tn_append_config_value(&header, data->datasets[i].name));
    }
    TN_TRY(tn_buffer_print(&header, "\n"));
    return write_end(log, 0, header.data, header.size);
}

tn_status tn_log_open(tn_location file, tn_log_mark mark, const tn_data *data, tn_log **result)
{
    TN_OWNED(tn_log) *log = NULL;
    TN_TRY(TN_ALLOC(log, 1));
    *log = (tn_log){file.path, -1, mark.bytes, data->is_preferences, tn_data_columns(data), mark};
    TN_TRY(tn_log_reopen(log, file));
    if (ftruncate(log->fd, (off_t)mark.bytes) != 0)
        return tn_fail_errno("%s: cannot write", file.path);
    if (mark.bytes == 0)
        TN_TRY(write_header(log, data));
    *result = TN_TAKE(log);
    return TN_OK;
}

void tn_log_free(tn_log *log)
{
    if (log)
        tn_close_descriptor(&log->fd);
    free(log);
}

/* Follows the `size` bytes of `text` with a field for each value, and returns the new size. */
static size_t add_fields(char *text, size_t size, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        text[size++] = '\t';
        if (!isnan(values[i]))
            size += (size_t)snprintf(text + size, ROW_LIMIT - size, "%.7g", values[i]);
    }
    return size;
}

/* Ends the text with the row's fields from val_loss on, and writes it at `offset`. */
static tn_status finish_row(tn_log *log, size_t offset, char *text, size_t size,
                            const tn_log_row *row)
{
    double values[] = {row->val_loss, row->train_eval_loss, row->margin,
                       row->accuracy, row->val_margin,      row->val_accuracy};
    size = add_fields(text, size, values, log->is_dpo ? TN_COUNT(values) : MARGIN - VAL_LOSS);
    size = add_fields(text, size, row->dataset_losses, log->dataset_columns);
    text[size++] = '\n';
    return write_end(log, offset, text, size);
}

tn_status tn_log_append(tn_log *log, const tn_log_row *row)
{
    char text[ROW_LIMIT];
    int size = snprintf(text, sizeof text, "%" PRIu64 "\t%" PRIu64 "\t%.3f", row->step, row->tokens,
                        row->seconds);
    double values[] = {row->step_ms, row->lr, row->loss, row->grad_norm};
    return finish_row(log, log->size, text,
                      add_fields(text, (size_t)size, values, TN_COUNT(values)), row);
}

tn_status tn_log_amend(tn_log *log, const tn_log_row *row)
{
    char text[ROW_LIMIT];
    tn_log_row whole = *row;
    whole.margin = log->mark.margin;
    whole.accuracy = log->mark.accuracy;
    return finish_row(log, log->mark.validation_offset, text, 0, &whole);
}

tn_status tn_log_sync(tn_log *log)
{
    return fsync(log->fd) == 0 ? TN_OK : tn_fail_errno("%s: cannot write", log->path);
}
