#include "backends/opencl/loop_code.hpp"

#include <algorithm>
#include <cstdlib>

#include "ir/fused_product.hpp"

namespace lazuli::ocl {
namespace {

using ir::Access;
using ir::Instr;
using ir::InstrId;

std::string name_of(InstrId id) { return cat('v', id); }

std::int64_t largest_index(const ir::LoopProgram& program) {
  std::array<std::int64_t, 2> points{1, 1};
  for (const ir::LoopAxis& axis : program.axes) points[axis.reduced ? 1 : 0] *= axis.extent;
  std::int64_t largest = std::ranges::max(points);
  for (const Access& access : program.accesses) {
    std::int64_t reach =
        std::abs(access.offset) +
        access.lookup_extent * std::max<std::int64_t>(std::abs(access.lookup_stride), 1);
    for (std::size_t i = 0; i < program.axes.size(); ++i)
      reach += std::abs(access.strides[i]) * (program.axes[i].extent - 1);
    largest = std::max(largest, reach);
  }
  return largest;
}

std::vector<std::uint64_t> find_variation(const ir::LoopProgram& program) {
  std::vector<std::uint64_t> varies;
  for (const Instr& instr : program.instrs) {
    std::uint64_t axes = 0;
    for (const InstrId arg : instr.args) axes |= varies[arg];
    for (std::size_t i = 0; i < program.axes.size(); ++i) {
      if (instr.access >= 0 && program.accesses[instr.access].strides[i] != 0)
        axes |= std::uint64_t{1} << i;
      if (instr.kind == Instr::Kind::Reduce && program.axes[i].reduced)
        axes &= ~(std::uint64_t{1} << i);
    }
    varies.push_back(axes);
  }
  return varies;
}

// For each point, in units of a contiguous load from memory.
double cost_along(const ir::LoopProgram& program, int axis, const Traits& traits) {
  std::int64_t largest = 1;
  for (const Access& access : program.accesses)
    largest = ir::greatest(largest, program.reach(access));
  double cost = 0.1 * static_cast<double>(program.instrs.size());
  for (std::size_t i = 0; i < program.accesses.size(); ++i) {
    const Access& access = program.accesses[i];
    if (access.buffer == ir::kNoBuffer) continue;
    const bool is_stored =
        std::ranges::count(program.stores, static_cast<int>(i), &ir::Store::access) > 0;
    const bool is_cached = program.reach(access) < largest && access.lookup_extent == 0;
    const double weight = (is_cached ? 0.25 : 1) * (is_stored ? 1.5 : 1);
    cost += weight * (std::abs(access.strides[axis]) <= 1 ? 1 : 4);
  }
  if (traits.is_gpu) return cost;
  const std::int64_t extent = program.axes[axis].extent;
  return cost * static_cast<double>(ir::round_up<std::int64_t>(extent, traits.vector_lanes)) /
         static_cast<double>(extent);
}

}  // namespace

Lanes lanes_along(const ir::LoopProgram& program, int axis, int width, const Traits& traits) {
  const auto is_aligned = [&](const Access& access) {
    if (access.buffer < 0 || access.strides[axis] == 0) return true;
    const auto misfits = std::ranges::count_if(
        access.strides, [&](std::int64_t stride) { return stride % width != 0; });
    return access.strides[axis] == 1 && misfits == 1 && access.offset % width == 0 &&
           access.lookup_stride % width == 0;
  };
  const bool is_whole = traits.is_gpu && program.axes[axis].extent % width == 0 &&
                        std::ranges::all_of(program.accesses, is_aligned);
  return {axis, width, {is_whole ? "" : "live", is_whole}};
}

// A CPU's kernels all have one width, since its functions may round differently at another. On a
// GPU a vector is only a wider access, and is of no use unless it is aligned.
Lanes choose_lanes(const ir::LoopProgram& program, const Traits& traits) {
  int best = static_cast<int>(program.axes.size()) - 1;
  for (int axis = best; axis-- > 0;) {
    if (cost_along(program, axis, traits) < 0.9 * cost_along(program, best, traits)) best = axis;
  }
  const Lanes lanes = lanes_along(program, best, traits.is_gpu ? 4 : traits.vector_lanes, traits);
  return traits.is_gpu && !lanes.run.is_aligned ? Lanes{best} : lanes;
}

LoopCode::LoopCode(KernelText& text, ir::LoopProgram program, int width, std::string prefix)
    : text_(text),
      program_(std::move(program)),
      vectors_(text.vectors(width)),
      prefix_(std::move(prefix)),
      varies_(find_variation(program_)),
      defined_in_(program_.instrs.size()) {
  text.cover(largest_index(program_));
}

std::string LoopCode::pointer(int access) {
  const Access& where = program_.accesses[access];
  if (!ir::is_tile(where))
    return text_.pointer(cat(prefix_, 'p', access), where.buffer, where.offset);
  const DType dtype = program_.instrs[program_.stores[0].value].dtype;
  return cat("((global ", memory_type(dtype), "*)stored_tile + ",
             number(cat("offset", access), where.offset), ')');
}

std::string LoopCode::stride(int access, int axis) {
  return number(cat("stride", access, '_', axis), program_.accesses[access].strides[axis]);
}

std::vector<Digit> LoopCode::digits(bool reduced, const Lanes& lanes) const {
  std::vector<Digit> list;
  for (int axis = static_cast<int>(program_.axes.size()); axis-- > 0;) {
    if (program_.axes[axis].reduced != reduced) continue;
    const bool is_first = axis == lanes.axis;
    const std::int64_t scale = is_first ? lanes.width : 1;
    list.insert(is_first ? list.begin() : list.end(),
                {cat('i', axis), ir::ceil_div(program_.axes[axis].extent, scale), scale});
  }
  return list;
}

void LoopCode::declare_live(const Lanes& lanes) {
  if (lanes.run.live.empty()) return;
  text_.line("const int ", lanes.run.live, " = min(", size(lanes.axis), " - i", lanes.axis, ", (",
             text_.index_type(), ')', lanes.width, ");");
}

std::string LoopCode::position(int access) {
  std::vector<std::string> terms;
  for (int axis = 0; axis < std::ssize(program_.axes); ++axis) {
    const std::int64_t step = program_.accesses[access].strides[axis];
    if (step != 0) terms.push_back(cat('i', axis, step == 1 ? "" : " * " + stride(access, axis)));
  }
  return terms.empty() ? "0" : terms.size() == 1 ? terms[0] : cat('(', join(terms, " + "), ')');
}

LoopCode::Step LoopCode::step_of(int access, const Lanes& lanes) const {
  const ir::Sizes& strides = program_.accesses[access].strides;
  if (lanes.width == 1) return Step::One;
  if (lanes.spread == 0) {
    const std::int64_t step = strides[lanes.axis];
    return step == 0 ? Step::None : step == 1 ? Step::One : Step::Other;
  }
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if ((lanes.spread >> axis & 1) != 0 && strides[axis] != 0) return Step::Other;
  }
  return Step::None;
}

