// A batched matmul. A group computes one tile of the result. It walks the depth in slices: it
// copies a slice of each operand to local memory, and each work-item multiplies those into a small
// block that it holds in registers. The post-ops are a loop program, applied to the block before it
// is stored.
//
// If the tiles are too few for the device, each has several groups, which share its depth. A second
// launch adds their sums in order, and applies the post-ops.
//
// On a CPU the group is one work-item, which takes the blocks in turn. Left to itself, a driver
// would switch between work-items in the innermost loop, and keep their sums in memory.
//
// A convolution is the same once for each tap of its window, with the pixels that the tap meets as
// the rows of the first operand. So its windows are never copied to global memory.
#include <algorithm>
#include <cstdlib>

#include "backends/opencl/loop_code.hpp"
#include "backends/opencl/matmul_tiles.hpp"
#include "backends/opencl/product_program.hpp"

namespace lazuli::ocl {
namespace {

class MatmulWriter {
 public:
  MatmulWriter(LoopCode& code, const ir::Contraction& problem, const Tiles& tiles,
               const Traits& traits)
      : code_(code),
        program_(code.program()),
        vectors_(code.vectors()),
        problem_(problem),
        wide_(register_type(problem.dtype)),
        tiles_(tiles),
        traits_(traits),
        depth_(static_cast<int>(program_.axes.size()) - 1),
        rows_{depth_ - 2, tiles.rows(), "top"},
        columns_{depth_ - 1, tiles.columns(), "left"},
        slice_{depth_, tiles.depth, "front"} {}

  KernelCode write() {
    // A CPU reads a's elements one by one, so that slice may keep the order that it comes in.
    const Slice a{kA, "a", rows_, !traits_.is_gpu && is_contiguous_in_depth(kA, rows_)};
    const Slice b{kB, "b", columns_, false};
    declare(a);
    declare(b);
    std::vector<Walk> walks{columns_, rows_};
    std::vector<Walk> taps;
    for (int axis = rows_.axis; axis-- > 0;)
      (program_.axes[axis].reduced ? taps : walks).push_back({axis, 1, cat('i', axis)});
    const bool has_parts = tiles_.parts > 1;
    const std::string parts = has_parts ? code_.number("parts", tiles_.parts) : "";
    find_tile(has_parts ? "get_group_id(0) / " + parts : "get_group_id(0)", walks);
    std::vector<std::string> sums;
    for (int i = 0; i < tiles_.block_rows * tiles_.block_vectors; ++i)
      sums.push_back(cat("sum", i));
    if (tiles_.is_parallel) {
      declare_sums(sums);
    } else {
      code_.line("local ", vectors_.type(wide_), " blocks[", tiles_.blocks(), "][", sums.size(),
                 "];");
      open_turn();
      code_.line("for (int k = 0; k < ", sums.size(), "; ++k) block[k] = 0;");
      code_.close();
    }

    if (!taps.empty()) {
      code_.open("for (", code_.index_type(), " tap = 0; tap < ",
                 code_.number("taps", code_.count(taps)), "; ++tap)");
      code_.unravel("tap", taps);
    }
    open_slices();
    copy(a);
    copy(b);
    if (tiles_.is_parallel) {
      code_.line("barrier(CLK_LOCAL_MEM_FENCE);");
      multiply(a, sums);
      code_.line("barrier(CLK_LOCAL_MEM_FENCE);");
    } else {
      open_turn();
      for (std::size_t k = 0; k < sums.size(); ++k)
        code_.line(vectors_.type(wide_), ' ', sums[k], " = block[", k, "];");
      multiply(a, sums);
      for (std::size_t k = 0; k < sums.size(); ++k) code_.line("block[", k, "] = ", sums[k], ';');
      code_.close();
    }
    code_.close();
    if (!taps.empty()) code_.close();

    const std::string kind = taps.empty() ? "matmul" : "conv";
    if (has_parts) {
      for (std::size_t k = 0; k < sums.size(); ++k)
        code_.line(part_of_sum("get_group_id(0)", k, walks), " = ", sums[k], ';');
      code_.end_function(kind + "_parts", tiles_.group(), code_.count(walks) * tiles_.parts);
      add_parts(walks, sums);
    }
    if (tiles_.is_parallel) {
      // Only this copy of the sums needs an address.
      code_.line("const ", vectors_.type(wide_), " block[] = {", join(sums, ", "), "};");
      store_block();
    } else {
      open_turn();
      store_block();
      code_.close();
    }
    code_.end_function(kind, tiles_.group(), code_.count(walks));
    return code_.finish(cat(tiles_.rows(), 'x', tiles_.columns(), 'x', tiles_.depth,
                            " tiles in local memory, ", tiles_.block_rows, 'x',
                            tiles_.block_vectors * tiles_.width, " in registers",
                            has_parts ? cat(", summed in ", tiles_.parts, " parts") : ""));
  }

