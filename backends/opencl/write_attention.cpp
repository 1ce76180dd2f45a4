// Attention that stores no scores. A group takes a tile's worth of queries along the keys. For each
// tile it multiplies the sources into local memory, runs the loop over the scores there, and adds
// the weights times the values to sums in registers.
//
// Each reduction over the keys needs a walk before that one, which computes the scores again. A
// softmax needs none (attention_form.hpp).
//
// The gradient also has sums over the queries. Those are a second launch, in which a group takes a
// tile's worth of keys along the queries. The first has left it the totals of each row.
#include <algorithm>
#include <bit>
#include <deque>

#include "backends/opencl/accumulator.hpp"
#include "backends/opencl/attention_form.hpp"
#include "backends/opencl/generate.hpp"
#include "backends/opencl/shaped_code.hpp"
#include "backends/opencl/tile_product.hpp"
#include "lazuli/error.hpp"

namespace lazuli::ocl {
namespace {

using ir::InstrId;
using Point = std::vector<std::string>;

// The variables of a tile: it has the queries from `top` to `bottom`, which count through all
// matrices, and the keys from `left` on. In the loop over its scores, each row `r` has a team of
// seats, which take turns at its vectors.
class AttentionWriter {
 public:
  AttentionWriter(KernelText& text, const ir::Attention& work, const AttentionForm& form)
      : text_(text),
        work_(work),
        form_(form),
        side_(form.tiles.rows()),
        all_rows_(work.matrices * work.queries),
        scores_(text, work.scores, {all_rows_, work.keys}, form.tiles.width, "s_"),
        vectors_(scores_.vectors()),
        scalars_(vectors_.scalars()),
        real_(scalars_.type(work.dtype)),
        passes_(passes_of(work.scores)),
        products_(text, form.tiles, work.dtype, "score") {
    const auto shaped = [&](const ir::Factor& factor, const std::string& prefix) {
      return ShapedCode(text, program_of(factor, work.dtype), factor.layout.shape, form.tiles.width,
                        prefix);
    };
    for (const ir::Attention::Source& source : work.sources) {
      const std::string name = cat("source", sources_.size());
      sources_.push_back(
          {source.shape, name, shaped(source.a, name + "a_"), shaped(source.b, name + "b_")});
    }
    for (const ir::Attention::Sink& sink : work.sinks) {
      const std::string name = cat("sink", sinks_.size(), '_');
      sinks_.push_back({sink, name, shaped(sink.b, name + "b_"),
                        ShapedCode(text, sink.epilogue, sink.shape, form.tiles.width, name),
                        TileProduct(text, form.tiles_of(sink), work.dtype, name)});
    }
    for (int tile = 0; tile < std::ssize(sources_); ++tile)
      scores_.replace_tile(tile, vector_in(tile, "r", "k"));
    for (const ir::Store& store : work.scores.stores)
      (ir::is_tile(work.scores.accesses[store.access]) ? weights_ : row_stores_).push_back(store);
    for (const Pass& pass : passes_) totals_.insert(totals_.end(), pass.begin(), pass.end());
    index_ = text.index_type();
  }

  std::string write() {
    if (work_.bounds) {
      const std::int64_t pairs = work_.bounds->program.reach(
          work_.bounds->program.accesses[work_.bounds->program.stores[0].access]);
      text_.workspace("stored_tile", 2 * pairs * sizeof(std::int32_t));
      write_rows(text_, work_.bounds->program);
    }
    const int walks = write_by_queries();
    if (has_sinks(true)) write_by_keys();
    return cat("tiles of ", side_, 'x', side_, " scores in local memory, ", walks,
               walks == 1 ? " walk" : " walks", " along the keys",
               has_sinks(true) ? " and one along the queries" : "",
               work_.bounds ? ", which skips the keys that masks hide" : "");
  }

