/* Translating a tokenizer's pattern for PCRE2, and matching it.
 *
 * The originals are matched by Oniguruma or by Rust's regex crate. There \s is White_Space, and
 * the categories are those of Unicode 16, while PCRE2 10.42 knows Unicode 14. */
#include "tokenizer/pattern.h"

#include "base/memory.h"
#include "base/size.h"

#include <ctype.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    SOURCE_LIMIT = 4096,
    MATCH_LIMIT = 1 << 30 /* the default gives up on a few megabytes of spaces */
};

struct text_pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
};

typedef struct code_range {
    uint32_t first, last;
    char category[3];
} code_range;

static const char *const categories[] = {"L", "Lu", "Ll", "Lt", "Lm", "Lo", "M", "N"};

/* What Unicode 15 and 16 added to them. */
static const code_range newer_ranges[] = {
    {0x1c89, 0x1c89, "Lu"},   {0xa7cb, 0xa7cc, "Lu"},   {0xa7da, 0xa7da, "Lu"},
    {0xa7dc, 0xa7dc, "Lu"},   {0x10d50, 0x10d65, "Lu"}, {0x1c8a, 0x1c8a, "Ll"},
    {0xa7cd, 0xa7cd, "Ll"},   {0xa7db, 0xa7db, "Ll"},   {0x10d70, 0x10d85, "Ll"},
    {0x1df25, 0x1df2a, "Ll"}, {0x10d4e, 0x10d4e, "Lm"}, {0x10d6f, 0x10d6f, "Lm"},
    {0x16d40, 0x16d42, "Lm"}, {0x16d6b, 0x16d6c, "Lm"}, {0x1e030, 0x1e06d, "Lm"},
    {0x1e4eb, 0x1e4eb, "Lm"}, {0x105c0, 0x105f3, "Lo"}, {0x10d4a, 0x10d4d, "Lo"},
    {0x10d4f, 0x10d4f, "Lo"}, {0x10ec2, 0x10ec4, "Lo"}, {0x1123f, 0x11240, "Lo"},
    {0x11380, 0x11389, "Lo"}, {0x1138b, 0x1138b, "Lo"}, {0x1138e, 0x1138e, "Lo"},
    {0x11390, 0x113b5, "Lo"}, {0x113b7, 0x113b7, "Lo"}, {0x113d1, 0x113d1, "Lo"},
    {0x113d3, 0x113d3, "Lo"}, {0x11bc0, 0x11be0, "Lo"}, {0x11f02, 0x11f02, "Lo"},
    {0x11f04, 0x11f10, "Lo"}, {0x11f12, 0x11f33, "Lo"}, {0x1342f, 0x1342f, "Lo"},
    {0x13441, 0x13446, "Lo"}, {0x13460, 0x143fa, "Lo"}, {0x16100, 0x1611d, "Lo"},
    {0x16d43, 0x16d6a, "Lo"}, {0x18cff, 0x18cff, "Lo"}, {0x1b132, 0x1b132, "Lo"},
    {0x1b155, 0x1b155, "Lo"}, {0x1e4d0, 0x1e4ea, "Lo"}, {0x1e5d0, 0x1e5ed, "Lo"},
    {0x1e5f0, 0x1e5f0, "Lo"}, {0x2b739, 0x2b739, "Lo"}, {0x2ebf0, 0x2ee5d, "Lo"},
    {0x31350, 0x323af, "Lo"}, {0x897, 0x897, "M"},      {0xcf3, 0xcf3, "M"},
    {0xece, 0xece, "M"},      {0x10d69, 0x10d6d, "M"},  {0x10efc, 0x10eff, "M"},
    {0x11241, 0x11241, "M"},  {0x113b8, 0x113c0, "M"},  {0x113c2, 0x113c2, "M"},
    {0x113c5, 0x113c5, "M"},  {0x113c7, 0x113ca, "M"},  {0x113cc, 0x113d0, "M"},
    {0x113d2, 0x113d2, "M"},  {0x113e1, 0x113e2, "M"},  {0x11f00, 0x11f01, "M"},
    {0x11f03, 0x11f03, "M"},  {0x11f34, 0x11f3a, "M"},  {0x11f3e, 0x11f42, "M"},
    {0x11f5a, 0x11f5a, "M"},  {0x13440, 0x13440, "M"},  {0x13447, 0x13455, "M"},
    {0x1611e, 0x1612f, "M"},  {0x1e08f, 0x1e08f, "M"},  {0x1e4ec, 0x1e4ef, "M"},
    {0x1e5ee, 0x1e5ef, "M"},  {0x10d40, 0x10d49, "Nd"}, {0x116d0, 0x116e3, "Nd"},
    {0x11bf0, 0x11bf9, "Nd"}, {0x11f50, 0x11f59, "Nd"}, {0x16130, 0x16139, "Nd"},
    {0x16d70, 0x16d79, "Nd"}, {0x1ccf0, 0x1ccf9, "Nd"}, {0x1d2c0, 0x1d2d3, "No"},
    {0x1e4f0, 0x1e4f9, "Nd"}, {0x1e5f1, 0x1e5fa, "Nd"},
};

bool is_newer_word_character(uint32_t code)
{
    for (size_t i = 0; i < TN_COUNT(newer_ranges); i++)
        if (code >= newer_ranges[i].first && code <= newer_ranges[i].last)
            return strcmp(newer_ranges[i].category, "No") != 0;
    return false;
}

