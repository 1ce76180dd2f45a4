// A whole right factor as strips, made once for all tasks. The storage of the weights keeps the
// copy for later runs, and may give up the original for it.
#pragma once

#include <memory>

#include "backends/cpu/panels.hpp"
#include "runtime/storage.hpp"

namespace lazuli::cpu {

// Whether the view has each of that many elements once.
bool covers(const ir::Layout& view, std::size_t elements);
bool has_one_view(const ir::FusedProduct& step, std::size_t buffer);

class PackedWeights {
 public:
  // The side lies in a buffer. Its strips keep the stored type.
  PackedWeights(const Side& side, std::int64_t width, const CodeGenerator& generator, int threads);

  [[nodiscard]] std::size_t bytes() const { return strips_ * layout_.strip_stride; }
  // The copy that the storage keeps; null if it has none. Without `at_once`, only weights of a
  // model get one in their first run.
  [[nodiscard]] std::shared_ptr<const runtime::Storage> kept(Buffers buffers, bool at_once) const;
  // The same, but failing that it packs them into `room`, for this run alone.
  [[nodiscard]] std::shared_ptr<const std::byte> kept_or_in(std::byte* room, Buffers buffers) const;
  // Whether a step reads this buffer only to pack it, so that its storage may give up the original.
  [[nodiscard]] bool is_only_reader(const ir::FusedProduct& step, std::size_t buffer) const;

  // From the first line of a strip on.
  [[nodiscard]] Strips strips(const std::byte* pack, std::int64_t matrix, std::int64_t line,
                              std::int64_t depth) const {
    return Strips{pack, layout_.strip_stride, layout_.column_stride, layout_.depth_stride}.from(
        matrix * strips_in_matrix_ + line / width_, depth);
  }

 private:
  void pack(Buffers buffers, std::byte* to) const;

  const Side& side_;
  SectionCopier copier_;
  std::int64_t width_;
  int threads_;
  std::int64_t strips_in_matrix_;
  std::int64_t strips_;
  Strips layout_;
  runtime::Key key_;
};

}  // namespace lazuli::cpu
