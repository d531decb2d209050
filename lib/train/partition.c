/* Cutting a model's flat layout into buckets, and deciding which process keeps what. */
#include "train/partition.h"

#include "base/memory.h"

enum {
    /* A bucket is closed once it has this many numbers, or this part of the model. Smaller ones
     * pay for more transfers, and larger ones wait longer before they can leave. */
    FULL_BUCKET = 4 << 20,
    FULL_PART = 8,
    SHARE_ALIGNMENT = 8, /* numbers: 16 bytes of bf16, which a GPU moves at once */
};

typedef struct dealer_state {
    tn_partition *deal;
    const tn_model *model;
    tn_rank place;
    tn_partitioning dealing;
    size_t *loads; /* [place.count] the numbers in the whole matrices that each has been dealt */
} dealer_state;

static void append(tn_partition *deal, tn_gradient_bucket bucket, int owner)
{
    bucket.owner = owner;
    if (bucket.range.count > 0)
        deal->buckets[deal->count++] = bucket;
}

/* The few numbers that do not divide evenly are kept by all. */
static void deal_slices(const dealer_state *dealer, tn_gradient_bucket bucket)
{
    tn_gradient_bucket rest = bucket;
    rest.range.count %= (size_t)dealer->place.count * SHARE_ALIGNMENT;
    bucket.range.count -= rest.range.count;
    rest.range.start += bucket.range.count;
    append(dealer->deal, bucket, TN_EQUAL_SHARES);
    append(dealer->deal, rest, TN_EVERY_RANK);
}

static void deal_whole(const dealer_state *dealer, tn_gradient_bucket bucket)
{
    int idlest = 0;
    for (int rank = 1; rank < dealer->place.count; rank++)
        if (dealer->loads[rank] < dealer->loads[idlest])
            idlest = rank;
    dealer->loads[idlest] += bucket.range.count;
    append(dealer->deal, bucket, idlest);
}

/* Vectors are a thousandth of a model, and are read in fp32 where the rest is read in bf16. So all
 * keep them, and only one kind of weight ever has to be sent. */
static void deal_group(const dealer_state *dealer, tn_group group)
{
    const tn_model *model = dealer->model;
    tn_range whole = model->groups[group];
    bool goes_whole = dealer->dealing == TN_PARTITION_WHOLE_MATRICES && group == TN_GROUP_MATRIX;
    size_t full = goes_whole ? 1 : tn_min(FULL_BUCKET, model->flat_size / FULL_PART);
    size_t end = whole.start + whole.count;
    size_t last = model->parameter_count - 1;
    for (size_t i = model->parameter_count; i-- > 0;) {
        size_t start = model->parameters[i].offset;
        if (!model->parameters[i].trains || model->parameters[i].group != group ||
            (end - start < full && start > whole.start))
            continue;
        tn_gradient_bucket bucket = {{start, end - start}, .first = i, .last = last};
        if (dealer->dealing == TN_PARTITION_NONE || group == TN_GROUP_VECTOR)
            append(dealer->deal, bucket, TN_EVERY_RANK);
        else if (goes_whole)
            deal_whole(dealer, bucket);
        else
            deal_slices(dealer, bucket);
        end = start;
        last = i;
    }
}

tn_range tn_owned_range(const tn_gradient_bucket *bucket, tn_rank place)
{
    tn_range range = bucket->range;
    if (bucket->owner == TN_EQUAL_SHARES) {
        range.count /= (size_t)place.count;
        range.start += (size_t)place.rank * range.count;
    } else if (bucket->owner != TN_EVERY_RANK && bucket->owner != place.rank) {
        range.count = 0;
    }
    return range;
}

static tn_status list_kept(const dealer_state *dealer, bool with_common, tn_ranges *ranges)
{
    tn_range *items;
    TN_TRY(TN_ALLOC(items, dealer->deal->count));
    *ranges = (tn_ranges){items, 0};
    if (dealer->dealing == TN_PARTITION_NONE && with_common) {
        items[ranges->count++] = (tn_range){0, dealer->model->flat_size};
        return TN_OK;
    }
    for (size_t i = 0; i < dealer->deal->count; i++) {
        const tn_gradient_bucket *bucket = &dealer->deal->buckets[i];
        tn_range part = tn_owned_range(bucket, dealer->place);
        if (part.count > 0 && (with_common || bucket->owner != TN_EVERY_RANK))
            items[ranges->count++] = part;
    }
    return TN_OK;
}

tn_status tn_partition_make(tn_partition *deal, const tn_model *model, tn_rank place,
                            tn_partitioning dealing)
{
    static const tn_group order[] = {TN_GROUP_HEAD, TN_GROUP_MATRIX, TN_GROUP_EMBEDDING,
                                     TN_GROUP_VECTOR};
    _Static_assert(TN_COUNT(order) == TN_GROUP_COUNT, "every group is dealt");
    TN_FREED size_t *loads = NULL;
    TN_TRY(TN_ALLOC(loads, place.count));
    TN_TRY(TN_ALLOC(deal->buckets, 2 * model->parameter_count));
    dealer_state dealer = {deal, model, place, dealing, loads};
    for (size_t i = 0; i < TN_COUNT(order); i++)
        deal_group(&dealer, order[i]);
    TN_TRY(list_kept(&dealer, true, &deal->kept));
    return list_kept(&dealer, place.rank == 0, &deal->counted);
}

void tn_partition_release(tn_partition *deal)
{
    free(deal->buckets);
    free((tn_range *)deal->kept.items);
    free((tn_range *)deal->counted.items);
    *deal = (tn_partition){0};
}
