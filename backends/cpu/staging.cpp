#include "backends/cpu/staging.hpp"

#include <algorithm>
#include <map>

#include "backends/cpu/loop_forms.hpp"

namespace lazuli::cpu {
namespace {

using ir::Instr;
using ir::InstrId;
using Space = OperandSource::Space;

// The cost from which a value is kept between passes, and not computed again.
constexpr int kWorthCaching = 6;
// From here on, a few runs repay the milliseconds that longer code takes to compile.
constexpr double kMajorCycles = 4e6;
constexpr std::int64_t kLongRow = 192;
// A smaller operand may well be in the cache.
constexpr std::size_t kFetchedBytes = 32 << 10;
constexpr std::int64_t kBytesAhead = 4096;

// Sums and products of floats gather in double, so that long ones do not drift.
DType accumulator_type(const Instr& reduce) {
  const bool rounds = reduce.op == ir::Op::Sum || reduce.op == ir::Op::Prod;
  return rounds && is_floating(reduce.dtype) ? DType::Float64 : ir::widen_half(reduce.dtype);
}

// Rows a power of two apart would all fall into the same few cache sets.
std::int64_t pitch_for(std::int64_t columns) {
  const std::int64_t pitch = ir::round_up<std::int64_t>(columns, kMaxLanes);
  return pitch % 128 == 0 ? pitch + kMaxLanes : pitch;
}

// An Intel core streams stores no faster than it fetches lines, and a fetch can overlap with
// arithmetic where a last pass of stores cannot.
bool streams_slowly() {
#ifdef __x86_64__
  return __builtin_cpu_is("intel") != 0;
#else
  return false;
#endif
}

class Stager {
 public:
  Stager(const ir::LoopProgram& program, const Tiling& tiling, Spills spills)
      : program_(program),
        tiling_(tiling),
        readings_(plan_readings(program, tiling.column_axis, tiling.may_interleave)),
        fold_steps_(program.fold_steps()),
        values_(program.instrs.size()),
        spills_(spills) {
    has_rows_ = program.has_rows();
    result_.tile_pitch = pitch_for(tiling.columns());
    for (InstrId id = 0; id < std::ssize(values_); ++id) classify(id);
    for (const ir::Store& store : program.stores) {
      if (!is_per_element(store)) continue;
      passes_ = std::max(passes_, values_[store.value].after + 1);
      export_row_value(store.value);
    }
  }

  Staging run() {
    for (int pass = 0; pass < passes_; ++pass) {
      for (const InstrId id : needed_in(pass)) plan_caching(id, pass);
    }
    for (int pass = 0; pass < passes_; ++pass) {
      add_row_exports(pass);
      add_pass(pass);
    }
    add_row_stores();
    return std::move(result_);
  }

 private:
  enum class Level : std::uint8_t { Uniform, Row, Element };

  struct Value {
    Level level = Level::Uniform;
    int after = 0;         // The passes that must be complete before it can be computed.
    int first_pass = -1;   // The first that computes it.
    bool is_kept = false;  // It is saved by one stage, and loaded by later ones.
    InstrId located_by = -1;
    std::optional<std::size_t> place = std::nullopt;  // Where, once a stage has saved it.
  };

  [[nodiscard]] bool is_per_element(const ir::Store& store) const {
    return !has_rows_ || program_.moves_in_row(program_.accesses[store.access]);
  }

  void classify(InstrId id) {
    const Instr& instr = program_.instrs[id];
    Value& value = values_[id];
    if (instr.access >= 0) {
      const ir::Access& access = program_.accesses[instr.access];
      if (std::ranges::any_of(access.strides, [](std::int64_t s) { return s != 0; })) {
        value.level = !has_rows_ || program_.moves_in_row(access) ? Level::Element : Level::Row;
      }
    }
    for (const InstrId arg : instr.args) {
      value.level = std::max(value.level, values_[arg].level);
      value.after = std::max(value.after, values_[arg].after);
    }
    if (instr.kind == Instr::Kind::Reduce || value.level == Level::Element) {
      for (const InstrId arg : instr.args) export_row_value(arg);
    }
    if (instr.kind == Instr::Kind::Reduce) {
      value.level = Level::Row;
      passes_ = std::max(passes_, ++value.after);
    }
    if (instr.kind == Instr::Kind::Locate) {
      value.level = Level::Row;
      values_[instr.args[1]].located_by = id;
    }
  }

