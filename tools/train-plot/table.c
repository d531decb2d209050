/* The table of key numbers and differing settings. */
#include "train-plot/table.h"

#include "base/size.h"
#include "base/utf8.h"
#include "common/escape.h"
#include "common/progress.h"
#include "common/tool.h"

#include <math.h>
#include <stdio.h>

typedef enum notation {
    WHOLE,
    ROUNDED,
    TIME,
    NATS
} notation;

static const struct {
    const char *name, *heading;
    notation notation;
} columns[] = {
    {"steps", "steps", WHOLE},
    {"tokens", "tokens", ROUNDED},
    {"seconds", "time", TIME},
    {"loss", "loss", NATS},
    {"val_loss", "val", NATS},
    {"best_val_loss", "best val", NATS},
    {"best_step", "at step", WHOLE},
    {"gap", "gap", NATS},
    {"tokens_per_second", "tokens/s", ROUNDED},
    {"step_ms", "ms/step", ROUNDED},
    {"parameters", "params", ROUNDED},
};

enum {
    NUMBER_COLUMNS = TN_COUNT(columns)
};

const char TABLE_CAPTION[] =
    "loss: mean of the last 20 batches; gap: val minus training loss in eval mode";

static double key_number(const history *run, size_t column)
{
    if (column >= NUMBER_COLUMNS)
        return run->latest.of[FIRST_SOURCE + column - NUMBER_COLUMNS];
    double step_ms = tally_mean(run->step_ms);
    double numbers[NUMBER_COLUMNS] = {
        fmax(run->latest.of[STEP], 0),
        run->latest.of[TOKENS],
        run->latest.of[SECONDS],
        recent_loss_mean(&run->recent),
        run->latest.of[VAL_LOSS],
        run->best.of[VAL_LOSS],
        run->best.of[STEP],
        run->latest.of[GAP],
        1000 * tally_mean(run->step_tokens) / step_ms,
        step_ms,
        run->settings.parameters > 0 ? (double)run->settings.parameters : NAN,
    };
    return numbers[column];
}

/* A run with no config has no say. */
static bool differs(const table *made, const char *key, const char *value)
{
    for (const history *run = made->runs; run < made->runs + made->run_count; run++) {
        const char *other = setting_value(&run->settings, key);
        if (run->settings.config.size > 0 && (!other || strcmp(other, value) != 0))
            return true;
    }
    return false;
}

/* Whether a run before this one has the key in its config. */
static bool was_seen(const table *made, const history *run, const char *wanted)
{
    for (const history *earlier = made->runs; earlier < run; earlier++)
        for (const char *key = NULL; (key = next_key(&earlier->settings, key));)
            if (strcmp(key, wanted) == 0)
                return true;
    return false;
}

void make_table(const history *runs, size_t count, const source_list *sources, table *made)
{
    *made = (table){runs, sources, count, NUMBER_COLUMNS + sources->count};
    size_t keys = 0;
    double longest = 0;
    for (const history *run = runs; run < runs + count; run++) {
        longest = fmax(longest, run->latest.of[SECONDS]);
        for (const char *key = NULL; (key = next_key(&run->settings, key));)
            if (keys < SETTING_COLUMN_LIMIT && !was_seen(made, run, key) &&
                differs(made, key, setting_value(&run->settings, key)))
                made->keys[keys++] = key;
    }
    made->column_count = made->first_setting + keys;
    made->time_unit = longest > 3 * 3600 ? (unit){3600, "h"}
                      : longest > 300    ? (unit){60, "min"}
                                         : (unit){1, "s"};
}

static const char *column_name(const table *shown, size_t column)
{
    if (column < NUMBER_COLUMNS)
        return columns[column].name;
    if (column < shown->first_setting)
        return shown->sources->columns[column - NUMBER_COLUMNS];
    const char *key = shown->keys[column - shown->first_setting];
    return strcmp(key, "steps") == 0 ? "total-steps" : key; /* the first column has that name */
}

static const char *setting_of(const table *shown, size_t run, size_t column)
{
    return setting_value(&shown->runs[run].settings, shown->keys[column - shown->first_setting]);
}

/* Paths differ at their ends, so a long text loses its start. */
cell cell_of(const char *text)
{
    cell made;
    size_t size = strlen(text);
    const char *start = size < sizeof made.text ? text : text + size + 4 - sizeof made.text;
    while (start > text && utf8_is_continuation(*start))
        start++;
    snprintf(made.text, sizeof made.text, "%s%s", start > text ? "..." : "", start);
    return made;
}

