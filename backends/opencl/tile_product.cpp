#include "backends/opencl/tile_product.hpp"

namespace lazuli::ocl {

TileProduct::TileProduct(KernelText& text, const Tiles& tiles, DType dtype, std::string name)
    : text_(text),
      tiles_(tiles),
      dtype_(dtype),
      name_(std::move(name)),
      vectors_(text.vectors(tiles.width)),
      type_(vectors_.type(dtype)) {}

std::string TileProduct::Slice::at(const std::string& along_side,
                                   const std::string& along_depth) const {
  return cat(name, "[(", has_depth_last ? along_side : along_depth, ") * ", pitch, " + ",
             has_depth_last ? along_depth : along_side, ']');
}

void TileProduct::declare_slices() {
  for (const auto& [name, side] :
       {std::pair("slice_a", tiles_.rows()), {"slice_b", tiles_.columns()}}) {
    text_.line("local ", memory_type(dtype_), ' ', name, '[',
               tiles_.depth * (side + tiles_.padding()), "] __attribute__((aligned(",
               tiles_.width * itemsize(dtype_), ")));");
  }
}

void TileProduct::declare_sums() {
  if (!tiles_.is_parallel)
    return text_.line("local ", type_, ' ', name_, "blocks[", tiles_.blocks(), "][", count(), "];");
  std::vector<std::string> sums;
  for (int k = 0; k < count(); ++k) sums.push_back(sum(k));
  text_.line(type_, ' ', join(sums, ", "), ';');
}

// In it, `x` and `y` say which block it is.
void TileProduct::open_block() {
  if (tiles_.is_parallel) {
    text_.open();
  } else {
    text_.open("for (int block = 0; block < ", tiles_.blocks(), "; ++block)");
  }
  const std::string_view number = tiles_.is_parallel ? "item" : "block";
  text_.line("const int y = ", number, " / ", tiles_.blocks_across, ", x = ", number, " % ",
             tiles_.blocks_across, ';');
}

// The work has the block's sums in registers. Only the first `rows` of the tile matter.
void TileProduct::with_block(const std::string& rows, const std::function<void()>& work) {
  open_block();
  if (!tiles_.is_parallel && !rows.empty())
    text_.line("if (y * ", tiles_.block_rows, " >= ", rows, ") break;");
  for (int k = 0; !tiles_.is_parallel && k < count(); ++k)
    text_.line(type_, ' ', sum(k), " = ", name_, "blocks[block][", k, "];");
  work();
  for (int k = 0; !tiles_.is_parallel && k < count(); ++k)
    text_.line(name_, "blocks[block][", k, "] = ", sum(k), ';');
  text_.close();
}

void TileProduct::clear() {
  change_sums([](const std::string&, const std::string&, int) { return "0"; });
}

void TileProduct::change_sums(const Change& change) {
  with_block("", [&] {
    for (int k = 0; k < count(); ++k) {
      const std::string row = cat("y * ", tiles_.block_rows, " + ", k / tiles_.block_vectors);
      text_.line(sum(k), " = ", change(sum(k), row, k), ';');
    }
  });
}

void TileProduct::add_slice(const FactorReader& a, const FactorReader& b, const std::string& end) {
  // A CPU reads a's elements one by one, so that slice may keep the order that it comes in.
  const bool keeps_order = !text_.traits().is_gpu && a.prefers_depth;
  const Slice left{"slice_a", tiles_.rows(),
                   keeps_order ? tiles_.depth : tiles_.rows() + tiles_.padding(), keeps_order};
  const Slice right{"slice_b", tiles_.columns(), tiles_.columns() + tiles_.padding(), false};
  copy(left, a, end);
  copy(right, b, end);
  if (tiles_.is_parallel) text_.barrier();
  with_block(cat(a.end, " - (", a.start, ')'), [&] { multiply(left, right); });
  if (tiles_.is_parallel) text_.barrier();
}

// In vectors, along the axis that is contiguous in global memory. Past an edge it writes zeros.
void TileProduct::copy(const Slice& slice, const FactorReader& factor, const std::string& end) {
  const bool along_depth = factor.prefers_depth || slice.side < tiles_.width;
  const int fast = along_depth ? tiles_.depth : slice.side;
  const auto element = [&](const std::string& u) {
    return along_depth ? slice.at("w", u) : slice.at(u, "w");
  };
  text_.open("for (int k = item * ", tiles_.width, "; k < ", slice.side * tiles_.depth,
             "; k += ", tiles_.group() * tiles_.width, ')');
  text_.line("const int u = k % ", fast, ", w = k / ", fast, ';');
  text_.line("const ", text_.index_type(), " side = ", factor.start, along_depth ? " + w" : " + u",
             ", deep = front", along_depth ? " + u;" : " + w;");
  text_.line(type_, " value = 0;");
  text_.open("if (side < ", factor.end, " && deep < ", end, ')');
  text_.line("const int live = min(", along_depth ? end + " - deep" : factor.end + " - side", ", (",
             text_.index_type(), ')', tiles_.width, ");");
  factor.read(along_depth);
  text_.close();
  if (along_depth == slice.has_depth_last) {
    text_.line("*(local ", type_, "*)&", element("u"), " = value;");
  } else {
    for (int i = 0; i < tiles_.width; ++i)
      text_.line(element(cat("u + ", i)), " = ", vectors_.lane("value", i), ';');
  }
  text_.close();
}

// A work-item's vectors lie apart, so that neighbouring work-items take neighbouring ones.
std::string TileProduct::column_of(const std::string& vector) const {
  return cat('(', vector, " * ", tiles_.blocks_across, " + x) * ", tiles_.width);
}

void TileProduct::multiply(const Slice& a, const Slice& b) {
  if (text_.traits().is_gpu) text_.line("#pragma unroll 2");
  text_.open("for (int k = 0; k < ", tiles_.depth, "; ++k)");
  text_.line("#pragma OPENCL FP_CONTRACT ON");
  for (int v = 0; v < tiles_.block_vectors; ++v)
    text_.line("const ", type_, " b", v, " = *(local ", type_, "*)&", b.at(column_of(cat(v)), "k"),
               ';');
  for (int r = 0; r < tiles_.block_rows; ++r) {
    text_.line("const ", type_, " a", r, " = ", a.at(cat("y * ", tiles_.block_rows, " + ", r), "k"),
               ';');
    for (int v = 0; v < tiles_.block_vectors; ++v) {
      const std::string total = sum(r * tiles_.block_vectors + v);
      const std::string product =
          vectors_.apply(ir::Op::Mul, dtype_, std::array{cat('a', r), cat('b', v)});
      text_.line(total, " = ", vectors_.apply(ir::Op::Add, dtype_, std::array{product, total}),
                 ';');
    }
  }
  text_.close();
}

// It is a loop, so that `use` is compiled once. Registers cannot be indexed, and an array would go
// to memory, so the next row moves to the place of the first.
void TileProduct::use_sums(const std::function<void()>& use) {
  const int across = tiles_.block_vectors;
  open_block();
  text_.open("for (int r = 0; r < ", tiles_.block_rows, "; ++r)");
  text_.open("for (int v = 0; v < ", across, "; ++v)");
  text_.line("const int tile_row = y * ", tiles_.block_rows, " + r, tile_column = ", column_of("v"),
             ';');
  std::string chosen;
  for (int v = across; --v > 0;) chosen += cat("v == ", v, " ? ", sum(v), " : ");
  text_.line(
      "const ", type_, " sum = ",
      tiles_.is_parallel ? chosen + sum(0) : cat(name_, "blocks[block][r * ", across, " + v]"),
      ';');
  use();
  text_.close();
  for (int k = across; tiles_.is_parallel && k < count(); ++k)
    text_.line(sum(k - across), " = ", sum(k), ';');
  text_.close();
  text_.close();
}

}  // namespace lazuli::ocl
