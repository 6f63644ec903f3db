// Divides a product among the threads. panels.cpp does the arithmetic.
#include "matmul.h"

#include "curves.h"
#include "panels.h"

#include <algorithm>
#include <numeric>

namespace dlc {
namespace {

using simd::lanes;

constexpr int64_t job_uses = 264; // bounds the memory for inputs and sums; a multiple of every tile
constexpr int64_t uses_unit = 12; // likewise a multiple
constexpr int64_t fewest_shared_tokens = 3, most_streamed_uses = 24;

// Uses of one expert.
struct Job {
    int64_t expert;
    std::span<const Use> uses;
};

// One thread's view of a pass: as many tokens as give each expert about one job.
class Pass {
public:
    Pass(const Product & whole, int64_t first_token, int threads)
        : product_(from_token(whole, first_token)), routing_(product_.routing), kernel_(kernel_for(whole.type)),
          threads_(threads), row_bytes_(whole.depth / kernel_.block_length * kernel_.block_bytes),
          bands_(divide_up(whole.rows, band_rows)), panels_(divide_up(whole.depth, panel_depth)),
          input_rows_(product_.tokens * routing_.inputs_per_token), use_count_(product_.tokens * routing_.used) {}

    static int64_t most_tokens(const Routing & routing) { return job_uses * divide_up(routing.experts, routing.used); }

    size_t scratch_bytes() const { return Team::own_bytes(threads_) + shared_bytes() + threads_ * member_bytes(); }

    void run(const Team & team) {
        std::byte * own = team.scratch() + shared_bytes() + team.member * member_bytes();
        plan(own + own_input_bytes(), team);
        if (shares_inputs()) {
            arrange_inputs(team.scratch(), team.share_of(input_rows_ * panels_));
            run_tasks(team);
        } else {
            arrange_inputs(own, {0, input_rows_ * panels_});
            run_share(team);
        }
    }

private:
    static Product from_token(Product product, int64_t token) {
        Routing & routing = product.routing;
        product.inputs += token * routing.inputs_per_token * product.depth;
        product.outputs += token * routing.used * product.rows;
        product.tokens = std::min(most_tokens(routing), product.tokens - token);
        if (routing.choices) routing.choices += token * routing.token_stride;
        return product;
    }

    static size_t whole_lines(size_t bytes) { return divide_up(bytes, cache_line) * cache_line; }

    // With very few tokens, every thread arranges all inputs itself, which spares a barrier.
    bool shares_inputs() const { return product_.tokens >= fewest_shared_tokens; }
    size_t part_bytes(int64_t tokens) const {
        return whole_lines(tokens * routing_.inputs_per_token * panels_ * kernel_.part_bytes);
    }
    size_t shared_bytes() const { return part_bytes(product_.tokens); }
    size_t own_input_bytes() const { return part_bytes(fewest_shared_tokens - 1); }
    int64_t most_jobs() const { return routing_.experts + use_count_ / uses_unit; }
    size_t member_bytes() const {
        return own_input_bytes() +
               whole_lines(most_jobs() * sizeof(Job) + use_count_ * sizeof(Use) + routing_.experts * sizeof(int32_t));
    }

    void for_each_choice(auto && visit) const {
        for (int32_t token = 0, output = 0; token < product_.tokens; token++)
            for (int slot = 0; slot < routing_.used; slot++, output++) {
                const int32_t expert = routing_.choices ? routing_.choices[token * routing_.token_stride + slot] : 0;
                visit(expert, Use{routing_.inputs_per_token == 1 ? token : output, output});
            }
    }

    // Sorts the uses by expert, and cuts them into jobs. Every thread makes the same plan, so none waits for it.
    void plan(std::byte * memory, const Team & team) {
        auto * jobs = reinterpret_cast<Job *>(memory);
        auto * uses = reinterpret_cast<Use *>(jobs + most_jobs());
        const std::span places(reinterpret_cast<int32_t *>(uses + use_count_), routing_.experts);
        std::ranges::fill(places, 0);
        for_each_choice([&](int32_t expert, Use use) {
            if (expert >= 0) places[expert]++;
            else if (team.member == 0) std::fill_n(outputs_of(use), product_.rows, 0.0f);
        });

        // Few rows give few tasks, unless the tokens are divided too.
        const int64_t slices = divide_up(4 * threads_, routing_.experts * bands_);
        Job * job = jobs;
        for (int32_t expert = 0, first = 0; expert < routing_.experts; expert++) {
            const int64_t count = std::exchange(places[expert], first);
            const int64_t parts = std::max(slices, divide_up(count, job_uses));
            const int64_t size = divide_up(count, parts * uses_unit) * uses_unit;
            for (int64_t done = 0; done < count; done += size)
                *job++ = {expert, {uses + first + done, size_t(std::min(size, count - done))}};
            first += count;
        }
        jobs_ = {jobs, job};
        for_each_choice([&](int32_t expert, Use use) {
            if (expert >= 0) uses[places[expert]++] = use;
        });
    }

    void arrange_inputs(std::byte * memory, Range parts) {
        inputs_ = {memory, input_rows_, product_.depth};
        for (int64_t part = parts.begin; part < parts.end; part++) {
            const int64_t row = part / panels_, panel = part % panels_, at = panel * panel_depth;
            kernel_.arrange(product_.inputs + row * product_.depth + at,
                            std::min<int64_t>(panel_depth, product_.depth - at),
                            memory + (panel * input_rows_ + row) * kernel_.part_bytes);
        }
    }

