/* train's configuration files. Whatever is read and written must read back the same. */
#include "fuzz/fuzz.h"

#include "train/config_file.h"

static tn_status rewrite(tn_span input, tn_buffer *output)
{
    put_file("config", input);
    TN_OWNED(tn_trainer) *trainer = NULL;
    TN_TRY(tn_trainer_create(&trainer));
    TN_TRY(tn_set(trainer, "config", "config"));
    return tn_write_config(trainer, output);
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
