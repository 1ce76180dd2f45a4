// Runs a primitive: binds its memory, and packs its weights.
#include <cstring>
#include <unordered_map>

#include "backends/onednn/padding.hpp"
#include "backends/onednn/primitive.hpp"
#include "runtime/counters.hpp"
#include "runtime/parallel.hpp"
#include "runtime/storage.hpp"

namespace lazuli::onednn {
namespace {

using Description = dnnl::primitive_desc_base;
using Memory = dnnl::memory;

class PrimitiveKernel final : public runtime::Kernel {
 public:
  PrimitiveKernel(Choice choice, int threads)
      : problem_(std::move(choice.problem)), has_bias_(choice.has_bias), threads_(threads) {
    if (choice.plain) plain_.emplace(std::move(*choice.plain));
    if (choice.packed) {
      packed_.emplace(std::move(*choice.packed));
      const runtime::LibraryThreads limit(threads);
      packing_.emplace(dnnl::reorder::primitive_desc(
          engine(), describe(problem_.b, problem_.dtype), engine(),
          packed_->description().weights_desc(), *attributes_for(DType::Float32, {}, {})));
    }
    for (const auto* primitive : {&plain_, &packed_, &packing_}) {
      if (*primitive)
        pad_bytes_ = std::max(
            pad_bytes_,
            ir::round_up((*primitive)->description().scratchpad_desc().get_size(), ir::kLineBytes));
    }
    if (!packed_) return;
    const Memory::desc blocked = packed_->description().weights_desc();
    pack_bytes_ = blocked.get_size() + 1;
    // Other plans share the copy if they read the same window in the same blocks.
    const ir::Dims window =
        ir::joined({{problem_.b.offset, static_cast<std::int64_t>(problem_.dtype)},
                    problem_.b.shape,
                    problem_.b.strides,
                    blocked.get_strides(),
                    blocked.get_inner_blks(),
                    blocked.get_inner_idxs()});
    pack_key_.assign(window.begin(), window.end());
  }

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    const runtime::LibraryThreads threads(threads_);
    calling_onednn([&] { execute(buffers, scratch.data()); });
  }

  // Weights that must be packed, and have no place to keep that copy, are packed on each call.
  [[nodiscard]] std::size_t scratch_bytes() const override {
    return pad_bytes_ + (plain_ ? 0 : pack_bytes_);
  }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override { return buffer == 1; }
  [[nodiscard]] std::string backend() const override { return "onednn"; }
  [[nodiscard]] std::string implementation() const override {
    return (plain_ ? plain_ : packed_)->description().impl_info_str();
  }

 private:
  [[nodiscard]] std::byte* start(const ir::Layout& layout, const runtime::Buffer& buffer) const {
    return buffer.data + layout.offset * itemsize(problem_.dtype);
  }
  [[nodiscard]] Memory wrap(const ir::Layout& layout, const runtime::Buffer& buffer) const {
    return {describe(layout, problem_.dtype), engine(), start(layout, buffer)};
  }

  void launch(const LazyPrimitive& primitive, std::unordered_map<int, Memory> arguments,
              std::byte* scratch) const {
    const dnnl::primitive& ready = primitive.get();
    arguments.emplace(DNNL_ARG_SCRATCHPAD,
                      Memory(primitive.description().scratchpad_desc(), engine(), scratch));
    dnnl::stream stream(engine());
    ready.execute(stream, arguments);
    stream.wait();
  }

  void pack(const runtime::Buffer& weights, std::byte* place, std::byte* scratch) const {
    launch(*packing_,
           {{DNNL_ARG_FROM, wrap(problem_.b, weights)},
            {DNNL_ARG_TO, Memory(packed_->description().weights_desc(), engine(), place)}},
           scratch);
    const std::span elements(place, pack_bytes_ - 1);
    place[elements.size()] =
        std::byte{problem_.convolution && !all_finite(elements, problem_.dtype)};
  }

  [[nodiscard]] std::shared_ptr<const runtime::Storage> kept_pack(const runtime::Buffer& weights,
                                                                  std::byte* scratch) const {
    if (!packed_ || weights.storage == nullptr) return nullptr;
    return weights.storage->packed(pack_key_, /*at_once=*/problem_.convolution.has_value(), [&] {
      auto copy = std::make_shared<runtime::Storage>(pack_bytes_, nullptr, nullptr);
      runtime::counters.launches.add();
      pack(weights, copy->data(), scratch);
      runtime::Storage::Pack made{copy};
      if (ir::byte_count(problem_.b.shape, problem_.dtype) < weights.storage->bytes()) return made;
      made.unpack = [blocked =
                         Memory(packed_->description().weights_desc(), engine(), copy->data()),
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

  void execute(std::span<const runtime::Buffer> buffers, std::byte* scratch) const {
    const std::shared_ptr<const runtime::Storage> kept = kept_pack(buffers[1], scratch);
    const bool reads_plain =
        !kept || (problem_.convolution && kept->data()[pack_bytes_ - 1] != std::byte{0});
    if (reads_plain && buffers[1].storage != nullptr) buffers[1].storage->keep_contents();
    std::byte* weights = kept     ? kept->data()
                         : plain_ ? start(problem_.b, buffers[1])
                                  : scratch + pad_bytes_;
    if (!kept && !plain_) pack(buffers[1], weights, scratch);
    const LazyPrimitive& primitive = plain_ && !kept ? *plain_ : *packed_;
    const Description& description = primitive.description();
    std::byte* result = buffers.back().data;
    std::unordered_map<int, Memory> arguments{
        {DNNL_ARG_SRC, wrap(problem_.a, buffers[0])},
        {DNNL_ARG_WEIGHTS, Memory(description.weights_desc(), engine(), weights)},
        {DNNL_ARG_DST, Memory(description.dst_desc(), engine(), result)}};
    std::size_t next = 0;
    for (int i = 0; i < std::ssize(problem_.post_ops); ++i) {
      if (!problem_.post_ops[i].has_operand()) continue;
      const Memory operand = wrap(problem_.operands[next], buffers[2 + next]);
      ++next;
      if (has_bias_ && i == 0) {
        arguments.emplace(DNNL_ARG_BIAS, operand);
      } else if (!problem_.post_ops[i].accumulates) {
        arguments.emplace(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i - has_bias_) | DNNL_ARG_SRC_1, operand);
      } else if (operand.get_data_handle() != result) {
        std::memcpy(result, operand.get_data_handle(),
                    ir::byte_count(problem_.shape, problem_.dtype));
      }
    }
    launch(primitive, std::move(arguments), scratch);
    if (problem_.convolution && weights[pack_bytes_ - 1] != std::byte{0})
      add_nan_from_padding(problem_, buffers[1].data, result);
  }

  ir::Contraction problem_;
  bool has_bias_;
  int threads_;
  std::optional<LazyPrimitive> plain_;
  std::optional<LazyPrimitive> packed_;
  std::optional<LazyPrimitive> packing_;  // The reorder that `packed_` needs.
  std::size_t pad_bytes_ = 0;
  // The last of them says whether the weights need `add_nan_from_padding`.
  std::size_t pack_bytes_ = 0;
  runtime::Key pack_key_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_kernel(Choice choice, int threads) {
  return std::make_unique<PrimitiveKernel>(std::move(choice), threads);
}

}  // namespace lazuli::onednn
