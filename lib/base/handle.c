/* Setting and getting a public handle's members by name. */
#include "base/handle.h"

#include "base/memory.h"

#include <math.h>

void tn_handle_release(tn_handle *handle)
{
    for (size_t i = 0; i < TN_SETTING_LIMIT; i++)
        free(handle->texts[i]);
}

const tn_setting *tn_find_setting(const tn_class *class, const char *name)
{
    for (size_t i = 0; i < class->setting_count; i++)
        if (strcmp(class->settings[i].field.name, name) == 0)
            return &class->settings[i];
    return NULL;
}

tn_status tn_handle_set(tn_handle *handle, const char *name, const char *value)
{
    const tn_class *class = handle->class;
    const tn_setting *setting = tn_find_setting(class, name);
    if (!setting || setting->access == TN_READ_ONLY)
        return tn_fail(TN_ERROR_ARGUMENT, "not a setting of the %s", class->name);
    if (setting->access == TN_BEFORE_OPEN && handle->is_open)
        return tn_fail(TN_ERROR_ARGUMENT, "must be set before the %s is opened", class->name);

    size_t row = (size_t)(setting - class->settings);
    if (setting->set) {
        TN_TRY(setting->set(handle, value));
    } else if (setting->field.type == TN_FIELD_TEXT) {
        char *copy;
        TN_TRY(tn_format(&copy, "%s", value));
        free(handle->texts[row]);
        handle->texts[row] = copy;
        TN_TRY(tn_field_parse(&setting->field, copy, handle));
    } else {
        TN_TRY(tn_field_parse(&setting->field, value, handle));
    }
    handle->is_set[row] = true;
    if (class->after_set)
        class->after_set(handle, setting);
    return TN_OK;
}

bool tn_was_set(const tn_handle *handle, const char *name)
{
    const tn_setting *setting = tn_find_setting(handle->class, name);
    return setting && handle->is_set[setting - handle->class->settings];
}

static tn_status expect_state(const tn_handle *handle, bool is_open)
{
    if (!handle)
        return tn_fail(TN_ERROR_ARGUMENT, "a handle is NULL");
    if (handle->is_open != is_open)
        return tn_fail(TN_ERROR_ARGUMENT, "the %s is %s open", handle->class->name,
                       is_open ? "not" : "already");
    return TN_OK;
}

tn_status tn_expect_open(const void *handle)
{
    return expect_state(handle, true);
}

tn_status tn_expect_unopened(const void *handle)
{
    return expect_state(handle, false);
}

tn_status tn_set(void *handle, const char *name, const char *value)
{
    if (!handle || !name || !value)
        return tn_fail(TN_ERROR_ARGUMENT, "tn_set: the handle, the name or the value is NULL");
    TN_TRY_AT(tn_handle_set(handle, name, value), "`%s`", name);
    return TN_OK;
}

/* A field of the handle's struct. Its offset is 0 if nothing of that name can be read. */
static tn_field find_field(const tn_handle *handle, const char *name)
{
    if (!handle || !name)
        return (tn_field){0};
    const tn_setting *setting = tn_find_setting(handle->class, name);
    if (setting && handle->class->has_value && !handle->class->has_value(handle, setting))
        return (tn_field){0};
    if (setting)
        return setting->field;
    const tn_field *nested = handle->is_open ? handle->class->nested_fields : NULL;
    for (; nested && nested->name; nested++) {
        tn_field field = *nested;
        field.offset += handle->class->nested_offset;
        if (strcmp(field.name, name) == 0)
            return field;
    }
    return (tn_field){0};
}

const char *tn_get(void *handle, const char *name)
{
    tn_field field = find_field(handle, name);
    return field.offset ? tn_field_text(&field, handle, ((tn_handle *)handle)->digits) : NULL;
}

double tn_get_number(const void *handle, const char *name)
{
    tn_field field = find_field(handle, name);
    if (field.offset == 0)
        return NAN;
    const void *member = (const char *)handle + field.offset;
    switch (field.type) {
    case TN_FIELD_FLAG:
        return *(const bool *)member;
    case TN_FIELD_COUNT:
        return (double)*(const uint64_t *)member;
    case TN_FIELD_REAL:
        return *(const double *)member;
    default:
        return NAN;
    }
}
