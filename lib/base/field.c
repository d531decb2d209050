/* Named members of a struct, to and from text. */
#include "base/field.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

locale_t tn_use_c_locale(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", 0));
}

void tn_restore_locale(locale_t previous)
{
    locale_t ours = uselocale(previous);
    if (ours != previous)
        freelocale(ours);
}

static tn_status refuse_number(const tn_field *field, const char *kind, const char *text)
{
    if (isinf(field->most))
        return tn_fail(TN_ERROR_ARGUMENT, "expected %s of at least %.15g, not '%.64s'", kind,
                       field->least, text);
    return tn_fail(TN_ERROR_ARGUMENT, "expected %s from %.15g to %.15g, not '%.64s'", kind,
                   field->least, field->most, text);
}

static tn_status parse_count(const tn_field *field, const char *text, uint64_t *member)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || errno || (double)value < field->least ||
        (double)value > field->most)
        return refuse_number(field, "a whole number", text);
    *member = value;
    return TN_OK;
}

static tn_status parse_real(const tn_field *field, const char *text, double *member)
{
    char *end;
    locale_t previous = tn_use_c_locale();
    double value = strtod(text, &end);
    tn_restore_locale(previous);
    if (end == text || *end || !isfinite(value) || value < field->least || value > field->most)
        return refuse_number(field, "a number", text);
    *member = value;
    return TN_OK;
}

static tn_status parse_choice(const char *const *choices, const char *text, int *member)
{
    TN_SCOPED(tn_buffer) list = {0};
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(choices[i], text) == 0) {
            *member = i;
            return TN_OK;
        }
        const char *separator = choices[i + 1] ? ", " : " or ";
        TN_TRY(tn_buffer_print(&list, "%s%s", i > 0 ? separator : "", choices[i]));
    }
    return tn_fail(TN_ERROR_ARGUMENT, "expected %s, not '%.64s'", tn_buffer_span(&list).data, text);
}

static tn_status parse_flag(const char *text, bool *member)
{
    static const char *const names[] = {"false", "true", NULL};
    int choice = 0;
    TN_TRY(parse_choice(names, text, &choice));
    *member = choice;
    return TN_OK;
}

tn_status tn_field_parse(const tn_field *field, const char *text, void *record)
{
    void *member = (char *)record + field->offset;
    switch (field->type) {
    case TN_FIELD_FLAG:
        return parse_flag(text, member);
    case TN_FIELD_COUNT:
        return parse_count(field, text, member);
    case TN_FIELD_REAL:
        return parse_real(field, text, member);
    case TN_FIELD_CHOICE:
        return parse_choice(field->choices, text, member);
    case TN_FIELD_TEXT:
        *(const char **)member = text;
        break;
    }
    return TN_OK;
}

/* Fifteen digits give back any number that was typed with no more; seventeen, any at all. */
static void print_real(double value, char digits[TN_FIELD_DIGITS])
{
    locale_t previous = tn_use_c_locale();
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, TN_FIELD_DIGITS, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    tn_restore_locale(previous);
}

const char *tn_field_text(const tn_field *field, const void *record, char digits[TN_FIELD_DIGITS])
{
    const void *member = (const char *)record + field->offset;
    switch (field->type) {
    case TN_FIELD_FLAG:
        return *(const bool *)member ? "true" : "false";
    case TN_FIELD_COUNT:
        snprintf(digits, TN_FIELD_DIGITS, "%" PRIu64, *(const uint64_t *)member);
        return digits;
    case TN_FIELD_REAL:
        print_real(*(const double *)member, digits);
        return digits;
    case TN_FIELD_CHOICE:
        return field->choices[*(const int *)member];
    case TN_FIELD_TEXT:
        break;
    }
    const char *value = *(const char *const *)member;
    return value ? value : "";
}

tn_status tn_field_print(const tn_field *field, const void *record, tn_buffer *text)
{
    char digits[TN_FIELD_DIGITS];
    return tn_buffer_print(text, "%s", tn_field_text(field, record, digits));
}
