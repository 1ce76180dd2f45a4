// oneDNN only vouches for a primitive on as many threads as it was made for. So while some threads
// are left out of the team, a step runs as other primitives, made for the rest.
#include <map>
#include <mutex>

#include "backends/onednn/primitive.hpp"
#include "runtime/team.hpp"

namespace lazuli::onednn {
namespace {

class AnyTeamKernel final : public runtime::Kernel {
 public:
  AnyTeamKernel(KernelForThreads make, int threads)
      : make_(std::move(make)), threads_(threads), whole_(make_(threads)) {}

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    const runtime::Team team(threads_);
    (team.size() == threads_ ? *whole_ : for_fewer(team.size())).run(buffers, scratch);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return whole_->scratch_bytes(); }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return whole_->asks_storage_for(buffer);
  }
  [[nodiscard]] std::string implementation() const override { return whole_->implementation(); }

 private:
  const Kernel& for_fewer(int threads) const {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<Kernel>& kernel = fewer_[threads];
    if (!kernel) kernel = make_(threads);
    return kernel && kernel->scratch_bytes() <= scratch_bytes() ? *kernel : *whole_;
  }

  KernelForThreads make_;
  int threads_;
  std::unique_ptr<Kernel> whole_;
  mutable std::mutex mutex_;
  mutable std::map<int, std::unique_ptr<Kernel>> fewer_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> for_any_team(KernelForThreads make, int threads) {
  return std::make_unique<AnyTeamKernel>(std::move(make), threads);
}

}  // namespace lazuli::onednn
