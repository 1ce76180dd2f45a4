// Runs a primitive: binds its memory, and packs its weights.
#include <cstring>
#include <unordered_map>

#include "backends/onednn/padding.hpp"
#include "backends/onednn/primitive.hpp"
#include "runtime/counters.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/parallel.hpp"
#include "runtime/storage.hpp"

namespace lazuli::onednn {
namespace {

using Memory = dnnl::memory;

constexpr std::size_t kWeights = 1;  // Among a step's buffers.
// A matmul can do without a pack, so a larger one must not be memory that the plan needs.
constexpr std::size_t kLargestScratchPack = std::size_t{1} << 20;

class PrimitiveKernel final : public runtime::Kernel {
 public:
  PrimitiveKernel(std::shared_ptr<const Setup> setup, ir::Dims offsets, int threads)
      : setup_(std::move(setup)),
        problem_(setup_->problem),
        offsets_(std::move(offsets)),
        threads_(threads) {
    for (const auto* primitive : {&setup_->plain, &setup_->packed, &setup_->reorder}) {
      if (*primitive) pad_bytes_ = std::max(pad_bytes_, (*primitive)->scratch_bytes);
    }
    if (!setup_->packed) return;
    const Memory::desc& blocked = setup_->packed->weights;
    pack_bytes_ = blocked.get_size() + 1;
    packs_in_scratch_ = setup_->packing == Packing::OnEachCall &&
                        (!setup_->plain || blocked.get_size() <= kLargestScratchPack);
    // Other plans share the copy if they read the same window in the same blocks.
    const ir::Dims window =
        ir::joined<ir::Dims>({{offsets_[kWeights], static_cast<std::int64_t>(problem_.dtype)},
                              problem_.b.shape,
                              problem_.b.strides,
                              blocked.get_strides(),
                              blocked.get_inner_blks(),
                              blocked.get_inner_idxs()});
    pack_key_.assign(window.begin(), window.end());
  }

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    const runtime::LibraryThreads threads(threads_);
    runtime::TeamFloatMode::extend_to(threads_);
    calling_onednn([&] { execute(buffers, scratch.data()); });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return pad_bytes_ + (packs_in_scratch_ ? pack_bytes_ : 0);
  }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return buffer == kWeights;
  }
  [[nodiscard]] std::string implementation() const override {
    return (setup_->packing == Packing::OnEachCall ? setup_->packed : setup_->plain)
        ->implementation;
  }

 private:
  using Buffers = std::span<const runtime::Buffer>;

  [[nodiscard]] std::byte* start(Buffers buffers, std::size_t number) const {
    return buffers[number].data + offsets_[number] * itemsize(problem_.dtype);
  }
  [[nodiscard]] Memory wrap(const ir::Layout& layout, Buffers buffers, std::size_t number) const {
    return {describe(layout, problem_.dtype), engine(), start(buffers, number)};
  }

  // The last byte of a pack says whether the weights need `add_nan_from_padding`.
  [[nodiscard]] bool has_non_finite_weights(const std::byte* pack) const {
    return pack[pack_bytes_ - 1] != std::byte{0};
  }

  void pack(Buffers buffers, std::byte* place, std::byte* scratch) const {
    setup_->reorder->run({{DNNL_ARG_FROM, wrap(problem_.b, buffers, kWeights)},
                          {DNNL_ARG_TO, Memory(setup_->packed->weights, engine(), place)}},
                         scratch);
    const std::span elements(place, pack_bytes_ - 1);
    place[elements.size()] =
        std::byte{problem_.convolution && !all_finite(elements, problem_.dtype)};
  }