  // With vectors along the row, a stage hoists a row's values by itself. With vectors across rows
  // it would compute them for every element, so a minor stage does that once.
  void export_row_value(InstrId id) {
    const Instr& instr = program_.instrs[id];
    const bool computed = instr.kind == Instr::Kind::Apply || instr.kind == Instr::Kind::Lookup ||
                          instr.kind == Instr::Kind::Fold;
    if (computed && fold_steps_[id] == 1 && values_[id].level == Level::Row &&
        !tiling_.reduces_along_vectors()) {
      values_[id].is_kept = true;
    }
  }

  [[nodiscard]] bool is_reduced_in(InstrId id, int pass) const {
    return program_.instrs[id].kind == Instr::Kind::Reduce && values_[id].after == pass + 1;
  }

  // Every store of elements is in the last pass, after all that a result could overwrite is read.
  [[nodiscard]] std::vector<InstrId> needed_in(int pass) const {
    std::vector<InstrId> needed;
    for (InstrId id = 0; id < std::ssize(values_); ++id) {
      if (is_reduced_in(id, pass)) needed.push_back(program_.instrs[id].args[0]);
    }
    for (const ir::Store& store : program_.stores) {
      if (pass == passes_ - 1 && is_per_element(store)) needed.push_back(store.value);
    }
    return needed;
  }

  [[nodiscard]] int cost_to_repeat(InstrId id, int limit) const {
    const Instr& instr = program_.instrs[id];
    if (values_[id].level != Level::Element) return 0;
    if (values_[id].is_kept) return 1;
    if (instr.kind == Instr::Kind::Lookup || instr.kind == Instr::Kind::Fold ||
        (instr.access >= 0 && readings_[instr.access].way == Reading::Way::Packed)) {
      return kWorthCaching;
    }
    int cost = std::max(info(instr.op).cost, 1);
    for (const InstrId arg : instr.args) {
      if (cost < limit) cost += cost_to_repeat(arg, limit - cost);
    }
    return cost;
  }

  void plan_caching(InstrId id, int pass) {
    Value& value = values_[id];
    if (value.level != Level::Element || value.first_pass == pass || value.is_kept) return;
    if (value.first_pass >= 0 && fold_steps_[id] == 1) {
      value.is_kept = tiling_.caches_values && cost_to_repeat(id, kWorthCaching) >= kWorthCaching;
      return;
    }
    value.first_pass = pass;
    for (const InstrId arg : program_.instrs[id].args) plan_caching(arg, pass);
  }

  void begin_stage(bool is_minor) {
    result_.stages.emplace_back().is_minor = is_minor;
    result_.stages.back().is_major = !is_minor && tiling_.cycles >= kMajorCycles;
    if (!is_minor) result_.stages.back().most_vectors = tiling_.most_vectors;
    interleaved_.clear();
    const std::size_t unit_axis = program_.axes.size();
    result_.layouts.push_back({{},
                               is_minor ? unit_axis : tiling_.row_axis,
                               is_minor ? tiling_.task_axis : tiling_.column_axis});
    in_stage_.assign(values_.size(), -1);
  }

  static std::size_t reserve(std::size_t& total, std::int64_t elements, DType dtype) {
    return std::exchange(total,
                         total + ir::round_up(elements * itemsize(dtype), ir::kCacheLineBytes));
  }

  int add_operand(const OperandSource& source, bool is_contiguous) {
    const Variation variation = is_contiguous || source.column_stride == 1 ? Variation::Contiguous
                                : source.column_stride != 0                ? Variation::Strided
                                : source.row_stride != 0                   ? Variation::PerRow
                                                                           : Variation::Uniform;
    result_.stages.back().operands.push_back({variation, 1, source.fold_stride != 0});
    result_.layouts.back().sources.push_back(source);
    return static_cast<int>(result_.layouts.back().sources.size() - 1);
  }

