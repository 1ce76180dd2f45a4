// Kernels that reduce. A team of work-items walks a row once for each pass, and after each combines
// its members' results through local memory. So a softmax or a norm is one launch. If the lanes lie
// along a kept axis, a "row" is a vector of rows, and neighbouring work-items belong to different
// teams.
//
// Rows that are too few to fill the device are cut into chunks. Groups cannot wait for each other,
// so each pass is then a launch that leaves a partial result for each chunk, and later launches
// combine those. The order is fixed, and there are no atomics, so every run gives the same bits.
#include <algorithm>
#include <bit>
#include <set>

#include "backends/opencl/accumulator.hpp"
#include "backends/opencl/generate.hpp"
#include "backends/opencl/loop_code.hpp"

namespace lazuli::ocl {
namespace {

using ir::Instr;
using ir::InstrId;

struct Teams {
  int group = 1;
  int size = 1;             // A power of two. On a CPU it is 1.
  std::int64_t groups = 1;  // That it takes to cover the rows once.
  std::int64_t chunks = 1;
  // The team is then the group, so it does not matter how a driver cuts that into subgroups.
  bool uses_subgroups = false;
};

// Each has an array in local memory, since OpenCL C lets no two types share one.
std::set<DType> types_of_totals(const ir::LoopProgram& program) {
  std::set<DType> types;
  for (const Instr& instr : program.instrs) {
    if (instr.kind == Instr::Kind::Reduce) types.insert(register_type(instr.dtype));
  }
  return types;
}

Teams choose_teams(std::int64_t rows, std::int64_t steps, bool is_row_wise, int width,
                   std::size_t types, const Traits& traits) {
  constexpr std::int64_t kStepsPerMember = 4;
  constexpr int kCoalesced = 64;  // Neighbouring elements that a group should read together.
  const auto power_of_two = [](std::int64_t count, int most) {
    return static_cast<int>(
        std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, 1, most))));
  };
  Teams teams;
  if (traits.is_gpu) {
    const std::size_t member_bytes = 8 * std::max<std::size_t>(types, 1) * width;
    const auto fits =
        static_cast<std::int64_t>(std::bit_floor(traits.local_bytes / 2 / member_bytes));
    teams.group = power_of_two(fits, traits.max_group);
    const int side_by_side =
        is_row_wise ? 1 : power_of_two(rows, std::min(kCoalesced / width, teams.group));
    // With few rows, a member takes fewer steps, and a group fewer rows.
    const bool has_few = rows * steps < kStepsPerMember * teams.group * traits.compute_units;
    teams.size = power_of_two(ir::ceil_div(steps, has_few ? 1 : kStepsPerMember),
                              teams.group / side_by_side);
    teams.group = std::max(teams.size * side_by_side,
                           std::min(teams.group, traits.group_for(rows * teams.size)));
    teams.uses_subgroups =
        is_row_wise && traits.has_subgroups() && teams.size >= Traits::kSmallestGroup;
    if (teams.uses_subgroups) teams.group = teams.size;
  }
  teams.groups = ir::ceil_div<std::int64_t>(rows, teams.group / teams.size);

  // A chunk must be worth a second launch, and worth reading all the partial results of its row.
  const std::int64_t chunk_steps = traits.is_gpu ? 2 : 1024;
  const std::int64_t worthwhile = steps / teams.size / chunk_steps;
  const std::int64_t to_fill = traits.is_gpu && teams.groups >= 2 * traits.compute_units
                                   ? 1
                                   : traits.compute_units * (traits.is_gpu ? 8 : 4) / teams.groups;
  if (worthwhile >= (traits.is_gpu ? 8 : 4))
    teams.chunks = std::clamp<std::int64_t>(
        to_fill, 1, std::min<std::int64_t>(worthwhile, std::max(16 * teams.size, 64)));
  return teams;
}

