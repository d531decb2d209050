/* train's configuration files. Whatever is read and written must read back the same. */
#include "fuzz/fuzz.h"

#include "train/config_file.h"

static tn_status rewrite(tn_span input, tn_buffer *output)
{
    put_file("config", input);
    TN_SCOPED(train_settings) settings = blank_settings();
    command_line line = {&train_command, &settings};
    TN_TRY(read_config_file(&line, "config"));
    return write_config(&settings, output);
}

tn_status fuzz(tn_span input)
{
    TN_SCOPED(tn_buffer) once = {0};
    TN_SCOPED(tn_buffer) twice = {0};
    TN_TRY(rewrite(input, &once));
    PROMISE(rewrite(tn_buffer_span(&once), &twice) == TN_OK);
    PROMISE(tn_span_equal(tn_buffer_span(&once), tn_buffer_span(&twice)));
    return TN_OK;
}
