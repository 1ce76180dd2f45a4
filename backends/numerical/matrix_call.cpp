// Shares a batch of matrices among the threads, or the threads among the work on a large one.
#include <dlfcn.h>

#include <climits>

#include "backends/lapack/job.hpp"
#include "backends/numerical/call.hpp"
#include "runtime/parallel.hpp"
#include "runtime/team.hpp"

namespace lazuli::numerical {
namespace {

using lapack::MatrixJob;

using ir::Op;

// Of one matrix, in multiply-adds.
constexpr double kLeastShared = 4e6;
// What a call costs besides those, and how many of them a cycle does on a small matrix.
constexpr double kCallCycles = 1000, kPerCycle = 2;

auto* entry(const Site& site) {
  static const auto loaded = [&] {
    void* module = dlopen(LAZULI_LAPACK_MODULE, RTLD_NOW | RTLD_LOCAL);
    void* found = module != nullptr ? dlsym(module, "lazuli_run_matrix_job") : nullptr;
    if (found == nullptr) site.fail("LAPACK must lie beside lazuli's library: ", dlerror());
    return reinterpret_cast<decltype(&lazuli_run_matrix_job)>(found);
  }();
  return loaded;
}

class MatrixCall final : public Call {
 public:
  MatrixCall(const ir::LibraryCall& call, int threads)
      : site_{info(call.op).name, call.where}, count_(call.outer), sizes_(ir::bytes_of_one(call)) {
    // LAPACK counts in 32 bits, and its largest workspace is about five matrices.
    const std::size_t room = (call.op >= Op::Eigh ? INT_MAX / 8 : INT_MAX) * itemsize(call.dtype);
    if (std::ranges::max(sizes_) > room)
      site_.fail("a matrix may have at most ", room / itemsize(call.dtype), " elements");
    job_ = {call.op, call.dtype, static_cast<int>(call.rows), static_cast<int>(call.columns),
            static_cast<int>(call.right_sides)};
    if (call.op == Op::SolveTriangular) {
      job_.is_upper = call.attributes.is_upper();
      job_.is_unit = call.attributes.is_unit();
    } else if (info(call.op).attributes == ir::AttributeKind::Factors) {
      job_.has_vectors = call.attributes.has_vectors();
      job_.is_complete = call.attributes.is_complete();
    }
    entry(site_)(job_);
    job_.scratch_bytes = ir::round_up(job_.scratch_bytes + 1, ir::kCacheLineBytes);
    if (shares_one_matrix(call, threads)) {
      job_.threads = threads;
    } else {
      const double cycles =
          ir::multiply_adds(call) / kPerCycle + kCallCycles * static_cast<double>(count_);
      workers_ =
          static_cast<int>(std::min<std::int64_t>(runtime::threads_for(cycles, threads), count_));
    }
  }

  void run(std::span<std::byte* const> buffers, std::byte* scratch) const override {
    const auto run_matrices = [&](std::int64_t first, std::int64_t last, int worker, int threads) {
      MatrixJob job = job_;
      job.threads = threads;
      job.scratch = scratch + worker * job.scratch_bytes;
      for (std::int64_t number = first; number < last; ++number) {
        for (std::size_t i = 0; i < sizes_.size(); ++i)
          job.buffers[i] = buffers[i] + number * sizes_[i];
        if (!entry(site_)(job)) runtime::throw_refusal(job.op, site_.where);
      }
    };
    if (job_.threads == 1)
      return runtime::parallel_for(count_, workers_,
                                   [&](auto... range) { run_matrices(range..., 1); });
    const runtime::Team team(runtime::granted_threads(job_.threads));
    const runtime::LibraryThreads library(team.size());
    run_matrices(0, count_, 0, team.size());
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return workers_ * job_.scratch_bytes; }

  [[nodiscard]] std::string implementation() const override {
    const int threads = workers_ * job_.threads;
    return cat(count_, count_ == 1 ? " matrix" : " matrices", " of ", job_.rows, " by ",
               job_.columns, ", ", threads,
               threads == 1       ? " thread"
               : job_.threads > 1 ? " threads on each"
                                  : " threads");
  }

 private:
  Site site_;
  std::int64_t count_;
  std::vector<std::size_t> sizes_;
  MatrixJob job_;
  int workers_ = 1;
};

}  // namespace

bool shares_one_matrix(const ir::LibraryCall& call, int threads) {
  return !is_fourier(call.op) && threads > 1 && call.outer < threads &&
         ir::multiply_adds(call) >= kLeastShared * static_cast<double>(call.outer);
}

std::unique_ptr<Call> make_matrix_call(const ir::LibraryCall& call, int threads) {
  return std::make_unique<MatrixCall>(call, threads);
}

}  // namespace lazuli::numerical
