/* Python's operations on strings, which count in Unicode characters. */
#ifndef JINJA_STRINGS_H
#define JINJA_STRINGS_H

#include "jinja/builtins.h"

enum {
    JINJA_LEFT = 1,
    JINJA_RIGHT = 2,
};

typedef enum jinja_case {
    JINJA_LOWER,
    JINJA_UPPER,
    JINJA_CAPITALIZED,
    JINJA_TITLE_METHOD, /* a word starts after anything but a cased letter */
    JINJA_TITLE_FILTER, /* a word starts after whitespace, a hyphen or an opening bracket */
} jinja_case;

size_t jinja_count_characters(jinja_text text);
jinja_text jinja_strip_spaces(jinja_text text, int sides);
tn_status jinja_append_character(jinja_run *run, jinja_text *text, uint32_t code,
                                 uint8_t marks) TN_CHECKED;
tn_status jinja_recase(jinja_run *run, jinja_text text, jinja_case wanted,
                       jinja_text *result) TN_CHECKED;

/* Sets *at to the offset of the first match from `start` on, or to SIZE_MAX. */
tn_status jinja_search(jinja_run *run, jinja_text text, jinja_text part, size_t start,
                       size_t *at) TN_CHECKED;
tn_status jinja_split_lines(jinja_run *run, jinja_text text, jinja_list *lines) TN_CHECKED;

/* The methods that are filters too. */
tn_status jinja_strip(jinja_call *call), jinja_replace(jinja_call *call),
    jinja_change_case(jinja_call *call);

#endif
