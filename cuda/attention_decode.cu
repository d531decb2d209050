/* Decode attention: one query per sequence, against the KV cache.
 *
 * It is bound by memory, so a whole block reads one head's keys and values. The block is divided
 * into teams of lanes. A team reads one key at a time, a pack per lane, and keeps its own online
 * softmax. At the end the teams' sums are rescaled to a common maximum and added. */
#include "attention.cuh"

constexpr int DECODE_THREADS = 8 * WARP;

/* A team loads this many keys and values before it uses any, to hide memory latency. */
constexpr int KEYS_AT_ONCE = 4;

static_assert(TN_HEAD_SIZE_LIMIT <= PACK * WARP && TN_HEAD_SIZE_LIMIT <= DECODE_THREADS);

struct decode_shared {
    float sums[DECODE_THREADS * PACK]; /* [teams, team_lanes * PACK] */
    float reduction[WARP];
};

/* A lane's pack of a row, or zeros past the end of either. */
template <typename Rows>
__device__ __forceinline__ pack<PACK> load_or_zero(Rows rows, int row, int channel)
{
    if (rows.has(row) && channel < rows.width)
        return load<PACK>(rows.row(row) + channel);
    return {};
}

template <typename T>
static __global__ void __launch_bounds__(DECODE_THREADS) decode(const attention_job job)
{
    attention_block<T> block(job, owning::queries, 1);
    if (block.query_count == 0)
        return;
    int team_lanes = 1;
    while (team_lanes * PACK < (int)job.head_size)
        team_lanes *= 2;
    int teams = DECODE_THREADS / team_lanes, team = threadIdx.x / team_lanes;
    int channel = threadIdx.x % team_lanes * PACK;

    pack<PACK> q = load_or_zero(block.like_q(job.q, block.head), 0, channel), y = {};
    float maximum = NO_MAXIMUM, sum = 0;
    for (int first = block.first_key(0); first < block.key_count; first += KEYS_AT_ONCE * teams) {
        pack<PACK> k[KEYS_AT_ONCE], v[KEYS_AT_ONCE];
        FOR_EACH (i, KEYS_AT_ONCE) {
            k[i] = load_or_zero(block.paged_like_k(job.k), first + i * teams + team, channel);
            v[i] = load_or_zero(block.paged_like_k(job.v), first + i * teams + team, channel);
        }
        FOR_EACH (i, KEYS_AT_ONCE) {
            float score = 0;
            FOR_EACH (j, PACK)
                score += q[j] * k[i][j];
            score = warp_sum(score, team_lanes);
            score = first + i * teams + team < block.key_count ? score : -INFINITY;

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

    float factor = block.finish_softmax(0, largest, sum, threadIdx.x == 0);
    if (threadIdx.x < job.head_size) {
        float total = 0;
        for (int other = 0; other < teams; other++)
            total += shared.sums[other * team_lanes * PACK + threadIdx.x];
        store(block.like_y(job.y, block.head).data + threadIdx.x, total * factor);
    }
}

tn_status attention_decode(cuda_device *device, const attention_job &job)
{
    auto kernel = device->activation_type == TN_BF16 ? &decode<bf16> : &decode<float>;
    return attention_launch(device, kernel, job, owning::queries, 1, DECODE_THREADS,
                            sizeof(decode_shared));
}
