#include "backends/opencl/tuning.hpp"

#include <algorithm>
#include <cstring>
#include <deque>

#include "backends/opencl/context.hpp"
#include "backends/opencl/kernels.hpp"
#include "lazuli/error.hpp"
#include "runtime/buffers.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/storage.hpp"

namespace lazuli::ocl {
namespace {

using runtime::Buffer;
using runtime::DiskCache;

std::string name_of(const ir::Factor& factor, const ir::Plan& plan, const ir::Step& step,
                    DType dtype) {
  const ir::LoopProgram program = program_of(factor, dtype);
  const ir::Access& largest =
      *std::ranges::max_element(program.accesses, {}, [&](const ir::Access& access) {
        return access.buffer >= 0 ? std::int64_t{program.reach(access)} : 0;
      });
  if (largest.buffer < 0) return "computed";
  return cat(largest.strides.empty() || largest.strides.back() == 1 ? "" : "strided ",
             plan.graph[step.buffers[largest.buffer]].dtype);
}

std::string window_of(const ir::Convolution& geometry, std::int64_t taps) {
  return cat(" with ", taps, taps == 1 ? " tap" : " taps", " at stride ", join(geometry.step, "x"));
}

std::string disk_key(const ir::Plan& plan, const ir::Step& step, const Traits& traits) {
  return cat("tiles\n", traits.description(), '\n', tuning_name(plan, step));
}

// The buffers of a step, outside any run.
class Workbench {
 public:
  Workbench(const ir::Plan& plan, const ir::Step& step, Context& context, std::size_t scratch_bytes)
      : context_(context), scratch_(std::max<std::size_t>(scratch_bytes, 1), &context) {
    for (const ir::ValueId id : step.buffers) {
      const ir::Node& node = plan.graph[id];
      const ir::Bits& one = ones_.emplace_back(ir::encode(1.0, node.dtype));
      const ir::Slot::Kind kind = plan.slots[id].kind;
      if (kind == ir::Slot::Kind::Scalar || kind == ir::Slot::Kind::Constant) {
        buffers_.push_back(runtime::number_buffer(one));
        continue;
      }
      // Whatever the pool has left there might be subnormal, and so slow.
      const runtime::Block& block = storages_.emplace_back(node.bytes(), &context).block();
      block.write(0, node.bytes(), [&](std::span<std::byte> bytes) {
        const std::size_t size = itemsize(node.dtype);
        for (std::size_t at = 0; at < bytes.size(); at += size) std::memcpy(&bytes[at], &one, size);
      });
      buffers_.push_back(runtime::buffer_in(block, 0));
    }
  }

  // By the host's clock, so that the gap between two launches counts.
  [[nodiscard]] double seconds(const runtime::Kernel& kernel, int calls) const {
    context_.finish();
    const runtime::Clock::time_point start = runtime::Clock::now();
    for (int i = 0; i < calls; ++i) kernel.run(buffers_, scratch_.block());
    context_.finish();
    return std::chrono::duration<double>(runtime::Clock::now() - start).count() / calls;
  }

 private:
  Context& context_;
  runtime::Storage scratch_;
  std::deque<ir::Bits> ones_;
  std::deque<runtime::Storage> storages_;
  std::vector<Buffer> buffers_;
};

// The kernels take turns, so that a change of the clock rate favours none. One that is far behind
// drops out. The least time of each counts.
std::vector<double> race(const Workbench& bench, const runtime::Kernels& kernels) {
  constexpr int kRounds = 5;
  constexpr double kTurnSeconds = 0.005, kFarBehind = 2;
  std::vector<double> times;
  for (const runtime::SharedKernel& kernel : kernels) {
    std::ignore = bench.seconds(*kernel, 1);  // A driver may finish compiling only now.
    times.push_back(bench.seconds(*kernel, 1));
  }
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (round > 0 && times[i] > kFarBehind * std::ranges::min(times)) continue;
      const int calls = 1 + static_cast<int>(kTurnSeconds / times[i]);
      times[i] = std::min(times[i], bench.seconds(*kernels[i], calls));
    }
  }
  return times;
}

}  // namespace

std::string tuning_name(const ir::Plan& plan, const ir::Step& step) {
  const std::optional<ir::FusedProduct> product = product_in(step.work);
  if (!product) return "";
  const auto [rows, columns, depth, batch, taps] = extents_of(*product);
  return cat(product->convolution ? "conv " : "matmul ", batch > 1 ? cat(batch, " of ") : "", rows,
             'x', depth, 'x', columns,
             product->convolution ? window_of(*product->convolution, taps) : "", ", ",
             name_of(product->a, plan, step, product->dtype), " by ",
             name_of(product->b[0], plan, step, product->dtype), " in ", product->dtype);
}

std::pair<runtime::Backend::Trial, runtime::Backend::Trial> tune(const ir::Plan& plan,
                                                                 const ir::Step& step, int device) {
  // Less is noise, and is not worth a change in the order of the sums.
  constexpr double kLeastGain = 1.03;
  if (!DiskCache::of_user().is_writable())
    throw Error(
        "tune: the disk cache cannot keep the results; set LAZULI_CACHE_DIR to a private folder "
        "that can be written");
  Context& opened = context(device);
  const ir::FusedProduct product = product_in(step.work).value();
  std::vector<Order> orders;
  for (const Tiles& tiles : tiles_to_try(extents_of(product), product.dtype, opened.traits()))
    orders.push_back({&step, {.tiles = tiles}});
  const runtime::Kernels kernels = compile(plan, orders, device);
  std::size_t scratch_bytes = 0;
  for (const runtime::SharedKernel& kernel : kernels)
    scratch_bytes = std::max(scratch_bytes, kernel->scratch_bytes());
  const std::vector<double> times = race(Workbench(plan, step, opened, scratch_bytes), kernels);
  std::size_t best = std::ranges::min_element(times) - times.begin();
  if (times[best] * kLeastGain > times[0]) best = 0;
  DiskCache::of_user().insert(disk_key(plan, step, opened.traits()),
                              kernels[best]->implementation());
  return {{kernels[0]->implementation(), times[0]}, {kernels[best]->implementation(), times[best]}};
}

// The entry only chooses among the tiles that fit the device.
std::optional<Tiles> tuned_tiles(const ir::Plan& plan, const ir::Step& step, const Traits& traits) {
  const std::optional<ir::FusedProduct> product = product_in(step.work);
  const std::optional<std::string> winner =
      product ? DiskCache::of_user().find(disk_key(plan, step, traits)) : std::nullopt;
  if (!winner) return std::nullopt;
  for (const Tiles& tiles : tiles_to_try(extents_of(*product), product->dtype, traits)) {
    if (tiles.description() == *winner) return tiles;
  }
  return std::nullopt;
}

}  // namespace lazuli::ocl
