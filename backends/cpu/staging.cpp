#include "backends/cpu/staging.hpp"

#include <algorithm>

namespace lazuli::cpu {
namespace {

using ir::Instr;
using ir::InstrId;
using Space = OperandSource::Space;

// The cost from which a value is kept between passes, and not computed again.
constexpr int kWorthCaching = 6;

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
  Stager(const ir::LoopProgram& program, const Tiling& tiling)
      : program_(program), tiling_(tiling), values_(program.instrs.size()) {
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
  }

  // With vectors along the row, a stage hoists a row's values by itself. With vectors across rows
  // it would compute them for every element, so a minor stage does that once.
  void export_row_value(InstrId id) {
    const Instr& instr = program_.instrs[id];
    const bool computed = instr.kind == Instr::Kind::Apply || instr.kind == Instr::Kind::Lookup;
    if (computed && values_[id].level == Level::Row && !tiling_.reduces_along_vectors()) {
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
    if (instr.kind == Instr::Kind::Lookup ||
        (instr.access >= 0 &&
         needs_packing(program_.accesses[instr.access], tiling_.column_axis))) {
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
    if (value.first_pass >= 0) {
      value.is_kept = tiling_.caches_values && cost_to_repeat(id, kWorthCaching) >= kWorthCaching;
      return;
    }
    value.first_pass = pass;
    for (const InstrId arg : program_.instrs[id].args) plan_caching(arg, pass);
  }

  void begin_stage(bool is_minor) {
    result_.stages.emplace_back().is_minor = is_minor;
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
    result_.stages.back().operands.push_back(variation);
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
    if (needs_packing(access, layout.column_axis)) {
      const std::int64_t pitch = pitch_for(tiling_.axes[layout.column_axis].block);
      const std::int64_t rows = source.row_stride == 0 ? 1 : tiling_.axes[layout.row_axis].block;
      source.packed_at = reserve(result_.scratch_bytes, rows * pitch, dtype);
      source.row_stride = source.row_stride == 0 ? 0 : pitch;
      source.column_stride = 1;
    }
    return add_operand(source, is_written);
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
    for (InstrId& arg : instr.args) arg = include(arg);
    if (instr.access >= 0) instr.access = program_operand(instr.access, instr.dtype, false);
    return in_stage_[id] = add_instr(std::move(instr));
  }

  void save(InstrId id, Space space) {
    const InstrId value = include(id);
    result_.stages.back().stores.push_back(
        {value, saved_operand(id, space, program_.instrs[id].dtype, true)});
  }

  void add_store(const ir::Store& store) {
    const InstrId value = include(store.value);
    result_.stages.back().stores.push_back(
        {value, program_operand(store.access, program_.instrs[store.value].dtype, true)});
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
      result_.stages.back().accumulations.push_back(
          {value, instr.op, dtype, saved_operand(id, Space::Accumulator, dtype, true)});
    }
    if (pass == 1) add_prefetches();
    if (pass < passes_ - 1) return;
    for (const ir::Store& store : program_.stores) {
      if (is_per_element(store)) add_store(store);
    }
    result_.stages.back().can_stream = !result_.stages.back().stores.empty() && !fetches_results_;
  }

  // Only a task's first pass reads from memory, which would stand idle during the others. So the
  // second pass fetches what the next task's first will need, and perhaps what a third will write.
  void add_prefetches() {
    if (tiling_.task_axis != tiling_.row_axis || !tiling_.caches_values) return;
    for (OperandSource source : result_.layouts.front().sources) {
      if (source.space != Space::Program || source.packed_at || source.column_stride != 1) continue;
      const ir::Access& access = program_.accesses[source.place];
      if (access.buffer == ir::kNoBuffer || access.lookup_extent > 0 || source.row_stride == 0)
        continue;
      source.ahead = tiling_.rows() * source.row_stride;
      result_.stages.back().prefetches.push_back({add_operand(source, true), source.dtype});
    }
    if (passes_ < 3 || !streams_slowly()) return;
    for (const ir::Store& store : program_.stores) {
      if (!is_per_element(store) ||
          needs_packing(program_.accesses[store.access], tiling_.column_axis))
        continue;
      const DType dtype = program_.instrs[store.value].dtype;
      result_.stages.back().prefetches.push_back(
          {program_operand(store.access, dtype, false), dtype});
      fetches_results_ = true;
    }
  }

  void add_row_stores() {
    bool begun = false;
    for (const ir::Store& store : program_.stores) {
      if (is_per_element(store)) continue;
      if (!std::exchange(begun, true)) begin_stage(true);
      add_store(store);
    }
  }

  const ir::LoopProgram& program_;
  const Tiling& tiling_;
  std::vector<Value> values_;
  bool has_rows_ = false;
  bool fetches_results_ = false;
  int passes_ = 0;
  Staging result_;
  std::vector<InstrId> in_stage_;
};

}  // namespace

Staging split_into_stages(const ir::LoopProgram& program, const Tiling& tiling) {
  return Stager(program, tiling).run();
}

}  // namespace lazuli::cpu