static cell number_cell(const table *shown, double number, notation manner)
{
    cell made = {"-"};
    if (!isfinite(number))
        return made;
    if (manner == ROUNDED)
        return cell_of(abbreviated(number).text);
    if (manner == TIME) {
        number /= shown->time_unit.size;
        snprintf(made.text, sizeof made.text, number < 1e6 ? "%.1f%s" : "%.3g%s", number,
                 shown->time_unit.suffix);
    } else if (manner == WHOLE) {
        snprintf(made.text, sizeof made.text, "%.10g", number);
    } else {
        snprintf(made.text, sizeof made.text, fabs(number) < 1000 ? "%.4f" : "%.3g", number);
    }
    return made;
}

cell table_cell(const table *shown, size_t row, size_t column)
{
    if (row == 0)
        return cell_of(column < NUMBER_COLUMNS ? columns[column].heading
                                               : column_name(shown, column));
    if (column < shown->first_setting)
        return number_cell(shown, key_number(&shown->runs[row - 1], column),
                           column < NUMBER_COLUMNS ? columns[column].notation : NATS);
    const char *value = setting_of(shown, row - 1, column);
    return cell_of(value ? value : "-");
}

size_t column_width(const table *shown, size_t column)
{
    size_t width = 0;
    for (size_t row = 0; row <= shown->run_count; row++)
        width = tn_max(width, strlen(table_cell(shown, row, column).text));
    return width;
}

size_t block_end(const table *shown, size_t first, size_t room, size_t gap)
{
    size_t end = first, used = 0;
    while (end < shown->column_count && (used += gap + column_width(shown, end)) <= room)
        end++;
    return tn_max(end, first + 1);
}

static tn_status append_text(tn_buffer *to, const char *text)
{
    return append_escaped(to, tn_span_of(text), ESCAPE_SEPARATORS | ESCAPE_UNPRINTABLE);
}

/* Names come last, where their width on the screen does not matter. The last block has them whole.
 */
static tn_status write_block(const table *shown, size_t first, size_t end, bool repeats_names,
                             tn_buffer *to)
{
    for (size_t row = 0; row <= shown->run_count; row++) {
        TN_TRY(
            tn_buffer_print(to, "%c", row > 0 && shown->run_count > 1 ? run_letter(row - 1) : ' '));
        for (size_t column = first; column < end; column++) {
            cell next = table_cell(shown, row, column);
            size_t padding = 1 + column_width(shown, column) - strlen(next.text);
            TN_TRY(tn_buffer_print(to, "%*s", (int)padding, ""));
            TN_TRY(append_text(to, next.text));
        }
        if (end == shown->column_count || repeats_names) {
            const char *name = row > 0 ? shown->runs[row - 1].name : "run";
            cell shortened = cell_of(name);
            TN_TRY(tn_buffer_print(to, "  "));
            TN_TRY(append_text(to, end == shown->column_count ? name : shortened.text));
        }
        TN_TRY(tn_buffer_print(to, "\n"));
    }
    return TN_OK;
}

tn_status write_aligned_table(const table *shown, size_t width, bool repeats_names, tn_buffer *to)
{
    size_t names = strlen("run");
    for (size_t i = 0; i < shown->run_count; i++)
        names = tn_max(names, strlen(shown->runs[i].name));
    size_t room_beside_names = width - tn_min(width, names + 3);
    size_t repeated = repeats_names ? 2 + tn_min(names, sizeof(cell) - 1) : 0;
    for (size_t first = 0, end; first < shown->column_count; first = end) {
        end = block_end(shown, first, width - tn_min(width, 1 + repeated), 1);
        if (end == shown->column_count)
            end = block_end(shown, first, room_beside_names, 1);
        TN_TRY(write_block(shown, first, end, repeats_names, to));
    }
    return tn_buffer_print(to, "%s\n", TABLE_CAPTION);
}

static tn_status print_field(const char *separator, const char *text)
{
    TN_SCOPED(tn_buffer) field = {0};
    TN_TRY(tn_buffer_print(&field, "%s", separator));
    TN_TRY(append_text(&field, text ? text : ""));
    return print_bytes(tn_buffer_span(&field));
}

tn_status print_tabbed_table(const table *shown)
{
    TN_TRY(print("run"));
    for (size_t column = 0; column < shown->column_count; column++)
        TN_TRY(print_field("\t", column_name(shown, column)));
    for (size_t i = 0; i < shown->run_count; i++) {
        TN_TRY(print_field("\n", shown->runs[i].name));
        for (size_t column = 0; column < shown->first_setting; column++) {
            double number = key_number(&shown->runs[i], column);
            int digits = number == floor(number) ? 16 : 7;
            TN_TRY(isfinite(number) ? print("\t%.*g", digits, number) : print("\t"));
        }
        for (size_t column = shown->first_setting; column < shown->column_count; column++)
            TN_TRY(print_field("\t", setting_of(shown, i, column)));
    }
    return print("\n");
}
