/* The operations that a model is written in: each one's forward and backward call to the backend.
 */
#include "graph/layers.h"

#include <sys/mman.h>
#include <unistd.h>

static void *allocate_output(tn_tape *tape, tn_node *node, size_t rows, size_t columns)
{
    return tn_tape_allocate(tape, &node->output, rows, columns, tape->device->activation_type);
}

/* Whether a parameter trains, or its adapter does. */
static bool leads_to_gradient(const tn_parameter *parameter)
{
    return parameter &&
           (parameter->trains || (parameter->lora.count > 0 && parameter->lora.pairs[0].b->trains));
}

/* Gives a node its backward, if a gradient is wanted for any of its inputs or parameters. */
static void set_backward(const tn_tape *tape, tn_node *node, void (*backward)(tn_tape *, tn_node *))
{
    bool is_wanted = false;
    for (size_t i = 0; i < TN_COUNT(node->inputs); i++)
        is_wanted |= node->inputs[i] && node->inputs[i]->wants_gradient;
    for (size_t i = 0; i < TN_COUNT(node->parameters); i++)
        is_wanted |= leads_to_gradient(node->parameters[i]);
    node->output.wants_gradient = tape->recording && is_wanted;
    node->backward = node->output.wants_gradient ? backward : NULL;
}

/* Memory for what only backward reads, or NULL if there is to be no backward. */
static void *allocate_saved(tn_tape *tape, tn_node *node, size_t columns, tn_dtype dtype)
{
    if (!node->backward)
        return NULL;
    return tn_tape_allocate(tape, &node->saved, node->output.rows, columns, dtype);
}

static tn_gradient gradient_if_wanted(tn_tape *tape, tn_tensor *tensor)
{
    return tensor->wants_gradient ? tn_tensor_gradient(tape, tensor) : (tn_gradient){0};
}

/* The value of a parameter that is one block, or nothing for NULL. */
static tn_matrix matrix_of(const tn_parameter *parameter)
{
    return parameter ? parameter->value.blocks[0].matrix : (tn_matrix){0};
}

static tn_packed_weight *packed_of(const tn_tape *tape, tn_parameter *weight)
{
    return weight->trains || tape->repacks ? NULL : &weight->packed;
}

/* Once training reads a packed copy, the weight's pages need not stay in memory beside it. They
 * come back from the file if anything reads them. */
static void give_up_pages(const tn_tape *tape, const tn_parameter *weight, tn_packed_weight before)
{
    if (!tape->recording || !weight->is_mapped ||
        (weight->packed.forward.cells == before.forward.cells &&
         weight->packed.backward.cells == before.backward.cells))
        return;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < TN_ROW_BLOCKS && weight->value.blocks[i].rows > 0; i++) {
        tn_row_block block = weight->value.blocks[i];
        size_t bytes = tn_dtype_bytes(block.matrix.dtype, block.rows * weight->columns);
        size_t offset = (uintptr_t)block.matrix.data % page;
        madvise((char *)block.matrix.data - offset, offset + bytes, MADV_DONTNEED); /* a hint */
    }
}

/* The address of a column in the first row of a tensor's data or gradient. */
static void *at_column(void *base, const tn_tensor *tensor, size_t column)
{
    return base ? (char *)base + column * tn_dtype_size(tensor->dtype) : NULL;
}

static tn_node *append_layer(tn_tape *tape, tn_tensor *x, tn_layer layer)
{
    tn_node *node = tn_tape_append(tape);
    node->inputs[0] = x;
    node->parameters[0] = layer.weight;
    node->parameters[1] = layer.bias;
    return node;
}

/* A layer's second input, if it has one, was added to its output. */
static void pass_to_residual(tn_tape *tape, tn_node *node)
{
    if (node->inputs[1] && node->inputs[1]->wants_gradient)
        tn_pass_on_gradient(tape, &node->output, node->inputs[1]);
}

static void embed_backward(tn_tape *tape, tn_node *node)
{
    tn_embedding_gradients gradients = {
        .y = node->output.gradient,
        .token_order = node->batch->on_device.token_order,
        .position_order = node->batch->on_device.position_order,
        .token_table = tn_parameter_gradient(node->parameters[0]),
        .position_table = tn_parameter_gradient(node->parameters[1]),
    };
    TN_TAPE_CALL(tape, embedding_backward, &node->args.embedding, &gradients);
}

