/* --task bleu: translations against references, line by line. */
#include "base/size.h"
#include "common/escape.h"
#include "common/lines.h"
#include "common/progress.h"
#include "common/tool.h"
#include "data/stream.h"
#include "eval/eval.h"
#include "eval/report.h"

#include <inttypes.h>

typedef struct comparison {
    const eval_settings *settings;
    tn_input *inputs[1 + TN_REFERENCE_LIMIT]; /* the translations, then the references */
    size_t count;
    tn_buffer translation;
    uint64_t escaped_lines;
} comparison;

static void comparison_release(comparison *work)
{
    for (size_t i = 0; i < work->count; i++)
        tn_input_free(work->inputs[i]);
    tn_buffer_release(&work->translation);
}

static tn_status open_text(comparison *work, const char *path)
{
    tn_input **input = &work->inputs[work->count++];
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, input));
    return tn_refuse_stream(*input, "a token stream, not text; pass it through 'tok -d'");
}

/* Undoes sample's escapes. */
static tn_status unescape_line(comparison *work, tn_span *line)
{
    work->translation.size = 0;
    for (size_t at = 0; at < line->size;) {
        const char *plain = unescape_separator((tn_span){line->data + at, line->size - at});
        TN_TRY(tn_buffer_append(&work->translation, plain ? plain : line->data + at, 1));
        at += plain ? 2 : 1;
    }
    work->escaped_lines += work->translation.size < line->size;
    *line = tn_buffer_span(&work->translation);
    return TN_OK;
}

/* Some input has ended, and `lines` has the next line of each. As in tok --pairs, only blank lines
 * may be left over in the others. */
static tn_status check_ends(comparison *work, tn_span *lines)
{
    size_t shorter = 0, longer = SIZE_MAX;
    while (lines[shorter].data)
        shorter++;
    for (size_t i = 0; i < work->count; i++) {
        while (lines[i].data) {
            if (!tn_span_is_blank(lines[i]))
                longer = tn_min(longer, i);
            TN_TRY(tn_input_line(work->inputs[i], &lines[i]));
        }
    }
    if (longer == SIZE_MAX)
        return TN_OK;
    const tn_input *first = work->inputs[tn_min(shorter, longer)];
    const tn_input *second = work->inputs[tn_max(shorter, longer)];
    uint64_t count = tn_input_line_number(first);
    return tn_fail(TN_ERROR_DATA, "%s has %" PRIu64 " line%s, but %s has %" PRIu64,
                   tn_input_name(first), count, count == 1 ? "" : "s", tn_input_name(second),
                   tn_input_line_number(second));
}

/* Gives the scorer the next line of each input. */
static tn_status add_lines(comparison *work, bool *ended)
{
    tn_span lines[TN_COUNT(work->inputs)] = {0};
    for (size_t i = 0; i < work->count; i++) {
        TN_TRY(read_record_line(work->inputs[i], &lines[i]));
        *ended |= !lines[i].data;
    }
    if (*ended)
        return check_ends(work, lines);
    if (!work->settings->raw)
        TN_TRY(unescape_line(work, &lines[0]));
    for (size_t i = 0; i < work->count; i++) {
        tn_scorer_role role = i == 0 ? TN_SCORER_TARGET : TN_SCORER_REFERENCE;
        TN_TRY_AT(tn_scorer_add_text(work->settings->scorer, role, lines[i].data, lines[i].size),
                  "%s:%" PRIu64, tn_input_name(work->inputs[i]),
                  tn_input_line_number(work->inputs[i]));
    }
    return TN_OK;
}

static tn_status compare(comparison *work)
{
    for (;;) {
        bool ended = false;
        TN_TRY(add_lines(work, &ended));
        if (ended)
            return tn_scorer_flush(work->settings->scorer);
        TN_TRY(tn_scorer_end_example(work->settings->scorer));
        /* What writes to a pipe shows its own progress. */
        double lines = (double)tn_input_line_number(work->inputs[0]);
        double total = tn_input_extrapolate(work->inputs[0], lines);
        progress_set_total(total);
        if (total > 0)
            progress_update(lines, "%s lines", abbreviated(lines).text);
    }
}

tn_status measure_bleu(const eval_settings *settings)
{
    TN_SCOPED(comparison) work = {settings};
    TN_TRY(open_text(&work, settings->data));
    for (size_t i = 0; i < settings->reference_count; i++)
        TN_TRY(open_text(&work, settings->references[i]));
    progress_start("lines", 0, 0);
    TN_TRY(compare(&work));

    const char *name = tn_input_name(work.inputs[0]);
    if (tn_get_number(settings->scorer, "examples") == 0)
        return tn_fail(TN_ERROR_DATA, "%s: there are no translations to score", name);
    double damaged = tn_get_number(settings->scorer, "not-utf8-count");
    if (damaged > 0)
        warn("%s: bytes that are not UTF-8 count as mistakes, in %.0f of its lines", name, damaged);
    if (work.escaped_lines > 0)
        note("%s: undid backslash escapes in %" PRIu64 " of its lines; --raw leaves them", name,
             work.escaped_lines);
    return print_totals(settings);
}
