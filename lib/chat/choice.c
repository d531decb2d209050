/* The settings that choose a chat template and give it variables. */
#include "base/memory.h"
#include "base/text_file.h"
#include "chat/template.h"

#include <unistd.h>

const char *const tn_chat_format_names[] = {"auto", "chatml", "transcript", "none", "jinja", NULL};

void tn_chat_choice_release(tn_chat_choice *choice)
{
    tn_buffer_release(&choice->path);
    tn_buffer_release(&choice->source);
    tn_json_free(choice->variables);
}

tn_status tn_chat_choose(tn_chat_choice *choice, const char *name)
{
    for (tn_chat_format format = 0; format < TN_CHAT_JINJA; format++)
        if (strcmp(name, tn_chat_format_names[format]) == 0) {
            choice->format = format;
            return TN_OK;
        }
    if (access(name, F_OK) != 0)
        return tn_fail(TN_ERROR_ARGUMENT, "'%s' is not auto, chatml, transcript, none or a file",
                       name);
    TN_SCOPED(tn_chat_choice) read = {0};
    TN_TRY(tn_buffer_print(&read.path, "%s", name));
    TN_TRY(text_file_read(name, &read.source));
    tn_chat_choice old = *choice;
    choice->format = TN_CHAT_JINJA;
    choice->path = read.path;
    choice->source = read.source;
    read.path = old.path;
    read.source = old.source;
    return TN_OK;
}

/* The value may be null. */
static tn_status share(tn_json *object, const char *key, tn_json *value)
{
    if (!object || json_object_object_add(object, key, value) != 0)
        return tn_fail_memory();
    json_object_get(value);
    return TN_OK;
}

/* Templates share the object of variables, so each change makes a new one. */
tn_status tn_chat_set_variable(tn_chat_choice *choice, const char *assignment)
{
    int size = (int)strspn(assignment, TN_NAME_CHARACTERS);
    if (size == 0 || assignment[size] != '=')
        return tn_fail(TN_ERROR_ARGUMENT, "'%.60s' is not NAME=VALUE", assignment);
    TN_FREED char *name = NULL;
    TN_TRY(tn_format(&name, "%.*s", size, assignment));
    if (strcmp(name, "messages") == 0 || strcmp(name, "add_generation_prompt") == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "'%s' comes from the conversation", name);
    tn_span text = tn_span_of(assignment + size + 1);
    if (strcasecmp(text.data, "false") == 0) /* as text, False would be true */
        text = tn_span_of("false");
    if (strcasecmp(text.data, "true") == 0)
        text = tn_span_of("true");

    TN_OWNED(tn_json) *variables = json_object_new_object(), *value = NULL;
    if (tn_json_parse(text, NULL, &value) != TN_OK && !(value = json_string_of(text)))
        return tn_fail_memory();
    for (json_member old = json_members(choice->variable_count ? choice->variables : NULL);
         json_next(&old);)
        TN_TRY(share(variables, old.key, old.value));
    TN_TRY(share(variables, name, value));
    tn_json_free(choice->variables);
    choice->variables = TN_TAKE(variables);
    choice->variable_count = json_member_count(choice->variables);
    return TN_OK;
}
