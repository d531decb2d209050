/* The trainer handle. tests/ranks/library.bats compares its run folder with train's. */
#include "api/support.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensor/tokenizer.h>
#include <tensor/trainer.h>
#include <unistd.h>

#define assert_misuse(call, words) assert_fails(call, TN_ERROR_ARGUMENT, words)
#define assert_number(name, expected) assert_near(tn_get_number(trainer, name), expected, 0)

static char folder[4096];
static int home, real_stdin;
static tn_trainer *trainer;

static void write_file(const char *path, const char *text, int copies)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    for (int i = 0; i < copies; i++)
        fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

/* Replaces the trainer by a new one, for a tiny model. */
static void renew(void)
{
    tn_trainer_free(trainer);
    assert_ok(tn_trainer_create(&trainer));
    assert_ok(tn_set(trainer, "config", "tiny"));
}

/* Each test works in an empty folder, with the stream of 1,000 bytes on stdin. */
static int set_up(void **state)
{
    (void)state;
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/trainer-XXXXXX", parent ? parent : "/tmp");
    home = open(".", O_RDONLY);
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    write_file("text", "the king. ", 100);
    write_file("tiny",
               "arch = gpt2\nlayers = 1\nwidth = 16\ncontext = 8\nbatch = 2\nsteps = 6\n"
               "eval-every = 3\ndevice = cpu\nthreads = 1\n",
               1);
    tn_tokenizer *tokenizer;
    int stream = open("stream", O_RDWR | O_CREAT, 0600);
    assert_ok(tn_tokenizer_create(&tokenizer));
    assert_ok(tn_tokenizer_open(tokenizer, NULL));
    assert_ok(tn_tokenizer_write_stream(tokenizer, (const char *[]){"text"}, 1, stream));
    tn_tokenizer_free(tokenizer);
    real_stdin = dup(STDIN_FILENO);
    assert_true(lseek(stream, 0, SEEK_SET) == 0 && dup2(stream, STDIN_FILENO) == STDIN_FILENO);
    close(stream);
    renew();
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    tn_trainer_free(trainer);
    trainer = NULL;
    assert_true(dup2(real_stdin, STDIN_FILENO) == STDIN_FILENO && fchdir(home) == 0);
    close(real_stdin);
    close(home);
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

typedef struct seen {
    int rows, validations, spools;
    int stop_at_row;
    double least_val_loss;
} seen;

static int observe(void *state, tn_trainer *observed, tn_trainer_event event)
{
    seen *so_far = state;
    so_far->spools += event == TN_TRAINER_SPOOL;
    if (event != TN_TRAINER_LOG_ROW)
        return 0;
    double val_loss = tn_get_number(observed, "val-loss");
    so_far->validations += !isnan(val_loss);
    so_far->least_val_loss = fmin(so_far->least_val_loss, val_loss);
    assert_near(tn_get_number(observed, "tokens"), 2 * 8 * tn_get_number(observed, "step"), 0);
    assert_true(tn_get_number(observed, "loss") > 0);
    return ++so_far->rows == so_far->stop_at_row ? 7 : 0;
}

static seen train(const char *data, int stop_at_row)
{
    seen so_far = {.stop_at_row = stop_at_row, .least_val_loss = INFINITY};
    assert_ok(tn_trainer_observe(trainer, observe, &so_far));
    assert_ok(tn_trainer_open(trainer, data));
    assert_ok(tn_trainer_run(trainer));
    return so_far;
}

TEST(a_run_shows_each_row_and_then_its_outcome)
{
    seen all = train("-", 0);
    assert_true(all.rows == 6 && all.validations == 2 && all.spools > 0);
    assert_number("finished", 1);
    assert_number("stop-code", 0);
    assert_number("best-val-loss", all.least_val_loss);
    assert_string_equal(tn_get(trainer, "best-path"), "run/best.safetensors");
    assert_int_equal(access(tn_get(trainer, "final-path"), R_OK), 0);
    assert_misuse(tn_trainer_run(trainer), "runs only once");
}

TEST(a_stopped_run_resumes_with_its_own_settings_and_data)
{
    assert_ok(tn_set(trainer, "seed", "5"));
    assert_int_equal(train("-", 2).rows, 2);
    assert_number("finished", 0);
    assert_number("stop-code", 7);
    assert_int_equal(access(tn_get(trainer, "final-path"), F_OK), -1);

    renew();
    assert_fails(tn_trainer_open(trainer, "run/spool"), TN_ERROR_DATA, "use `resume` to go on");
    renew();
    assert_ok(tn_set(trainer, "resume", "true"));
    assert_ok(tn_set(trainer, "seed", "6"));
    assert_misuse(tn_trainer_open(trainer, NULL), "leave out `seed`");

    renew();
    assert_ok(tn_set(trainer, "resume", "true"));
    seen rest = train(NULL, 0);
    assert_int_equal(rest.rows, 4);
    assert_number("seed", 5);

    renew();
    assert_ok(tn_set(trainer, "resume", "true"));
    assert_int_equal(train(NULL, 0).rows, 0);
    assert_number("finished", 1);
    assert_number("best-val-loss", rest.least_val_loss);
}

TEST(planning_gives_every_choice_and_makes_no_folder)
{
    assert_null(tn_get(trainer, "optimizer"));
    assert_true(isnan(tn_get_number(trainer, "heads")));
    assert_ok(tn_set(trainer, "print-config", "true"));
    assert_ok(tn_trainer_open(trainer, "-"));
    assert_string_equal(tn_get(trainer, "optimizer"), "muon");
    assert_non_null(strstr(tn_get(trainer, "config-text"), "\nwidth = 16\n"));
    /* Two tables, a block's matrices, its biases and norms, and the last norm. */
    assert_number("parameters", (259 + 8) * 16 + 12 * 16 * 16 + 13 * 16 + 2 * 16);
    assert_true(tn_get_number(trainer, "memory-bytes") > 4 * tn_get_number(trainer, "parameters"));
    assert_misuse(tn_trainer_run(trainer), "`print-config`");
    assert_int_equal(access("run", F_OK), -1);
}

TEST(a_length_replaces_that_of_a_file_but_not_one_that_was_set)
{
    assert_misuse(tn_set(trainer, "epochs", "many"), "`epochs`: expected a number");
    assert_number("steps", 6);
    assert_ok(tn_set(trainer, "epochs", "2"));
    assert_null(tn_get(trainer, "steps"));
    write_file("bad", "loss = 1\n", 1);
    assert_misuse(tn_set(trainer, "config", "bad"), "bad:1: unknown setting 'loss'");
    assert_misuse(tn_set(trainer, "time", "9"), "cannot be used together with `epochs`");
    assert_ok(tn_set(trainer, "preset", "quick"));
    assert_number("steps", 600);
}

static int refuse(void *state, tn_trainer *observed, tn_trainer_event event)
{
    (void)state, (void)observed;
    return event == TN_TRAINER_SPOOL;
}

TEST(stopping_while_spooling_leaves_nothing)
{
    assert_ok(tn_trainer_observe(trainer, refuse, NULL));
    assert_fails(tn_trainer_open(trainer, "-"), TN_ERROR_SYSTEM, "stopped");
    assert_misuse(tn_trainer_run(trainer), "runs only once");
    assert_int_equal(tn_trainer_finish(trainer, TN_OK), TN_ERROR_SYSTEM);
    renew();
    assert_int_equal(access("run", F_OK), -1);
}

TEST(the_profile_names_each_operation)
{
    assert_ok(tn_set(trainer, "arch", "llama"));
    assert_ok(tn_set(trainer, "profile", "true"));
    train("-", 0);
    assert_non_null(strstr(tn_get(trainer, "profile-text"), "\nrotary "));
}

TEST(misuse_is_an_error)
{
    assert_misuse(tn_trainer_create(NULL), "NULL");
    assert_misuse(tn_trainer_open(NULL, "-"), "NULL");
    assert_misuse(tn_trainer_run(NULL), "NULL");
    assert_misuse(tn_trainer_finish(NULL, TN_OK), "NULL");
    assert_misuse(tn_trainer_observe(NULL, observe, NULL), "NULL");
    tn_trainer_free(NULL);
    assert_misuse(tn_trainer_run(trainer), "not open");
    assert_misuse(tn_set(trainer, "loss", "1"), "not a setting");
    assert_misuse(tn_trainer_open(trainer, NULL), "name a shard directory");
    renew();
    assert_ok(tn_trainer_open(trainer, "-"));
    assert_misuse(tn_trainer_open(trainer, "-"), "already open");
    assert_misuse(tn_set(trainer, "lr", "1"), "before the trainer is opened");
}

/* The spool of a first run serves as a second shard directory. */
TEST(a_mixture_is_tabulated_and_resumes_from_its_config)
{
    assert_ok(tn_set(trainer, "output", "other"));
    assert_ok(tn_trainer_open(trainer, "-"));
    assert_null(tn_get(trainer, "datasets"));
    assert_ok(tn_trainer_run(trainer));
    renew();
    assert_int_equal(lseek(STDIN_FILENO, 0, SEEK_SET), 0);
    assert_misuse(tn_set(trainer, "weights", "3:1"), "as in 3,1");
    assert_ok(tn_set(trainer, "also-data", "other/spool"));
    assert_ok(tn_set(trainer, "weights", "3.0, 1"));
    assert_ok(tn_set(trainer, "stop-after", "2"));
    assert_ok(tn_trainer_open(trainer, "-"));
    assert_ok(tn_trainer_run(trainer));
    renew();
    assert_ok(tn_set(trainer, "resume", "true"));
    assert_ok(tn_trainer_open(trainer, NULL));
    assert_string_equal(tn_get(trainer, "weights"), "3,1");
    assert_ok(tn_trainer_run(trainer));
    double losses[2];
    assert_int_equal(sscanf(tn_get(trainer, "datasets"),
                            "0.75 %*f %lf run/spool 0.25 %*f %lf other/spool", losses, losses + 1),
                     2);
    assert_near(tn_get_number(trainer, "val-loss"), 0.75 * losses[0] + 0.25 * losses[1], 1e-5);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int test_trainer(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_run_shows_each_row_and_then_its_outcome),
        CASE(a_stopped_run_resumes_with_its_own_settings_and_data),
        CASE(planning_gives_every_choice_and_makes_no_folder),
        CASE(a_length_replaces_that_of_a_file_but_not_one_that_was_set),
        CASE(stopping_while_spooling_leaves_nothing),
        CASE(the_profile_names_each_operation),
        CASE(a_mixture_is_tabulated_and_resumes_from_its_config),
        CASE(misuse_is_an_error),
    };
    return cmocka_run_group_tests_name("trainer", tests, NULL, NULL);
}
