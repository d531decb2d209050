/* --task bleu: translations against references, line by line. */
#include "base/utf8.h"
#include "common/escape.h"
#include "common/lines.h"
#include "common/progress.h"
#include "common/tool.h"
#include "eval/eval.h"
#include "eval/report.h"

#include <inttypes.h>

typedef struct comparison {
    const eval_settings *settings;
    tn_input *inputs[1 + TN_REFERENCE_LIMIT]; /* the translations, then the references */
    tn_span lines[1 + TN_REFERENCE_LIMIT];
    size_t count;
    tn_buffer translation;
    uint64_t escaped_lines, damaged_lines;
    tn_bleu *scores;
} comparison;

static void comparison_release(comparison *work)
{
    for (size_t i = 0; i < work->count; i++)
        tn_input_free(work->inputs[i]);
    tn_buffer_release(&work->translation);
    tn_bleu_free(work->scores);
}

static tn_status open_text(comparison *work, const char *path)
{
    tn_input **input = &work->inputs[work->count++];
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, input));
    return refuse_token_stream(*input, "a token stream, not text; pass it through 'tok -d'");
}

/* Undoes sample's escapes. A model may write bytes that are part of no character; each becomes
 * U+FFFD, and so a mistake like any other. */
static tn_status restore_translation(comparison *work, tn_span *line)
{
    bool is_escaped = false, is_damaged = false;
    work->translation.size = 0;
    for (size_t at = 0, size; at < line->size; at += size) {
        uint32_t code;
        tn_span rest = {line->data + at, line->size - at};
        const char *plain = work->settings->raw ? NULL : unescape_separator(rest);
        tn_span character = {rest.data, size = utf8_decode(rest, 0, &code)};
        if (plain) {
            is_escaped = true;
            character = tn_span_of(plain);
            size = 2;
        } else if (size == 0) {
            is_damaged = true;
            character = tn_span_of(UTF8_REPLACEMENT);
            size = 1;
        }
        TN_TRY(tn_buffer_append(&work->translation, character.data, character.size));
    }
    work->escaped_lines += is_escaped;
    work->damaged_lines += is_damaged;
    *line = tn_buffer_span(&work->translation);
    return TN_OK;
}

static tn_status check_line(tn_span line, bool is_reference)
{
    if (line.size > TN_SEGMENT_LIMIT)
        return tn_fail(TN_ERROR_DATA, "the line is longer than the limit of %d MiB",
                       TN_SEGMENT_LIMIT >> 20);
    if (is_reference && utf8_valid_size(line) < line.size)
        return tn_fail(TN_ERROR_DATA, "the text is not UTF-8; convert it with iconv");
    return TN_OK;
}

/* One has ended. The other is read to its end too, for the sake of the message. */
static tn_status refuse_unequal(tn_input *translations, tn_input *references)
{
    for (tn_span a = {""}, b = a; a.data || b.data;) {
        TN_TRY(tn_input_line(translations, &a));
        TN_TRY(tn_input_line(references, &b));
    }
    uint64_t count = tn_input_line_number(translations);
    return tn_fail(TN_ERROR_DATA, "%s has %" PRIu64 " line%s, but %s has %" PRIu64,
                   tn_input_name(translations), count, count == 1 ? "" : "s",
                   tn_input_name(references), tn_input_line_number(references));
}

static tn_status read_lines(comparison *work)
{
    for (size_t i = 0; i < work->count; i++) {
        tn_input *input = work->inputs[i];
        TN_TRY(read_record_line(input, &work->lines[i]));
        if (!work->lines[i].data != !work->lines[0].data)
            return refuse_unequal(work->inputs[0], input);
        if (work->lines[i].data)
            TN_TRY_AT(check_line(work->lines[i], i > 0), "%s:%" PRIu64, tn_input_name(input),
                      tn_input_line_number(input));
    }
    return TN_OK;
}

static tn_status compare(comparison *work)
{
    for (;;) {
        TN_TRY(read_lines(work));
        if (!work->lines[0].data)
            return TN_OK;
        TN_TRY(restore_translation(work, &work->lines[0]));
        TN_TRY(tn_bleu_add(work->scores, work->lines, work->count));
        /* What writes to a pipe shows its own progress. */
        double lines = (double)tn_input_line_number(work->inputs[0]);
        double total = expected_in_all(work->inputs[0], lines);
        progress_set_total(total);
        if (total > 0)
            progress_update(lines, "%s lines", abbreviated(lines).text);
    }
}

tn_status measure_bleu(const eval_settings *settings)
{
    TN_SCOPED(comparison) work = {settings};
    TN_TRY(tn_bleu_create(&settings->bleu, &work.scores));
    TN_TRY(open_text(&work, settings->data));
    for (size_t i = 0; i < settings->reference_count; i++)
        TN_TRY(open_text(&work, settings->references[i]));
    progress_start("lines", 0, 0);
    TN_TRY(compare(&work));

    const char *name = tn_input_name(work.inputs[0]);
    if (tn_input_line_number(work.inputs[0]) == 0)
        return tn_fail(TN_ERROR_DATA, "%s: there are no translations to score", name);
    if (work.damaged_lines > 0)
        warn("%s: bytes that are not UTF-8 count as mistakes, in %" PRIu64 " of its lines", name,
             work.damaged_lines);
    if (work.escaped_lines > 0)
        note("%s: undid backslash escapes in %" PRIu64 " of its lines; --raw leaves them", name,
             work.escaped_lines);
    figure figures[] = {{"bleu", tn_bleu_score(work.scores)}, {"chrf", tn_chrf_score(work.scores)}};
    return print_summary(figures, TN_COUNT(figures), settings->json);
}
