/* Printing figures. */
#include "eval/report.h"

#include "base/utf8.h"
#include "common/escape.h"
#include "common/progress.h"
#include "common/too_long.h"
#include "common/tool.h"

#include <math.h>

enum {
    TOTAL_LIMIT = 5
};

/* A token may hold part of a character, which JSON cannot: U+FFFD stands for each such byte. */
static tn_status append_json_string(tn_buffer *line, tn_span text)
{
    TN_TRY(tn_buffer_append(line, "\"", 1));
    for (size_t at = 0, size; at < text.size; at += size ? size : 1) {
        uint32_t code;
        size = utf8_decode(text, at, &code);
        if (size == 0 || is_control(code))
            TN_TRY(tn_buffer_print(line, "\\u%04x", size ? code : 0xfffd));
        else
            TN_TRY(tn_buffer_print(line, "%s%.*s", code == '"' || code == '\\' ? "\\" : "",
                                   (int)size, text.data + at));
    }
    return tn_buffer_append(line, "\"", 1);
}

static tn_status append_value(tn_buffer *line, const figure *item, bool as_json)
{
    if (item->kind == FIGURE_TEXT && as_json)
        return append_json_string(line, item->text);
    if (item->kind == FIGURE_TEXT)
        return append_escaped(line, item->text, ESCAPE_SEPARATORS | ESCAPE_UNPRINTABLE);
    if (as_json && !isfinite(item->value))
        return tn_buffer_print(line, "null");
    /* Neither "-nan" nor "-0". */
    double value = isnan(item->value) ? NAN : item->value + 0.0;
    return tn_buffer_print(line, "%.*f", item->kind == FIGURE_COUNT ? 0 : 6, value);
}

tn_status print_row(const figure *figures, size_t count, bool as_json)
{
    TN_SCOPED(tn_buffer) line = {0};
    for (size_t i = 0; i < count; i++) {
        if (as_json)
            TN_TRY(tn_buffer_print(&line, "%s\"%s\": ", i ? ", " : "{", figures[i].name));
        else if (i > 0)
            TN_TRY(tn_buffer_append(&line, "\t", 1));
        TN_TRY(append_value(&line, &figures[i], as_json));
    }
    TN_TRY(tn_buffer_print(&line, as_json ? "}\n" : "\n"));
    progress_erase();
    return print_bytes(tn_buffer_span(&line));
}

/* Each is the scorer's property of that name, with '-' for '_'. */
static const char *const total_names[][TOTAL_LIMIT + 1] = {
    [TASK_LOSS] = {"tokens", "loss", "perplexity", "bits_per_byte"},
    [TASK_LAMBADA] = {"accuracy", "perplexity", "accuracy_stderr", "perplexity_stderr", "examples"},
    [TASK_CHOICE] = {"accuracy", "accuracy_norm", "accuracy_stderr", "accuracy_norm_stderr",
                     "examples"},
    [TASK_BLEU] = {"bleu", "chrf"},
    [TASK_EXACT] = {"accuracy", "accuracy_stderr", "examples"},
};

static figure read_total(const tn_scorer *scorer, const char *name)
{
    char property[32] = {0};
    for (size_t i = 0; name[i]; i++)
        property[i] = (char)(name[i] == '_' ? '-' : name[i]);
    bool is_count = strcmp(name, "tokens") == 0 || strcmp(name, "examples") == 0;
    return (figure){name, tn_get_number(scorer, property), is_count ? FIGURE_COUNT : FIGURE_REAL};
}

tn_status print_totals(const eval_settings *settings)
{
    figure totals[TOTAL_LIMIT];
    size_t count = 0;
    for (const char *const *name = total_names[settings->task]; *name; name++)
        totals[count++] = read_total(settings->scorer, *name);
    if (settings->json)
        return print_row(totals, count, true);
    for (size_t i = 0; i < count; i++) {
        figure pair[] = {{.kind = FIGURE_TEXT, .text = tn_span_of(totals[i].name)}, totals[i]};
        TN_TRY(print_row(pair, TN_COUNT(pair), false));
    }
    return TN_OK;
}

tn_status note_totals(const eval_settings *settings)
{
    TN_SCOPED(tn_buffer) line = {0};
    for (const char *const *name = total_names[settings->task]; *name; name++) {
        figure total = read_total(settings->scorer, *name);
        TN_TRY(tn_buffer_print(&line, "%s%s ", line.size ? ", " : "", *name));
        TN_TRY(append_value(&line, &total, false));
    }
    note("%s", line.data);
    return TN_OK;
}

void warn_of_divergence(const char *checkpoint)
{
    warn("%s: the loss is not finite; its weights are damaged or diverged", checkpoint);
}

void warn_of_too_long(const eval_settings *settings, const char *record)
{
    const char *action = tn_get(settings->scorer, "too-long");
    tn_length_check lengths = {action && strcmp(action, "skip") == 0 ? TN_TOO_LONG_SKIP
                                                                     : TN_TOO_LONG_TRUNCATE,
                               (size_t)tn_get_number(settings->lm, "context"),
                               (uint64_t)tn_get_number(settings->scorer, "too-long-count")};
    warn_of_lengths(&lengths, record);
}
