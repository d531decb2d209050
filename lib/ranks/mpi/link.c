/* Gradients and weights between CPUs, by MPI's non-blocking collectives.
 *
 * A reduce-scatter is made as one reduction to each owner, all under way at once. That works in
 * place, where MPI's own would move the result to the front. An all-gather is its mirror image. */
#include "base/error.h"
#include "base/size.h"
#include "ranks/collectives.h"
#include "ranks/timer.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

/* MPI counts in ints, and takes working memory as large as each reduction under way. */
enum {
    MESSAGE_BYTES = 4 << 20,
    BUSY_BYTES = 64 << 20,
    REQUEST_LIMIT = 256,
};

struct tn_link {
    MPI_Comm all; /* apart from the launcher's, so that a failing process can still use that */
    tn_world world;
    double timeout;
    bool *timed_out;
    MPI_Request requests[REQUEST_LIMIT];
    int request_count;
    size_t busy_bytes;
};

static tn_status make_token(tn_link_options *options)
{
    (void)options;
    return TN_OK;
}

static tn_status open_link(const tn_link_options *options, tn_link **link)
{
    *link = calloc(1, sizeof **link);
    if (!*link) {
        options->set_error("out of memory");
        return TN_ERROR_MEMORY;
    }
    (*link)->world = options->world;
    (*link)->timeout = options->timeout;
    (*link)->timed_out = options->timed_out;
    MPI_Comm_dup(MPI_COMM_WORLD, &(*link)->all);
    return TN_OK;
}

static void close_link(tn_link *link)
{
    MPI_Comm_free(&link->all);
    free(link);
}

static void advance(tn_link *link)
{
    int are_done;
    MPI_Testall(link->request_count, link->requests, &are_done, MPI_STATUSES_IGNORE);
    if (are_done) {
        link->request_count = 0;
        link->busy_bytes = 0;
    }
}

static tn_status wait_for_all(tn_link *link)
{
    for (tn_timer timer = {link->timeout}; link->request_count > 0; advance(link)) {
        if (tn_timer_has_expired(&timer)) {
            *link->timed_out = true;
            return TN_ERROR_SYSTEM;
        }
    }
    return TN_OK;
}

static tn_status make_room(tn_link *link, size_t bytes)
{
    bool is_full = link->request_count == REQUEST_LIMIT || link->busy_bytes + bytes > BUSY_BYTES;
    return is_full ? wait_for_all(link) : TN_OK;
}

static MPI_Request *next_request(tn_link *link, size_t bytes)
{
    link->busy_bytes += bytes;
    return &link->requests[link->request_count++];
}

typedef void message_starter(tn_link *link, void *data, int bytes, int owner);

static void start_sum(tn_link *link, void *data, int bytes, int owner)
{
    MPI_Request *request = next_request(link, bytes);
    int count = bytes / (int)sizeof(float);
    if (owner == TN_EVERY_RANK)
        MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, link->all, request);
    else if (owner == link->world.rank)
        MPI_Ireduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, owner, link->all, request);
    else
        MPI_Ireduce(data, NULL, count, MPI_FLOAT, MPI_SUM, owner, link->all, request);
}

static void start_all_gather(tn_link *link, void *data, int bytes, int owner)
{
    MPI_Ibcast(data, bytes, MPI_BYTE, owner, link->all, next_request(link, bytes));
}

static tn_status start_messages(tn_link *link, message_starter *start, char *data, size_t bytes,
                                int owner)
{
    int shares = owner == TN_EQUAL_SHARES ? link->world.size : 1;
    size_t share = bytes / shares;
    for (size_t done = 0; done < share; done += MESSAGE_BYTES) {
        size_t length = tn_min(share - done, MESSAGE_BYTES);
        for (int i = 0; i < shares; i++) {
            TN_TRY(make_room(link, length));
            start(link, data + i * share + done, (int)length, owner == TN_EQUAL_SHARES ? i : owner);
        }
    }
    return TN_OK;
}

static tn_status sum(tn_link *link, float *values, size_t count, int owner)
{
    return start_messages(link, start_sum, (char *)values, count * sizeof *values, owner);
}

static tn_status all_gather(tn_link *link, void *values, const void *owned, size_t bytes, int owner)
{
    size_t share = bytes / link->world.size;
    if (owner == TN_EQUAL_SHARES)
        memmove((char *)values + link->world.rank * share, owned, share);
    else if (owner == link->world.rank)
        memmove(values, owned, bytes);
    return start_messages(link, start_all_gather, values, bytes, owner);
}

const tn_collectives tn_plugin_collectives = {
    .version = TN_COLLECTIVES_VERSION,
    .make_token = make_token,
    .open = open_link,
    .close = close_link,
    .sum = sum,
    .all_gather = all_gather,
    .advance = advance,
    .wait = wait_for_all,
};