 private:
  struct Source {
    Shape shape;
    std::string name;
    ShapedCode a;
    ShapedCode b;
  };
  struct Sink {
    const ir::Attention::Sink& work;
    std::string name;
    ShapedCode b;
    ShapedCode epilogue;
    TileProduct sums;
  };

  // The launches

  int write_by_queries() {
    begin(false);
    const std::int64_t down = ir::ceil_div<std::int64_t>(work_.queries, side_);
    // With a causal mask the last queries have the most work, so they start first.
    find_queries("get_num_groups(0) - 1 - get_group_id(0)");
    find_keys();
    open_seats();
    for (const InstrId id : totals_)
      text_.line(slot(id), " = ", running(id, scalars_).identity(), ';');
    if (form_.softmax) text_.line("reached[seat] = -INFINITY;");
    text_.close();

    const bool carries_sinks = form_.softmax && form_.softmax->carries_sinks;
    if (form_.softmax) walk_softmax(*form_.softmax);
    for (std::size_t pass = form_.softmax ? 2 : 0; pass < passes_.size(); ++pass) walk_pass(pass);
    const bool needs_last_walk = !carries_sinks && has_sinks(false);
    if (needs_last_walk) {
      open_keys(weights_of(false));
      weigh(false);
      close_keys();
    }
    finish_rows(carries_sinks);
    store_sinks(false, carries_sinks);
    text_.end_function("attention", form_.tiles.group(), work_.matrices * down);
    return static_cast<int>(passes_.size()) - (form_.softmax ? 1 : 0) + (needs_last_walk ? 1 : 0);
  }

  // The queries of several matrices are summed together if those share their keys.
  void write_by_keys() {
    const Sink& any = *std::ranges::find(
        sinks_, true, [](const Sink& sink) { return sink.work.sums_over_queries; });
    const std::int64_t stacked = any.work.b.layout.shape.end()[-2];
    const std::int64_t turns =
        stacked / work_.queries * ir::ceil_div<std::int64_t>(work_.queries, side_);
    const std::vector<Digit> places{{"left", ir::ceil_div<std::int64_t>(work_.keys, side_), side_},
                                    {"stack", all_rows_ / stacked}};
    begin(true);
    text_.line("const ", index_, " place = get_group_id(0);");
    text_.unravel("place", places);
    text_.open("for (", index_, " turn = 0; turn < ", text_.number("turns", turns), "; ++turn)");
    find_queries("stack * turns + turn");
    find_keys();
    if (work_.bounds) text_.line("if (left < first_key || left >= end_key) continue;");
    multiply_sources(weights_of(true));
    weigh(true);
    text_.close();
    text_.line("const ", index_, " top = stack * ", text_.number("stacked", stacked), ';');
    store_sinks(true, false);
    text_.end_function("attention_keys", form_.tiles.group(), count_of(places));
  }

  void begin(bool by_keys) {
    Tiles widest = form_.tiles;
    for (const Sink& sink : sinks_) {
      const Tiles own = form_.tiles_of(sink.work);
      if (own.columns() > widest.columns()) widest = own;
    }
    TileProduct(text_, widest, work_.dtype, "").declare_slices();
    products_.declare_sums();
    text_.line("local ", real_, " tiles[", tile_count(work_), "][", side_, "][", form_.pitch(),
               "] __attribute__((aligned(", vectors_.width() * itemsize(work_.dtype), ")));");
    if (!by_keys) {
      for (const InstrId id : totals_)
        text_.line("local ", scalars_.type(type_of(id)), " slots", id, '[', seats(), "];");
      if (form_.softmax)
        text_.line("local ", real_, " reached[", seats(), "], scale[", side_, "];");
    }
    for (Sink* sink : sinks_of(by_keys)) sink->sums.declare_sums();
    text_.line("const int item = get_local_id(0);");
    for (Sink* sink : sinks_of(by_keys)) sink->sums.clear();
  }