std::string LoopCode::lane_offsets(const Lanes& lanes) const {
  const std::string all = vectors_.lane_numbers(text_.index());
  return lanes.run.live.empty()
             ? all
             : cat("min(", all, ", ", vectors_.splat(text_.index(), lanes.run.live + " - 1"), ')');
}

// Of every lane.
std::string LoopCode::positions(int access, const Lanes& lanes) {
  std::string first = vectors_.splat(text_.index(), position(access));
  const Step step = step_of(access, lanes);
  if (step == Step::None || lanes.width == 1 || lanes.spread != 0) return first;
  return cat(first, " + ", lane_offsets(lanes),
             step == Step::One ? "" : " * " + stride(access, lanes.axis));
}

std::string LoopCode::load(int access, const Lanes& lanes) {
  if (replaced_.contains(access)) return replaced_[access];
  const int buffer = program_.accesses[access].buffer;
  const DType dtype = text_.operand(buffer).dtype;
  if (text_.operand(buffer).is_number) return vectors_.splat(dtype, text_.scalar(buffer));
  const std::string base = pointer(access);
  const std::string address = cat(base, " + ", position(access));
  const Step step = step_of(access, lanes);
  if (step == Step::One) return vectors_.load(dtype, address, lanes.run);
  if (step == Step::None) return vectors_.splat(dtype, vectors_.scalars().load(dtype, address, {}));
  return vectors_.gather(dtype, base, positions(access, lanes), text_.index());
}

