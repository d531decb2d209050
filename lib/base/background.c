/* Running work on a thread, and bringing its failure back to its caller. */
#include "base/background.h"

#include "base/field.h"
#include "base/pool.h"

#include <stdio.h>

static void *do_work(void *argument)
{
    tn_background *background = argument;
    locale_t previous = tn_use_c_locale();
    background->status = background->work(background->state);
    tn_restore_locale(previous);
    snprintf(background->message, sizeof background->message, "%s", tn_error_message());
    background->is_running = false;
    return NULL;
}

void tn_background_start(tn_background *background, tn_status (*work)(void *state), void *state)
{
    background->work = work;
    background->state = state;
    background->is_running = true;
    background->has_thread = tn_start_thread(&background->thread, do_work, background);
    if (!background->has_thread)
        do_work(background);
}

tn_status tn_background_wait(tn_background *background)
{
    if (background->has_thread)
        pthread_join(background->thread, NULL);
    background->has_thread = false;
    tn_status status = background->status;
    background->status = TN_OK;
    return status == TN_OK ? TN_OK : tn_fail(status, "%s", background->message);
}
