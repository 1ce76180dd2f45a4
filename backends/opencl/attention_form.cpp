#include "backends/opencl/attention_form.hpp"

#include <algorithm>

#include "backends/opencl/loop_code.hpp"

namespace lazuli::ocl {
namespace {

using ir::Instr;
using ir::InstrId;
using ir::Op;

class SoftmaxFinder {
 public:
  explicit SoftmaxFinder(const ir::Attention& work) : work_(work), instrs_(work.scores.instrs) {
    for (const Instr& instr : instrs_) {
      const auto any_arg = [&](const std::vector<bool>& has) {
        return std::ranges::any_of(instr.args, [&](InstrId arg) { return has[arg]; });
      };
      const bool reduces = instr.kind == Instr::Kind::Reduce;
      const bool moves =
          instr.access >= 0 && work.scores.accesses[instr.access].strides.back() != 0;
      needs_totals_.push_back(reduces || any_arg(needs_totals_));
      varies_.push_back(!reduces && (moves || any_arg(varies_)));
    }
  }

  std::optional<RunningSoftmax> find() {
    const std::vector<Pass> passes = passes_of(work_.scores);
    if (passes.size() < 2 || passes[0].size() != 1 || passes[1].size() != 1) return std::nullopt;
    const Instr &largest = instrs_[passes[0][0]], &total = instrs_[passes[1][0]];
    exponential_ = total.args[0];
    if (largest.op != Op::Max || total.op != Op::Sum || total.dtype != work_.dtype ||
        !is(exponential_, Op::Exp) || !is(instrs_[exponential_].args[0], Op::Sub))
      return std::nullopt;
    const auto& difference = instrs_[instrs_[exponential_].args[0]].args;
    if (difference[0] != largest.args[0] || varies_[difference[1]] || !needs_totals_[difference[1]])
      return std::nullopt;
    found_ = {difference[0], passes[0][0], difference[1], passes[1][0]};
    const auto is_weights = [&](const ir::Store& store) {
      return ir::is_tile(work_.scores.accesses[store.access]);
    };
    const auto& stores = work_.scores.stores;
    found_.carries_sinks =
        passes.size() == 2 && std::ranges::count_if(stores, is_weights) == 1 &&
        std::ranges::none_of(work_.sinks, &ir::Attention::Sink::sums_over_queries) &&
        is_multiple(std::ranges::find_if(stores, is_weights)->value);
    return found_;
  }

 private:
  [[nodiscard]] bool is(InstrId id, Op op) const {
    return instrs_[id].kind == Instr::Kind::Apply && instrs_[id].op == op;
  }

  // Of the exponential. Dropout makes such weights; rounding them to half precision does not.
  bool is_multiple(InstrId id) {
    if (id == exponential_) return true;
    const auto& args = instrs_[id].args;
    if (is(id, Op::Where)) {
      const bool first_is_zero = is_zero(args[1]);
      return !needs_totals_[args[0]] && (first_is_zero || is_zero(args[2])) &&
             is_multiple(args[first_is_zero ? 2 : 1]);
    }
    if (!is(id, Op::Mul) && !is(id, Op::Div)) return false;
    const int main = is(id, Op::Mul) && !(needs_totals_[args[0]] && varies_[args[0]]) ? 1 : 0;
    const InstrId other = args[1 - main];
    if (needs_totals_[other]) {
      if (varies_[other] || found_.factor || other == found_.shift) return false;
      found_.factor = other;
      found_.divides = is(id, Op::Div);
    }
    return is_multiple(args[main]);
  }

  [[nodiscard]] bool is_zero(InstrId id) const {
    return instrs_[id].kind == Instr::Kind::Constant && instrs_[id].bits == 0;
  }

  const ir::Attention& work_;
  const std::vector<Instr>& instrs_;
  std::vector<bool> needs_totals_;
  std::vector<bool> varies_;  // From key to key.
  InstrId exponential_ = 0;
  RunningSoftmax found_{};
};

bool fits(const AttentionForm& form, const ir::Attention& work, const Traits& traits) {
  const Tiles& tiles = form.tiles;
  const std::size_t bytes = itemsize(work.dtype);
  int columns = tiles.columns(), all_columns = 0;
  std::array<std::size_t, 2> sums{};  // In each of the two launches.
  for (const ir::Attention::Sink& sink : work.sinks) {
    const Tiles own = form.tiles_of(sink);
    columns = std::max(columns, own.columns());
    all_columns += own.columns();
    sums[sink.sums_over_queries ? 1 : 0] += bytes * own.block_rows * own.block_vectors * own.width;
  }
  const auto totals = std::ranges::count(work.scores.instrs, Instr::Kind::Reduce, &Instr::kind);
  const std::size_t local =
      bytes * tiles.depth * (tiles.rows() + columns + 2 * tiles.padding()) +
      bytes * tile_count(work) * tiles.rows() * form.pitch() +
      (8 * totals + 2 * bytes) * tiles.rows() * form.team() +
      (tiles.is_parallel ? 0 : bytes * tiles.rows() * (tiles.columns() + all_columns));
  return local <= traits.local_bytes && tiles.group() <= traits.max_group &&
         (!tiles.is_parallel || std::ranges::max(sums) <= traits.bytes_for_sums());
}

}  // namespace

Tiles AttentionForm::tiles_of(const ir::Attention::Sink& sink) const {
  Tiles own = tiles;
  int& grown = tiles.is_parallel ? own.block_vectors : own.blocks_across;
  grown = 1;
  grown = static_cast<int>(ir::ceil_div<std::int64_t>(sink.shape.back(), own.columns()));
  return own;
}

int tile_count(const ir::Attention& work) {
  int count = static_cast<int>(work.sources.size());
  for (const ir::Attention::Sink& sink : work.sinks) count = std::max(count, sink.weights + 1);
  return count;
}

std::optional<AttentionForm> attention_form(const ir::Attention& work, const Traits& traits,
                                            double large_bytes) {
  const std::int64_t matrices = work.matrices, queries = work.queries, keys = work.keys;
  const bool is_large =
      static_cast<double>(matrices * queries * keys) * static_cast<double>(itemsize(work.dtype)) >=
      large_bytes;
  const std::optional<RunningSoftmax> softmax = SoftmaxFinder(work).find();
  if (work.scores.has_fold() || (!is_large && !(softmax && softmax->carries_sinks)))
    return std::nullopt;

  const int lanes = traits.vector_lanes, vectors = itemsize(work.dtype) == 8 ? 1 : 2;
  const int block_rows = lanes == 16 ? 8 : 4;
  const std::vector<Tiles> candidates =
      traits.is_gpu ? std::vector<Tiles>{{16, 16, 4, 1, 4, 16, true},
                                         {8, 8, 4, 1, 4, 16, true},
                                         {16, 4, 1, 1, 4, 16, true}}
                    : std::vector<Tiles>{{64 / block_rows, 64 / lanes / vectors, block_rows,
                                          vectors, lanes, 64, false}};
  std::optional<AttentionForm> last;
  for (const Tiles& tiles : candidates) {
    const AttentionForm form{tiles, softmax};
    // The smallest loads nearly as much as it computes.
    if (!fits(form, work, traits) || (tiles.block_rows == 1 && last)) continue;
    const std::int64_t side = tiles.rows(), down = ir::ceil_div(queries, side);
    const bool is_full = down * side * ir::round_up(keys, side) <= queries * keys * 3 / 2;
    if (is_full && matrices * down >= traits.compute_units && tiles.block_rows > 1) return form;
    last = form;
  }
  return is_large ? last : std::nullopt;
}

}  // namespace lazuli::ocl