  void find_queries(const std::string& number) {
    const std::string queries = text_.number("queries", work_.queries);
    text_.line("const ", index_, " strip = ", number, ';');
    const std::vector<Digit> digits{
        {"query", ir::ceil_div<std::int64_t>(work_.queries, side_), side_},
        {"matrix", work_.matrices}};
    text_.unravel("strip", digits);
    text_.line("const ", index_, " top = matrix * ", queries, " + query, bottom = top + min(",
               queries, " - query, (", index_, ')', side_, ");");
  }

  // A query that sees no key gets all of them, so that it gives what its formula gives.
  void find_keys() {
    if (!work_.bounds)
      return text_.line("const ", index_, " first_key = 0, end_key = ", keys(), ';');
    const ir::Layout& rows = work_.bounds->rows;
    text_.line(index_, " first_key = ", keys(), ", end_key = 0;");
    text_.open("for (", index_, " row = top; row < bottom; ++row)");
    std::vector<Digit> digits;
    std::string pair = cat("(global const int*)stored_tile + ", text_.number("pairs", rows.offset));
    for (std::size_t i = rows.shape.size(); i-- > 0;) {
      digits.push_back({cat("masked", i), rows.shape[i]});
      pair += cat(" + masked", i, " * ", text_.number(cat("pairs", i), rows.strides[i]));
    }
    text_.unravel("row", digits);
    text_.line("global const int* pair = ", pair, ';');
    text_.line("first_key = min(first_key, (", index_, ")(pair[0] < pair[1] ? pair[0] & -", side_,
               " : 0));");
    text_.line("end_key = max(end_key, pair[0] < pair[1] ? pair[1] : keys);");
    text_.close();
  }

  // The walks along the keys

  // A loop with barriers that takes at least one step. PoCL's compile time doubles with each one
  // that might take none.
  void open_loop(std::string_view variable, const std::string& first, int step) {
    text_.open("for (", index_, ' ', variable, " = ", first, ";; ", variable, " += ", step, ')');
  }
  void close_loop(std::string_view variable, int step, const std::string& end) {
    text_.line("if (", variable, " + ", step, " >= ", end, ") break;");
    text_.close();
  }

  void open_keys(std::span<const InstrId> wanted) {
    open_loop("left", "first_key", side_);
    multiply_sources(wanted);
  }
  void close_keys() { close_loop("left", side_, "end_key"); }

  void walk_pass(std::size_t pass) {
    std::vector<InstrId> operands;
    for (const InstrId id : passes_[pass]) operands.push_back(work_.scores.instrs[id].args[0]);
    open_keys(operands);
    open_seats();
    define_totals(pass);
    reduce(passes_[pass], [] {});
    text_.close();
    close_keys();
    barrier();
  }

  // While a row has only minus infinity, the shift is 0, so that its exponentials are 0 and not
  // NaN.
  void walk_softmax(const RunningSoftmax& softmax) {
    const std::string shift = "largest == -INFINITY ? 0 : largest";
    std::vector<InstrId> wanted =
        softmax.carries_sinks ? weights_of(false) : std::vector<InstrId>();
    wanted.push_back(softmax.score);
    open_keys(wanted);
    open_seats();
    reduce({softmax.largest}, [] {});
    text_.close();
    barrier();

    open_seats();
    text_.line("const ", real_, " largest = ", total_of(softmax.largest), ", shift = ", shift,
               ", shrink = exp(reached[seat] - shift);");
    text_.line("reached[seat] = largest;");
    text_.line(slot(softmax.total), " *= shrink;");
    text_.line("if (member == 0) scale[r] = shrink;");
    scores_.define(softmax.shift, vectors_.splat(work_.dtype, "shift"));
    if (softmax.carries_sinks && softmax.factor)
      scores_.define(*softmax.factor, vectors_.splat(work_.dtype, unit(softmax.divides)));
    reduce({softmax.total}, [&] {
      if (softmax.carries_sinks) store_weights(false);
    });
    text_.close();
    barrier();
    if (softmax.carries_sinks) {
      for (Sink& sink : sinks_) {
        sink.sums.change_sums([](const std::string& sum, const std::string& row, int) {
          return cat(sum, " * scale[", row, ']');
        });
      }
      add_to_sinks(false);
    }
    close_keys();

    // From the running shift to the formula's own.
    open_seats();
    define_totals(1);
    compute_for_row({&softmax.shift, 1}, [&](const Lanes&) {
      text_.line("const ", real_, " largest = reached[seat], change = exp((", shift, ") - ",
                 vectors_.lane(cat('v', softmax.shift), 0), ");");
      text_.line(slot(softmax.total), " *= change;");
      text_.line("if (member == 0) scale[r] = change;");
    });
    text_.close();
    barrier();
  }