static bool begins(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static tn_status unsupported(const char *syntax, size_t size)
{
    return tn_fail(TN_ERROR_UNSUPPORTED, "'%.*s' in a pre-tokenizer's pattern is not implemented",
                   (int)size, syntax);
}

static tn_status add_category(const char *category, bool in_class, tn_buffer *result)
{
    TN_TRY(tn_buffer_print(result, "%s\\p{%s}", in_class ? "" : "[", category));
    for (const code_range *range = newer_ranges; range < newer_ranges + TN_COUNT(newer_ranges);
         range++)
        if (begins(range->category, category))
            TN_TRY(tn_buffer_print(result, "\\x{%x}-\\x{%x}", range->first, range->last));
    return tn_buffer_append(result, "]", in_class ? 0 : 1);
}

/* Translates the escape at *source, and advances past it. */
static tn_status translate_escape(const char **source, bool in_class, tn_buffer *result)
{
    const char *escape = *source;
    char letter = escape[1];
    for (size_t i = 0; begins(escape, "\\p{") && i < TN_COUNT(categories); i++) {
        const char *name = escape + strlen("\\p{");
        size_t size = strlen(categories[i]);
        if (begins(name, categories[i]) && name[size] == '}') {
            *source = name + size + 1;
            return add_category(categories[i], in_class, result);
        }
    }
    if (letter == 'p' || letter == 'P')
        return unsupported(escape, strcspn(escape, "}") + 1);
    if (!letter || !(ispunct((uint8_t)letter) || strchr("sSrntf ", letter)))
        return unsupported(escape, 2);
    *source += 2;
    if (letter == 's' || letter == 'S')
        return tn_buffer_print(result, "\\%c{White_Space}", letter == 's' ? 'p' : 'P');
    return tn_buffer_append(result, escape, 2);
}

static tn_status check_syntax(const char *at, bool in_class)
{
    static const char *const inside[] = {"[", "&&", NULL};
    static const char *const outside[] = {"^", "$", "}+", "}?", "{,", "(*", "[]", "[^]", NULL};
    for (const char *const *syntax = in_class ? inside : outside; *syntax; syntax++)
        if (begins(at, *syntax))
            return unsupported(at, strlen(*syntax));
    if (!in_class && begins(at, "(?") && !begins(at, "(?i:") && !strchr(":=!>", at[2]))
        return unsupported(at, 3);
    return TN_OK;
}

static tn_status translate(const char *source, tn_buffer *result)
{
    bool in_class = false;
    while (*source) {
        if (*source == '\\') {
            TN_TRY(translate_escape(&source, in_class, result));
            continue;
        }
        TN_TRY(check_syntax(source, in_class));
        in_class = in_class ? *source != ']' : *source == '[';
        TN_TRY(tn_buffer_append(result, source++, 1));
    }
    return TN_OK;
}

static tn_status pcre2_failure(int code)
{
    PCRE2_UCHAR cause[160];
    pcre2_get_error_message(code, cause, sizeof cause);
    return tn_fail(TN_ERROR_DATA, "the pre-tokenizer's pattern fails: %s", (const char *)cause);
}

tn_status text_pattern_compile(const char *source, text_pattern **result)
{
    if (strlen(source) > SOURCE_LIMIT)
        return tn_fail(TN_ERROR_DATA, "a pre-tokenizer's pattern is past the limit of %d bytes",
                       SOURCE_LIMIT);
    TN_SCOPED(tn_buffer) translated = {0};
    TN_TRY(translate(source, &translated));
    TN_OWNED(text_pattern) *pattern = NULL;
    TN_TRY(TN_ALLOC(pattern, 1));
    int error;
    PCRE2_SIZE offset;
    pattern->code = pcre2_compile((PCRE2_SPTR)tn_buffer_span(&translated).data, translated.size,
                                  PCRE2_UTF, &error, &offset, NULL);
    if (!pattern->code)
        return pcre2_failure(error);
    uint32_t matches_empty = 0;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_MATCHEMPTY, &matches_empty);
    if (matches_empty)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "a pre-tokenizer's pattern that matches empty text is not implemented");
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE); /* without it, matching is only slower */
    pattern->match = pcre2_match_data_create(1, NULL);
    pattern->context = pcre2_match_context_create(NULL);
    if (!pattern->match || !pattern->context)
        return tn_fail_memory();
    pcre2_set_match_limit(pattern->context, MATCH_LIMIT);
    *result = TN_TAKE(pattern);
    return TN_OK;
}

void text_pattern_free(text_pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_match_context_free(pattern->context);
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern);
}

tn_status text_pattern_find(text_pattern *pattern, tn_span text, size_t from, tn_span *match)
{
    int found = pcre2_match(pattern->code, (PCRE2_SPTR)text.data, text.size, from,
                            PCRE2_NO_UTF_CHECK, pattern->match, pattern->context);
    *match = (tn_span){text.data + text.size, 0};
    if (found == PCRE2_ERROR_NOMATCH)
        return TN_OK;
    if (found < 0)
        return pcre2_failure(found);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(pattern->match);
    *match = (tn_span){text.data + bounds[0], bounds[1] - bounds[0]};
    return TN_OK;
}
