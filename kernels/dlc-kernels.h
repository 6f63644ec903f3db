// What ggml's CPU back end calls. A variant without DLC_KERNELS keeps ggml's own code for everything.
#pragma once

#include "ggml-cpu-impl.h"

#ifdef DLC_KERNELS
#ifdef __cplusplus
extern "C" {
#endif

// How many nodes it has computed from `first` on, which may be none. All threads get the same answer.
int dlc_compute(const struct ggml_compute_params * params, const struct ggml_cgraph * graph, int first);

size_t dlc_scratch_bytes(const struct ggml_tensor * node, int threads);

// Whether the kernels can read these weights in place. ggml then leaves them as they are, for its own code too.
bool dlc_reads_in_place(const struct ggml_tensor * weights);

#ifdef __cplusplus
}
#endif
#else
#define dlc_compute(params, graph, first) 0
#define dlc_scratch_bytes(node, threads) 0
#define dlc_reads_in_place(weights) false
#endif