 private:
  using Walk = LoopCode::Walk;

  // The part of a factor that is in local memory.
  struct Slice {
    int access;
    std::string name;
    Walk side;  // The factor's axis that is not the depth.
    bool has_depth_last;

    [[nodiscard]] std::string at(const std::string& along_side,
                                 const std::string& along_depth) const {
      return cat(name, '[', has_depth_last ? along_side : along_depth, "][",
                 has_depth_last ? along_depth : along_side, ']');
    }
  };

  [[nodiscard]] bool is_contiguous_in_depth(int access, const Walk& side) const {
    const ir::Dims& strides = program_.accesses[access].strides;
    return (problem_.convolution && access == kA) || strides[side.axis] == 0 ||
           (strides[depth_] != 0 && std::abs(strides[depth_]) < std::abs(strides[side.axis]));
  }

  void find_tile(const std::string& number, const std::vector<Walk>& walks) {
    code_.line("const ", code_.index_type(), " tile = ", number, ';');
    code_.unravel("tile", walks);
    code_.line("const int item = get_local_id(0);");
  }

  void declare_sums(const std::vector<std::string>& sums) {
    declare_block("item");
    code_.line(vectors_.type(wide_), ' ', join(sums, " = 0, "), " = 0;");
  }

  // A part has whole slices.
  void open_slices() {
    const std::string index = code_.index_type();
    if (tiles_.parts == 1)
      return code_.open("for (", index, " front = 0; front < ", code_.size(depth_),
                        "; front += ", tiles_.depth, ')');
    const std::int64_t depth = program_.axes[depth_].extent;
    const std::string share =
        code_.number("share", ir::ceil_div(depth, tiles_.parts * tiles_.depth) * tiles_.depth);
    code_.open("for (", index, " front = get_group_id(0) % parts * ", share,
               ", back = min(front + ", share, ", ", code_.size(depth_),
               "); front < back; front += ", tiles_.depth, ')');
  }

  // Where a group of the first launch leaves one vector of this work-item's sums.
  std::string part_of_sum(const std::string& group, std::size_t k, const std::vector<Walk>& walks) {
    const std::size_t bytes =
        code_.count(walks) * tiles_.parts * tiles_.rows() * tiles_.columns() * itemsize(wide_);
    return cat("((global ", vectors_.type(wide_), "*)", code_.workspace(bytes), ")[(", group, " * ",
               tiles_.block_rows * tiles_.block_vectors, " + ", k, ") * ", tiles_.group(),
               " + item]");
  }

  void add_parts(const std::vector<Walk>& walks, const std::vector<std::string>& sums) {
    find_tile("get_group_id(0)", walks);
    declare_sums(sums);
    code_.open("for (", code_.index_type(),
               " part = tile * parts; part < (tile + 1) * parts; ++part)");
    for (std::size_t k = 0; k < sums.size(); ++k)
      code_.line(
          sums[k], " = ",
          vectors_.apply(ir::Op::Add, wide_, std::array{sums[k], part_of_sum("part", k, walks)}),
          ';');
    code_.close();
  }

