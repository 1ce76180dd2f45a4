// Gives the blocks a part of a factor: where it lies if they can read it there, and otherwise as a
// copy in a worker's scratch. A factor that has a program is computed straight into that copy.
#pragma once

#include <optional>

#include "backends/cpu/product_form.hpp"

namespace lazuli::cpu {

// A part of one matrix of a factor.
struct Section {
  std::int64_t matrix = 0;
  Range lines;
  Range depth;
};

// Copies sections to rows that run along the depth, or along the lines.
class SectionCopier {
 public:
  // If `keeps_narrow`, a factor that is merely widened is copied in its stored type.
  SectionCopier(const Side& side, DType dtype, bool along_depth, bool keeps_narrow,
                const CodeGenerator& generator);

  void copy(Buffers buffers, const Section& section, Sums to, std::byte* scratch) const;
  // Into strips of `width` lines each, which run along the lines.
  void copy_strips(Buffers buffers, const Section& section, std::byte* to, const Strips& layout,
                   std::int64_t width, std::byte* scratch) const;
  // The reverse of `copy`, for a factor without a program.
  static void copy_back(const Side& side, const Section& section, Sums from, std::byte* buffer);

  [[nodiscard]] std::size_t scratch_bytes() const {
    return program_ ? program_->scratch_bytes() : 0;
  }
  [[nodiscard]] std::string code(runtime::CodeForm form) const {
    return program_ ? program_->code(form) : "";
  }

 private:
  const Side& side_;
  DType dtype_;
  bool along_depth_;
  std::optional<TileProgram> program_;
};

// What the two kinds of panel share: a copy that is made again only when another section is wanted.
class Panel {
 public:
  // Each run must call this first, since the scratch then holds anything.
  void forget(std::byte* scratch) const;
  [[nodiscard]] bool copies() const { return copier_.has_value(); }
  [[nodiscard]] std::string code(runtime::CodeForm form) const {
    return copier_ ? copier_->code(form) : "";
  }

 protected:
  explicit Panel(const Side& side) : side_(side) {}

  void reserve(ScratchLayout& scratch, std::size_t copy_bytes);
  // Whether the copy is of another section, as it will not be from now on.
  bool must_copy(const Section& section, std::byte* scratch) const;
  [[nodiscard]] const std::byte* in_place(Buffers buffers, const Section& section) const;

  const Side& side_;
  std::optional<SectionCopier> copier_;
  std::size_t held_ = 0;  // These three are offsets into the scratch.
  std::size_t copy_ = 0;
  std::size_t copier_scratch_ = 0;
};

// The most lines and depth that a panel is asked for.
struct PanelSize {
  std::int64_t lines = 0;
  std::int64_t depth = 0;
};

class LeftPanel : public Panel {
 public:
  LeftPanel(const Side& side, DType dtype, BlockKind kind, bool copies, PanelSize size,
            const CodeGenerator& generator, ScratchLayout& scratch);
  // Whether blocks of this kind could read it where it lies.
  static bool is_readable(const Side& side, DType dtype, BlockKind kind);
  static bool copies_along_depth(const Side& side, DType dtype, BlockKind kind);

  [[nodiscard]] LeftRows get(Buffers buffers, const Section& section, std::byte* scratch) const;

 private:
  std::int64_t element_bytes_;
  bool along_depth_;
  std::int64_t pitch_ = 0;
};

class RightPanel : public Panel {
 public:
  RightPanel(const Side& side, const BlockSet& blocks, bool copies, PanelSize size,
             const CodeGenerator& generator, ScratchLayout& scratch);
  static bool is_readable(const Side& side, const BlockSet& blocks);

  [[nodiscard]] Strips get(Buffers buffers, const Section& section, std::byte* scratch) const;

 private:
  BlockKind kind_;
  std::int64_t width_;
  Strips layout_;  // Without its address.
};

// The layout of strips of `width` lines, when each holds `depth` of a factor with this many lines.
Strips strip_layout(std::int64_t lines, std::int64_t depth, std::int64_t width, DType dtype);

}  // namespace lazuli::cpu
