/* The tape: its nodes, their memory, and the order of the backward pass. */
#include "graph/tape.h"

#include "base/memory.h"

enum {
    SMALLEST_BLOCK = 2 << 20
};

tn_status tn_tape_create(tn_device *device, tn_tape **tape)
{
    TN_TRY(TN_ALLOC(*tape, 1));
    (*tape)->device = device;
    return TN_OK;
}

static void release_blocks(tn_tape *tape)
{
    for (size_t i = 0; i < tape->arena.block_count && !tape->planning; i++)
        tape->device->backend->release(tape->device, tape->arena.blocks[i].start);
    tn_arena_release(&tape->arena);
}

void tn_tape_free(tn_tape *tape)
{
    if (!tape)
        return;
    tn_tape_begin(tape, false);
    while (tape->spare_nodes) {
        tn_node *node = tape->spare_nodes;
        tape->spare_nodes = node->previous;
        free(node);
    }
    release_blocks(tape);
    free(tape);
}

/* The arena never touches its blocks, so a dry run gives it a huge one that is not real. */
tn_status tn_tape_plan(tn_tape *tape)
{
    tape->planning = true;
    return tn_arena_add_block(&tape->arena, tape, (size_t)1 << 62);
}

tn_status tn_tape_reserve(tn_tape *tape, size_t bytes)
{
    if (tape->planning)
        return tn_fail(TN_ERROR_MEMORY, "the model needs more memory than any machine has");
    tn_device *device = tape->device;
    void *block;
    TN_TRY(device->backend->allocate(device, bytes, &block));
    tn_status status = tn_arena_add_block(&tape->arena, block, bytes);
    if (status != TN_OK)
        device->backend->release(device, block);
    return status;
}

tn_status tn_tape_join_blocks(tn_tape *tape)
{
    if (tape->arena.block_count < 2)
        return TN_OK;
    size_t bytes = 0;
    for (size_t i = 0; i < tape->arena.block_count; i++)
        bytes += tape->arena.blocks[i].size;
    release_blocks(tape);
    return tn_tape_reserve(tape, bytes);
}

static size_t bytes_of(const tn_tensor *tensor)
{
    return tn_size_product(tn_size_product(tensor->rows, tensor->columns),
                           tn_dtype_size(tensor->dtype));
}

static tn_status take_or_grow(tn_tape *tape, size_t bytes, void **piece)
{
    TN_TRY(tn_arena_take(&tape->arena, bytes, piece));
    if (*piece)
        return TN_OK;
    TN_TRY(tn_tape_reserve(tape, tn_max(tn_arena_piece_size(bytes), SMALLEST_BLOCK)));
    return tn_arena_take(&tape->arena, bytes, piece);
}

static void *take_memory_for(tn_tape *tape, const tn_tensor *tensor)
{
    void *piece = NULL;
    if (tape->status == TN_OK)
        tape->status = take_or_grow(tape, bytes_of(tensor), &piece);
    return piece;
}

void tn_tape_give_back(tn_tape *tape, const tn_tensor *tensor)
{
    if (tensor->data)
        tn_arena_give_back(&tape->arena, tensor->data, bytes_of(tensor));
    if (tensor->narrow)
        tn_arena_give_back(&tape->arena, tensor->narrow, bytes_of(tensor) / 2);
    if (tensor->gradient)
        tn_arena_give_back(&tape->arena, tensor->gradient, bytes_of(tensor));
}

/* Takes off the tape the node that `link` points to. */
static void drop_node(tn_tape *tape, tn_node **link)
{
    tn_node *node = *link;
    tn_tape_give_back(tape, &node->output);
    tn_tape_give_back(tape, &node->saved);
    *link = node->previous;
    node->previous = tape->spare_nodes;
    tape->spare_nodes = node;
}

void tn_tape_begin(tn_tape *tape, bool recording)
{
    while (tape->last)
        drop_node(tape, &tape->last);
    tape->recording = recording;
    tape->status = TN_OK;
}

void tn_tape_keep_only(tn_tape *tape, const tn_node *mark, const tn_tensor *kept)
{
    if (kept && kept->wants_gradient)
        return;
    for (tn_node **link = &tape->last; *link && *link != mark;) {
        if (kept && &(*link)->output == kept)
            link = &(*link)->previous;
        else
            drop_node(tape, link);
    }
}

static void convert(tn_tape *tape, const tn_tensor *to, const tn_tensor *from)
{
    tn_copy_rows_args args = {.to = to->data,
                              .from = from->data,
                              .to_type = to->dtype,
                              .from_type = from->dtype,
                              .rows = to->rows,
                              .width = to->columns,
                              .to_stride = to->columns,
                              .from_stride = to->columns};
    TN_TAPE_CALL(tape, copy_rows, &args);
}

static void copy_to_bf16(tn_tape *tape, tn_tensor *tensor)
{
    tn_tensor narrow;
    if (!tensor->data || tensor->dtype != TN_F32 || tape->device->precision == TN_PRECISION_FP32)
        return;
    tensor->narrow = tn_tape_allocate(tape, &narrow, tensor->rows, tensor->columns, TN_BF16);
    convert(tape, &narrow, tensor);
}