tn_tensor *tn_embed(tn_tape *tape, const tn_batch *batch, tn_parameter *tokens,
                    tn_parameter *positions, float scale, tn_dropout dropout)
{
    tn_node *node = tn_tape_append(tape);
    node->batch = batch;
    node->parameters[0] = tokens;
    node->parameters[1] = positions;
    node->args.embedding = (tn_embedding_args){
        .y = allocate_output(tape, node, batch->rows, tokens->columns),
        .tokens = batch->on_device.tokens,
        .positions = batch->on_device.positions,
        .token_table = matrix_of(tokens),
        .position_table = matrix_of(positions),
        .scale = scale,
        .dropout = dropout,
        .rows = batch->rows,
        .width = tokens->columns,
        .vocabulary = tokens->rows,
        .context = positions ? positions->rows : batch->max_keys,
    };
    set_backward(tape, node, embed_backward);
    TN_TAPE_CALL(tape, embedding, &node->args.embedding);
    return &node->output;
}

static void add_embedding_backward(tn_tape *tape, tn_node *node)
{
    const tn_embedding_args *args = &node->args.added_embedding.args;
    tn_tensor *x = node->inputs[0];
    tn_embedding_gradients gradients = {
        .y = at_column(x->gradient, x, x->columns - args->width),
        .token_order = node->args.added_embedding.order,
        .token_table = tn_parameter_gradient(node->parameters[0]),
    };
    TN_TAPE_CALL(tape, embedding_backward, args, &gradients);
}

/* x's gradient is the sum's, so backward has only the table's to find. */
static void add_embedding(tn_tape *tape, tn_tensor *x, tn_parameter *table, const int32_t *ids,
                          const int32_t *order)
{
    tn_node *node = append_layer(tape, x, (tn_layer){table});
    node->args.added_embedding.order = order;
    node->args.added_embedding.args = (tn_embedding_args){
        .y = at_column(x->data, x, x->columns - table->columns),
        .tokens = ids,
        .token_table = matrix_of(table),
        .scale = 1,
        .rows = x->rows,
        .width = table->columns,
        .vocabulary = table->rows,
        .stride = x->columns,
    };
    if (tape->recording && table->trains) {
        node->backward = add_embedding_backward;
        x->wants_gradient = true;
    }
    TN_TAPE_CALL(tape, embedding, &node->args.added_embedding.args);
}

void tn_add_token_embedding(tn_tape *tape, tn_tensor *x, const tn_batch *batch, tn_parameter *table)
{
    add_embedding(tape, x, table, batch->on_device.tokens, batch->on_device.token_order);
}

void tn_add_ngram_embeddings(tn_tape *tape, tn_tensor *x, const tn_batch *batch,
                             tn_parameter *table)
{
    for (size_t i = 0; i < tn_ngrams_per_token(batch->ngrams); i++)
        add_embedding(tape, x, table, batch->on_device.ngrams[i], batch->on_device.ngram_orders[i]);
}

/* With no backward left between a norm and its input, it is the last to add to that gradient.
 * On a GPU it then sums the columns for the input's bias, which saves a pass and two launches. */
static tn_gradient take_over_bias(const tn_tape *tape, const tn_node *norm)
{
    tn_tensor *x = norm->inputs[0];
    const tn_node *next = norm->previous;
    while (next && !next->backward)
        next = next->previous;
    if (tape->device->is_host || !next || x != &next->output)
        return (tn_gradient){0};
    return tn_parameter_gradient(TN_TAKE(x->bias));
}

static void norm_backward(tn_tape *tape, tn_node *node)
{
    node->args.norm.x = tn_tensor_data(tape, node->inputs[0]);
    tn_norm_gradients gradients = {
        .y = node->output.gradient,
        .x = gradient_if_wanted(tape, node->inputs[0]),
        .weight = tn_parameter_gradient(node->parameters[0]),
        .bias = tn_parameter_gradient(node->parameters[1]),
        .x_bias = take_over_bias(tape, node),
    };
    TN_TAPE_CALL(tape, norm_backward, &node->args.norm, &gradients);
    pass_to_residual(tape, node);
}

