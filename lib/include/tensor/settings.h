/* Settings by name, for any handle, such as a tokenizer, a model or an engine. Each is created,
 * given settings, and then opened. See tn_set(3). */
#ifndef TENSOR_SETTINGS_H
#define TENSOR_SETTINGS_H

#include <tensor/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The name and the value are spelled as on a tool's command line, without the dashes. The value is
 * copied. After a failure the setting is as it was. */
tn_status tn_set(void *handle, const char *name, const char *value);

/* A setting or a property as text, valid until the next tn_get or tn_set on the handle. NULL if
 * there is none of that name. */
const char *tn_get(void *handle, const char *name);

/* The same as a number, where true is 1 and false is 0. NaN if there is none, or if it is text. */
double tn_get_number(const void *handle, const char *name);

#ifdef __cplusplus
}
#endif

#endif
