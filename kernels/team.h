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
    // What the team takes of the memory that it is given: one line to align it, and one for each member's next task.
    static constexpr size_t own_bytes(int threads) { return (1 + threads) * cache_line; }

    const int member, size;

    Team(int index, int threads, void * memory, void (*barrier)(void * pool), void * pool)
        : member(index), size(threads), barrier_(barrier), pool_(pool),
          memory_(static_cast<std::byte *>(memory) + -reinterpret_cast<uintptr_t>(memory) % cache_line) {}

    std::byte * scratch() const { return memory_ + size * cache_line; }
    Range share_of(int64_t count) const { return part_of(count, member, size); }
    void wait_for_all() const { barrier_(pool_); }

    // Starts once all have arrived. A member runs its own share in order, so that what one task leaves in the cache
    // serves the next. Cores differ in speed, so it then helps with the shares of the others.
    void run_tasks(int64_t count, auto && run) const {
        next_task_of(member).store(share_of(count).begin, std::memory_order_relaxed);
        wait_for_all();
        for (int turn = 0; turn < size; turn++) {
            const int owner = (member + turn) % size;
            const auto next = next_task_of(owner);
            const int64_t end = part_of(count, owner, size).end;
            while (next.load(std::memory_order_relaxed) < end)
                if (const int64_t task = next.fetch_add(1, std::memory_order_relaxed); task < end) run(task);
        }
    }

private:
    std::atomic_ref<int64_t> next_task_of(int owner) const {
        return std::atomic_ref(*reinterpret_cast<int64_t *>(memory_ + owner * cache_line));
    }

    void (*const barrier_)(void * pool);
    void * const pool_;
    std::byte * const memory_;
};

} // namespace dlc
