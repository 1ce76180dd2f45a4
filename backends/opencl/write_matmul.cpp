// A batched matmul. A group computes one tile of the result (tile_product.hpp). The program of a
// factor runs as its elements go to local memory, so narrow and quantised weights are read in
// place. The epilogue runs on the sums before they are stored.
//
// If the tiles are too few for the device, each has several groups, which share its depth. A second
// launch adds their sums in order, and runs the epilogue.
//
// A convolution is the same once for each tap of its window, with the pixels that the tap meets as
// the rows of the first operand. So its windows are never copied to global memory.
#include <algorithm>

#include "backends/opencl/generate.hpp"
#include "backends/opencl/shaped_code.hpp"
#include "backends/opencl/tile_product.hpp"

namespace lazuli::ocl {
namespace {

using Point = std::vector<std::string>;

class MatmulWriter {
 public:
  MatmulWriter(KernelText& text, const ir::FusedProduct& product, const Tiles& tiles)
      : text_(text),
        product_(product),
        geometry_(product.convolution ? &*product.convolution : nullptr),
        extents_(extents_of(product)),
        tiles_(tiles),
        sums_(text, tiles, product.dtype, "sum"),
        a_(text, program_of(product.a, product.dtype), seen(product.a.layout.shape), tiles.width,
           "a_"),
        b_(text, program_of(product.b[0], product.dtype), product.b[0].layout.shape, tiles.width,
           "b_"),
        result_(text, product.epilogue, seen(product.shape), tiles.width, "") {
    text.cover(extents_.count(tiles) * tiles.parts * tiles.group());
    if (geometry_ != nullptr) {
      text.cover(ir::element_count(product.a.layout.shape) +
                 2 * std::ranges::max(ir::joined({geometry_->before, geometry_->after})));
    }
    const auto tiles_along = [](std::string variable, std::int64_t extent, std::int64_t side) {
      return Digit{std::move(variable), ir::ceil_div(extent, side), side};
    };
    places_ = {tiles_along("left", extents_.columns, tiles.columns()),
               tiles_along("top", extents_.rows, tiles.rows())};
    const Shape batch = geometry_ != nullptr
                            ? Shape{extents_.batch}
                            : Shape(ir::part(product.shape, 0, product.shape.size() - 2));
    for (std::size_t i = 0; i < batch.size(); ++i) {
      batch_.push_back(batch[i] > 1 ? cat("matrix", i) : "0");
      if (batch[i] > 1) places_.insert(places_.begin() + 2, {batch_.back(), batch[i]});
    }
  }

  std::string write() {
    const bool has_parts = tiles_.parts > 1;
    const std::string kind = geometry_ != nullptr ? "conv" : "matmul";
    sums_.declare_slices();
    begin(has_parts ? "get_group_id(0) / " + text_.number("parts", tiles_.parts)
                    : "get_group_id(0)");
    multiply();
    if (has_parts) {
      sums_.change_sums([&](const std::string& sum, const std::string&, int k) {
        return cat(part_of_sum("get_group_id(0)", k), " = ", sum);
      });
      text_.end_function(kind + "_parts", tiles_.group(), count_of(places_) * tiles_.parts);
      add_parts();
    }
    sums_.use_sums([&] { store(); });
    text_.end_function(kind, tiles_.group(), count_of(places_));
    return tiles_.description();
  }

 private:
  // A convolution's images are seen as a row for each pixel.
  [[nodiscard]] Shape seen(const Shape& shape) const {
    return geometry_ != nullptr ? as_rows(shape) : shape;
  }
  std::string rows() { return text_.number("rows", extents_.rows); }
  std::string columns() { return text_.number("columns", extents_.columns); }
  std::string depth() { return text_.number("depth", extents_.depth); }

  [[nodiscard]] Point in_batch(std::string row, std::string column) const {
    Point point = batch_;
    point.insert(point.end(), {std::move(row), std::move(column)});
    return point;
  }

  void begin(const std::string& number) {
    sums_.declare_sums();
    text_.line("const ", text_.index_type(), " tile = ", number, ';');
    text_.unravel("tile", places_);
    text_.line("const int item = get_local_id(0);");
    sums_.clear();
  }

  void multiply() {
    const std::size_t rank = product_.b[0].layout.shape.size();
    Point weight = in_batch("deep", "side");
    if (geometry_ != nullptr) {
      std::vector<Digit> taps;
      for (std::size_t i = 0; i < geometry_->rank(); ++i)
        taps.insert(taps.begin(), {cat("tap", i), product_.b[0].layout.shape[2 + i]});
      text_.open("for (", text_.index_type(), " tap = 0; tap < ",
                 text_.number("taps", extents_.taps), "; ++tap)");
      text_.unravel("tap", taps);
      weight = {batch_[0], "side"};
      for (std::size_t i = 0; i < geometry_->rank(); ++i) weight.push_back(cat("tap", i));
      weight.emplace_back("deep");
    }
    const auto axis_of = [&](std::string_view name) -> std::size_t {
      return std::ranges::find(weight, name) - weight.begin();
    };
    const FactorReader a{"top", rows(), geometry_ != nullptr || a_.prefers(rank - 1, rank - 2),
                         [&](bool along_depth) {
                           if (geometry_ != nullptr) return read_pixel();
                           read(a_, in_batch("side", "deep"), rank - (along_depth ? 1 : 2),
                                along_depth ? extents_.depth : extents_.rows);
                         }};
    const FactorReader b{"left", columns(), b_.prefers(axis_of("deep"), axis_of("side")),
                         [&](bool along_depth) {
                           read(b_, weight, axis_of(along_depth ? "deep" : "side"),
                                along_depth ? extents_.depth : extents_.columns);
                         }};
    open_slices();
    sums_.add_slice(a, b, depth());
    text_.close();
    if (geometry_ != nullptr) text_.close();
  }