static void recompute_norm(tn_tape *tape, tn_node *node)
{
    tn_norm_args args = node->args.norm;
    args.y = node->output.data;
    args.x = tn_tensor_data(tape, node->inputs[0]);
    args.statistics = NULL;
    TN_TAPE_CALL(tape, norm, &args);
}

tn_tensor *tn_norm(tn_tape *tape, tn_tensor *x, tn_layer layer, tn_norm_options options,
                   tn_tensor *residual)
{
    tn_node *node = append_layer(tape, x, layer);
    node->inputs[1] = residual;
    tn_norm_args *args = &node->args.norm;
    *args = (tn_norm_args){
        .x = x->data,
        .weight = matrix_of(layer.weight).data,
        .bias = matrix_of(layer.bias).data,
        .kind = options.kind,
        .epsilon = options.epsilon,
        .weight_offset = options.weight_offset,
        .rows = x->rows,
        .width = x->columns,
    };
    args->y = allocate_output(tape, node, args->rows, args->width);
    set_backward(tape, node, norm_backward);
    node->recompute = residual ? NULL : recompute_norm;
    args->statistics = allocate_saved(tape, node, 2, TN_F32);
    TN_TAPE_CALL(tape, norm, args);
    if (residual)
        TN_TAPE_CALL(tape, add, args->y, residual->data, args->rows * args->width);
    return &node->output;
}

/* Copies the columns from `first` on, between two matrices of a tensor's shape. */
static void copy_last_columns(tn_tape *tape, const tn_tensor *shape, size_t first, void *to,
                              void *from)
{
    tn_copy_rows_args args = {
        .to = at_column(to, shape, first),
        .from = at_column(from, shape, first),
        .rows = shape->rows,
        .width = shape->columns - first,
        .to_stride = shape->columns,
        .from_stride = shape->columns,
    };
    TN_TAPE_CALL(tape, copy_rows, &args);
}

static void qk_norm_backward(tn_tape *tape, tn_node *node)
{
    tn_tensor *qkv = node->inputs[0];
    void *dx = gradient_if_wanted(tape, qkv).data;
    size_t column = 0;
    for (size_t i = 0; i < TN_COUNT(node->args.qk_norm); i++) {
        tn_norm_args *args = &node->args.qk_norm[i];
        args->x = at_column(tn_tensor_data(tape, qkv), qkv, column);
        tn_norm_gradients gradients = {
            .y = at_column(node->output.gradient, qkv, column),
            .x = {at_column(dx, qkv, column)},
            .weight = tn_parameter_gradient(node->parameters[i]),
        };
        TN_TAPE_CALL(tape, norm_backward, args, &gradients);
        column += args->heads * args->width;
    }
    if (dx)
        copy_last_columns(tape, qkv, column, dx, node->output.gradient);
}

tn_tensor *tn_qk_norm(tn_tape *tape, tn_tensor *qkv, tn_parameter *query_weight,
                      tn_parameter *key_weight, tn_norm_options options, size_t heads)
{
    tn_node *node = tn_tape_append(tape);
    node->inputs[0] = qkv;
    node->parameters[0] = query_weight;
    node->parameters[1] = key_weight;
    size_t size = query_weight->columns, kv_heads = (qkv->columns / size - heads) / 2;
    void *y = allocate_output(tape, node, qkv->rows, qkv->columns);
    set_backward(tape, node, qk_norm_backward);
    float *statistics = allocate_saved(tape, node, 2 * (heads + kv_heads), TN_F32);
    for (size_t i = 0; i < TN_COUNT(node->args.qk_norm); i++) {
        size_t first_head = i == 0 ? 0 : heads, count = i == 0 ? heads : kv_heads;
        node->args.qk_norm[i] = (tn_norm_args){
            .y = at_column(y, qkv, first_head * size),
            .statistics = statistics ? statistics + 2 * first_head * qkv->rows : NULL,
            .x = at_column(qkv->data, qkv, first_head * size),
            .weight = matrix_of(node->parameters[i]).data,
            .kind = options.kind,
            .epsilon = options.epsilon,
            .weight_offset = options.weight_offset,
            .rows = qkv->rows * count,
            .width = size,
            .heads = count,
            .stride = qkv->columns,
        };
        TN_TAPE_CALL(tape, norm, &node->args.qk_norm[i]);
    }
    copy_last_columns(tape, qkv, (heads + kv_heads) * size, y, qkv->data);
    return &node->output;
}