  // A power of two that stands for the row's factor until that is known. It is small enough that no
  // sum overflows unless its result does.
  std::string unit(bool is_inverse) {
    const int bits = std::bit_width(static_cast<std::uint64_t>(std::int64_t{work_.keys}));
    return cat("ldexp((", real_, ")1, (int)", is_inverse ? "" : "-", text_.number("key_bits", bits),
               ')');
  }

  // From the sources of a tile to its sinks, once all totals are known.
  void weigh(bool by_keys) {
    open_seats();
    for (const InstrId id : totals_)
      scores_.define(id, vectors_.splat(type_of(id), by_keys ? kept_total(id) : total_of(id)));
    open_vectors();
    store_weights(by_keys);
    text_.close();
    text_.close();
    barrier();
    add_to_sinks(by_keys);
  }

  void finish_rows(bool carries_sinks) {
    const bool has_factor = carries_sinks && form_.softmax->factor;
    if (!has_factor && row_stores_.empty() && !has_sinks(true)) return;
    open_seats();
    text_.open("if (member == 0 && top + r < bottom)");
    define_totals(passes_.size());
    for (const InstrId id : has_sinks(true) ? totals_ : Pass())
      text_.line(kept_total(id), " = ", vectors_.lane(cat('v', id), 0), ';');
    std::vector<InstrId> wanted;
    if (has_factor) wanted.push_back(*form_.softmax->factor);
    compute_for_row(wanted, [&](const Lanes& lanes) {
      scores_.store(row_stores_, lanes);
      if (!has_factor) return;
      text_.line("scale[r] = scale[r] * ", unit(true), form_.softmax->divides ? " / " : " * ",
                 vectors_.lane(cat('v', wanted[0]), 0), ';');
    });
    text_.close();
    text_.close();
    barrier();
  }

  // The loop over the scores of a tile

  [[nodiscard]] int seats() const { return side_ * form_.team(); }
  [[nodiscard]] DType type_of(InstrId id) const { return work_.scores.instrs[id].dtype; }
  [[nodiscard]] static std::string slot(InstrId id) { return cat("slots", id, "[seat]"); }
  [[nodiscard]] Accumulator running(InstrId id, const Vectors& vectors) const {
    return {vectors, work_.scores.instrs[id].op, type_of(id), id};
  }
  [[nodiscard]] std::string vector_in(int tile, std::string_view row,
                                      std::string_view column) const {
    return cat("*(local ", vectors_.type(work_.dtype), "*)&tiles[", tile, "][", row, "][", column,
               ']');
  }
  std::string keys() { return text_.number("keys", work_.keys); }
  void barrier() {
    if (form_.tiles.is_parallel) text_.barrier();
  }

  // Rows past the last query repeat it, and nothing reads what they give.
  void open_seats() {
    if (form_.tiles.is_parallel) {
      text_.open();
      text_.line("const int seat = item;");
    } else {
      text_.open("for (int seat = 0; seat < ", seats(), "; ++seat)");
    }
    text_.line("const int r = seat / ", form_.team(), ", member = seat % ", form_.team(), ';');
    text_.line("const ", index_, " row = min(top + r, bottom - 1);");
  }