  void declare_block(std::string_view number) {
    code_.line("const int y = ", number, " / ", tiles_.blocks_across, ", x = ", number, " % ",
               tiles_.blocks_across, ';');
  }

  // The loop over the blocks that lie inside the result.
  void open_turn() {
    code_.open("for (int turn = 0; turn < ", tiles_.blocks(), "; ++turn)");
    declare_block("turn");
    code_.line("if (top + y * ", tiles_.block_rows, " >= ", code_.size(rows_.axis), ") break;");
    code_.line("local ", vectors_.type(wide_), "* block = blocks[turn];");
  }

  void declare(const Slice& slice) {
    code_.line("local ", memory_type(wide_), ' ',
               slice.at(cat(slice.side.stride + tiles_.padding()), cat(tiles_.depth)),
               " __attribute__((aligned(", tiles_.width * itemsize(wide_), ")));");
  }

  // In vectors, along the axis that is contiguous in global memory. Past an edge it writes zeros.
  void copy(const Slice& slice) {
    const bool along_depth =
        is_contiguous_in_depth(slice.access, slice.side) || slice.side.stride < tiles_.width;
    const Walk& fast = along_depth ? slice_ : slice.side;
    const Walk& slow = along_depth ? slice.side : slice_;
    const Lanes lanes = lanes_along(program_, {&program_.accesses[slice.access], 1}, fast.axis,
                                    tiles_.width, traits_);
    const auto element = [&](const std::string& u) {
      return along_depth ? slice.at("w", u) : slice.at(u, "w");
    };

    code_.open("for (int k = item * ", tiles_.width, "; k < ", fast.stride * slow.stride,
               "; k += ", tiles_.group() * tiles_.width, ')');
    code_.line("const int u = k % ", fast.stride, ", w = k / ", fast.stride, ';');
    code_.line("const ", code_.index_type(), " i", fast.axis, " = ", fast.variable, " + u, i",
               slow.axis, " = ", slow.variable, " + w;");
    code_.line(vectors_.type(wide_), " value = 0;");
    open_if_inside(fast, slow, lanes);
    const bool reads_pixel = problem_.convolution && slice.access == kA;
    if (reads_pixel) open_pixel();
    code_.line("value = ",
               vectors_.masked(wide_, code_.load(slice.access, lanes), lanes.run.live, "value"),
               ';');
    if (reads_pixel) code_.close();
    code_.close();
    if (along_depth == slice.has_depth_last) {
      code_.line("*(local ", vectors_.type(wide_), "*)&", element("u"), " = value;");
    } else {
      for (int i = 0; i < tiles_.width; ++i)
        code_.line(element(cat("u + ", i)), " = ", vectors_.lane("value", i), ';');
    }
    code_.close();
  }

  // Opens a block in which the row is the pixel that the tap meets, unless that lies in the
  // padding.
  void open_pixel() {
    const ir::Convolution& geometry = *problem_.convolution;
    const std::string index = code_.index_type();
    code_.line('u', index, " rest = i", rows_.axis, ';');
    std::vector<std::string> inside;
    std::string pixel = "$";
    for (std::size_t i = geometry.rank(); i-- > 0;) {
      const auto number = [&](std::string_view name, std::int64_t value) {
        return code_.number(cat(name, i), value);
      };
      const std::string places = number("places", problem_.shape[i + 1]),
                        pixels = number("pixels", problem_.a.shape[i + 1]);
      code_.line("const ", index, " at", i, " = (", index, ")(rest % ", places, ") * ",
                 number("hop", geometry.step[i]), " + i", rows_.axis - geometry.rank() + i, " * ",
                 number("dilation", geometry.dilation[i]), " - ",
                 number("padding", geometry.before[i]), ';');
      code_.line("rest /= ", places, ';');
      inside.push_back(cat("at", i, " >= 0 && at", i, " < ", pixels));
      pixel = substitute(pixel, {{"$", cat("($ * ", pixels, " + at", i, ')')}});
    }
    code_.open("if (", join(inside, " && "), ')');
    code_.line("const ", index, " i", rows_.axis, " = ", substitute(pixel, {{"$", "rest"}}), ';');
  }