/* A linear layer's saved tensor holds all of z, if backward needs that, and then LoRA's u. */
static void locate_z_and_u(tn_tape *tape, tn_node *node)
{
    tn_linear_args *args = &node->args.linear;
    void *saved = tn_tensor_data(tape, &node->saved);
    size_t z_columns = node->saved.columns - tn_lora_width(&args->lora);
    args->z = z_columns > 0 ? saved : NULL;
    args->lora.u = at_column(saved, &node->saved, args->rows * z_columns);
}

static void linear_backward(tn_tape *tape, tn_node *node)
{
    bool is_plain = tn_linear_is_plain(&node->args.linear);
    tn_linear_gradients gradients = {
        .y = node->output.gradient,
        .x = gradient_if_wanted(tape, node->inputs[0]),
        .weight = tn_parameter_gradient(node->parameters[0]),
        .bias = tn_parameter_gradient(is_plain ? node->output.bias : node->parameters[1]),
    };
    const tn_lora_pairs *lora = &node->parameters[0]->lora;
    for (size_t i = 0; i < lora->count; i++) {
        gradients.lora_a[i] = tn_parameter_gradient(lora->pairs[i].a);
        gradients.lora_b[i] = tn_parameter_gradient(lora->pairs[i].b);
    }
    locate_z_and_u(tape, node);
    if (leads_to_gradient(node->parameters[0]))
        node->args.linear.x = tn_tensor_data(tape, node->inputs[0]);
    tn_packed_weight before = node->parameters[0]->packed;
    if (tn_linear_wants_any(&gradients))
        TN_TAPE_CALL(tape, linear_backward, &node->args.linear, &gradients);
    give_up_pages(tape, node->parameters[0], before);
    pass_to_residual(tape, node);
}

static void recompute_activation(tn_tape *tape, tn_node *node)
{
    locate_z_and_u(tape, node);
    tn_linear_args args = node->args.linear;
    args.y = node->output.data;
    args.has_z = true;
    TN_TAPE_CALL(tape, linear, &args);
}

static tn_lora_args lora_args(const tn_lora_pairs *lora)
{
    tn_lora_args args = {.count = lora->count, .scale = lora->scale};
    for (size_t i = 0; i < lora->count; i++) {
        const tn_parameter *a = lora->pairs[i].a, *b = lora->pairs[i].b;
        args.rank = a->rows;
        args.pairs[i] =
            (tn_lora_pair){matrix_of(a), matrix_of(b), lora->pairs[i].first_row, b->rows};
    }
    return args;
}

tn_tensor *tn_linear(tn_tape *tape, tn_tensor *x, tn_layer layer, tn_epilogue epilogue)
{
    tn_node *node = append_layer(tape, x, layer);
    node->inputs[1] = epilogue.residual;
    size_t columns = layer.weight->rows;
    tn_linear_args *args = &node->args.linear;
    *args = (tn_linear_args){
        .x = x->data,
        .bias = matrix_of(layer.bias).data,
        .residual = epilogue.residual ? epilogue.residual->data : NULL,
        .packed = packed_of(tape, layer.weight),
        .lora = lora_args(&layer.weight->lora),
        .activation = epilogue.activation,
        .gated = epilogue.gated,
        .dropout = epilogue.dropout,
        .float_output = epilogue.float_output,
        .rows = x->rows,
        .inputs = x->columns,
        .outputs = epilogue.gated ? columns / 2 : columns,
        .y_stride = epilogue.logits_stride,
    };
    memcpy(args->weight, layer.weight->value.blocks, sizeof args->weight);
    args->y = epilogue.logits ? epilogue.logits
                              : tn_tape_allocate(tape, &node->output, args->rows, args->outputs,
                                                 epilogue.float_output ? TN_F32 : x->dtype);
    node->output.bias = tn_linear_is_plain(args) ? layer.bias : NULL;
    set_backward(tape, node, linear_backward);
    size_t saved_columns =
        (node->backward && tn_linear_needs_z(args) ? columns : 0) + tn_lora_width(&args->lora);
    if (saved_columns > 0)
        tn_tape_allocate(tape, &node->saved, args->rows, saved_columns, x->dtype);
    node->saves_activations = true;
    locate_z_and_u(tape, node);
    node->recompute = args->z && !epilogue.residual ? recompute_activation : NULL;
    tn_packed_weight before = layer.weight->packed;
    TN_TAPE_CALL(tape, linear, args);
    give_up_pages(tape, layer.weight, before);
    return &node->output;
}

