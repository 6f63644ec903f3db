// Asks llama.cpp what a model would allocate, without allocating it.
#pragma once

#include "common.h"
#include "core/errors.h"
#include "llama-cpp.h"

namespace dlc {

class MemoryProbe {
public:
    struct Need {
        uint64_t weights = 0; // these three are in the host's memory
        uint64_t cache = 0;
        uint64_t scratch = 0;
        int64_t gpu_room = INT64_MAX; // what stays free on the fullest GPU; negative if too little
        uint64_t gpu_overflow = 0;    // what all the GPUs together lack
    };

    // Both throw a Refusal, with llama.cpp's own reason.
    explicit MemoryProbe(common_params & params);
    Need measure(const common_params & params) const;

    ~MemoryProbe();

    const llama_model * model() const { return model_.get(); }

private:
    Refusal failure(const common_params & params) const;

    std::string errors_;
    llama_model_ptr model_;
};

} // namespace dlc