  int program_operand(int number, DType dtype, bool is_written) {
    const ir::Access& access = program_.accesses[number];
    const StageLayout& layout = result_.layouts.back();
    OperandSource source{Space::Program,
                         static_cast<std::size_t>(number),
                         dtype,
                         is_written,
                         stride_along(access, layout.row_axis),
                         stride_along(access, layout.column_axis)};
    source.fold_stride = access.fold_stride;
    if (is_interleaved(number)) {
      source.place = readings_[number].first;
      const auto [known, is_new] = interleaved_.try_emplace(readings_[number].first);
      if (!is_new) return known->second;
      known->second = add_operand(source, true);
      result_.stages.back().operands.back().spacing = static_cast<int>(source.column_stride);
      return known->second;
    }
    if (is_strided(access, layout.column_axis)) {
      // Each row of the copy has a line for each step of a fold.
      const std::int64_t pitch = pitch_for(tiling_.axes[layout.column_axis].block);
      const std::int64_t rows = source.row_stride == 0 ? 1 : tiling_.axes[layout.row_axis].block;
      source.packed_at = reserve(result_.scratch_bytes, rows * access.fold_extent * pitch, dtype);
      source.row_stride = source.row_stride == 0 ? 0 : std::int64_t{access.fold_extent} * pitch;
      source.fold_stride = source.fold_stride == 0 ? 0 : pitch;
      source.column_stride = 1;
    }
    return add_operand(source, is_written);
  }

  [[nodiscard]] bool is_interleaved(int access) const {
    return readings_[access].way == Reading::Way::Interleaved &&
           result_.layouts.back().column_axis == tiling_.column_axis;
  }

  // Which of the interleaved arrays it is.
  [[nodiscard]] std::int64_t phase_of(int access) const {
    if (!is_interleaved(access)) return 0;
    return program_.accesses[access].offset - program_.accesses[readings_[access].first].offset;
  }

  [[nodiscard]] FoldKind kind_of(const Instr& fold) const {
    if (stops_when_found(program_, fold)) return kSearch;
    const bool is_long = program_.accesses[fold.access].fold_extent > kAddedNarrow;
    return is_long && fold.op == ir::Op::Sum && fold.dtype == DType::Float32 ? kLongFold
                                                                             : kShortFold;
  }

  // The operand in which a value is saved, or accumulated.
  int saved_operand(InstrId id, Space space, DType dtype, bool is_written) {
    std::optional<std::size_t>& place = values_[id].place;
    if (space == Space::Cache) {
      const std::int64_t elements = tiling_.tiles_per_task * tiling_.rows() * result_.tile_pitch;
      if (!place) place = reserve(result_.scratch_bytes, elements, dtype);
      return add_operand({space, *place, dtype, is_written, result_.tile_pitch, 1}, true);
    }
    if (!place) place = reserve(result_.state_bytes, tiling_.axes[tiling_.task_axis].block, dtype);
    const StageLayout& layout = result_.layouts.back();
    return add_operand({space, *place, dtype, is_written, layout.row_axis == tiling_.task_axis,
                        layout.column_axis == tiling_.task_axis},
                       false);
  }

  InstrId add_instr(Instr instr) {
    result_.stages.back().instrs.push_back(std::move(instr));
    return static_cast<InstrId>(result_.stages.back().instrs.size() - 1);
  }

  InstrId load_saved(InstrId id) {
    const Instr& instr = program_.instrs[id];
    const DType dtype = instr.kind == Instr::Kind::Reduce ? accumulator_type(instr) : instr.dtype;
    const Space space = values_[id].level == Level::Element ? Space::Cache : Space::State;
    const InstrId loaded =
        add_instr({Instr::Kind::Load, dtype, {}, {}, saved_operand(id, space, dtype, false)});
    if (dtype == instr.dtype) return loaded;
    return add_instr({Instr::Kind::Apply, instr.dtype, ir::Op::Cast, {loaded}});
  }