  void open_vectors() {
    const int width = vectors_.width();
    text_.open("for (int k = member * ", width, "; k < ", side_, " && left + k < ", keys(),
               "; k += ", form_.team() * width, ')');
    text_.line("const int live = min(keys - left - k, (", index_, ')', width, ");");
    lanes_ = scores_.locate(Point{"row", "(left + k)"}, 1, work_.keys);
  }

  void compute_for_row(std::span<const InstrId> wanted,
                       const std::function<void(const Lanes&)>& use) {
    text_.line("const int live = 1;");
    const Lanes lanes = scores_.locate(Point{"row", "0"}, 1, work_.keys);
    scores_.compute(wanted, lanes);
    use(lanes);
  }

  // Adds this seat's part of the tile to its slots. `also` follows for each vector.
  void reduce(const Pass& pass, const std::function<void()>& also) {
    for (const InstrId id : pass) {
      const Accumulator part = running(id, vectors_);
      text_.line(vectors_.type(type_of(id)), ' ', part.name(), " = ", part.identity(), ';');
    }
    open_vectors();
    for (const InstrId id : pass) {
      const InstrId operand = work_.scores.instrs[id].args[0];
      const Accumulator part = running(id, vectors_);
      scores_.compute({&operand, 1}, lanes_);
      text_.line("const ", vectors_.type(type_of(id)), " term", id, " = ",
                 vectors_.masked(type_of(id), cat('v', operand), lanes_.run.live, part.identity()),
                 ';');
      text_.line(part.name(), " = ", part.combined(part.name(), cat("term", id)), ';');
    }
    also();
    text_.close();
    for (const InstrId id : pass) {
      const Accumulator total = running(id, scalars_);
      text_.line("const ", scalars_.type(type_of(id)), " part", id, " = ",
                 vectors_.fold(ir::combiner(total.op), type_of(id), total.name()), ';');
      text_.line(slot(id), " = ", total.combined(slot(id), cat("part", id)), ';');
    }
  }

  // Of the slots of the row.
  std::string total_of(InstrId id) {
    const Vectors team = text_.vectors(form_.team());
    const std::string slots = cat("slots", id);
    return form_.team() == 1 ? slots + "[r]"
                             : team.fold(ir::combiner(work_.scores.instrs[id].op), type_of(id),
                                         cat("vload", form_.team(), "(r, ", slots, ')'));
  }

  // Those of the first passes.
  void define_totals(std::size_t count) {
    for (const Pass& pass : std::span(passes_).first(count)) {
      for (const InstrId id : pass) scores_.define(id, vectors_.splat(type_of(id), total_of(id)));
    }
  }

  // Where the first launch leaves a total for the second.
  std::string kept_total(InstrId id) {
    const std::size_t bytes = all_rows_ * itemsize(register_type(type_of(id)));
    return cat("((global ", scalars_.type(type_of(id)), "*)",
               text_.workspace(cat("totals", id), bytes), ")[row]");
  }

  [[nodiscard]] std::vector<ir::Store> stores_for(bool by_keys) const {
    std::vector<ir::Store> stores = weights_;
    std::erase_if(stores, [&](const ir::Store& store) {
      return std::ranges::none_of(work_.sinks, [&](const ir::Attention::Sink& sink) {
        return sink.sums_over_queries == by_keys && sink.weights == tile_of(store.access);
      });
    });
    return stores;
  }
  [[nodiscard]] int tile_of(int access) const {
    return ir::tile_buffer(work_.scores.accesses[access].buffer);
  }
  [[nodiscard]] std::vector<InstrId> weights_of(bool by_keys) const {
    std::vector<InstrId> values;
    for (const ir::Store& store : stores_for(by_keys)) values.push_back(store.value);
    return values;
  }

