/* Unicode's normalization forms, by utf8proc, and tokenizer.json's Replace and Prepend. */
#include "tokenizer/normalizer.h"

#include "base/size.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <utf8proc.h>

enum {
    DECOMPOSITION_LIMIT = 18, /* characters, which U+FDFA has */
    /* It composes with nothing, but utf8proc 2.8 drops it after a Hangul syllable. */
    JUNGSEONG_O_YAE = 0x11a7,
};

void normalizer_release(normalizer *state)
{
    tn_buffer_release(&state->texts[0]);
    tn_buffer_release(&state->texts[1]);
    tn_buffer_release(&state->codes);
}

tn_status append_replaced(tn_buffer *result, tn_span text, tn_span from, tn_span to)
{
    for (const char *found; (found = memmem(text.data, text.size, from.data, from.size));) {
        size_t size = (size_t)(found - text.data);
        TN_TRY(tn_buffer_append(result, text.data, size));
        TN_TRY(tn_buffer_append(result, to.data, to.size));
        text = (tn_span){found + from.size, text.size - size - from.size};
    }
    return tn_buffer_append(result, text.data, text.size);
}

void replacement_of(tn_step step, tn_span *from, tn_span *to)
{
    uint32_t code;
    *from = (tn_span){step.pattern, utf8_decode(tn_span_of(step.pattern), 0, &code)};
    *to = tn_span_of(step.pattern + from->size);
}

static utf8proc_option_t options_of(const char *form)
{
    return UTF8PROC_STABLE | (strchr(form, 'K') ? UTF8PROC_COMPAT : 0) |
           (strchr(form, 'C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
}

static size_t decompose(uint32_t code, utf8proc_option_t options, int32_t *codes)
{
    return (size_t)utf8proc_decompose_char((int32_t)code, codes, DECOMPOSITION_LIMIT, options,
                                           NULL);
}

static unsigned combining_class(int32_t code)
{
    return (unsigned)utf8proc_get_property(code)->combining_class;
}

/* A counting sort by combining class; utf8proc's own takes quadratic time. `spare` is as long. */
static void sort_marks(int32_t *marks, size_t count, int32_t *spare)
{
    size_t starts[257] = {0};
    for (size_t i = 0; i < count; i++)
        starts[combining_class(marks[i]) + 1]++;
    for (size_t class = 1; class < TN_COUNT(starts); class ++)
        starts[class] += starts[class - 1];
    for (size_t i = 0; i < count; i++)
        spare[starts[combining_class(marks[i])]++] = marks[i];
    memcpy(marks, spare, count * sizeof *marks);
}

/* Unicode's canonical ordering. There is room for `count` more after the codes. */
static void order_marks(int32_t *codes, size_t count)
{
    for (size_t start = 0, end; start < count; start = end + 1) {
        bool is_sorted = true;
        for (end = start; end < count && combining_class(codes[end]) > 0; end++)
            if (end > start && combining_class(codes[end - 1]) > combining_class(codes[end]))
                is_sorted = false;
        if (!is_sorted)
            sort_marks(codes + start, end - start, codes + count);
    }
}

/* Appends decomposed characters in their normal form, and empties `codes`. */
static tn_status append_composed(tn_buffer *codes, utf8proc_option_t options, tn_buffer *result)
{
    size_t count = codes->size / sizeof(int32_t);
    TN_TRY(tn_buffer_reserve(codes, codes->size));
    codes->size = 0;
    order_marks((int32_t *)codes->data, count);
    ssize_t size = utf8proc_reencode((int32_t *)codes->data, (ssize_t)count, options);
    return tn_buffer_append(result, codes->data, (size_t)size);
}

/* ASCII is in every form and joins nothing before it, so only what follows it can change it. */
static tn_status append_form(normalizer *state, const char *form, tn_span text, tn_buffer *result)
{
    utf8proc_option_t options = options_of(form);
    for (size_t at = 0, size; at < text.size; at += size) {
        size = 0;
        while (at + size + 1 < text.size &&
               !((text.data[at + size] | text.data[at + size + 1]) & 0x80))
            size++;
        uint32_t code;
        size_t character = size > 0 ? 0 : utf8_decode(text, at, &code);
        if (character > 0 && code != JUNGSEONG_O_YAE) {
            int32_t codes[DECOMPOSITION_LIMIT];
            size_t count = decompose(code, options, codes);
            TN_TRY(tn_buffer_append(&state->codes, codes, count * sizeof *codes));
            size = character;
            continue;
        }
        size = tn_max(size + character, 1);
        TN_TRY(append_composed(&state->codes, options, result));
        TN_TRY(tn_buffer_append(result, text.data + at, size));
    }
    return append_composed(&state->codes, options, result);
}

tn_status normalize(normalizer *state, const tn_rules *rules, bool prepends, tn_span *text)
{
    for (size_t i = 0; i < rules->normalizer_count && text->size > 0; i++) {
        tn_step step = rules->normalizers[i];
        tn_buffer *result = &state->texts[i % 2];
        result->size = state->codes.size = 0;
        if (step.kind == TN_STEP_FORM) {
            TN_TRY(append_form(state, step.pattern, *text, result));
        } else if (step.kind == TN_STEP_REPLACE) {
            tn_span from, to;
            replacement_of(step, &from, &to);
            TN_TRY(append_replaced(result, *text, from, to));
        } else {
            TN_TRY(tn_buffer_append(result, step.pattern, prepends ? strlen(step.pattern) : 0));
            TN_TRY(tn_buffer_append(result, text->data, text->size));
        }
        *text = tn_buffer_span(result);
    }
    return TN_OK;
}

/* Only marks and Hangul's jamo compose with what is before them. */
static bool is_stable(uint32_t code, const char *form)
{
    utf8proc_category_t category = utf8proc_category((int32_t)code);
    if ((category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME) ||
        (code >= 0x1100 && code < 0x1200))
        return false;
    int32_t codes[DECOMPOSITION_LIMIT];
    size_t count = decompose(code, options_of(form), codes);
    return utf8proc_normalize_utf32(codes, (ssize_t)count, options_of(form)) == 1 &&
           codes[0] == (int32_t)code;
}

bool normalize_alone(const tn_rules *rules, uint32_t *code)
{
    for (size_t i = 0; i < rules->normalizer_count; i++) {
        tn_step step = rules->normalizers[i];
        if (step.kind == TN_STEP_FORM && !is_stable(*code, step.pattern))
            return false;
        if (step.kind != TN_STEP_REPLACE)
            continue;
        uint32_t from;
        size_t size = utf8_decode(tn_span_of(step.pattern), 0, &from);
        if (*code == from)
            utf8_decode(tn_span_of(step.pattern), size, code);
    }
    return true;
}