static void rope_backward(tn_tape *tape, tn_node *node)
{
    tn_rope_args args = node->args.rope;
    args.x = node->inputs[0]->gradient;
    args.inverse = true;
    TN_TAPE_CALL(tape, rope, &args);
}

void tn_rope(tn_tape *tape, tn_tensor *x, const tn_batch *batch, const tn_parameter *table,
             tn_rope_pairing pairing, size_t heads)
{
    tn_node *node = tn_tape_append(tape);
    node->inputs[0] = x;
    node->args.rope = (tn_rope_args){
        .x = x->data,
        .positions = batch->on_device.positions,
        .angles = matrix_of(table).data,
        .pairing = pairing,
        .rows = x->rows,
        .stride = x->columns,
        .heads = heads,
        .head_size = table->columns,
    };
    set_backward(tape, node, rope_backward);
    TN_TAPE_CALL(tape, rope, &node->args.rope);
}

static void locate_attention(tn_tape *tape, tn_node *node)
{
    tn_attention_args *args = &node->args.attention;
    tn_tensor *keys_values = node->inputs[1];
    void *data = tn_tensor_data(tape, keys_values);
    size_t kv_width = args->kv_heads * args->head_size;
    args->y = tn_tensor_data(tape, &node->output);
    args->q = tn_tensor_data(tape, node->inputs[0]);
    args->k = at_column(data, keys_values, keys_values->columns - 2 * kv_width);
    args->v = at_column(data, keys_values, keys_values->columns - kv_width);
}

/* The backend finds the three gradients together, even where one of them is not wanted. */
static void attention_backward(tn_tape *tape, tn_node *node)
{
    const tn_attention_args *args = &node->args.attention;
    tn_tensor *keys_values = node->inputs[1];
    size_t kv_width = args->kv_heads * args->head_size;
    void *kv_gradient = tn_tensor_gradient(tape, keys_values).data;
    tn_attention_gradients gradients = {
        .y = node->output.gradient,
        .q = tn_tensor_gradient(tape, node->inputs[0]).data,
        .k = at_column(kv_gradient, keys_values, args->key_stride - 2 * kv_width),
        .v = at_column(kv_gradient, keys_values, args->key_stride - kv_width),
    };
    locate_attention(tape, node);
    TN_TAPE_CALL(tape, attention_backward, args, &gradients);
}

tn_tensor *tn_attention(tn_tape *tape, tn_tensor *queries, tn_tensor *keys_values,
                        const tn_batch *batch, tn_attention_options options)
{
    tn_node *node = tn_tape_append(tape);
    node->inputs[0] = queries;
    node->inputs[1] = keys_values;
    tn_attention_args *args = &node->args.attention;
    *args = (tn_attention_args){
        .key_pages = keys_values->pages,
        .key_type = keys_values->dtype,
        .sequences = options.cross ? batch->on_device.cross_sequences : batch->on_device.sequences,
        .scale = options.scale,
        .causal = options.causal,
        .window = options.window,
        .dropout = options.dropout,
        .rows = queries->rows,
        .key_rows = keys_values->rows,
        .query_stride = queries->columns,
        .key_stride = keys_values->columns,
        .heads = options.heads,
        .kv_heads = options.kv_heads,
        .head_size = options.head_size,
        .sequence_count = batch->sequence_count,
        .max_queries = batch->max_queries,
        .max_keys = options.cross ? batch->max_source : batch->max_keys,
    };
    allocate_output(tape, node, args->rows, args->heads * args->head_size);
    locate_attention(tape, node);
    set_backward(tape, node, attention_backward);
    args->log_sums = allocate_saved(tape, node, args->heads, TN_F32);
    TN_TAPE_CALL(tape, attention, args);
    return &node->output;
}