  // The value in the current stage, with all that it needs.
  InstrId include(InstrId id) {
    if (in_stage_[id] >= 0) return in_stage_[id];
    if (values_[id].place) return in_stage_[id] = load_saved(id);
    Instr instr = program_.instrs[id];
    if (instr.kind == Instr::Kind::Fold) instr.bits = kind_of(instr);
    if (instr.kind == Instr::Kind::Lookup)
      instr.bits = program_.accesses[instr.access].lookup_stride == 0;
    if (instr.op == ir::Op::Exp) instr.bits = is_below_maximum(program_, instr.args[0]);
    if (instr.kind == Instr::Kind::Load) instr.bits = phase_of(instr.access);
    for (InstrId& arg : instr.args) arg = include(arg);
    if (instr.access >= 0) instr.access = program_operand(instr.access, instr.dtype, false);
    return in_stage_[id] = add_instr(std::move(instr));
  }

  void save(InstrId id, Space space) {
    const InstrId value = include(id);
    result_.stages.back().stores.push_back(
        {value, saved_operand(id, space, program_.instrs[id].dtype, true)});
  }

  void add_stores(bool per_element) {
    std::vector<ir::Store> stores = program_.stores;
    std::ranges::stable_sort(stores, {},
                             [&](const ir::Store& store) { return phase_of(store.access); });
    for (const ir::Store& store : stores) {
      if (is_per_element(store) != per_element) continue;
      const InstrId value = include(store.value);
      result_.stages.back().stores.push_back(
          {value, program_operand(store.access, program_.instrs[store.value].dtype, true)});
    }
  }

  void add_row_exports(int pass) {
    bool begun = false;
    for (InstrId id = 0; id < std::ssize(values_); ++id) {
      const Value& value = values_[id];
      if (!value.is_kept || value.level != Level::Row || value.after != pass) continue;
      if (!std::exchange(begun, true)) begin_stage(true);
      save(id, Space::State);
    }
  }

  void add_pass(int pass) {
    begin_stage(false);
    for (InstrId id = 0; id < std::ssize(values_); ++id) {
      const Instr& instr = program_.instrs[id];
      if (values_[id].is_kept && values_[id].first_pass == pass) save(id, Space::Cache);
      if (!is_reduced_in(id, pass)) continue;
      const InstrId value = include(instr.args[0]);
      const DType dtype = accumulator_type(instr);
      Accumulation sum{value, instr.op, dtype, saved_operand(id, Space::Accumulator, dtype, true)};
      if (const InstrId locate = values_[id].located_by; locate >= 0) {
        sum.position = include(program_.instrs[locate].args[0]);
        sum.position_operand =
            saved_operand(locate, Space::Accumulator, program_.instrs[locate].dtype, true);
      }
      result_.stages.back().accumulations.push_back(sum);
    }
    if (pass == 1) add_prefetches();
    if (spills_.reads && (pass == 0 || !tiling_.caches_values)) prefetch_ahead();
    if (pass < passes_ - 1) return;
    add_stores(true);
    Stage& stage = result_.stages.back();
    stage.can_stream = !stage.stores.empty() && !fetches_results_;
    stage.aligns_rows = spills_.writes && stage.can_stream && should_align(stage);
  }

  // The columns before the first boundary must be few beside the rest, and the order of a sum must
  // not depend on them.
  [[nodiscard]] bool should_align(const Stage& stage) const {
    bool is_aligned = true;
    for (const ir::Store& store : program_.stores) {
      if (!is_per_element(store)) continue;
      const ir::Access& access = program_.accesses[store.access];
      if (access.strides[tiling_.column_axis] != 1) return false;
      is_aligned = is_aligned && access.offset % kMaxLanes == 0 &&
                   std::ranges::all_of(access.strides,
                                       [](std::int64_t s) { return s == 1 || s % kMaxLanes == 0; });
    }
    return !is_aligned && stage.accumulations.empty() && tiling_.columns() >= kLongRow;
  }

