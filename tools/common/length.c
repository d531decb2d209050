/* -n and --stop. */
#include "common/length.h"

static void *member_of(const command_line *line, const char *option)
{
    return (char *)line->settings + find_option(line->command, option)->field.offset;
}

tn_status set_token_limit(command_line *line, const char *value)
{
    if (strcmp(value, "inf") != 0)
        return tn_field_parse(&find_option(line->command, "tokens")->field, value, line->settings);
    *(size_t *)member_of(line, "tokens") = SIZE_MAX;
    return TN_OK;
}

tn_status add_stop(command_line *line, const char *value)
{
    stop_list *stops = member_of(line, "stop");
    if (value[0] == '\0')
        return tn_fail(TN_ERROR_ARGUMENT, "the text is empty");
    if (stops->count == STOP_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "given more often than the limit of %d", STOP_LIMIT);
    stops->texts[stops->count++] = tn_span_of(value);
    return TN_OK;
}
