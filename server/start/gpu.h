// Makes sure that a CUDA image runs on a GPU, or says why not.
#pragma once

#include "launch.h"

namespace dlc {

// Must come before ggml loads its back ends.
void load_compatibility_driver(const Settings & settings);

// Throws a Refusal unless a CUDA image has a GPU or leave to use the CPU.
void require_gpu(const Launch & launch);

bool has_gpu();

} // namespace dlc
