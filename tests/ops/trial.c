/* Making a case's buffers, moving them to and from the device, and judging what comes back. */
#include "ops/trial.h"

#include "base/q8_0.h"
#include "base/random.h"

#include <assert.h>

enum {
    GUARD_BYTES = 256,
    /* NaN in every type: it surrounds inputs, so that a stray read spoils the result. */
    NAN_BYTE = 0xff,
    /* About 0.01 in fp32 and bf16: it surrounds outputs, so that even a stray addition shows. */
    SMALL_BYTE = 0x3c,
};

static void expect_success(trial *t, tn_status status, const char *action)
{
    if (status == TN_OK)
        return;
    tap_fail("%s failed: %s", action, tn_error_message());
    t->failed = true;
}

/* FNV-1a. */
static uint64_t digest_bytes(uint64_t digest, const void *data, size_t count)
{
    for (size_t i = 0; i < count; i++)
        digest = (digest ^ ((const unsigned char *)data)[i]) * 0x100000001b3;
    return digest;
}

static size_t element_size(storage type)
{
    return type == AS_DOUBLE ? 8 : type == AS_INTEGER ? 4 : tn_dtype_size((tn_dtype)type);
}

static double load(const buffer *b, const unsigned char *image, size_t i)
{
    const void *data = image + b->front;
    switch (b->storage) {
    case AS_DOUBLE:
        return ((const double *)data)[i];
    case AS_INTEGER:
        return ((const int32_t *)data)[i];
    case AS_BF16:
        return tn_bf16_to_float(((const uint16_t *)data)[i]);
    case AS_F16:
        return tn_f16_to_float(((const uint16_t *)data)[i]);
    default:
        return ((const float *)data)[i];
    }
}

static void store(buffer *b, size_t i, double value)
{
    void *data = b->image + b->front;
    if (b->storage == AS_DOUBLE)
        ((double *)data)[i] = value;
    else if (b->storage == AS_BF16)
        ((uint16_t *)data)[i] = tn_float_to_bf16(value);
    else if (b->storage == AS_F16)
        ((uint16_t *)data)[i] = tn_float_to_f16(value);
    else
        ((float *)data)[i] = value;
}

static storage resolve(const trial *t, storage type)
{
    if (type == AS_ACTIVATION)
        return (storage)t->device->activation_type;
    if (type != AS_MATRIX)
        return type;
    if (has(t, Q8_WEIGHTS))
        return has(t, FOUR_BITS) ? AS_Q4 : AS_Q8;
    if (has(t, F16_WEIGHTS | BF16_WEIGHTS))
        return has(t, F16_WEIGHTS) ? AS_F16 : AS_BF16;
    return (storage)t->device->weight_type;
}

static bool is_quantized(const buffer *b)
{
    return b->storage == AS_Q8 || b->storage == AS_Q4;
}

static void release_host_side(buffer *b)
{
    free(b->values);
    free(b->integers);
    free(b->image);
}

/* Under REPEAT, a buffer takes over the device memory that it had in the round before. */
static buffer *new_buffer(trial *t, const char *name, storage type, size_t count, role use)
{
    assert(t->buffer_count < BUFFER_LIMIT);
    buffer *b = &t->buffers[t->buffer_count++];
    release_host_side(b);
    *b = (buffer){.name = name, .count = count, .role = use, .allocation = b->allocation};
    if (count == 0)
        return b;

    b->storage = resolve(t, type);
    b->rounds_to_bf16 = type != b->storage && t->device->precision == TN_PRECISION_BF16;
    if (type != AS_INTEGER)
        b->tolerance = b->storage == AS_BF16 ? ROUNDING_TOLERANCE : FP32_TOLERANCE;
    if (type != AS_INTEGER && has(t, Q8_WEIGHTS) && t->device->is_host)
        b->tolerance = Q8_TOLERANCE;
    else if (type != AS_INTEGER && has(t, Q8_WEIGHTS) && t->device->weight_type == TN_BF16)
        b->tolerance = BF16_TOLERANCE; /* a GPU rounds the dequantized weights */
    b->front = GUARD_BYTES + (has(t, MISALIGNED) ? element_size(b->storage) : 0);
    b->bytes = is_quantized(b) ? tn_dtype_bytes((tn_dtype)b->storage, count)
                               : count * element_size(b->storage);
    /* Without the second guard, a sanitizer sees even those stray reads that do no harm. */
    b->back = t->checking ? GUARD_BYTES : 0;
    b->image = tap_allocate(b->front + b->bytes + b->back, 1);
    if (type == AS_INTEGER && use == INPUT)
        b->integers = tap_allocate(count, sizeof *b->integers);
    else
        b->values = tap_allocate(count, sizeof *b->values);
    if (!b->allocation)
        tap_require(
            t->device->backend->allocate(t->device, b->front + b->bytes + b->back, &b->allocation));
    if ((uintptr_t)b->allocation % 256 != 0)
        tap_fail("%s: the allocation is not aligned to 256 bytes", name);
    b->device = (char *)b->allocation + b->front;
    return b;
}