class RowWriter {
 public:
  RowWriter(LoopCode& code, Lanes lanes, const Traits& traits)
      : code_(code),
        text_(code.text()),
        program_(code.program()),
        lanes_(std::move(lanes)),
        is_row_wise_(program_.axes[lanes_.axis].reduced),
        totals_(is_row_wise_ ? code.vectors().scalars() : code.vectors()),
        kept_(code.digits(false, lanes_)),
        reduced_(code.digits(true, lanes_)),
        teams_(choose_teams(count_of(kept_), count_of(reduced_), is_row_wise_, lanes_.width,
                            types_of_totals(program_).size(), traits)),
        index_(text_.index_type()),
        passes_(passes_of(program_)) {
    for (const Pass& pass : passes_)
      reductions_.insert(reductions_.end(), pass.begin(), pass.end());
    for (const ir::Store& store : program_.stores) {
      (program_.moves_in_row(program_.accesses[store.access]) ? point_stores_ : row_stores_)
          .push_back(store);
    }
  }

  std::string write() {
    if (teams_.chunks > 1) {
      write_launches();
    } else {
      begin();
      for (const Pass& pass : passes_) define_totals(pass, reduce_points(pass));
      store_points();
      store_rows();
      text_.end_function("rows", teams_.group, teams_.groups);
    }
    return cat(passes_.size(), passes_.size() == 1 ? " pass " : " passes ",
               is_row_wise_ ? "along rows" : "down columns",
               teams_.chunks > 1 ? cat(" in ", teams_.chunks, " chunks") : "", ", vectors of ",
               lanes_.width, ", teams of ", teams_.size,
               teams_.uses_subgroups ? " in subgroups" : "");
  }

 private:
  [[nodiscard]] bool has_teams() const { return teams_.group > 1; }
  [[nodiscard]] DType type_of(InstrId id) const { return program_.instrs[id].dtype; }

  // Rows are stored last and apart, since they may overwrite what other chunks read.
  void write_launches() {
    const auto launch = [&](const std::string& kind, std::size_t done, std::int64_t chunks,
                            auto finish) {
      begin();
      for (std::size_t i = 0; i < done; ++i) define_totals(passes_[i], reduce_partials(passes_[i]));
      finish();
      text_.end_function(kind, teams_.group, teams_.groups * chunks);
    };
    for (std::size_t i = 0; i < passes_.size(); ++i) {
      launch(cat("chunks_pass", i), i, teams_.chunks, [&] {
        const std::vector<std::string> results = reduce_points(passes_[i]);
        text_.open("if (member == 0 && is_active)");
        for (std::size_t k = 0; k < results.size(); ++k)
          text_.line(partial(passes_[i][k], "chunk"), " = ", results[k], ';');
        text_.close();
      });
    }
    if (!point_stores_.empty())
      launch("chunks_store", passes_.size(), teams_.chunks, [&] { store_points(); });
    if (!row_stores_.empty()) launch("rows_store", passes_.size(), 1, [&] { store_rows(); });
  }

  // A team past the last row must still reach every barrier, so it takes that row, and no steps.
  void begin() {
    const bool is_cut = teams_.chunks > 1;
    const std::string rows = text_.number("rows", count_of(kept_));
    const std::string steps = text_.number("steps", count_of(reduced_));
    const std::string group =
        is_cut ? "get_group_id(0) % " + text_.number("groups", teams_.groups) : "get_group_id(0)";
    if (has_teams()) {
      for (const DType type : types_of_totals(program_))
        text_.line("local ", totals_.type(type), " shared_", type, '[', teams_.group, "];");
      text_.line("const int item = get_local_id(0), teams = ", teams_.group, " / ",
                 text_.number("team", teams_.size), ';');
      text_.line("const int member = ", is_row_wise_ ? "item % team" : "item / teams",
                 ", gap = ", is_row_wise_ ? "1" : "teams", ';');
      text_.line("const ", index_, " place = ", group, " * teams + ",
                 is_row_wise_ ? "item / team" : "item % teams", ';');
    } else {
      text_.line("const int member = 0, team = 1;");
      text_.line("const ", index_, " place = ", group, ';');
    }
    text_.line("const bool is_active = place < ", rows, ';');
    text_.line("const ", index_, " row = min(place, ", rows, " - 1);");
    if (is_cut) {
      const std::string length =
          text_.number("chunk_steps", ir::ceil_div(count_of(reduced_), teams_.chunks));
      text_.line("const ", index_, " chunk = get_group_id(0) / groups, first = chunk * ", length,
                 ';');
      text_.line("const ", index_, " end = is_active ? min(first + ", length, ", ", steps,
                 ") : 0;");
    } else {
      text_.line("const ", index_, " first = 0, end = is_active ? ", steps, " : 0;");
    }
    text_.unravel("row", kept_);
    if (!is_row_wise_) code_.declare_live(lanes_);
  }

