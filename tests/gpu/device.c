/* What a GPU's device does besides arithmetic: replays, staged uploads, and refusals. */
#include "base/memory.h"
#include "ops/devices.h"
#include "reference/tap.h"

#include <string.h>

enum {
    VALUE_COUNT = 1 << 16
};

/* Work that adds `count` to a total on the device, by summing the squares of that many ones. */
typedef struct counter {
    tn_device *device;
    double *total;
    float *ones;
    size_t count;
    int calls;
    bool fails;
} counter;

static tn_status count_up(void *state)
{
    counter *c = state;
    c->calls++;
    TN_TRY(c->device->backend->sum_squares(c->device, c->total, c->ones, c->count));
    return c->fails ? tn_fail(TN_ERROR_DATA, "as planned") : TN_OK;
}

static void repeat(counter *c, uint64_t key, int times)
{
    for (int i = 0; i < times; i++)
        tap_require(c->device->backend->repeat(c->device, key, count_up, c));
}

static void expect_total(const counter *c, double expected)
{
    double total;
    tap_require(c->device->backend->download(c->device, &total, c->total, sizeof total));
    if (total != expected)
        tap_fail("the total is %g, not %g", total, expected);
}

static void a_replay_reads_new_data_without_calling_the_work(counter *c)
{
    repeat(c, 1, 5);
    tap_require(c->device->backend->upload(c->device, c->ones, &(float){3}, sizeof(float)));
    repeat(c, 1, 1);
    expect_total(c, 5 + 9);
    if (c->calls != 2)
        tap_fail("the work was called %d times, not once to run and once to record", c->calls);
}

static void a_recording_survives_the_growth_of_working_memory(counter *c)
{
    repeat(c, 1, 3);
    c->count = VALUE_COUNT;
    repeat(c, 2, 1);
    c->count = 1;
    repeat(c, 1, 3);
    expect_total(c, 6 + VALUE_COUNT);
}

static void each_of_very_many_keys_keeps_its_own_work(counter *c)
{
    for (int round = 0; round < 2; round++)
        for (c->count = 1; c->count <= 140; c->count++)
            repeat(c, c->count, 3);
    expect_total(c, 2 * 3 * (140 * 141 / 2.0));
}

static void a_failure_while_recording_is_reported_and_takes_effect_once(counter *c)
{
    repeat(c, 1, 1);
    c->fails = true;
    if (c->device->backend->repeat(c->device, 1, count_up, c) != TN_ERROR_DATA)
        tap_fail("the failure was lost");
    c->fails = false;
    repeat(c, 1, 2);
    expect_total(c, 4);
}

static tn_status repeat_twice(void *state)
{
    repeat(state, 2, 2);
    return TN_OK;
}

static void repeats_can_be_nested(counter *c)
{
    for (int i = 0; i < 4; i++)
        tap_require(c->device->backend->repeat(c->device, 1, repeat_twice, c));
    expect_total(c, 8);
}

/* Each piece comes from one buffer, overwritten at once; together they pass the staging memory. */
static void uploads_keep_what_their_source_held(counter *c)
{
    const tn_backend *backend = c->device->backend;
    size_t sizes[] = {1, 3000001, 255, 9000001, 2500003, 4096}, total = 0, offset = 0;
    for (size_t i = 0; i < TN_COUNT(sizes); i++)
        total += sizes[i];
    TN_FREED unsigned char *piece = tap_allocate(total, 1);
    TN_FREED unsigned char *expected = tap_allocate(total, 1);
    for (size_t i = 0; i < total; i++)
        expected[i] = (unsigned char)(i % 251);

    void *memory;
    tap_require(backend->allocate(c->device, total, &memory));
    for (size_t i = 0; i < TN_COUNT(sizes); offset += sizes[i++]) {
        memcpy(piece, expected + offset, sizes[i]);
        tap_require(backend->upload(c->device, (char *)memory + offset, piece, sizes[i]));
        memset(piece, 0, sizes[i]);
    }
    tap_require(backend->download(c->device, piece, memory, total));
    if (memcmp(piece, expected, total) != 0)
        tap_fail("other bytes came back");
    backend->release(c->device, memory);
}

static void too_large_an_allocation_is_refused_and_does_no_harm(counter *c)
{
    void *memory;
    if (c->device->backend->allocate(c->device, SIZE_MAX, &memory) != TN_ERROR_MEMORY ||
        !strstr(tn_error_message(), "MiB are free"))
        tap_fail("the message is: %s", tn_error_message());
    repeat(c, 1, 1);
    expect_total(c, 1);
}

static void an_index_past_the_last_gpu_is_named(counter *c)
{
    tn_device_options options = {.index = 999, .threads = 1, .set_error = tn_set_error};
    tn_device *other;
    if (c->device->backend->open(&options, &other) != TN_ERROR_DEVICE ||
        !strstr(tn_error_message(), "there is no cuda:999"))
        tap_fail("the message is: %s", tn_error_message());
}

static void run_test(const test_plan *plan, const char *name, void (*test)(counter *))
{
    if (!strstr(name, plan->only))
        return;
    const tn_backend *backend = plan->backend;
    counter c = {.device = open_device(plan, 1), .count = 1};
    TN_FREED float *ones = tap_allocate(VALUE_COUNT, sizeof *ones);
    for (size_t i = 0; i < VALUE_COUNT; i++)
        ones[i] = 1;
    tap_require(backend->allocate(c.device, sizeof *c.total, (void **)&c.total));
    tap_require(backend->allocate(c.device, VALUE_COUNT * sizeof *ones, (void **)&c.ones));
    tap_require(backend->zero(c.device, c.total, sizeof *c.total));
    tap_require(backend->upload(c.device, c.ones, ones, VALUE_COUNT * sizeof *ones));

    test(&c);
    tap_report("%s", name);
    backend->release(c.device, c.total);
    backend->release(c.device, c.ones);
    backend->close(c.device);
}

#define RUN(test) run_test(plan, #test, test)

static void run_tests(const test_plan *plan)
{
    RUN(a_replay_reads_new_data_without_calling_the_work);
    RUN(a_recording_survives_the_growth_of_working_memory);
    RUN(each_of_very_many_keys_keeps_its_own_work);
    RUN(a_failure_while_recording_is_reported_and_takes_effect_once);
    RUN(repeats_can_be_nested);
    RUN(uploads_keep_what_their_source_held);
    RUN(too_large_an_allocation_is_refused_and_does_no_harm);
    RUN(an_index_past_the_last_gpu_is_named);
}

int main(int argc, char **argv)
{
    return for_each_configuration(argc, argv, run_tests);
}
