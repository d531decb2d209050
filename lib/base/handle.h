/* What the public handles share: settings by name and value, in the manner of FFmpeg's AVOptions.
 *
 * A handle's struct starts with a tn_handle, whose class lists the members that have names. A new
 * setting is then one row, and adds no public function. */
#ifndef BASE_HANDLE_H
#define BASE_HANDLE_H

#include "base/field.h"

#include <tensor/settings.h>

enum {
    TN_SETTING_LIMIT = 192 /* rows in a class */
};

typedef enum tn_access {
    TN_BEFORE_OPEN, /* a setting that is fixed once the handle is open */
    TN_ANY_TIME,
    TN_READ_ONLY, /* a property */
} tn_access;

typedef struct tn_setting {
    tn_field field; /* its offset is in the handle's struct */
    tn_access access;
    /* If present, is called instead of parsing into the member. It must copy what it keeps. */
    tn_status (*set)(void *handle, const char *value);
    unsigned marks; /* for the class's own use */
} tn_setting;

typedef struct tn_class {
    const char *name; /* for messages, such as "engine" */
    const tn_setting *settings;
    size_t setting_count;
    void (*after_set)(void *handle, const tn_setting *setting); /* may be NULL */
    /* If present, more properties of an open handle: the fields of the struct at that offset in it.
     * The list ends with a field that has no name. */
    const tn_field *nested_fields;
    size_t nested_offset;
    /* If present, says which rows can be read now. */
    bool (*has_value)(const void *handle, const tn_setting *setting);
} tn_class;

/* Starts as {&class}. */
typedef struct tn_handle {
    const tn_class *class;
    bool is_open;
    /* By row: whether it has been set, and the copy of a text value. */
    bool is_set[TN_SETTING_LIMIT];
    char *texts[TN_SETTING_LIMIT];
    char digits[TN_FIELD_DIGITS]; /* of tn_get, which so needs no memory and never fails */
} tn_handle;

void tn_handle_release(tn_handle *handle);

/* NULL if the class has no such row. */
const tn_setting *tn_find_setting(const tn_class *class, const char *name);

/* tn_set, with a message that leaves out the name: the caller knows how the user spelled it. */
tn_status tn_handle_set(tn_handle *handle, const char *name, const char *value) TN_CHECKED;

bool tn_was_set(const tn_handle *handle, const char *name);

/* For the start of a public function: fails if the handle is NULL, or is not in that state. */
tn_status tn_expect_open(const void *handle) TN_CHECKED;
tn_status tn_expect_unopened(const void *handle) TN_CHECKED;

#endif
