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
        bool fits_gpus = true;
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
