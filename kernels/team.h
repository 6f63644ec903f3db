// The threads that share one operation, as one of them sees it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace dlc {

constexpr size_t cache_line = 64;

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

struct Range {
    int64_t begin, end;
};

constexpr Range part_of(int64_t count, int64_t part, int64_t parts) {
    return {count * part / parts, count * (part + 1) / parts};
}

class Team {
public:
    // What the team takes of the memory that it is given: one line to align it, and one for its count of tasks.
    static constexpr size_t own_bytes = 2 * cache_line;

    const int member, size;

    Team(int index, int threads, void * memory, void (*barrier)(void * pool), void * pool)
        : member(index), size(threads), barrier_(barrier), pool_(pool),
          memory_(static_cast<std::byte *>(memory) + -reinterpret_cast<uintptr_t>(memory) % cache_line) {}

    std::byte * scratch() const { return memory_ + cache_line; }
    Range share_of(int64_t count) const { return part_of(count, member, size); }
    void wait_for_all() const { barrier_(pool_); }

    // Cores differ in speed, so a member takes a task whenever it is ready. Returns its first, once all have arrived.
    int64_t start_tasks() const {
        if (member == 0) taken() = size;
        wait_for_all();
        return member;
    }

    int64_t take_task() const { return std::atomic_ref(taken()).fetch_add(1, std::memory_order_relaxed); }

private:
    int64_t & taken() const { return *reinterpret_cast<int64_t *>(memory_); }

    void (*const barrier_)(void * pool);
    void * const pool_;
    std::byte * const memory_;
};

} // namespace dlc