  void open_if_inside(const Walk& one, const Walk& other, const Lanes& lanes) {
    const std::string first = cat('i', one.axis, " < ", code_.size(one.axis));
    code_.open("if (", first, " && i", other.axis, " < ", code_.size(other.axis), ')');
    code_.declare_live(lanes);
  }

  // A work-item's vectors lie apart, so that neighbouring work-items take neighbouring ones.
  [[nodiscard]] std::string column_of(const std::string& vector) const {
    return cat('(', vector, " * ", tiles_.blocks_across, " + x) * ", tiles_.width);
  }

  void multiply(const Slice& a, const std::vector<std::string>& sums) {
    const std::string type = vectors_.type(wide_);
    if (traits_.is_gpu) code_.line("#pragma unroll");
    code_.open("for (int k = 0; k < ", tiles_.depth, "; ++k)");
    code_.line("#pragma OPENCL FP_CONTRACT ON");
    for (int v = 0; v < tiles_.block_vectors; ++v) {
      code_.line("const ", type, " b", v, " = *(local ", type, "*)&b[k][", column_of(cat(v)), "];");
    }
    for (int r = 0; r < tiles_.block_rows; ++r) {
      code_.line("const ", type, " a", r, " = ",
                 a.at(cat("y * ", tiles_.block_rows, " + ", r), "k"), ';');
      for (int v = 0; v < tiles_.block_vectors; ++v) {
        const std::string& sum = sums[r * tiles_.block_vectors + v];
        const std::string product =
            vectors_.apply(ir::Op::Mul, wide_, std::array{cat('a', r), cat('b', v)});
        code_.line(sum, " = ", vectors_.apply(ir::Op::Add, wide_, std::array{product, sum}), ';');
      }
    }
    code_.close();
  }

  // A loop, so that the post-ops are compiled once.
  void store_block() {
    const Lanes lanes = lanes_along(program_, std::span(program_.accesses).subspan(kB + 1),
                                    columns_.axis, tiles_.width, traits_);
    code_.open("for (int k = 0; k < ", tiles_.block_rows * tiles_.block_vectors, "; ++k)");
    code_.line("const ", code_.index_type(), " i", rows_.axis, " = top + y * ", tiles_.block_rows,
               " + k / ", tiles_.block_vectors, ';');
    code_.line("const ", code_.index_type(), " i", columns_.axis, " = left + ",
               column_of(cat("k % ", tiles_.block_vectors)), ';');
    open_if_inside(rows_, columns_, lanes);
    code_.define(kProduct, vectors_.cast("block[k]", wide_, problem_.dtype));
    code_.store(program_.stores, lanes);
    code_.close();
    code_.close();
  }

  LoopCode& code_;
  const ir::LoopProgram& program_;
  const Vectors& vectors_;
  const ir::Contraction& problem_;
  DType wide_;  // The type of the sums.
  Tiles tiles_;
  const Traits& traits_;
  int depth_;  // The axis.
  Walk rows_;
  Walk columns_;
  Walk slice_;
};

}  // namespace

KernelCode write_matmul(const ir::Contraction& problem, std::vector<Operand> operands,
                        const Traits& traits) {
  ir::LoopProgram program = product_program(problem);
  const Tiles tiles = choose_tiles(program, problem.dtype, traits);
  LoopCode code(std::move(program), std::move(operands), traits, tiles.width);
  return MatmulWriter(code, problem, tiles, traits).write();
}

}  // namespace lazuli::ocl