  // A part has whole slices.
  void open_slices() {
    const std::string index = text_.index_type();
    if (tiles_.parts == 1)
      return text_.open("for (", index, " front = 0; front < ", depth(),
                        "; front += ", tiles_.depth, ')');
    const std::string share = text_.number(
        "share", ir::ceil_div(extents_.depth, tiles_.parts * tiles_.depth) * tiles_.depth);
    text_.open("for (", index, " front = get_group_id(0) % parts * ", share,
               ", back = min(front + ", share, ", ", depth(),
               "); front < back; front += ", tiles_.depth, ')');
  }

  void read(ShapedCode& factor, const Point& point, std::size_t along, std::int64_t extent) {
    const std::string value = factor.factor_value(factor.locate(point, along, extent));
    text_.line("value = ", value, ';');
  }

  // The row is the pixel that the tap meets, unless that lies in the padding.
  void read_pixel() {
    const std::string index = text_.index_type();
    text_.line('u', index, " rest = side;");
    std::vector<std::string> inside;
    std::string pixel = "$";
    for (std::size_t i = geometry_->rank(); i-- > 0;) {
      const auto number = [&](std::string_view name, std::int64_t value) {
        return text_.number(cat(name, i), value);
      };
      const std::string places = number("places", product_.shape[i + 1]),
                        pixels = number("pixels", product_.a.layout.shape[i + 1]);
      text_.line("const ", index, " at", i, " = (", index, ")(rest % ", places, ") * ",
                 number("hop", geometry_->step[i]), " + tap", i, " * ",
                 number("dilation", geometry_->dilation[i]), " - ",
                 number("padding", geometry_->before[i]), ';');
      text_.line("rest /= ", places, ';');
      inside.push_back(cat("at", i, " >= 0 && at", i, " < ", pixels));
      pixel = substitute(pixel, {{"$", cat("($ * ", pixels, " + at", i, ')')}});
    }
    text_.open("if (", join(inside, " && "), ')');
    text_.line("const ", index, " pixel = ", substitute(pixel, {{"$", "rest"}}), ';');
    read(a_, {"pixel", cat(batch_[0], " * ", depth(), " + deep")}, 1, extents_.depth);
    text_.close();
  }

  // Where a group of the first launch leaves one vector of this work-item's sums.
  std::string part_of_sum(const std::string& group, int k) {
    const std::size_t bytes = count_of(places_) * tiles_.parts * tiles_.rows() * tiles_.columns() *
                              itemsize(product_.dtype);
    return cat("((global ", a_.vectors().type(product_.dtype), "*)",
               text_.workspace("partials", bytes), ")[(", group, " * ",
               tiles_.block_rows * tiles_.block_vectors, " + ", k, ") * ", tiles_.group(),
               " + item]");
  }

  void add_parts() {
    begin("get_group_id(0)");
    text_.open("for (", text_.index_type(),
               " part = tile * parts; part < (tile + 1) * parts; ++part)");
    sums_.change_sums([&](const std::string& sum, const std::string&, int k) {
      return a_.vectors().apply(ir::Op::Add, product_.dtype,
                                std::array{sum, part_of_sum("part", k)});
    });
    text_.close();
  }

  void store() {
    const std::string index = text_.index_type();
    text_.line("const ", index, " row = top + tile_row, column = left + tile_column;");
    text_.open("if (row < ", rows(), " && column < ", columns(), ')');
    text_.line("const int live = min(", columns(), " - column, (", index, ')', tiles_.width, ");");
    const Point point = geometry_ != nullptr
                            ? Point{"row", cat(batch_[0], " * ", columns(), " + column")}
                            : in_batch("row", "column");
    result_.replace_tile(0, "sum");
    result_.store(result_.program().stores,
                  result_.locate(point, point.size() - 1, extents_.columns));
    text_.close();
  }

  KernelText& text_;
  const ir::FusedProduct& product_;
  const ir::Convolution* geometry_;
  Extents extents_;
  Tiles tiles_;
  TileProduct sums_;
  ShapedCode a_;
  ShapedCode b_;
  ShapedCode result_;
  std::vector<Digit> places_;  // Of a tile.
  Point batch_;                // A convolution's is its group.
};

}  // namespace

std::string write_matmul(KernelText& text, const ir::FusedProduct& product, const Tiles& tiles) {
  return MatmulWriter(text, product, tiles).write();
}

}  // namespace lazuli::ocl
