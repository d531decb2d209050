/* The CPU backend. */
#ifndef CPU_CPU_H
#define CPU_CPU_H

#include "backend/backend.h"

/* Opens with the best instruction set that the processor has, or the one that the environment
 * variable LMPIPE_ISA names. */
extern const tn_backend tn_cpu_backend;

/* The name of the index'th instruction set that this processor can run, best first; then NULL. */
const char *tn_cpu_instruction_set(size_t index);

#endif
