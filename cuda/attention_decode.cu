/* Attention for one query a sequence, as in decoding against a cache.
 *
 * The work is all in reading the keys and values, so a whole block reads those of one head. A team
 * of lanes spans a row, a pack each, and keeps a softmax of its own over every so many keys. At the
 * end the teams' sums are brought to one maximum and added. */
#include "attention.cuh"

constexpr int DECODE_THREADS = 8 * WARP;

/* A team asks for this many keys and values before it uses any, to hide the wait for memory. */
constexpr int KEYS_AT_ONCE = 4;

static_assert(TN_HEAD_SIZE_LIMIT <= PACK * WARP && TN_HEAD_SIZE_LIMIT <= DECODE_THREADS);

struct decode_shared {
    float sums[DECODE_THREADS * PACK]; /* [teams, team_lanes * PACK] */
    float reduction[WARP];
};

/* A lane's pack of a row, or zeros past the end of either. */
template <typename T>
__device__ __forceinline__ pack<PACK> load_or_zero(head_rows<T> rows, int row, int channel)
{
    if (row < rows.count && channel < rows.width)
        return load<PACK>(rows.row(row) + channel);
    return {};
}

template <typename T>
static __global__ void __launch_bounds__(DECODE_THREADS) decode(const attention_job job)
{
    attention_part<T> part(job, owning::queries, 1);
    if (part.query_count == 0)
        return;
    int team_lanes = 1;
    while (team_lanes * PACK < (int)job.head_size)
        team_lanes *= 2;
    int teams = DECODE_THREADS / team_lanes, team = threadIdx.x / team_lanes;
    int channel = threadIdx.x % team_lanes * PACK;

    pack<PACK> q = load_or_zero(part.like_q(job.q, part.head), 0, channel), y = {};
    float maximum = NO_MAXIMUM, sum = 0;
    for (int first = 0; first < part.key_count; first += KEYS_AT_ONCE * teams) {
        pack<PACK> k[KEYS_AT_ONCE], v[KEYS_AT_ONCE];
        FOR_EACH (i, KEYS_AT_ONCE) {
            k[i] = load_or_zero(part.like_k(job.k), first + i * teams + team, channel);
            v[i] = load_or_zero(part.like_k(job.v), first + i * teams + team, channel);
        }
        FOR_EACH (i, KEYS_AT_ONCE) {
            float score = 0;
            FOR_EACH (j, PACK)
                score += q[j] * k[i][j];
            score = warp_sum(score, team_lanes);
            score = first + i * teams + team < part.key_count ? score : -INFINITY;

            float earlier = maximum;
            maximum = fmaxf(maximum, score);
            float correction = fast_exp2((earlier - maximum) * job.scale_to_base2);
            float weight = fast_exp2((score - maximum) * job.scale_to_base2);
            sum = sum * correction + weight;
            FOR_EACH (j, PACK)
                y[j] = y[j] * correction + weight * v[i][j];
        }
    }

    decode_shared &shared = *dynamic_shared<decode_shared>();
    float largest = block_max(maximum, shared.reduction);
    float correction = fast_exp2((maximum - largest) * job.scale_to_base2);
    FOR_EACH (j, PACK)
        y[j] *= correction;
    store(shared.sums + threadIdx.x * PACK, y);
    /* The barriers in this sum also publish what was just stored. */
    sum = block_sum(channel == 0 ? sum * correction : 0, shared.reduction);

    float factor = part.finish_softmax(0, largest, sum, threadIdx.x == 0);
    if (threadIdx.x < job.head_size) {
        float total = 0;
        for (int other = 0; other < teams; other++)
            total += shared.sums[other * team_lanes * PACK + threadIdx.x];
        store(part.like_y(job.y, part.head).data + threadIdx.x, total * factor);
    }
}

tn_status attention_decode(cuda_device *device, const attention_job &job)
{
    auto kernel = device->activation_type == TN_BF16 ? &decode<bf16> : &decode<float>;
    return attention_launch(device, kernel, job, owning::queries, 1, DECODE_THREADS,
                            sizeof(decode_shared));
}
