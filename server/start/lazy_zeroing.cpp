// llama.cpp zeroes its whole KV cache at the start, which makes all of it resident. Handing the pages back to the
// kernel zeroes them as well, and a slot then costs memory only once it is used. The linker routes the call here
// (--wrap).
#include "ggml-backend.h"

#include <cstdint>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

extern "C" void __real_ggml_backend_buffer_clear(ggml_backend_buffer_t buffer, uint8_t value);

extern "C" void __wrap_ggml_backend_buffer_clear(ggml_backend_buffer_t buffer, uint8_t value) {
    // Only this type is sure to be anonymous memory.
    const bool on_heap = ggml_backend_buffer_get_type(buffer) == ggml_backend_cpu_buffer_type();
    const size_t size = ggml_backend_buffer_get_size(buffer), page = sysconf(_SC_PAGESIZE);
    if (!on_heap || value != 0 || size < 1024 * page) return __real_ggml_backend_buffer_clear(buffer, value);

    char * start = static_cast<char *>(ggml_backend_buffer_get_base(buffer));
    const size_t head = -reinterpret_cast<uintptr_t>(start) % page, tail = (size - head) % page;
    if (madvise(start + head, size - head - tail, MADV_DONTNEED) != 0)
        return __real_ggml_backend_buffer_clear(buffer, value);
    std::memset(start, 0, head);
    std::memset(start + size - tail, 0, tail);
}
