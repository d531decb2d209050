/* An interpreter for the Jinja of chat templates, as transformers sets it up. It reaches nothing
 * outside its variables but the date, which is SOURCE_DATE_EPOCH's or else a fixed one.
 *
 * What it lacks it refuses by name, with TN_ERROR_UNSUPPORTED. A template that is wrong, raises an
 * exception or passes a limit gives TN_ERROR_DATA. Messages start with the line. */
#ifndef JINJA_JINJA_H
#define JINJA_JINJA_H

#include "base/json.h"
#include "jinja/value.h"

enum {
    JINJA_SOURCE_LIMIT = 1 << 20 /* bytes */
};

/* Rendering does not change it, so threads may share it. */
typedef struct jinja_template jinja_template;

tn_status jinja_parse(tn_span source, jinja_template **parsed) TN_CHECKED;
void jinja_template_free(jinja_template *parsed);
TN_OWNABLE(jinja_template);

bool jinja_has_generation_blocks(const jinja_template *parsed);

/* These copy data into the run, and raise its limits to match. Every byte of a string or a key gets
 * the marks. */
tn_status jinja_import_text(jinja_run *run, tn_span text, uint8_t marks,
                            jinja_value *value) TN_CHECKED;
tn_status jinja_import_json(jinja_run *run, const tn_json *json, uint8_t marks,
                            jinja_value *value) TN_CHECKED;

/* The variables are a dictionary whose keys are strings. The output belongs to the run. */
tn_status jinja_render(const jinja_template *parsed, jinja_run *run, jinja_list variables,
                       jinja_text *output) TN_CHECKED;

#endif