size_t draw(trial *t, size_t limit)
{
    return tn_random(t->seed, t->draws++) % limit;
}

buffer *input(trial *t, const char *name, storage type, size_t count, double deviation)
{
    buffer *b = new_buffer(t, name, type, count, INPUT);
    for (size_t i = 0; i < count; i++)
        b->values[i] = (tn_random_uniform(t->seed, t->draws++) - 0.5) * sqrt(12) * deviation;
    return b;
}

buffer *updated(trial *t, const char *name, storage type, size_t count, double deviation)
{
    buffer *b = input(t, name, type, count, deviation);
    b->role = UPDATED;
    return b;
}

buffer *output(trial *t, const char *name, storage type, size_t count)
{
    return new_buffer(t, name, type, count, OUTPUT);
}

buffer *indices(trial *t, const char *name, size_t count, size_t limit)
{
    buffer *b = new_buffer(t, name, AS_INTEGER, count, INPUT);
    for (size_t i = 0; i < count; i++)
        b->integers[i] = draw(t, limit);
    return b;
}

buffer *gradient(trial *t, const char *name, storage type, size_t count, unsigned add,
                 unsigned frozen)
{
    if (has(t, frozen))
        count = 0;
    return has(t, add) ? updated(t, name, type, count, 0.5) : output(t, name, type, count);
}

void poison(buffer *b)
{
    for (size_t i = 0; i < b->count; i++)
        b->values[i] = NAN;
    b->role = INPUT;
    b->uploaded = false;
}

void allow_rounded_operands(const trial *t, buffer *b)
{
    if (t->device->precision == TN_PRECISION_BF16 && !(has(t, Q8_WEIGHTS) && has(t, FORWARD)))
        b->tolerance = BF16_TOLERANCE;
    if (has(t, INT8))
        b->tolerance = INT8_TOLERANCE;
}

void allow_fp32_error(buffer *b, double tolerance)
{
    b->tolerance = fmax(b->tolerance, tolerance);
}

dropout_pair make_dropout(trial *t, size_t rows)
{
    if (!has(t, DROPOUT))
        return (dropout_pair){{0}};
    buffer *key = input(t, "dropout key", AS_DOUBLE, 1, 1); /* any 64 bits will do */
    buffer *examples = indices(t, "dropout examples", rows, 100000);
    buffer *positions = indices(t, "dropout positions", rows, 100000);
    const uint64_t *host_key = (const uint64_t *)(key->image + key->front);
    return (dropout_pair){
        .device = {0.25f, 7, key->device, examples->device, positions->device},
        .host = {0.25f, 7, host_key, (const uint32_t *)examples->integers, positions->integers},
    };
}

/* Makes blocks from the formats' definitions. Scales take both signs, and integers reach the ends
 * of their range. */
static void store_blocks(trial *t, buffer *b)
{
    unsigned char *block = b->image + b->front;
    bool is_q4 = b->storage == AS_Q4;
    double limit = is_q4 ? 8 : 128;
    for (size_t first = 0; first < b->count; first += TN_Q8_BLOCK, block += is_q4 ? 18 : 34) {
        double *values = b->values + first, largest = 0x1p-10;
        for (size_t i = 0; i < TN_Q8_BLOCK; i++)
            largest = fmax(largest, fabs(values[i]));
        uint16_t bits = tn_float_to_f16(largest / (draw(t, 2) ? limit : limit * -25 / 32));
        double scale = tn_f16_to_float(bits);
        memcpy(block, &bits, sizeof bits);
        for (size_t i = 0; i < TN_Q8_BLOCK; i++) {
            int whole = (int)fmax(-limit, fmin(limit - 1, round(values[i] / scale)));
            if (is_q4 && i >= 16)
                block[2 + i - 16] += (unsigned char)(16 * (whole + 8));
            else
                block[2 + i] = (unsigned char)(is_q4 ? whole + 8 : whole);
            values[i] = scale * whole;
        }
    }
}

/* Also rounds the host's values to those that the device gets. */
static void upload(trial *t, buffer *b)
{
    size_t length = b->front + b->bytes + b->back;
    memset(b->image, b->role == INPUT ? NAN_BYTE : SMALL_BYTE, length);
    if (b->role == OUTPUT) {
        memset(b->image + b->front, NAN_BYTE, b->bytes);
    } else if (b->integers) {
        memcpy(b->image + b->front, b->integers, b->bytes);
    } else if (is_quantized(b)) {
        store_blocks(t, b);
    } else {
        bool leave_unrounded = has(t, UNROUNDED) && b->rounds_to_bf16;
        for (size_t i = 0; i < b->count; i++) {
            double value = b->rounds_to_bf16 ? round_to_bf16(b->values[i]) : b->values[i];
            store(b, i, leave_unrounded ? b->values[i] : value);
            b->values[i] = leave_unrounded ? value : load(b, b->image, i);
        }
    }
    expect_success(t, t->device->backend->upload(t->device, b->allocation, b->image, length),
                   "upload");
    b->uploaded = true;
}

