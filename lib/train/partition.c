/* ZeRO stage 1's partition: gradient buckets, and their owners. */
#include "train/partition.h"

#include "base/memory.h"

enum {
    /* A bucket is closed once it has FULL_BUCKET numbers, or 1/LEAST_BUCKETS of the model. Smaller
     * ones pay for more transfers, and larger ones wait longer before they can be sent. */
    FULL_BUCKET = 4 << 20,
    LEAST_BUCKETS = 8,
    SHARE_ALIGNMENT = 8, /* numbers: 16 bytes of bf16, which a GPU moves at once */
};

typedef struct partition_builder {
    tn_partition *partition;
    const tn_model *model;
    tn_world world;
    tn_partitioning method;
    size_t *loads; /* [world.size] the size of the whole matrices that each rank owns so far */
} partition_builder;

static void append(tn_partition *partition, tn_gradient_bucket bucket, int owner)
{
    bucket.owner = owner;
    if (bucket.range.count > 0)
        partition->buckets[partition->count++] = bucket;
}

/* The few numbers that do not divide evenly are replicated. */
static void assign_slices(const partition_builder *builder, tn_gradient_bucket bucket)
{
    tn_gradient_bucket rest = bucket;
    rest.range.count %= (size_t)builder->world.size * SHARE_ALIGNMENT;
    bucket.range.count -= rest.range.count;
    rest.range.start += bucket.range.count;
    append(builder->partition, bucket, TN_EQUAL_SHARES);
    append(builder->partition, rest, TN_EVERY_RANK);
}

static void assign_whole(const partition_builder *builder, tn_gradient_bucket bucket)
{
    int idlest = 0;
    for (int rank = 1; rank < builder->world.size; rank++)
        if (builder->loads[rank] < builder->loads[idlest])
            idlest = rank;
    builder->loads[idlest] += bucket.range.count;
    append(builder->partition, bucket, idlest);
}

/* Vectors are a thousandth of a model, and are read in fp32 where the rest is read in bf16. So they
 * are replicated, and only one kind of weight ever has to be sent. */
static void assign_group(const partition_builder *builder, tn_group group)
{
    const tn_model *model = builder->model;
    tn_range whole = model->groups[group];
    bool stays_whole = builder->method == TN_PARTITION_WHOLE_MATRICES && group == TN_GROUP_MATRIX;
    size_t full = stays_whole ? 1 : tn_min(FULL_BUCKET, model->flat_size / LEAST_BUCKETS);
    size_t end = whole.start + whole.count;
    size_t last = model->parameter_count - 1;
    for (size_t i = model->parameter_count; i-- > 0;) {
        size_t start = model->parameters[i].offset;
        if (!model->parameters[i].trains || model->parameters[i].group != group ||
            (end - start < full && start > whole.start))
            continue;
        tn_gradient_bucket bucket = {{start, end - start}, .first = i, .last = last};
        if (builder->method == TN_PARTITION_NONE || group == TN_GROUP_VECTOR)
            append(builder->partition, bucket, TN_EVERY_RANK);
        else if (stays_whole)
            assign_whole(builder, bucket);
        else
            assign_slices(builder, bucket);
        end = start;
        last = i;
    }
}

tn_range tn_owned_range(const tn_gradient_bucket *bucket, tn_world world)
{
    tn_range range = bucket->range;
    if (bucket->owner == TN_EQUAL_SHARES) {
        range.count /= (size_t)world.size;
        range.start += (size_t)world.rank * range.count;
    } else if (bucket->owner != TN_EVERY_RANK && bucket->owner != world.rank) {
        range.count = 0;
    }
    return range;
}

static tn_status list_owned(const partition_builder *builder, bool with_common, tn_ranges *ranges)
{
    tn_range *items;
    TN_TRY(TN_ALLOC(items, builder->partition->count));
    *ranges = (tn_ranges){items, 0};
    if (builder->method == TN_PARTITION_NONE && with_common) {
        items[ranges->count++] = (tn_range){0, builder->model->flat_size};
        return TN_OK;
    }
    for (size_t i = 0; i < builder->partition->count; i++) {
        const tn_gradient_bucket *bucket = &builder->partition->buckets[i];
        tn_range owned = tn_owned_range(bucket, builder->world);
        if (owned.count > 0 && (with_common || bucket->owner != TN_EVERY_RANK))
            items[ranges->count++] = owned;
    }
    return TN_OK;
}

tn_status tn_partition_make(tn_partition *partition, const tn_model *model, tn_world world,
                            tn_partitioning method)
{
    static const tn_group order[] = {TN_GROUP_HEAD, TN_GROUP_MATRIX, TN_GROUP_EMBEDDING,
                                     TN_GROUP_VECTOR};
    _Static_assert(TN_COUNT(order) == TN_GROUP_COUNT, "every group is listed");
    TN_FREED size_t *loads = NULL;
    TN_TRY(TN_ALLOC(loads, world.size));
    TN_TRY(TN_ALLOC(partition->buckets, 2 * model->parameter_count));
    partition_builder builder = {partition, model, world, method, loads};
    for (size_t i = 0; i < TN_COUNT(order); i++)
        assign_group(&builder, order[i]);
    TN_TRY(list_owned(&builder, true, &partition->owned));
    return list_owned(&builder, world.rank == 0, &partition->counted);
}

void tn_partition_release(tn_partition *partition)
{
    free(partition->buckets);
    free((tn_range *)partition->owned.items);
    free((tn_range *)partition->counted.items);
    *partition = (tn_partition){0};
}