  void store_weights(bool by_keys) {
    scores_.compute(weights_of(by_keys), lanes_);
    for (const auto& [value, access] : stores_for(by_keys))
      text_.line(vector_in(tile_of(access), "r", "k"), " = v", value, ';');
  }

  // The products

  // Declares `first`, the place of row `top` in its matrix of this many rows. Returns that matrix's
  // place in the batch of the shape.
  Point open_matrix(const Shape& shape, std::int64_t rows, const std::string& name) {
    std::vector<Digit> digits{{"first", rows}};
    Point batch(shape.size() - 2, "0");
    for (std::size_t i = batch.size(); i-- > 0;) {
      if (shape[i] > 1) digits.push_back({batch[i] = cat("batch", i), shape[i]});
    }
    text_.open();
    text_.unravel("top", digits, name);
    return batch;
  }

  static Point at(Point batch, std::string row, std::string column) {
    batch.insert(batch.end(), {std::move(row), std::move(column)});
    return batch;
  }

  // Of a matrix that has the depth as its rows, or as its columns.
  FactorReader reader(ShapedCode& code, const Shape& shape, const Point& batch, bool is_left,
                      std::string start, std::string end) {
    const std::size_t deep = shape.size() - (is_left ? 1 : 2),
                      side = shape.size() - (is_left ? 2 : 1);
    const Point point = is_left ? at(batch, "side", "deep") : at(batch, "deep", "side");
    return {std::move(start), std::move(end), code.prefers(deep, side),
            [=, this, &code](bool along_depth) {
              const std::size_t along = along_depth ? deep : side;
              // Stacked queries are walked a matrix at a time.
              const bool has_queries =
                  along + 2 == shape.size() && shape[along] % work_.queries == 0;
              const std::int64_t extent = has_queries && work_.queries % vectors_.width() != 0 &&
                                                  shape[along] % vectors_.width() == 0
                                              ? std::int64_t{work_.queries}
                                              : shape[along];
              const std::string value = code.factor_value(code.locate(point, along, extent));
              text_.line("value = ", value, ';');
            }};
  }

  // Those that these values need.
  void multiply_sources(std::span<const InstrId> wanted) {
    const std::vector<InstrId> needed = needed_by(wanted);
    for (int tile = 0; tile < std::ssize(sources_); ++tile) {
      const auto loads_it = [&](InstrId id) {
        const int access = work_.scores.instrs[id].access;
        return access >= 0 && work_.scores.accesses[access].buffer == ir::tile_buffer(tile);
      };
      if (std::ranges::none_of(needed, loads_it)) continue;
      Source& source = sources_[tile];
      const ir::Attention::Source& factors = work_.sources[tile];
      const Point batch = open_matrix(source.shape, source.shape.end()[-2], source.name);
      const std::string depth = text_.number(source.name + "_depth", factors.a.layout.shape.back());
      products_.clear();
      open_loop("front", "0", form_.tiles.depth);
      products_.add_slice(
          reader(source.a, factors.a.layout.shape, batch, true, "first", "first + (bottom - top)"),
          reader(source.b, factors.b.layout.shape, batch, false, "left", keys()), depth);
      close_loop("front", form_.tiles.depth, depth);
      products_.use_sums(
          [&] { text_.line(vector_in(tile, "tile_row", "tile_column"), " = sum;"); });
      text_.close();
    }
    barrier();
  }

  // Down to the totals.
  [[nodiscard]] std::vector<InstrId> needed_by(std::span<const InstrId> wanted) const {
    std::vector<InstrId> needed(wanted.begin(), wanted.end());
    for (std::size_t next = 0; next < needed.size(); ++next) {
      const ir::Instr& instr = work_.scores.instrs[needed[next]];
      for (const InstrId arg : instr.args) {
        if (instr.kind != ir::Instr::Kind::Reduce && std::ranges::count(needed, arg) == 0)
          needed.push_back(arg);
      }
    }
    return needed;
  }