std::string LoopCode::lookup(const Instr& instr, const Lanes& lanes) {
  const Access& access = program_.accesses[instr.access];
  const std::string fault = text_.lookup_number(access);
  const bool is_uniform =
      !varies_along(instr.args[0], lanes.axis) && access.strides[lanes.axis] == 1;
  const Vectors indices = is_uniform ? vectors_.scalars() : vectors_;
  const std::string given =
      is_uniform ? vectors_.lane(name_of(instr.args[0]), 0) : name_of(instr.args[0]);
  const std::string index = cat("index", instr.access);
  const std::string extent = number(cat("extent", instr.access), access.lookup_extent);
  text_.line("const ", indices.type(text_.index()), ' ', index, " = ",
             indices.cast(indices.checked_index(given, extent, fault), DType::Int64, text_.index()),
             ';');
  if (text_.operand(access.buffer).is_number) return load(instr.access, lanes);
  const std::string base = pointer(instr.access);
  const std::string shift =
      cat(" + ", index, " * ", number(cat("pitch", instr.access), access.lookup_stride));
  if (is_uniform)
    return vectors_.load(instr.dtype, cat(base, " + ", position(instr.access), shift), lanes.run);
  return vectors_.gather(instr.dtype, base, positions(instr.access, lanes) + shift, text_.index());
}

std::string LoopCode::value_of(const Instr& instr, const Lanes& lanes) {
  switch (instr.kind) {
    case Instr::Kind::Constant: return vectors_.constant(instr.bits, instr.dtype);
    case Instr::Kind::Position: {
      const std::string start =
          number(cat("start", instr.access), program_.accesses[instr.access].offset);
      return vectors_.cast(cat('(', positions(instr.access, lanes), " + ", start, ')'),
                           text_.index(), instr.dtype);
    }
    case Instr::Kind::Load: return load(instr.access, lanes);
    case Instr::Kind::Lookup: return lookup(instr, lanes);
    case Instr::Kind::Apply: {
      std::vector<std::string> operands;
      for (const InstrId arg : instr.args) operands.push_back(name_of(arg));
      const DType from = program_.instrs[instr.args.back()].dtype;
      return instr.op == ir::Op::Cast ? vectors_.cast(operands[0], from, instr.dtype)
                                      : vectors_.apply(instr.op, from, operands);
    }
    case Instr::Kind::Reduce:
    case Instr::Kind::Fold:
    case Instr::Kind::Locate: break;
  }
  internal_error("a reduction is needed before its pass");
}

std::vector<InstrId> LoopCode::missing(std::span<const InstrId> wanted) const {
  std::vector<bool> is_needed(program_.instrs.size());
  for (const InstrId id : wanted) is_needed[id] = true;
  std::vector<InstrId> list;
  for (auto id = static_cast<InstrId>(is_needed.size()); id-- > 0;) {
    if (!is_needed[id] || text_.is_open(defined_in_[id])) continue;
    list.push_back(id);
    for (const InstrId arg : program_.instrs[id].args) is_needed[arg] = true;
  }
  std::ranges::reverse(list);
  return list;
}

void LoopCode::compute(std::span<const InstrId> wanted, const Lanes& lanes) {
  for (const InstrId id : missing(wanted)) define(id, value_of(program_.instrs[id], lanes));
}

void LoopCode::define(InstrId id, const std::string& value) {
  text_.line("const ", vectors_.type(program_.instrs[id].dtype), ' ', name_of(id), " = ", value,
             ';');
  defined_in_[id] = text_.block();
}

void LoopCode::store(std::span<const ir::Store> stores, const Lanes& lanes) {
  std::vector<InstrId> values;
  for (const ir::Store& store : stores) values.push_back(store.value);
  compute(values, lanes);
  for (const auto& [value, access] : stores) {
    const DType dtype = program_.instrs[value].dtype;
    const std::string base = pointer(access);
    const std::string address = cat(base, " + ", position(access));
    const Step step = step_of(access, lanes);
    text_.line(step == Step::One ? vectors_.store(dtype, address, name_of(value), lanes.run)
               : step == Step::None
                   ? vectors_.scalars().store(dtype, address, vectors_.lane(name_of(value), 0), {})
                   : vectors_.scatter(dtype, base, positions(access, lanes), text_.index(),
                                      name_of(value)),
               ';');
  }
}

std::vector<Pass> passes_of(const ir::LoopProgram& program) {
  std::vector<Pass> passes;
  std::vector<std::size_t> passes_before;
  for (InstrId id = 0; id < std::ssize(program.instrs); ++id) {
    std::size_t before = 0;
    for (const InstrId arg : program.instrs[id].args) before = std::max(before, passes_before[arg]);
    if (program.instrs[id].kind == Instr::Kind::Reduce) {
      if (before == passes.size()) passes.emplace_back();
      passes[before++].push_back(id);
    }
    passes_before.push_back(before);
  }
  return passes;
}

}  // namespace lazuli::ocl
