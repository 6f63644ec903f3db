// This process's processors and memory.
#pragma once

#include "core/container.h"
#include "core/settings.h"

namespace dlc {

// The user's word where there is one, else the least of what the kernel and ECS say.
ContainerLimits find_limits(const Settings & settings);

// Without mapped files.
uint64_t private_memory();

void tune_process();

} // namespace dlc