  [[nodiscard]] bool has_sinks(bool by_keys) const {
    return std::ranges::count(work_.sinks, by_keys, &ir::Attention::Sink::sums_over_queries) > 0;
  }
  std::vector<Sink*> sinks_of(bool by_keys) {
    std::vector<Sink*> chosen;
    for (Sink& sink : sinks_) {
      if (sink.work.sums_over_queries == by_keys) chosen.push_back(&sink);
    }
    return chosen;
  }
  std::string features(const Sink& sink) {
    return text_.number(sink.name + "features", sink.work.shape.back());
  }
  Point open_matrix(const Sink& sink) {
    const Shape& holder = sink.work.sums_over_queries ? sink.work.b.layout.shape : sink.work.shape;
    return open_matrix(sink.work.shape, holder.end()[-2], sink.name);
  }

  void add_to_sinks(bool by_keys) {
    for (Sink* sink : sinks_of(by_keys)) {
      const Point batch = open_matrix(*sink);
      const std::string queries = "first + (bottom - top)";
      const FactorReader weights{
          by_keys ? "left" : "first", by_keys ? keys() : queries, !by_keys, [&](bool) {
            const std::string value =
                by_keys ? vector_in(sink->work.weights, "deep - first", "side - left")
                        : vector_in(sink->work.weights, "side - first", "deep - left");
            text_.line("value = ", vectors_.masked(work_.dtype, value, "live", "value"), ';');
          }};
      text_.line("const ", index_,
                 " back = ", by_keys ? queries : cat("min(left + ", side_, ", ", keys(), ')'), ';');
      open_loop("front", by_keys ? "first" : "left", form_.tiles.depth);
      sink->sums.add_slice(
          weights, reader(sink->b, sink->work.b.layout.shape, batch, false, "0", features(*sink)),
          "back");
      close_loop("front", form_.tiles.depth, "back");
      text_.close();
    }
  }

  void store_sinks(bool by_keys, bool is_scaled) {
    for (Sink* sink : sinks_of(by_keys)) {
      const Point batch = open_matrix(*sink);
      sink->sums.use_sums([&] {
        text_.open("if (", by_keys ? "left + tile_row < " + keys() : "top + tile_row < bottom",
                   " && tile_column < ", features(*sink), ')');
        text_.line("const int live = min(", features(*sink), " - tile_column, (", index_, ')',
                   vectors_.width(), ");");
        const Point point =
            at(batch, by_keys ? "(left + tile_row)" : "(first + tile_row)", "tile_column");
        sink->epilogue.replace_tile(0, is_scaled ? "sum * scale[tile_row]" : "sum");
        sink->epilogue.store(
            sink->epilogue.program().stores,
            sink->epilogue.locate(point, point.size() - 1, sink->work.shape.back()));
        text_.close();
      });
      text_.close();
    }
  }

  KernelText& text_;
  const ir::Attention& work_;
  AttentionForm form_;
  int side_;
  std::int64_t all_rows_;
  ShapedCode scores_;
  const Vectors& vectors_;
  Vectors scalars_;
  std::string real_;
  std::string index_;
  std::vector<Pass> passes_;
  Pass totals_;  // Of all passes.
  TileProduct products_;
  std::deque<Source> sources_;
  std::deque<Sink> sinks_;
  std::vector<ir::Store> weights_;
  std::vector<ir::Store> row_stores_;
  Lanes lanes_;  // Of the loop that `open_vectors` has opened.
};

}  // namespace

std::string write_attention(KernelText& text, const ir::Attention& work) {
  const std::optional<AttentionForm> form = attention_form(work, text.traits());
  if (!form)
    throw Error(cat("OpenCL: ", text.traits().name,
                    " has too few registers for attention in one kernel; call "
                    "set_pass_enabled(\"attention\", false)"));
  return AttentionWriter(text, work, *form).write();
}

}  // namespace lazuli::ocl
