/* Lower case. The C library has the table, but it maps one character to one, whatever stands
 * around it. That leaves two exceptions: a dotted I keeps its dot as a second character, and a
 * sigma has another form at the end of a word. */
#include "score/lowercase.h"

#include "base/memory.h"
#include "base/utf8.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <locale.h>
#include <pcre2.h>
#include <wctype.h>

enum {
    CAPITAL_DOTTED_I = 0x130,
    COMBINING_DOT = 0x307,
    FINAL_SIGMA = 0x3c2,
};

/* A capital sigma with a cased letter before it and none after, ignoring accents and the like. */
static const char final_sigma[] =
    "(?!\\p{Case_Ignorable})\\p{Cased}\\p{Case_Ignorable}*+\\K\\x{3a3}"
    "(?!\\p{Case_Ignorable}*+\\p{Cased})";

struct tn_lowercaser {
    locale_t locale;
    pcre2_code *pattern;
    pcre2_match_data *match;
};

tn_status tn_lowercaser_create(tn_lowercaser **result)
{
    TN_OWNED(tn_lowercaser) *lowercaser = NULL;
    TN_TRY(TN_ALLOC(lowercaser, 1));
    lowercaser->locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (!lowercaser->locale)
        return tn_fail_errno("lower case needs the C.UTF-8 locale");
    int error;
    PCRE2_SIZE offset;
    lowercaser->pattern = pcre2_compile((PCRE2_SPTR)final_sigma, PCRE2_ZERO_TERMINATED, PCRE2_UTF,
                                        &error, &offset, NULL);
    if (!lowercaser->pattern)
        return tn_fail(TN_ERROR_UNSUPPORTED, "lower case needs PCRE2 10.40 or later");
    lowercaser->match = pcre2_match_data_create(1, NULL);
    if (!lowercaser->match)
        return tn_fail_memory();
    *result = TN_TAKE(lowercaser);
    return TN_OK;
}

void tn_lowercaser_free(tn_lowercaser *lowercaser)
{
    if (!lowercaser)
        return;
    pcre2_match_data_free(lowercaser->match);
    pcre2_code_free(lowercaser->pattern);
    if (lowercaser->locale)
        freelocale(lowercaser->locale);
    free(lowercaser);
}

/* Where the next sigma that ends a word is, or SIZE_MAX. */
static size_t find_final_sigma(tn_lowercaser *lowercaser, tn_span text, size_t from)
{
    int found = pcre2_match(lowercaser->pattern, (PCRE2_SPTR)text.data, text.size, from,
                            PCRE2_NO_UTF_CHECK, lowercaser->match, NULL);
    return found > 0 ? pcre2_get_ovector_pointer(lowercaser->match)[0] : SIZE_MAX;
}

tn_status tn_lowercase(tn_lowercaser *lowercaser, tn_span text, tn_ids *codes)
{
    size_t sigma = find_final_sigma(lowercaser, text, 0);
    for (size_t at = 0, size; at < text.size; at += size) {
        uint32_t code;
        size = utf8_decode(text, at, &code);
        uint32_t lower[] = {towlower_l(code, lowercaser->locale), COMBINING_DOT};
        if (at == sigma) {
            lower[0] = FINAL_SIGMA;
            sigma = find_final_sigma(lowercaser, text, at + size);
        }
        TN_TRY(tn_ids_append(codes, lower, code == CAPITAL_DOTTED_I ? 2 : 1));
    }
    return TN_OK;
}
