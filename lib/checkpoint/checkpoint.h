/* Checkpoints: safetensors files that hold a configuration, a tokenizer and weights.
 * lmpipe-checkpoint(5) has the layout. */
#ifndef CHECKPOINT_CHECKPOINT_H
#define CHECKPOINT_CHECKPOINT_H

#include "checkpoint/lora.h"
#include "model/weights.h"
#include "tokenizer/vocab.h"

/* A text that a checkpoint keeps for its writer, such as the step that a run had reached. */
typedef struct tn_note {
    const char *key, *value;
} tn_note;

/* A buffer on the device in the model's flat layout, such as an optimizer's moments. Frozen
 * parameters have no place in it. */
typedef struct tn_state {
    const char *name;
    float *values;
    tn_range gap;      /* whole parameters that have no such state */
    bool is_closed_up; /* the buffer has no room for the gap */
} tn_state;

static inline bool tn_state_holds(const tn_state *state, const tn_parameter *parameter)
{
    return parameter->trains && (parameter->offset < state->gap.start ||
                                 parameter->offset >= state->gap.start + state->gap.count);
}

/* Where an element of the flat layout, outside the gap, lies in the buffer. */
static inline float *tn_state_at(const tn_state *state, size_t offset)
{
    bool is_moved = state->is_closed_up && offset > state->gap.start;
    return state->values + (is_moved ? offset - state->gap.count : offset);
}

/* Numbers on the host that a checkpoint keeps for its writer, too many for a note. */
typedef struct tn_array {
    const char *name; /* NULL for none */
    const float *values;
    size_t count;
} tn_array;

/* Weights that come from somewhere other than a device. */
typedef struct tn_weight_writer {
    tn_dtype dtype; /* for the matrices */
    /* Writes one parameter in the type given, and adds its bytes to *crc. */
    tn_status (*write)(const void *state, const tn_parameter *parameter, tn_dtype dtype,
                       tn_output *output, uint32_t *crc);
    const void *state;
} tn_weight_writer;

typedef struct tn_checkpoint_contents {
    const tn_model *model; /* placed on a device, unless there is a writer */
    const tn_vocab *vocab;
    const tn_note *notes;
    size_t note_count;
    const tn_state *states;
    size_t state_count;
    tn_weight_writer writer; /* may be left 0 */
    /* Unless NULL, is called before each state is written, to fill its buffer. */
    tn_status (*fetch_state)(void *context, size_t index);
    void *context;
    tn_base_reference base; /* if the model has an adapter; then only that is saved */
    tn_array array;
} tn_checkpoint_contents;

/* Replaces the file only once the new one is whole and synced. */
tn_status tn_checkpoint_save(const char *path, const tn_checkpoint_contents *contents) TN_CHECKED;

/* Reads all of the contents, and leaves the output for the caller to commit and free. */
tn_status tn_checkpoint_write(tn_location file, const tn_checkpoint_contents *contents,
                              tn_output **output) TN_CHECKED;

typedef struct tn_checkpoint tn_checkpoint;

/* Maps the file, and checks its header, its size and its tokenizer, but not its weights. */
tn_status tn_checkpoint_open(const char *path, tn_checkpoint **checkpoint) TN_CHECKED;
void tn_checkpoint_free(tn_checkpoint *checkpoint);
TN_OWNABLE(tn_checkpoint);

/* Checks every tensor against its checksum, which reads the whole file. */
tn_status tn_checkpoint_verify(const tn_checkpoint *checkpoint) TN_CHECKED;

const tn_safetensors *tn_checkpoint_file(const tn_checkpoint *checkpoint);
const tn_config *tn_checkpoint_config(const tn_checkpoint *checkpoint);
/* A rank of 0 means that it holds a whole model, and has no base. */
const tn_lora_config *tn_checkpoint_lora(const tn_checkpoint *checkpoint);
const tn_base_reference *tn_checkpoint_base(const tn_checkpoint *checkpoint);
/* It may have fewer tokens than the model has rows for, but never more. */
const tn_vocab *tn_checkpoint_vocab(const tn_checkpoint *checkpoint);
/* NULL if there is no such note. */
const char *tn_checkpoint_note(const tn_checkpoint *checkpoint, const char *key);

/* Sets the parameters that it holds, in a placed model of its configuration and adapter. Its frozen
 * parameters may go on reading the file, so the checkpoint must outlive it. */
tn_status tn_checkpoint_load_weights(const tn_checkpoint *checkpoint, tn_model *model) TN_CHECKED;
tn_status tn_checkpoint_load_state(const tn_checkpoint *checkpoint, const tn_model *model,
                                   tn_state state) TN_CHECKED;
tn_status tn_checkpoint_load_array(const tn_checkpoint *checkpoint, const char *name, float *values,
                                   size_t count) TN_CHECKED;

#endif