  [[nodiscard]] std::shared_ptr<const runtime::Storage> kept_pack(Buffers buffers,
                                                                  std::byte* scratch) const {
    const runtime::Buffer& weights = buffers[kWeights];
    const bool only_constants = setup_->packing == Packing::OnlyConstants;
    if (!setup_->packed || weights.storage == nullptr || (only_constants && !weights.is_constant))
      return nullptr;
    return weights.storage->packed(pack_key_, /*at_once=*/!setup_->plain || only_constants, [&] {
      auto copy = std::make_shared<runtime::Storage>(pack_bytes_, nullptr, nullptr);
      runtime::counters.launches.add();
      pack(buffers, copy->data(), scratch);
      runtime::Storage::Pack made{copy};
      if (ir::byte_count(problem_.b.shape, problem_.dtype) < weights.storage->bytes()) return made;
      made.unpack = [blocked = Memory(setup_->packed->weights, engine(), copy->data()),
                     plain = describe(problem_.b, problem_.dtype),
                     threads = threads_](std::byte* contents) mutable {
        const runtime::LibraryThreads limit(runtime::granted_threads(threads));
        calling_onednn([&] {
          Memory to(plain, engine(), contents);
          dnnl::stream own(engine());
          dnnl::reorder(blocked, to).execute(own, blocked, to);
          own.wait();
        });
      };
      return made;
    });
  }

  // Where to pack the weights for this call alone; null if they are better read as they are.
  std::byte* room_for_pack(Buffers buffers, std::byte* scratch, runtime::Block& own) const {
    if (packs_in_scratch_) return scratch + pad_bytes_;
    const bool is_tile = buffers[kWeights].block == nullptr;
    if (setup_->packing != Packing::OnEachCall || is_tile || !runtime::Storage::may_pack())
      return nullptr;
    try {
      own = runtime::Block(pack_bytes_);
    } catch (const OutOfMemory&) {
      return nullptr;
    }
    return own.data();
  }

  void execute(Buffers buffers, std::byte* scratch) const {
    const std::shared_ptr<const runtime::Storage> kept = kept_pack(buffers, scratch);
    runtime::Storage* source = buffers[kWeights].storage;
    if (source != nullptr && (!kept || has_non_finite_weights(kept->data())))
      source->keep_contents();
    runtime::Block own;
    std::byte* packed = kept ? kept->data() : room_for_pack(buffers, scratch, own);
    if (packed != nullptr && !kept) pack(buffers, packed, scratch);

    const CachedPrimitive& primitive = packed != nullptr ? *setup_->packed : *setup_->plain;
    std::byte* result = buffers.back().data;
    std::unordered_map<int, Memory> arguments{
        {DNNL_ARG_SRC, wrap(problem_.a, buffers, 0)},
        {DNNL_ARG_WEIGHTS, Memory(primitive.weights, engine(),
                                  packed != nullptr ? packed : start(buffers, kWeights))},
        {DNNL_ARG_DST, Memory(primitive.result, engine(), result)}};
    const bool has_bias = setup_->has_bias;
    std::size_t next = 0;
    for (int i = 0; i < std::ssize(problem_.post_ops); ++i) {
      if (!problem_.post_ops[i].has_operand()) continue;
      const Memory operand = wrap(problem_.operands[next], buffers, 2 + next);
      ++next;
      if (has_bias && i == 0) {
        arguments.emplace(DNNL_ARG_BIAS, operand);
      } else if (!problem_.post_ops[i].accumulates) {
        arguments.emplace(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i - has_bias) | DNNL_ARG_SRC_1, operand);
      } else if (operand.get_data_handle() != result) {
        std::memcpy(result, operand.get_data_handle(),
                    ir::byte_count(problem_.shape, problem_.dtype));
      }
    }
    primitive.run(std::move(arguments), scratch);
    if (packed != nullptr && has_non_finite_weights(packed))
      add_nan_from_padding(problem_, start(buffers, kWeights), result);
  }

  std::shared_ptr<const Setup> setup_;
  const ir::Contraction& problem_;
  ir::Dims offsets_;
  int threads_;
  std::size_t pad_bytes_ = 0;
  std::size_t pack_bytes_ = 0;
  bool packs_in_scratch_ = false;
  runtime::Key pack_key_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_kernel(std::shared_ptr<const Setup> setup, ir::Dims offsets,
                                             int threads) {
  return std::make_unique<PrimitiveKernel>(std::move(setup), std::move(offsets), threads);
}

}  // namespace lazuli::onednn