    // An equal share of all jobs' bands.
    void run_share(const Team & team) const {
        const auto [begin, end] = team.share_of(jobs_.size() * bands_);
        for (int64_t job = begin / bands_; job * bands_ < end; job++)
            run_bands(jobs_[job], {std::max<int64_t>(begin - job * bands_, 0), std::min(end - job * bands_, bands_)});
    }

    void run_tasks(const Team & team) const {
        // A task's first band has not been prefetched, so tasks are long where memory sets the pace.
        const int64_t count = jobs_.size(), tasks_per_thread = use_count_ > count * most_streamed_uses ? 16 : 3;
        const int64_t parts = std::min(bands_, divide_up(tasks_per_thread * threads_, std::max<int64_t>(count, 1)));
        team.run_tasks(count * parts,
                       [&](int64_t task) { run_bands(jobs_[task / parts], part_of(bands_, task % parts, parts)); });
    }

    void run_bands(const Job & job, Range bands) const {
        int64_t row = bands.begin * band_rows;
        const int64_t end = std::min(bands.end * band_rows, product_.rows);
        if (job.uses.size() <= most_streamed_uses && end - row >= 2 * band_rows) {
            // An odd count, since streams that start whole pages apart would compete for one set of the cache.
            const int64_t count = ((end - row) / band_rows - 1) | 1;
            run_streams(job, row, count);
            row += count * band_rows;
        }
        for (; row < end; row += band_rows) run_adjacent_rows(job, row);
    }

    // With few tokens, memory sets the pace, and a core reads several long streams faster than one. So each lane takes
    // its own run of rows.
    DLC_LOOP void run_streams(const Job & job, int64_t first, int64_t bands) const {
        const int64_t run = bands * tile_vectors;
        Sums sums[most_streamed_uses];
        for (int64_t row = first; row < first + run; row += tile_vectors) {
            const std::byte * weights = row_at(job, row);
            const size_t stride = run * row_bytes_;
            const Band band{.first = weights,
                            .vector_stride = row_bytes_,
                            .lane_stride = stride,
                            .coming = uintptr_t(weights) + tile_vectors * row_bytes_,
                            .coming_stride = stride,
                            .outputs = {product_.outputs + row, product_.rows}};
            const auto row_of = [&](int v, int lane) { return row + lane * run + v; };
            multiply_band(band, job, sums, row_of, [&](const Sums & sum, float * outputs) {
                simd::unroll<lanes, tile_vectors>([&](int lane, int v) { outputs[row_of(v, lane)] = sum[v][lane]; });
            });
        }
    }

    // The last band may be short. It is then read from further up, and stores only the rows that are its own.
    DLC_LOOP void run_adjacent_rows(const Job & job, int64_t row) const {
        const int64_t repeated = std::max<int64_t>(row + band_rows - product_.rows, 0);
        const std::byte * weights = row_at(job, row - repeated);
        Sums sums[job_uses];
        const Band band{.first = weights,
                        .vector_stride = lanes * row_bytes_,
                        .lane_stride = row_bytes_,
                        .coming = uintptr_t(weights) + band_rows * row_bytes_,
                        .coming_stride = tile_vectors * row_bytes_,
                        .outputs = {product_.outputs + row - repeated, product_.rows}};
        const auto row_of = [&](int v, int lane) { return row - repeated + v * lanes + lane; };
        multiply_band(band, job, sums, row_of, [&](const Sums & sum, float * outputs) {
            const auto * from = reinterpret_cast<const float *>(sum);
            if (repeated) std::copy(from + repeated, from + band_rows, outputs + row);
            else std::memcpy(outputs + row, from, sizeof sum);
        });
    }

    void multiply_band(const Band & band, const Job & job, Sums * sums, auto && row_of, auto && store) const {
        std::memset(sums, 0, job.uses.size() * sizeof *sums);
        kernel_.multiply(band, inputs_, job.uses, sums);

        // They are added last, as a separate operation would do it, so that the rounding is the same.
        Sums biases = {};
        if (product_.biases)
            simd::unroll<tile_vectors, lanes>(
                [&](int v, int lane) { biases[v][lane] = product_.biases[row_of(v, lane)]; });
        for (const Use use : job.uses) {
            Sums & sum = *sums++;
            simd::unroll<tile_vectors>([&](int v) { sum[v] += biases[v]; });
            if (product_.applies_gelu) simd::unroll<tile_vectors>([&](int v) { sum[v] = simd::gelu(sum[v]); });
            store(sum, outputs_of(use));
        }
    }

    const std::byte * row_at(const Job & job, int64_t row) const {
        return product_.weights + (job.expert * product_.rows + row) * row_bytes_;
    }
    float * outputs_of(Use use) const { return product_.outputs + use.output * product_.rows; }

    const Product product_;
    const Routing & routing_;
    const Kernel & kernel_;
    const int threads_;
    const size_t row_bytes_;
    const int64_t bands_, panels_, input_rows_, use_count_;
    std::span<const Job> jobs_;
    ArrangedInputs inputs_{};
};

} // namespace

size_t scratch_bytes(const Product & product, int threads) { return Pass(product, 0, threads).scratch_bytes(); }

void multiply(const Product & product, const Team & team) {
    for (int64_t token = 0; token < product.tokens; token += Pass::most_tokens(product.routing)) {
        if (token) team.wait_for_all(); // before the scratch memory is used again
        Pass(product, token, team.size).run(team);
    }
}

} // namespace dlc