static void drop_if_replaced(tn_tape *tape, tn_tensor *tensor)
{
    if (tensor->narrow || tensor->maker)
        tn_arena_give_back(&tape->arena, TN_TAKE(tensor->data), bytes_of(tensor));
}

/* All the copies are made before any memory is given back. So they lie elsewhere, and the next
 * block works in the same memory as this one, which may still be in cache. */
void tn_tape_shrink(tn_tape *tape, const tn_node *mark, const tn_tensor *kept)
{
    if (!kept->wants_gradient || tape->status != TN_OK)
        return;
    for (tn_node *node = tape->last; node != mark; node = node->previous) {
        if (node->saves_activations)
            copy_to_bf16(tape, &node->saved);
        if (&node->output != kept && node->recompute)
            node->output.maker = node;
        else if (&node->output != kept)
            copy_to_bf16(tape, &node->output);
    }
    for (tn_node *node = tape->last; node != mark; node = node->previous) {
        drop_if_replaced(tape, &node->saved);
        drop_if_replaced(tape, &node->output);
    }
}

void *tn_tensor_data(tn_tape *tape, tn_tensor *tensor)
{
    tn_node *maker = TN_TAKE(tensor->maker);
    if (maker) {
        tensor->data = take_memory_for(tape, tensor);
        maker->recompute(tape, maker);
    }
    if (!tensor->narrow)
        return tensor->data;
    tn_tensor narrow = {TN_TAKE(tensor->narrow), .rows = tensor->rows, .columns = tensor->columns,
                        .dtype = TN_BF16};
    tensor->data = take_memory_for(tape, tensor);
    convert(tape, tensor, &narrow);
    tn_tape_give_back(tape, &narrow);
    return tensor->data;
}

tn_node *tn_tape_fold(tn_tape *tape, const tn_node *mark)
{
    if (tape->status != TN_OK)
        return &tape->failed_node;
    tn_node *node = tape->last;
    while (node->previous != mark)
        drop_node(tape, &node->previous);
    tn_tape_give_back(tape, &node->saved);
    *node = (tn_node){.previous = node->previous, .output = node->output};
    return node;
}

void tn_tape_backward_to(tn_tape *tape, const tn_node *mark)
{
    while (tape->last != mark && tape->status == TN_OK) {
        if (tape->last->backward)
            tape->last->backward(tape, tape->last);
        drop_node(tape, &tape->last);
        if (tape->watcher.notify && tape->status == TN_OK)
            tape->status = tape->watcher.notify(tape->watcher.state);
    }
}

tn_status tn_tape_backward(tn_tape *tape)
{
    tn_tape_backward_to(tape, NULL);
    return tape->status;
}

tn_status tn_tape_backward_and_keep(tn_tape *tape)
{
    for (tn_node *node = tape->last; node && tape->status == TN_OK; node = node->previous) {
        if (!node->output.gradient)
            continue;
        if (node->backward)
            node->backward(tape, node);
        tn_arena_give_back(&tape->arena, TN_TAKE(node->output.gradient), bytes_of(&node->output));
    }
    return tape->status;
}

tn_node *tn_tape_append(tn_tape *tape)
{
    if (tape->status == TN_OK && !tape->spare_nodes)
        tape->status = TN_ALLOC(tape->spare_nodes, 1);
    if (tape->status != TN_OK)
        return &tape->failed_node;
    tn_node *node = tape->spare_nodes;
    tape->spare_nodes = node->previous;
    *node = (tn_node){.previous = tape->last};
    tape->last = node;
    return node;
}

void *tn_tape_allocate(tn_tape *tape, tn_tensor *tensor, size_t rows, size_t columns,
                       tn_dtype dtype)
{
    *tensor = (tn_tensor){.rows = rows, .columns = columns, .dtype = dtype};
    tensor->data = take_memory_for(tape, tensor);
    return tensor->data;
}

tn_gradient tn_tensor_gradient(tn_tape *tape, tn_tensor *tensor)
{
    bool accumulate = tensor->gradient != NULL;
    if (!accumulate)
        tensor->gradient = take_memory_for(tape, tensor);
    return (tn_gradient){tensor->gradient, accumulate};
}

tn_gradient tn_parameter_gradient(tn_parameter *parameter)
{
    if (!parameter || !parameter->trains)
        return (tn_gradient){0};
    tn_gradient gradient = {parameter->gradient, parameter->has_gradient};
    parameter->has_gradient = true;
    parameter->contributions++;
    return gradient;
}

void tn_pass_on_gradient(tn_tape *tape, tn_tensor *from, tn_tensor *to)
{
    if (to->gradient)
        TN_TAPE_CALL(tape, add, to->gradient, from->gradient, to->rows * to->columns);
    else
        to->gradient = TN_TAKE(from->gradient);
}
