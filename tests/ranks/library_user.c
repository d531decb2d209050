/* library-user DATA [--NAME VALUE]...: trains through the public interface, in two runs. The
 * last process asks to stop after step 3, and a second trainer resumes the run. */
#include <locale.h>
#include <stdio.h>
#include <tensor/trainer.h>

static int stop_after_three(void *state, tn_trainer *trainer, tn_trainer_event event)
{
    (void)state;
    double last_rank = tn_get_number(trainer, "processes") - 1;
    return event == TN_TRAINER_LOG_ROW && tn_get_number(trainer, "step") == 3 &&
           tn_get_number(trainer, "rank") == last_rank;
}

static tn_status train(char **words, tn_trainer_observer *observer)
{
    tn_trainer *trainer;
    tn_status status = tn_trainer_create(&trainer);
    if (status != TN_OK)
        return status;
    status = tn_set(trainer, "resume", "true");
    for (char **word = words + 1; status == TN_OK && word[0] && word[1]; word += 2)
        status = tn_set(trainer, word[0] + 2, word[1]);
    if (status == TN_OK)
        status = tn_trainer_observe(trainer, observer, NULL);
    if (status == TN_OK)
        status = tn_trainer_open(trainer, words[0]);
    if (status == TN_OK)
        status = tn_trainer_run(trainer);
    status = tn_trainer_finish(trainer, status);
    if (status == TN_OK && tn_get_number(trainer, "rank") == 0)
        printf("step %s\n", tn_get(trainer, "step"));
    else if (status != TN_OK)
        fprintf(stderr, "library-user: %s\n", tn_error_message());
    tn_trainer_free(trainer);
    return status;
}

int main(int argc, char **argv)
{
    setlocale(LC_ALL, "");
    return argc < 2 || train(argv + 1, stop_after_three) != TN_OK || train(argv + 1, NULL) != TN_OK;
}
