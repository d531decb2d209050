/* The one table of a model's settings. It gives a checkpoint its keys, and the trainer its block
 * settings, which are `train`'s flags of the same names. So a new setting is one row, at the end.
 *
 *     SHAPE(type, name, member, range or choices)        the trainer chooses it from the data
 *     BLOCK(type, name, help, member, range or choices)  an architecture sets it, or the user does
 *
 * The members are tn_config's, and the types those of base/field.h. */
#ifndef MODEL_CONFIG_TABLE_H
#define MODEL_CONFIG_TABLE_H

#define TN_SKIP_ROW(...)

/* clang-format off */
#define TN_CONFIG_TABLE(SHAPE, BLOCK) \
    SHAPE(CHOICE, "arch", architecture, tn_architecture_names) \
    SHAPE(COUNT, "vocabulary", vocabulary, 1, TN_VOCABULARY_LIMIT) \
    SHAPE(COUNT, "context", context, 1, TN_CONTEXT_LIMIT) \
    SHAPE(COUNT, "layers", layers, 1, TN_LAYER_LIMIT) \
    SHAPE(COUNT, "width", width, 1, TN_WIDTH_LIMIT) \
    SHAPE(COUNT, "ffn", ffn, 1, TN_FFN_LIMIT) \
    SHAPE(COUNT, "heads", heads, 1, TN_WIDTH_LIMIT) \
    SHAPE(COUNT, "kv-heads", kv_heads, 1, TN_WIDTH_LIMIT) \
    BLOCK(COUNT, "head-size", "head dimension (default: width / heads)", \
          head_size, 1, TN_HEAD_SIZE_LIMIT) \
    BLOCK(CHOICE, "norm", "layer (LayerNorm) or rms (RMSNorm)", norm, tn_norm_names) \
    BLOCK(REAL, "norm-epsilon", "added to the variance in each norm", norm_epsilon, 1e-30, 1) \
    BLOCK(CHOICE, "activation", "swiglu, relu, relu2, gelu-tanh, gelu-erf or identity", \
          activation, tn_activation_names) \
    BLOCK(CHOICE, "positions", "rotary (RoPE), learned or sinusoidal", \
          positions, tn_position_names) \
    BLOCK(REAL, "position-base", "RoPE's theta, or the sinusoids' base", position_base, 1, 1e12) \
    BLOCK(FLAG, "norm-bias", "biases in the norms", norm_bias) \
    BLOCK(FLAG, "qkv-bias", "biases in the Q, K and V projections", qkv_bias) \
    BLOCK(FLAG, "linear-bias", "biases in the MLP and attention's output projection", linear_bias) \
    BLOCK(FLAG, "head-bias", "a bias in the LM head", head_bias) \
    SHAPE(FLAG, "tied", tied) \
    BLOCK(FLAG, "embedding-dropout", "apply dropout to the embeddings", embedding_dropout) \
    BLOCK(FLAG, "attention-dropout", "apply dropout to attention's probabilities", \
          attention_dropout) \
    BLOCK(FLAG, "scaled-embeddings", "multiply the embeddings by sqrt(width)", scaled_embeddings) \
    BLOCK(FLAG, "post-norm", "normalize after each residual sum (Post-LN)", post_norm) \
    BLOCK(FLAG, "encoder", "an encoder and cross-attention, for pairs", has_encoder) \
    BLOCK(FLAG, "gated", "make the MLP a GLU, such as GeGLU", gated) \
    BLOCK(CHOICE, "rope-pairing", "halves (GPT-NeoX) or interleaved (GPT-J)", \
          rope_pairing, tn_pairing_names) \
    BLOCK(FLAG, "attention-out-bias", "a bias in attention's output projection", \
          attention_out_bias) \
    BLOCK(FLAG, "qk-norm", "normalize each head's queries and keys", qk_norm) \
    BLOCK(FLAG, "sandwich-norm", "normalize each sublayer's output too", sandwich_norm) \
    BLOCK(FLAG, "norm-plus-one", "norms scale by 1 + weight, as in Gemma", norm_plus_one) \
    BLOCK(COUNT, "attention-scalar", "divide scores by sqrt(N) (0: the head size)", \
          attention_scalar, 0, TN_WIDTH_LIMIT) \
    BLOCK(REAL, "rope-linear-factor", "linear RoPE scaling (position interpolation)", \
          rope_scaling.linear_factor, 0, 1e6) \
    BLOCK(COUNT, "rope-llama3-context", "Llama 3's RoPE scaling: the original context", \
          rope_scaling.llama3.context, 0, INT32_MAX) \
    BLOCK(REAL, "rope-llama3-low", "its low frequency factor", rope_scaling.llama3.low, 0, 1e6) \
    BLOCK(REAL, "rope-llama3-high", "its high frequency factor", rope_scaling.llama3.high, 0, 1e6) \
    BLOCK(REAL, "rope-llama3-factor", "its scaling factor", rope_scaling.llama3.factor, 0, 1e6) \
    BLOCK(COUNT, "nope-every", "every Nth layer has no RoPE (NoPE)", nope_every, 0, INT32_MAX) \
    BLOCK(REAL, "window-position-base", "RoPE's theta in sliding-window layers", \
          window_position_base, 0, 1e12) \
    BLOCK(COUNT, "window-from", "the first N layers have full attention", \
          window_from, 0, INT32_MAX) \
    BLOCK(COUNT, "global-every", "every Nth layer has full attention", global_every, 0, INT32_MAX) \
    BLOCK(COUNT, "window", "sliding-window attention over N tokens (0: none)", \
          window, 0, INT32_MAX) \
    BLOCK(COUNT, "ngram-rows", "rows in the table of n-grams (default: from the data)", \
          ngrams.rows, 0, TN_VOCABULARY_LIMIT) \
    BLOCK(COUNT, "ngrams", "hashed n-gram embeddings, from bigrams up to N (0: none)", \
          ngrams.longest, 0, TN_NGRAM_LIMIT) \
    BLOCK(FLAG, "value-embeddings", "add a token embedding to each layer's values", \
          value_embeddings)
/* clang-format on */

#endif
