/* External merge sort. Whenever the memory is full it is sorted, and appended to a scratch file as
 * a run. Each pass then merges SORTER_FAN_IN runs into one, until a single merge can take them all.
 * Every run but the last has the same length, so no list of them is kept. */
#include "data/sorter.h"

#include "base/memory.h"

static int compare(const void *left, const void *right)
{
    const sorter_entry *a = left, *b = right;
    for (size_t i = 0; i < TN_COUNT(a->key); i++)
        if (a->key[i] != b->key[i])
            return a->key[i] < b->key[i] ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static tn_status write_run(sorter *entries)
{
    size_t count = entries->count;
    entries->count = 0;
    qsort(entries->held, count, sizeof *entries->held, compare);
    return scratch_file_append(&entries->runs, entries->held, count * sizeof *entries->held);
}

tn_status sorter_add(sorter *entries, const sorter_entry *entry)
{
    if (!entries->held)
        TN_TRY(TN_ALLOC(entries->held, entries->capacity));
    if (entries->count == entries->capacity)
        TN_TRY(write_run(entries));
    entries->held[entries->count++] = *entry;
    return TN_OK;
}

/* A merge divides the memory into a window for each run, and one for what it writes. */
static size_t window_size(const sorter *entries)
{
    return entries->capacity / (SORTER_FAN_IN + 1);
}

typedef struct cursor {
    sorter_entry *window;
    size_t at, count;   /* in the window */
    uint64_t next, end; /* in the file */
} cursor;

static tn_status refill(const sorter *entries, cursor *run, const tn_shard_progress *pulse)
{
    if (run->at < run->count || run->next == run->end)
        return TN_OK;
    run->at = 0;
    run->count = tn_min(window_size(entries), run->end - run->next);
    TN_TRY(scratch_file_read(&entries->runs, run->next * sizeof *run->window, run->window,
                             run->count * sizeof *run->window));
    run->next += run->count;
    return tn_shard_report(pulse, 0);
}

typedef struct merge {
    uint64_t run_length, total; /* in entries */
    sorter_visitor *visit;
    void *state;
    const tn_shard_progress *pulse;
} merge;

/* Merges the SORTER_FAN_IN runs that start at entry `first`. */
static tn_status merge_runs(const sorter *entries, const merge *work, uint64_t first)
{
    cursor runs[SORTER_FAN_IN];
    for (size_t i = 0; i < SORTER_FAN_IN; i++, first += work->run_length)
        runs[i] =
            (cursor){entries->held + i * window_size(entries), .next = tn_min(first, work->total),
                     .end = tn_min(first + work->run_length, work->total)};
    for (;;) {
        cursor *least = NULL;
        for (cursor *run = runs; run < runs + SORTER_FAN_IN; run++) {
            TN_TRY(refill(entries, run, work->pulse));
            if (run->at < run->count &&
                (!least || compare(&run->window[run->at], &least->window[least->at]) < 0))
                least = run;
        }
        if (!least)
            return TN_OK;
        TN_TRY(work->visit(work->state, &least->window[least->at++]));
    }
}

typedef struct pass_output {
    scratch_file *file;
    sorter_entry *window;
    size_t count, capacity;
} pass_output;

static tn_status flush(pass_output *output)
{
    size_t size = output->count * sizeof *output->window;
    output->count = 0;
    return scratch_file_append(output->file, output->window, size);
}

static tn_status write_entry(void *state, const sorter_entry *entry)
{
    pass_output *output = state;
    output->window[output->count++] = *entry;
    return output->count == output->capacity ? flush(output) : TN_OK;
}

static tn_status merge_pass(sorter *entries, merge work)
{
    TN_SCOPED(scratch_file) longer = {entries->runs.folder};
    size_t size = window_size(entries);
    pass_output output = {&longer, entries->held + SORTER_FAN_IN * size, 0, size};
    work.visit = write_entry;
    work.state = &output;
    for (uint64_t first = 0; first < work.total; first += SORTER_FAN_IN * work.run_length)
        TN_TRY(merge_runs(entries, &work, first));
    TN_TRY(flush(&output));
    scratch_file shorter = entries->runs;
    entries->runs = longer;
    longer = shorter;
    return TN_OK;
}

tn_status sorter_drain(sorter *entries, sorter_visitor *visit, void *state,
                       const tn_shard_progress *pulse)
{
    if (entries->count == 0)
        return TN_OK;
    TN_TRY(write_run(entries));
    merge work = {entries->capacity, entries->runs.size / sizeof(sorter_entry), visit, state,
                  pulse};
    for (; SORTER_FAN_IN * work.run_length < work.total; work.run_length *= SORTER_FAN_IN)
        TN_TRY(merge_pass(entries, work));
    return merge_runs(entries, &work, 0);
}

void sorter_release(sorter *entries)
{
    scratch_file_release(&entries->runs);
    free(TN_TAKE(entries->held));
}
