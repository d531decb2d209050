/* Holds a backend to the references, on the cases listed in the files beside this one. */
#include "ops/devices.h"
#include "ops/trial.h"

#include <stdio.h>

static const operation *const operations[] = {
    &memory_operation,     &add_operation,    &copy_rows_operation,   &embedding_operation,
    &norm_operation,       &linear_operation, &rope_operation,        &attention_operation,
    &classifier_operation, &sample_operation, &sum_squares_operation, &update_operation,
    &muon_operation,       &dpo_operation,
};

static bool is_wanted(const test_plan *plan, const tn_device *device, unsigned flags)
{
    if (flags & (F16_WEIGHTS | BF16_WEIGHTS) && !device->is_host)
        return false;
    if (((flags & INT8) != 0) != (device->precision == TN_PRECISION_INT8))
        return false;
    return flags & LARGE ? plan->large : flags & QUICK || !plan->quick;
}

/* The first run is judged against the reference. The others must give its bits: one on the same
 * device, and on the host one for each other number of threads. */
static void run_case(tn_device *const *devices, size_t reruns, const operation *op,
                     const case_head *head)
{
    uint64_t digest = trial_run(devices[0], op, head, true);
    for (size_t i = 0; i < reruns; i++)
        if (trial_run(devices[i], op, head, false) != digest)
            tap_fail("a run on %s gave other bits than the first, on %s", devices[i]->description,
                     devices[0]->description);
}

static void run_cases(const test_plan *plan)
{
    tn_device *devices[3] = {open_device(plan, 2)};
    size_t device_count = 1;
    if (devices[0]->is_host && !plan->quick && !plan->once) {
        devices[device_count++] = open_device(plan, 1);
        devices[device_count++] = open_device(plan, 3);
    }
    printf("# %s: %s\n", plan->label, devices[0]->description);

    for (size_t i = 0; i < TN_COUNT(operations); i++) {
        const operation *op = operations[i];
        for (size_t j = 0; j < op->case_count; j++) {
            const case_head *head = (const void *)((const char *)op->cases + j * op->case_size);
            char name[300];
            snprintf(name, sizeof name, "%s %s(%s)", plan->label, op->name, head->text);
            if (!is_wanted(plan, devices[0], head->flags) || !strstr(name, plan->only))
                continue;
            run_case(devices, plan->once ? 0 : device_count, op, head);
            tap_report("%s", name);
        }
    }
    for (size_t i = 0; i < device_count; i++)
        plan->backend->close(devices[i]);
}

int main(int argc, char **argv)
{
    return for_each_configuration(argc, argv, run_cases);
}