  // Opens the loop over this member's steps. Before it comes all that is the same along the row.
  void open_steps(std::span<const InstrId> wanted) {
    std::vector<InstrId> invariant = code_.missing(wanted);
    std::erase_if(invariant, [&](InstrId id) {
      for (int axis = 0; axis < std::ssize(program_.axes); ++axis) {
        if (program_.axes[axis].reduced && code_.varies_along(id, axis)) return true;
      }
      return false;
    });
    code_.compute(invariant, lanes_);
    text_.open("for (", index_, " at = first + member; at < end; at += team)");
    text_.unravel("at", reduced_);
    if (is_row_wise_) code_.declare_live(lanes_);
    code_.compute(wanted, lanes_);
  }

  [[nodiscard]] Accumulator running(InstrId id, const Vectors& vectors) const {
    return {vectors, program_.instrs[id].op, type_of(id), id};
  }

  // These two return the team's result for each reduction of the pass.
  std::vector<std::string> reduce_points(const Pass& pass) {
    const Vectors& vectors = code_.vectors();
    std::vector<InstrId> operands;
    for (const InstrId id : pass) operands.push_back(program_.instrs[id].args[0]);
    for (const InstrId id : pass) running(id, vectors).declare(text_);
    open_steps(operands);
    for (std::size_t i = 0; i < pass.size(); ++i) {
      const Accumulator total = running(pass[i], vectors);
      total.add(text_, vectors.masked(type_of(pass[i]), cat('v', operands[i]),
                                      is_row_wise_ ? lanes_.run.live : "", total.identity()));
    }
    text_.close();
    std::vector<std::string> results;
    for (const InstrId id : pass) {
      const std::string name = running(id, vectors).name();
      results.push_back(share(
          id, is_row_wise_ ? vectors.fold(ir::combiner(program_.instrs[id].op), type_of(id), name)
                           : name));
    }
    return results;
  }

  std::vector<std::string> reduce_partials(const Pass& pass) {
    for (const InstrId id : pass) running(id, totals_).declare(text_);
    text_.open("for (", index_, " at = member; at < ", text_.number("chunks", teams_.chunks),
               "; at += team)");
    for (const InstrId id : pass) running(id, totals_).add(text_, partial(id, "at"));
    text_.close();
    std::vector<std::string> results;
    for (const InstrId id : pass) results.push_back(share(id, running(id, totals_).name()));
    return results;
  }

  std::string partial(InstrId id, const std::string& chunk) {
    const std::int64_t bytes = count_of(kept_) * teams_.chunks * totals_.width() * 8;
    const std::string start = text_.number(
        cat("partials", id), bytes * (std::ranges::find(reductions_, id) - reductions_.begin()));
    return cat("((global ", totals_.type(type_of(id)), "*)(",
               text_.workspace("workspace", bytes * reductions_.size()), " + ", start, "))[",
               is_row_wise_ ? cat("row * ", text_.number("chunks", teams_.chunks), " + ", chunk)
                            : chunk + " * rows + row",
               ']');
  }

