/* Reading and encoding the examples of benchmarks. */
#include "score/question.h"

#include "score/hellaswag.h"
#include "score/spaces.h"
#include "tokenizer/prompt.h"

#include <math.h>
#include <stdlib.h>

void tn_question_release(tn_question *question)
{
    tn_buffer_release(&question->context);
    for (size_t i = 0; i < TN_CHOICE_LIMIT; i++)
        tn_buffer_release(&question->choices[i]);
}

static tn_status set_text(tn_buffer *to, tn_span text)
{
    to->size = 0;
    return tn_buffer_append(to, text.data, text.size);
}

static tn_status need_string(const tn_json *record, const char *key)
{
    if (json_is_string(json_at(record, key)))
        return TN_OK;
    return tn_fail(TN_ERROR_DATA, "the record has no string \"%s\"", key);
}

tn_status tn_question_of_lambada(const tn_json *record, tn_question *question)
{
    TN_TRY(need_string(record, "text"));
    tn_span text = json_span_at(record, "text");
    const char *space = memrchr(text.data, ' ', text.size);
    size_t word = space ? (size_t)(space - text.data) + 1 : 0;
    if (word == text.size)
        return tn_fail(TN_ERROR_DATA, "\"text\" does not end with a word");
    question->choice_count = 1;
    question->label = 0;
    TN_TRY(set_text(&question->context, (tn_span){text.data, word ? word - 1 : 0}));
    return set_text(&question->choices[0], (tn_span){text.data + word, text.size - word});
}

static tn_status read_choices(const tn_json *record, const char *key, tn_question *question)
{
    const tn_json *choices = json_at(record, key);
    size_t count = json_array_size(choices);
    if (count == 0 || count > TN_CHOICE_LIMIT)
        return tn_fail(TN_ERROR_DATA, "\"%s\" must be an array of 1 to %d strings", key,
                       TN_CHOICE_LIMIT);
    question->choice_count = count;
    for (size_t i = 0; i < count; i++) {
        const tn_json *choice = json_array_get(choices, i);
        if (!json_is_string(choice))
            return tn_fail(TN_ERROR_DATA, "element %zu of \"%s\" is not a string", i, key);
        TN_TRY(set_text(&question->choices[i], json_span(choice)));
    }
    return TN_OK;
}

/* A number, or its digits in a string, as Hugging Face's copy of HellaSwag has it. */
static tn_status read_label(const tn_json *record, tn_question *question)
{
    const tn_json *label = json_at(record, "label");
    tn_span digits = json_span(label);
    double index = json_is_number(label) ? json_number_value(label) : -1;
    if (digits.size > 0 && strspn(digits.data, "0123456789") == digits.size)
        index = strtod(digits.data, NULL);
    if (index < 0 || index >= (double)question->choice_count || index != floor(index))
        return tn_fail(TN_ERROR_DATA, "\"label\" must be the number of a choice, from 0 to %zu",
                       question->choice_count - 1);
    question->label = (size_t)index;
    return TN_OK;
}

tn_status tn_question_of_choices(const tn_json *record, tn_question *question)
{
    if (json_at(record, "context") || !json_at(record, "endings")) {
        TN_TRY(need_string(record, "context"));
        TN_TRY(set_text(&question->context, json_span_at(record, "context")));
        TN_TRY(read_choices(record, "choices", question));
        return read_label(record, question);
    }
    if (!json_has(record, "ctx_a"))
        TN_TRY(need_string(record, "ctx"));
    TN_TRY(hellaswag_context(record, &question->context));
    TN_TRY(read_choices(record, "endings", question));
    for (size_t i = 0; i < question->choice_count; i++)
        hellaswag_clean(&question->choices[i]);
    return read_label(record, question);
}

size_t tn_choice_length(const tn_question *question, size_t choice)
{
    const tn_buffer *text = &question->choices[choice];
    size_t characters = 0;
    for (size_t at = 0; at < text->size; at++)
        characters += !utf8_is_continuation(text->data[at]);
    return characters;
}

static bool begins_with(const tn_ids *ids, const tn_ids *start)
{
    return ids->count >= start->count &&
           (start->count == 0 ||
            memcmp(ids->data, start->data, start->count * sizeof *start->data) == 0);
}

/* White space that ends the context goes with the choice, since a token usually begins with it. The
 * choice's tokens are those that the whole text has after the context's own. Where a token spans
 * the join ("sun" and "set"), there are no such tokens, and the two sides are encoded apart. */
tn_status tn_encode_choice(tn_encoder *encoder, const tn_vocab *vocab, const tn_question *question,
                           size_t choice, tn_span delimiter, tn_ids *ids, size_t *given)
{
    tn_span context = tn_buffer_span(&question->context);
    tn_span ending = tn_buffer_span(&question->choices[choice]);
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_buffer_append(&text, context.data, context.size));
    TN_TRY(tn_buffer_append(&text, delimiter.data, delimiter.size));
    TN_TRY(tn_buffer_append(&text, ending.data, ending.size));
    context = without_trailing_spaces(context);

    TN_SCOPED(tn_ids) head = {0};
    TN_SCOPED(tn_ids) whole = {0};
    TN_TRY(tn_encode(encoder, context, &head));
    TN_TRY(tn_encode(encoder, tn_buffer_span(&text), &whole));

    uint32_t start = tn_start_token(vocab);
    ids->count = 0;
    if (tn_needs_start_token(vocab, &head))
        TN_TRY(tn_ids_append(ids, &start, 1));
    *given = ids->count + head.count;
    if (begins_with(&whole, &head)) {
        TN_TRY(tn_ids_append(ids, whole.data, whole.count));
    } else {
        TN_TRY(tn_ids_append(ids, head.data, head.count));
        tn_span rest = {text.data + context.size, text.size - context.size};
        TN_TRY(tn_encode_part(encoder, rest, TN_AFTER_TEXT, ids));
    }
    return TN_OK;
}