  // On a single stream, a core's own prefetcher keeps too few lines on their way. And it
  // does not foresee a stage that goes down a few rows, and then on to the right.
  void prefetch_ahead() {
    const bool goes_down =
        tiling_.axes[tiling_.row_axis].reduced && !tiling_.reduces_along_vectors();
    std::map<int, OperandSource> leaders;  // For each buffer, the operand that reaches new lines.
    for (const OperandSource& source : result_.layouts.back().sources) {
      if (!is_worth_fetching(source)) continue;
      const ir::Access& access = program_.accesses[source.place];
      if (program_.reach(access) * itemsize(source.dtype) < kFetchedBytes) continue;
      OperandSource& leader = leaders.try_emplace(access.buffer, source).first->second;
      if (access.offset > program_.accesses[leader.place].offset) leader = source;
    }
    if (leaders.size() > 1 && !goes_down) return;
    for (auto& [buffer, source] : leaders) {
      source.ahead = kBytesAhead / static_cast<std::int64_t>(itemsize(source.dtype));
      const std::int64_t row = tiling_.axes[tiling_.column_axis].extent * source.column_stride;
      if (goes_down) {
        source.ahead = std::min(tiling_.rows(), 4 * kAddedNarrow) * source.row_stride;
      } else if (source.row_stride > row + kMaxLanes && row < 4 * source.ahead) {
        source.ahead = ir::ceil_div(source.ahead, row) * source.row_stride;  // Over the gaps.
      }
      add_prefetch(source);
    }
  }

  void add_prefetch(const OperandSource& source) {
    Stage& stage = result_.stages.back();
    stage.prefetches.push_back({add_operand(source, true), source.dtype});
    stage.operands.back().spacing = static_cast<int>(source.column_stride);
  }

  [[nodiscard]] bool is_worth_fetching(const OperandSource& source) const {
    if (source.space != Space::Program || source.packed_at || source.column_stride == 0 ||
        source.is_written || source.fold_stride != 0)
      return false;
    const ir::Access& access = program_.accesses[source.place];
    return access.buffer != ir::kNoBuffer && access.lookup_extent == 0;
  }

  // Only a task's first pass reads from memory, which would stand idle during the others. So the
  // second pass fetches what the next task's first will need, and perhaps what a third will write.
  void add_prefetches() {
    if (tiling_.task_axis != tiling_.row_axis || !tiling_.caches_values) return;
    for (OperandSource source : result_.layouts.front().sources) {
      if (!is_worth_fetching(source) || source.row_stride == 0) continue;
      source.ahead = tiling_.rows() * source.row_stride;
      add_prefetch(source);
    }
    if (passes_ < 3 || !streams_slowly()) return;
    for (const ir::Store& store : program_.stores) {
      if (!is_per_element(store) ||
          is_strided(program_.accesses[store.access], tiling_.column_axis))
        continue;
      const DType dtype = program_.instrs[store.value].dtype;
      result_.stages.back().prefetches.push_back(
          {program_operand(store.access, dtype, false), dtype});
      fetches_results_ = true;
    }
  }

  void add_row_stores() {
    const auto is_per_row = [&](const ir::Store& store) { return !is_per_element(store); };
    if (std::ranges::none_of(program_.stores, is_per_row)) return;
    begin_stage(true);
    add_stores(false);
  }

  const ir::LoopProgram& program_;
  const Tiling& tiling_;
  std::vector<Reading> readings_;
  ir::Dims fold_steps_;
  std::vector<Value> values_;
  Spills spills_;
  bool has_rows_ = false;
  bool fetches_results_ = false;
  int passes_ = 0;
  Staging result_;
  std::vector<InstrId> in_stage_;
  std::map<int, int> interleaved_;  // The stage's operand for the first access of each group.
};

}  // namespace

Staging split_into_stages(const ir::LoopProgram& program, const Tiling& tiling, Spills spills) {
  return Stager(program, tiling, spills).run();
}

}  // namespace lazuli::cpu