  // Combines the members' values, and gives each member the result. Each subgroup, or else each of
  // the first few members, takes a share of the values, and then all read what those found. A tree
  // would need a barrier in a loop, and PoCL's compile time doubles with each such loop.
  std::string share(InstrId id, const std::string& value) {
    if (!has_teams()) return value;
    constexpr int kLeaders = 16;
    const std::string type = totals_.type(type_of(id));
    const std::string slots = cat("slots", id);
    const std::string total = cat("total", id);
    const auto combine_slots = [&](const std::string& first, int step, const std::string& end) {
      text_.line(total, " = ", slots, '[', first, " * gap];");
      text_.open("for (int k = ", first, " + ", step, "; k < ", end, "; k += ", step, ')');
      text_.line("const ", type, " other = ", slots, "[k * gap];");
      text_.line(total, " = ", running(id, totals_).combined(total, "other"), ';');
      text_.close();
    };
    text_.line("local ", type, "* ", slots, " = shared_", register_type(type_of(id)),
               " + (item - member * gap);");
    text_.line(type, ' ', total, " = ", value, ';');
    const ir::Op op = ir::combiner(program_.instrs[id].op);
    if (teams_.uses_subgroups && Vectors::folds_in_subgroups(op)) {
      text_.line(total, " = ", totals_.fold_subgroup(op, type_of(id), total), ';');
      text_.line("if (get_sub_group_local_id() == 0) ", slots, "[get_sub_group_id()] = ", total,
                 ';');
      text_.barrier();
      combine_slots("0", 1, "get_num_sub_groups()");
    } else {
      text_.line(slots, "[member * gap] = ", total, ';');
      text_.barrier();
      text_.open("if (member < ", kLeaders, ')');
      combine_slots("member", kLeaders, "team");
      text_.line(slots, "[member * gap] = ", total, ';');
      text_.close();
      text_.barrier();
      combine_slots("0", 1, cat("min((int)team, ", kLeaders, ')'));
    }
    text_.barrier();
    return total;
  }

  void define_totals(const Pass& pass, const std::vector<std::string>& results) {
    for (std::size_t i = 0; i < pass.size(); ++i) {
      code_.define(pass[i],
                   is_row_wise_ ? code_.vectors().splat(type_of(pass[i]), results[i]) : results[i]);
    }
  }

  static std::vector<InstrId> values_of(std::span<const ir::Store> stores) {
    std::vector<InstrId> values;
    for (const ir::Store& store : stores) values.push_back(store.value);
    return values;
  }

  void store_points() {
    if (point_stores_.empty()) return;
    open_steps(values_of(point_stores_));
    code_.store(point_stores_, lanes_);
    text_.close();
  }

  void store_rows() {
    if (row_stores_.empty()) return;
    code_.compute(values_of(row_stores_), lanes_);
    // A result may overwrite an operand that the other members read.
    if (has_teams()) text_.line("barrier(CLK_GLOBAL_MEM_FENCE);");
    text_.open("if (member == 0 && is_active)");
    code_.store(row_stores_, lanes_);
    text_.close();
  }

  LoopCode& code_;
  KernelText& text_;
  const ir::LoopProgram& program_;
  Lanes lanes_;
  bool is_row_wise_;
  Vectors totals_;  // A team's result: one element, or one for each of its rows.
  std::vector<Digit> kept_;
  std::vector<Digit> reduced_;
  Teams teams_;
  std::string index_;
  std::vector<Pass> passes_;
  std::vector<InstrId> reductions_;
  std::vector<ir::Store> point_stores_;
  std::vector<ir::Store> row_stores_;
};

}  // namespace

std::string write_rows(KernelText& text, ir::LoopProgram program) {
  const Traits& traits = text.traits();
  const Lanes lanes = choose_lanes(program, traits);
  LoopCode code(text, std::move(program), lanes.width);
  return RowWriter(code, lanes, traits).write();
}

}  // namespace lazuli::ocl
