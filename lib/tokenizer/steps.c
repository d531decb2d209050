/* Checking the steps in a tokenizer's binary form, and sorting them into its rules. */
#include "base/utf8.h"
#include "tokenizer/lookup.h"

/* Or -1, if the text is not UTF-8. */
static int count_characters(const char *text)
{
    tn_span span = tn_span_of(text);
    int count = 0;
    for (size_t at = 0; at < span.size; at++)
        count += !utf8_is_continuation(text[at]);
    return utf8_valid_size(span) == span.size ? count : -1;
}

bool tn_step_is_sound(tn_step step)
{
    const char *text = step.pattern;
    switch (step.kind) {
    case TN_STEP_PATTERN:
        return true;
    case TN_STEP_GPT2:
    case TN_STEP_EACH_DIGIT:
    case TN_STEP_DIGIT_RUNS:
    case TN_STEP_DECODE_BYTES:
    case TN_STEP_DECODE_STRIP:
        return !*text;
    case TN_STEP_FORM:
        return !strcmp(text, "NFC") || !strcmp(text, "NFD") || !strcmp(text, "NFKC") ||
               !strcmp(text, "NFKD");
    case TN_STEP_PREPEND:
    case TN_STEP_SPLIT_AFTER:
        return count_characters(text) == 1;
    case TN_STEP_REPLACE:
    case TN_STEP_DECODE_REPLACE:
        return count_characters(text) == 2;
    case TN_STEP_METASPACE:
    case TN_STEP_DECODE_METASPACE:
        return count_characters(text) == 3 && strchr("afn", text[0]) && strchr("01", text[1]);
    }
    return false;
}

tn_status read_steps(tn_span text, tn_rules *rules)
{
    if (text.size > 0 && text.data[text.size - 1] != '\0')
        return damaged("its last step has no end");
    for (size_t at = 0; at < text.size; at += strlen(text.data + at) + 1) {
        tn_step step = {(tn_step_kind)text.data[at], text.data + at + 1};
        if (!tn_step_is_sound(step) || (step.kind == TN_STEP_METASPACE && rules->step_count > 0))
            return damaged("it has an unknown step");
        tn_step *list = rules->steps;
        size_t *count = &rules->step_count;
        if (step.kind == TN_STEP_FORM || step.kind == TN_STEP_REPLACE ||
            step.kind == TN_STEP_PREPEND) {
            list = rules->normalizers;
            count = &rules->normalizer_count;
        } else if (step.kind >= 'a') {
            list = rules->decoders;
            count = &rules->decoder_count;
        }
        if (*count == TN_STEP_LIMIT)
            return tn_fail(TN_ERROR_DATA, "the tokenizer has more than %d steps of one kind",
                           TN_STEP_LIMIT);
        list[(*count)++] = step;
    }
    return TN_OK;
}
