/* Python's str, repr and json.dumps. The last two differ only in spelling, so one walk does both.
 */
#include "jinja/print.h"

#include "jinja/builtins.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

enum {
    SPELLING_SIZE = 40
};

typedef struct printer {
    jinja_run *run;
    jinja_text *out;
    const jinja_json_style *json; /* NULL for repr */
    size_t level;
} printer;

static tn_status put(const printer *p, const char *word)
{
    return jinja_append_word(p->run, p->out, word);
}

/* The fewest digits that read back as the same number; an exponent outside 1e-4 to 1e16. */
static void spell_float(double real, bool is_json, char spelling[SPELLING_SIZE])
{
    if (!isfinite(real)) {
        snprintf(spelling, SPELLING_SIZE, "%s%s", real < 0 ? "-" : "",
                 isnan(real) ? (is_json ? "NaN" : "nan") : (is_json ? "Infinity" : "inf"));
        return;
    }
    int decimals = -1;
    do
        snprintf(spelling, SPELLING_SIZE, "%.*e", ++decimals, real);
    while (strtod(spelling, NULL) != real);
    int exponent = (int)strtol(strchr(spelling, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16)
        snprintf(spelling, SPELLING_SIZE, "%.*f", decimals > exponent ? decimals - exponent : 1,
                 real);
}

static bool is_printable(uint32_t code)
{
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/* Leaves the spelling empty for a character that stands for itself. */
static void spell_escape(const printer *p, uint32_t code, char quote, char spelling[SPELLING_SIZE])
{
    static const char controls[] = "\n\r\t\b\f", letters[] = "nrtbf";
    const char *control = code < ' ' ? memchr(controls, (int)code, p->json ? 5 : 3) : NULL;
    spelling[0] = '\0';
    if (control || code == '\\' || code == (uint32_t)quote)
        snprintf(spelling, SPELLING_SIZE, "\\%c",
                 control ? letters[control - controls] : (char)code);
    else if (!p->json && !is_printable(code))
        snprintf(spelling, SPELLING_SIZE,
                 code < 0x100     ? "\\x%02x"
                 : code < 0x10000 ? "\\u%04x"
                                  : "\\U%08x",
                 code);
    else if (p->json && p->json->ensure_ascii && code >= 0x10000)
        snprintf(spelling, SPELLING_SIZE, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10),
                 0xdc00 + (code & 0x3ff));
    else if (p->json && (code < ' ' || (p->json->ensure_ascii && code > '~')))
        snprintf(spelling, SPELLING_SIZE, "\\u%04x", code);
}

static tn_status print_quoted(const printer *p, jinja_text text)
{
    tn_span span = jinja_span(text);
    bool prefers_double = memchr(span.data, '\'', span.size) && !memchr(span.data, '"', span.size);
    const char *quote = p->json || prefers_double ? "\"" : "'";
    TN_TRY(jinja_spend(p->run, text.size));
    TN_TRY(put(p, quote));
    size_t done = 0;
    for (size_t at = 0, size; at < text.size; at += size) {
        uint32_t code;
        char spelling[SPELLING_SIZE];
        size = jinja_character(text, at, &code);
        spell_escape(p, code, *quote, spelling);
        if (!*spelling)
            continue;
        TN_TRY(jinja_append(p->run, p->out, jinja_slice(text, done, at)));
        TN_TRY(jinja_append_marked(p->run, p->out, tn_span_of(spelling), jinja_marks_at(text, at)));
        done = at + size;
    }
    TN_TRY(jinja_append(p->run, p->out, jinja_slice(text, done, text.size)));
    return put(p, quote);
}

static tn_status print_value(printer *p, const jinja_value *value);

static tn_status break_line(const printer *p)
{
    if (!p->json || !p->json->is_indented)
        return TN_OK;
    TN_TRY(put(p, "\n"));
    for (size_t i = 0; i < p->level; i++)
        TN_TRY(jinja_append(p->run, p->out, p->json->indent));
    return jinja_spend(p->run, p->level);
}

static tn_status print_key(printer *p, const jinja_value *key)
{
    bool needs_quotes = p->json && key->kind != JINJA_STRING;
    if (needs_quotes && key->kind > JINJA_STRING)
        return jinja_misused(key, "a key in JSON");
    TN_TRY(put(p, needs_quotes ? "\"" : ""));
    TN_TRY(print_value(p, key));
    TN_TRY(put(p, needs_quotes ? "\"" : ""));
    return p->json ? jinja_append(p->run, p->out, p->json->colon) : put(p, ": ");
}

static tn_status print_items(printer *p, const jinja_value *value)
{
    bool is_dict = value->kind == JINJA_DICT, is_tuple = value->kind == JINJA_TUPLE && !p->json;
    jinja_list items = value->list;
    if (is_dict)
        TN_TRY(jinja_dict_pairs(p->run, value->list, &items));
    if (is_dict && p->json && p->json->sort_keys)
        TN_TRY(jinja_sort(p->run, &items, items, false));
    TN_TRY(jinja_descend(p->run));
    TN_TRY(put(p, is_dict ? "{" : is_tuple ? "(" : "["));
    p->level++;
    for (size_t i = 0; i < items.count; i++) {
        const jinja_value *item = &items.items[i];
        if (i > 0)
            TN_TRY(p->json ? jinja_append(p->run, p->out, p->json->comma) : put(p, ", "));
        TN_TRY(break_line(p));
        if (is_dict)
            TN_TRY(print_key(p, &item->list.items[0]));
        TN_TRY(print_value(p, is_dict ? &item->list.items[1] : item));
    }
    p->level--;
    p->run->depth--;
    if (items.count > 0)
        TN_TRY(break_line(p));
    return put(p, is_dict ? "}" : !is_tuple ? "]" : items.count == 1 ? ",)" : ")");
}

static tn_status print_value(printer *p, const jinja_value *value)
{
    char spelling[SPELLING_SIZE];
    TN_TRY(jinja_spend(p->run, value->kind == JINJA_FLOAT ? 256 : 4));
    switch (value->kind) {
    case JINJA_UNDEFINED:
        return p->json ? jinja_misused(value, "written as JSON") : put(p, "Undefined");
    case JINJA_NONE:
        return put(p, p->json ? "null" : "None");
    case JINJA_BOOLEAN:
        return put(p, value->integer ? (p->json ? "true" : "True") : (p->json ? "false" : "False"));
    case JINJA_INTEGER:
        snprintf(spelling, sizeof spelling, "%" PRId64, value->integer);
        return put(p, spelling);
    case JINJA_FLOAT:
        spell_float(value->real, p->json, spelling);
        return value->is_rounded ? jinja_refuse("an integer beyond 64 bits") : put(p, spelling);
    case JINJA_STRING:
        if (value->is_safe && !p->json)
            return jinja_refuse("printing a list or dictionary that has a safe string");
        return print_quoted(p, value->text);
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_DICT:
        return print_items(p, value);
    default:
        return jinja_refuse("printing %s", jinja_kind_name(value->kind));
    }
}

tn_status jinja_print(jinja_run *run, jinja_text *out, const jinja_value *value)
{
    if (value->kind == JINJA_STRING)
        return jinja_append(run, out, value->text);
    return value->kind <= JINJA_UNDEFINED ? TN_OK : print_value(&(printer){run, out}, value);
}

tn_status jinja_make_string(jinja_run *run, jinja_value *value)
{
    if (value->kind == JINJA_STRING)
        return TN_OK;
    jinja_text text = {0};
    TN_TRY(jinja_print(run, &text, value));
    *value = jinja_string(text);
    return TN_OK;
}

tn_status jinja_print_json(jinja_run *run, jinja_text *out, const jinja_value *value,
                           const jinja_json_style *style)
{
    return print_value(&(printer){run, out, style}, value);
}

tn_status jinja_escape_html(jinja_run *run, jinja_value *string)
{
    static const char *const entities[UINT8_MAX + 1] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['\''] = "&#39;", ['"'] = "&#34;"};
    jinja_text text = string->text;
    *string = (jinja_value){JINJA_STRING, .is_safe = true, .text = {0}};
    for (size_t at = 0; at < text.size; at++) {
        const char *entity = entities[(uint8_t)text.data[at]];
        tn_span piece = entity ? tn_span_of(entity) : (tn_span){text.data + at, 1};
        TN_TRY(jinja_append_marked(run, &string->text, piece, jinja_marks_at(text, at)));
    }
    return TN_OK;
}
