/* Values as text. The bytes of a string keep their marks, even when they are escaped. */
#ifndef JINJA_PRINT_H
#define JINJA_PRINT_H

#include "jinja/value.h"

/* Appends Python's str(value). */
tn_status jinja_print(jinja_run *run, jinja_text *out, const jinja_value *value) TN_CHECKED;

/* Replaces the value by str(value). */
tn_status jinja_make_string(jinja_run *run, jinja_value *value) TN_CHECKED;

/* Replaces a string by a safe one, with HTML's special characters escaped. */
tn_status jinja_escape_html(jinja_run *run, jinja_value *string) TN_CHECKED;

/* The options of Python's json.dumps. */
typedef struct jinja_json_style {
    bool ensure_ascii, sort_keys, is_indented;
    jinja_text indent, comma, colon;
} jinja_json_style;

tn_status jinja_print_json(jinja_run *run, jinja_text *out, const jinja_value *value,
                           const jinja_json_style *style) TN_CHECKED;

#endif
