/* The table of key numbers. */
#include "train-plot/table.h"

#include "base/size.h"
#include "common/escape.h"
#include "common/tool.h"

#include <math.h>
#include <stdio.h>

typedef enum notation {
    WHOLE,
    ROUNDED,
    CLOCK,
    NATS
} notation;

static const struct {
    const char *name, *heading;
    notation notation;
} columns[TABLE_COLUMNS] = {
    {"steps", "steps", WHOLE},
    {"tokens", "tokens", ROUNDED},
    {"seconds", "time", CLOCK},
    {"loss", "loss", NATS},
    {"val_loss", "val", NATS},
    {"best_val_loss", "best val", NATS},
    {"best_step", "at step", WHOLE},
    {"gap", "gap", NATS},
    {"tokens_per_second", "tokens/s", ROUNDED},
    {"step_ms", "ms/step", ROUNDED},
};

static double key_number(const history *run, size_t column)
{
    double step_ms = tally_mean(run->step_ms);
    double numbers[TABLE_COLUMNS] = {
        fmax(run->latest.of[STEP], 0),
        run->latest.of[TOKENS],
        run->latest.of[SECONDS],
        recent_loss(run),
        run->latest.of[VAL_LOSS],
        run->best.of[VAL_LOSS],
        run->best.of[STEP],
        run->latest.of[GAP],
        1000 * tally_mean(run->step_tokens) / step_ms,
        step_ms,
    };
    return numbers[column];
}

const char *table_heading(size_t column)
{
    return columns[column].heading;
}

short_text table_cell(const history *run, size_t column)
{
    double number = key_number(run, column);
    notation manner = columns[column].notation;
    short_text cell = {"-"};
    if (!isfinite(number))
        return cell;
    if (manner == ROUNDED)
        return abbreviated(number);
    if (manner == CLOCK && number >= 60 && number < 1e9) {
        int seconds = (int)lround(number);
        snprintf(cell.text, sizeof cell.text, "%d:%02d:%02d", seconds / 3600, seconds / 60 % 60,
                 seconds % 60);
    } else if (manner == CLOCK) {
        snprintf(cell.text, sizeof cell.text, "%.3gs", number);
    } else if (manner == WHOLE) {
        snprintf(cell.text, sizeof cell.text, "%.10g", number);
    } else {
        snprintf(cell.text, sizeof cell.text, fabs(number) < 1000 ? "%.4f" : "%.3g", number);
    }
    return cell;
}

static tn_status print_name(const history *run)
{
    TN_SCOPED(tn_buffer) name = {0};
    TN_TRY(append_escaped(&name, tn_span_of(run->name), ESCAPE_SEPARATORS | ESCAPE_UNPRINTABLE));
    return print_bytes(tn_buffer_span(&name));
}

/* Names come last, where their width on the screen does not matter. */
tn_status print_aligned_table(const history *runs, size_t count)
{
    size_t widths[TABLE_COLUMNS];
    TN_TRY(print(" "));
    for (size_t column = 0; column < TABLE_COLUMNS; column++) {
        widths[column] = strlen(table_heading(column));
        for (size_t i = 0; i < count; i++)
            widths[column] = tn_max(widths[column], strlen(table_cell(&runs[i], column).text));
        TN_TRY(print(" %*s", (int)widths[column], table_heading(column)));
    }
    TN_TRY(print("  run\n"));
    for (size_t i = 0; i < count; i++) {
        TN_TRY(print("%c", count > 1 ? run_letter(i) : ' '));
        for (size_t column = 0; column < TABLE_COLUMNS; column++)
            TN_TRY(print(" %*s", (int)widths[column], table_cell(&runs[i], column).text));
        TN_TRY(print("  "));
        TN_TRY(print_name(&runs[i]));
        TN_TRY(print("\n"));
    }
    return TN_OK;
}

tn_status print_tabbed_table(const history *runs, size_t count)
{
    TN_TRY(print("run"));
    for (size_t column = 0; column < TABLE_COLUMNS; column++)
        TN_TRY(print("\t%s", columns[column].name));
    for (size_t i = 0; i < count; i++) {
        TN_TRY(print("\n"));
        TN_TRY(print_name(&runs[i]));
        for (size_t column = 0; column < TABLE_COLUMNS; column++) {
            double number = key_number(&runs[i], column);
            int digits = number == floor(number) ? 16 : 7;
            TN_TRY(isfinite(number) ? print("\t%.*g", digits, number) : print("\t"));
        }
    }
    return print("\n");
}