static tn_classifier_args classifier_args(tn_tape *tape, tn_node *node, const tn_tensor *x,
                                          tn_layer layer)
{
    return (tn_classifier_args){
        .losses = tn_tape_allocate(tape, &node->output, x->rows, 1, TN_F32),
        .x = x->data,
        .weight = matrix_of(layer.weight),
        .bias = matrix_of(layer.bias).data,
        .rows = x->rows,
        .width = x->columns,
        .vocabulary = layer.weight->rows,
        .packed = layer.weight->trains ? NULL : &layer.weight->packed,
    };
}

void tn_classify_and_differentiate(tn_tape *tape, tn_tensor *x, tn_layer layer,
                                   const tn_batch *batch, float smoothing, const float *row_weights,
                                   double *total)
{
    tn_classifier_args args = classifier_args(tape, tn_tape_append(tape), x, layer);
    args.total = total;
    args.targets =
        x->rows < batch->rows ? batch->on_device.picked_targets : batch->on_device.targets;
    args.smoothing = smoothing;
    tn_classifier_gradients gradients = {
        .scale = batch->on_device.loss_scale,
        .x = gradient_if_wanted(tape, x).data,
        .weight = tn_parameter_gradient(layer.weight),
        .bias = tn_parameter_gradient(layer.bias),
        .row_weights = row_weights,
    };
    TN_TAPE_CALL(tape, classifier, &args, &gradients);
}

tn_scores tn_classify(tn_tape *tape, const tn_tensor *picked, tn_layer layer, const tn_batch *batch)
{
    tn_node *node = tn_tape_append(tape);
    tn_classifier_args args = classifier_args(tape, node, picked, layer);
    args.best = tn_tape_allocate(tape, &node->saved, args.rows, 1, TN_F32); /* as wide as int32 */
    args.targets = batch->on_device.picked_targets;
    TN_TAPE_CALL(tape, classifier, &args, NULL);
    return (tn_scores){args.losses, args.best};
}

void tn_kv_cache_store(tn_tape *tape, const tn_tensor *cache, const tn_tensor *keys_values,
                       const tn_batch *batch)
{
    tn_copy_rows_args args = {
        .to = cache->data,
        .from = at_column(keys_values->data, keys_values, keys_values->columns - cache->columns),
        .to_rows = batch->on_device.cache_rows,
        .to_pages = cache->pages,
        .to_type = cache->dtype,
        .from_type = keys_values->dtype,
        .rows = keys_values->rows,
        .width = cache->columns,
        .to_stride = cache->columns,
        .from_stride = keys_values->columns,
    };
    TN_TAPE_CALL(tape, copy_rows, &args);
}

static void pick_rows_backward(tn_tape *tape, tn_node *node)
{
    tn_tensor *x = node->inputs[0];
    tn_copy_rows_args args = node->args.copy_rows;
    args.to = tn_tensor_gradient(tape, x).data;
    args.to_rows = TN_TAKE(args.from_rows);
    args.from = node->output.gradient;
    TN_TAPE_CALL(tape, zero, args.to, x->rows * x->columns * tn_dtype_size(x->dtype));
    TN_TAPE_CALL(tape, copy_rows, &args);
}

tn_tensor *tn_pick_rows(tn_tape *tape, tn_tensor *x, const tn_batch *batch)
{
    tn_node *node = tn_tape_append(tape);
    node->inputs[0] = x;
    node->args.copy_rows = (tn_copy_rows_args){
        .to = allocate_output(tape, node, batch->picked_count, x->columns),
        .from = x->data,
        .from_rows = batch->on_device.picked_rows,
        .to_type = x->dtype,
        .from_type = x->dtype,
        .rows = batch->picked_count,
        .width = x->columns,
        .to_stride = x->columns,
        .from_stride = x->columns,
    };
    set_backward(tape, node, pick_rows_backward);
    TN_TAPE_CALL(tape, copy_rows, &node->args.copy_rows);
    return &node->output;
}