typedef struct watched_work {
    call arguments;
    tn_status (*work)(void *);
    bool was_called;
} watched_work;

static tn_status call_watched(void *state)
{
    watched_work *watched = state;
    watched->was_called = true;
    return watched->work(&watched->arguments);
}

/* A GPU that cannot record the work runs it as usual, with the right results but not the speed. */
static tn_status repeat(trial *t, watched_work *watched)
{
    TN_TRY(t->device->backend->repeat(t->device, t->next_key++, call_watched, watched));
    if (!t->device->is_host && t->round == 2 && watched->was_called)
        tap_fail("the third round was not replayed from a recording");
    return TN_OK;
}

void launch(trial *t, tn_status (*work)(void *), const void *args, const void *gradients)
{
    for (size_t i = 0; i < t->buffer_count; i++)
        if (t->buffers[i].count > 0 && !t->buffers[i].uploaded)
            upload(t, &t->buffers[i]);
    if (t->failed)
        return;
    call c = {t->device->backend, t->device, args, gradients};
    tn_status status = has(t, REPEAT) ? repeat(t, &(watched_work){c, work}) : work(&c);
    expect_success(t, status, "the operation");
}

static size_t part_of(const buffer *b, size_t i)
{
    return b->stride ? (i % b->stride >= b->edges[0]) + (i % b->stride >= b->edges[1]) : 0;
}

/* The error relative to `magnitude`; infinite if only one side is a number. */
static double relative_error(double actual, double expected, double magnitude)
{
    if (expected == ANY_VALUE || actual == expected || (isnan(expected) && isnan(actual)))
        return 0;
    return isfinite(actual) && isfinite(expected) ? fabs(actual - expected) / magnitude : INFINITY;
}

static void compare(trial *t, const buffer *b, const unsigned char *image)
{
    double magnitudes[] = {b->least_magnitude, b->least_magnitude, b->least_magnitude};
    for (size_t i = 0; i < b->count; i++)
        if (fabs(b->values[i]) < ANY_VALUE && fabs(b->values[i]) > magnitudes[part_of(b, i)])
            magnitudes[part_of(b, i)] = fabs(b->values[i]);

    size_t wrong = 0, first = 0, worst = 0;
    double worst_error = 0;
    for (size_t i = 0; i < b->count; i++) {
        double error = relative_error(load(b, image, i), b->values[i], magnitudes[part_of(b, i)]);
        if (error > b->tolerance && wrong++ == 0)
            first = i;
        if (error > worst_error) {
            worst_error = error;
            worst = i;
        }
    }
    if (wrong == 0)
        return;
    tap_fail("%s: %zu of %zu wrong, from [%zu]; [%zu] is %.9g, not %.9g (error %.2g, allowed %.2g)",
             b->name, wrong, b->count, first, worst, load(b, image, worst), b->values[worst],
             worst_error, b->tolerance);
    t->failed = true;
}

static void expect_unchanged(trial *t, const buffer *b, const unsigned char *image, size_t start,
                             size_t length, const char *what)
{
    if (memcmp(image + start, b->image + start, length) == 0)
        return;
    tap_fail("%s: %s was written to", b->name, what);
    t->failed = true;
}

static void judge_buffer(trial *t, buffer *b)
{
    size_t length = b->front + b->bytes + b->back;
    TN_FREED unsigned char *image = tap_allocate(length, 1);
    expect_success(t, t->device->backend->download(t->device, image, b->allocation, length),
                   "download");
    expect_unchanged(t, b, image, 0, b->front, "the memory before it");
    expect_unchanged(t, b, image, b->front + b->bytes, b->back, "the memory after it");
    if (b->role == INPUT)
        expect_unchanged(t, b, image, b->front, b->bytes, "this input");
    if (b->role == INPUT || b->role == SCRATCH)
        return;

    t->digest = digest_bytes(t->digest, image + b->front, b->bytes);
    if (t->checking)
        compare(t, b, image);
    for (size_t i = 0; i < b->count; i++)
        b->values[i] = load(b, image, i);
    memcpy(b->image, image, length);
    b->role = INPUT;
}

void judge(trial *t)
{
    if (t->failed)
        return;
    for (size_t i = 0; i < t->buffer_count; i++)
        if (t->buffers[i].count > 0)
            judge_buffer(t, &t->buffers[i]);
}

uint64_t trial_run(tn_device *device, const operation *op, const case_head *head, bool checking)
{
    static uint64_t unused_key = 1;
    trial t = {.device = device, .flags = head->flags, .checking = checking};
    t.seed = digest_bytes(1, head->text, strlen(head->text));
    for (; t.round < (has(&t, REPEAT) ? 3 : 1) && !t.failed; t.round++) {
        t.buffer_count = 0;
        t.next_key = unused_key;
        op->run(&t, head);
    }
    unused_key = t.next_key;
    for (size_t i = 0; i < BUFFER_LIMIT; i++) {
        release_host_side(&t.buffers[i]);
        device->backend->release(device, t.buffers[i].allocation);
    }
    return t.digest;
}
