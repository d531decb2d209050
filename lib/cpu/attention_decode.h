/* Decode attention: for the sequences that have one query. */
#ifndef CPU_ATTENTION_DECODE_H
#define CPU_ATTENTION_DECODE_H

#include "cpu/device.h"

/* Whether a sequence is left to cpu_attention_decode. That does not depend on the other
 * sequences, so neither does its result. */
bool cpu_is_decoding(const tn_attention_args *args, tn_sequence sequence);
bool cpu_is_all_decoding(const tn_attention_args *args);

tn_status cpu_attention_decode(cpu_device *device, const tn_attention_args *args) TN_CHECKED;

#endif
