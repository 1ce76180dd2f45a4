#include "backends/opencl/loop_code.hpp"

#include <algorithm>
#include <cstdlib>

namespace lazuli::ocl {
namespace {

using ir::Access;
using ir::Instr;
using ir::InstrId;

constexpr std::size_t kWidestVector = 128;  // Bytes.

std::string name_of(InstrId id) { return cat('v', id); }

// GPUs are much faster on 32 bits. The limit leaves room for counters that overshoot.
DType choose_index_type(const ir::LoopProgram& program) {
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
  return largest <= 1 << 30 ? DType::Int32 : DType::Int64;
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

Lanes lanes_along(const ir::LoopProgram& program, std::span<const Access> accesses, int axis,
                  int width, const Traits& traits) {
  const auto is_aligned = [&](const Access& access) {
    if (access.buffer == ir::kNoBuffer || access.strides[axis] == 0) return true;
    const auto misfits = std::ranges::count_if(
        access.strides, [&](std::int64_t stride) { return stride % width != 0; });
    return access.strides[axis] == 1 && misfits == 1 && access.offset % width == 0 &&
           access.lookup_stride % width == 0;
  };
  const bool is_whole = traits.is_gpu && program.axes[axis].extent % width == 0 &&
                        std::ranges::all_of(accesses, is_aligned);
  return {axis, width, {is_whole ? "" : "live", is_whole}};
}

// A CPU's kernels all have one width, since its functions may round differently at another. On a
// GPU a vector is only a wider access, and is of no use unless it is aligned.
Lanes choose_lanes(const ir::LoopProgram& program, const Traits& traits) {
  int best = static_cast<int>(program.axes.size()) - 1;
  for (int axis = best; axis-- > 0;) {
    if (cost_along(program, axis, traits) < 0.9 * cost_along(program, best, traits)) best = axis;
  }
  const Lanes lanes =
      lanes_along(program, program.accesses, best, traits.is_gpu ? 4 : traits.vector_lanes, traits);
  return traits.is_gpu && !lanes.run.is_aligned ? Lanes{best} : lanes;
}

LoopCode::LoopCode(ir::LoopProgram program, std::vector<Operand> operands, const Traits& traits,
                   int width)
    : program_(std::move(program)),
      traits_(traits),
      vectors_(code_.helpers, width),
      index_(choose_index_type(program_)),
      varies_(find_variation(program_)),
      defined_at_(program_.instrs.size()) {
  code_.operands = std::move(operands);
}

// In the declaration, $ is the field.
std::string LoopCode::declare(const std::string& name, const Number& number,
                              std::string_view declaration) {
  if (std::ranges::count(declared_, name) > 0) return name;
  constants_.line(
      substitute(std::string(declaration), {{"$", cat("numbers.at[", declared_.size(), ']')}}),
      ';');
  declared_.push_back(name);
  code_.numbers.push_back(number);
  return name;
}

std::string LoopCode::number(const std::string& name, std::int64_t value) {
  return declare(name, {Number::Kind::Fixed, value},
                 cat("const ", index_type(), ' ', name, " = $"));
}

std::string LoopCode::pointer(int access) {
  const Access& where = program_.accesses[access];
  const Operand& operand = code_.operands[where.buffer];
  const std::string name = cat('p', access);
  return declare(name, {Number::Kind::Start, where.offset, where.buffer},
                 cat("global ", operand.is_written ? "" : "const ", memory_type(operand.dtype),
                     "* ", name, " = buffer", where.buffer, " + $"));
}

std::string LoopCode::workspace(std::size_t bytes) {
  workspace_bytes_ = bytes;
  return "workspace";
}

std::string LoopCode::stride(int access, int axis) {
  return number(cat("stride", access, '_', axis), program_.accesses[access].strides[axis]);
}

std::vector<LoopCode::Walk> LoopCode::walks(bool reduced, const Lanes& lanes) const {
  std::vector<Walk> list;
  for (int axis = static_cast<int>(program_.axes.size()); axis-- > 0;) {
    if (program_.axes[axis].reduced != reduced) continue;
    const bool is_first = axis == lanes.axis;
    list.insert(is_first ? list.begin() : list.end(),
                {axis, is_first ? lanes.width : 1, cat('i', axis)});
  }
  return list;
}

std::int64_t LoopCode::count(std::span<const Walk> walks) const {
  std::int64_t total = 1;
  for (const Walk& walk : walks)
    total *= ir::ceil_div(program_.axes[walk.axis].extent, walk.stride);
  return total;
}

void LoopCode::unravel(const std::string& flat, std::span<const Walk> walks) {
  std::string rest = flat;
  for (const Walk& walk : walks) {
    const std::string scale = walk.stride > 1 ? cat(" * ", walk.stride) : "";
    if (&walk == &walks.back()) {
      line("const ", index_type(), ' ', walk.variable, " = ", rest, scale, ';');
      return;
    }
    const std::string steps = number(cat("steps", walk.axis), count({&walk, 1}));
    const std::string next = cat("above", walk.axis);
    line("const ", index_type(), ' ', next, " = (u", index_type(), ')', rest, " / ", steps, ';');
    line("const ", index_type(), ' ', walk.variable, " = (", rest, " - ", next, " * ", steps, ')',
         scale, ';');
    rest = next;
  }
}

void LoopCode::declare_live(const Lanes& lanes) {
  if (lanes.run.live.empty()) return;
  line("const int ", lanes.run.live, " = min(", size(lanes.axis), " - i", lanes.axis, ", (",
       index_type(), ')', lanes.width, ");");
}

std::string LoopCode::position(int access) {
  std::vector<std::string> terms;
  for (int axis = 0; axis < std::ssize(program_.axes); ++axis) {
    const std::int64_t step = program_.accesses[access].strides[axis];
    if (step != 0) terms.push_back(cat('i', axis, step == 1 ? "" : " * " + stride(access, axis)));
  }
  return terms.empty() ? "0" : terms.size() == 1 ? terms[0] : cat('(', join(terms, " + "), ')');
}

// Of every lane. Those past the end of the axis repeat the last.
std::string LoopCode::positions(int access, const Lanes& lanes) {
  std::string first = vectors_.splat(index_, position(access));
  const std::int64_t step = program_.accesses[access].strides[lanes.axis];
  if (step == 0 || lanes.width == 1) return first;
  std::string lane = vectors_.lane_numbers(index_);
  if (!lanes.run.live.empty())
    lane = cat("min(", lane, ", ", vectors_.splat(index_, lanes.run.live + " - 1"), ')');
  return cat(first, " + ", lane, step == 1 ? "" : " * " + stride(access, lanes.axis));
}

std::string LoopCode::load(int access, const Lanes& lanes) {
  if (replaced_.contains(access)) return replaced_[access];
  const int buffer = program_.accesses[access].buffer;
  const DType dtype = code_.operands[buffer].dtype;
  const Vectors scalars = vectors_.scalars();
  if (code_.operands[buffer].is_number) {
    const std::string name = cat("number", buffer);
    const std::string bits = memory_type(ir::find_dtype(ir::TypeKind::Unsigned, itemsize(dtype)));
    const std::string value =
        scalars.from_memory(dtype, cat("as_", memory_type(dtype), "((", bits, ")$)"));
    return vectors_.splat(dtype,
                          declare(name, {Number::Kind::Element, 0, buffer},
                                  cat("const ", scalars.type(dtype), ' ', name, " = ", value)));
  }
  const std::string base = pointer(access);
  const std::string address = cat(base, " + ", position(access));
  const std::int64_t step = program_.accesses[access].strides[lanes.axis];
  if (step == 1 || lanes.width == 1) return vectors_.load(dtype, address, lanes.run);
  if (step == 0) return vectors_.splat(dtype, scalars.load(dtype, address, {}));
  return vectors_.gather(dtype, base, positions(access, lanes), index_);
}

std::string LoopCode::lookup(const Instr& instr, const Lanes& lanes) {
  const Access& access = program_.accesses[instr.access];
  code_.lookups.push_back(access);
  const int fault = static_cast<int>(code_.lookups.size());
  const bool is_uniform =
      !varies_along(instr.args[0], lanes.axis) && access.strides[lanes.axis] == 1;
  const Vectors indices = is_uniform ? vectors_.scalars() : vectors_;
  const std::string given =
      is_uniform ? vectors_.lane(name_of(instr.args[0]), 0) : name_of(instr.args[0]);
  const std::string index = cat("index", instr.access);
  const std::string extent = number(cat("extent", instr.access), access.lookup_extent);
  line("const ", indices.type(index_), ' ', index, " = ",
       indices.cast(indices.checked_index(given, extent, fault), DType::Int64, index_), ';');
  if (code_.operands[access.buffer].is_number) return load(instr.access, lanes);
  const std::string base = pointer(instr.access);
  const std::string shift =
      cat(" + ", index, " * ", number(cat("pitch", instr.access), access.lookup_stride));
  if (is_uniform)
    return vectors_.load(instr.dtype, cat(base, " + ", position(instr.access), shift), lanes.run);
  return vectors_.gather(instr.dtype, base, positions(instr.access, lanes) + shift, index_);
}

std::string LoopCode::value_of(const Instr& instr, const Lanes& lanes) {
  switch (instr.kind) {
    case Instr::Kind::Constant: return vectors_.constant(instr.bits, instr.dtype);
    case Instr::Kind::Position: {
      const std::string start =
          number(cat("start", instr.access), program_.accesses[instr.access].offset);
      return vectors_.cast(cat('(', positions(instr.access, lanes), " + ", start, ')'), index_,
                           instr.dtype);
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
    if (!is_needed[id] || defined_at_[id] > 0) continue;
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
  line("const ", vectors_.type(program_.instrs[id].dtype), ' ', name_of(id), " = ", value, ';');
  defined_at_[id] = depth();
}

void LoopCode::store(std::span<const ir::Store> stores, const Lanes& lanes) {
  std::vector<InstrId> values;
  for (const ir::Store& store : stores) values.push_back(store.value);
  compute(values, lanes);
  for (const auto& [value, access] : stores) {
    const DType dtype = program_.instrs[value].dtype;
    const std::string base = pointer(access);
    const std::string address = cat(base, " + ", position(access));
    const std::int64_t step = program_.accesses[access].strides[lanes.axis];
    line(step == 1 || lanes.width == 1 ? vectors_.store(dtype, address, name_of(value), lanes.run)
         : step == 0
             ? vectors_.scalars().store(dtype, address, vectors_.lane(name_of(value), 0), {})
             : vectors_.scatter(dtype, base, positions(access, lanes), index_, name_of(value)),
         ';');
  }
}

void LoopCode::close() {
  std::ranges::replace(defined_at_, depth(), 0);
  Lines::close();
}

void LoopCode::end_function(std::string_view kind, int group, std::int64_t groups, int rounds) {
  bodies_.push_back({std::string(kind), take()});
  code_.launches.push_back(
      {"", static_cast<std::size_t>(group), static_cast<std::size_t>(groups), rounds});
  std::ranges::fill(defined_at_, 0);
}

// The parameters, and the declarations that every function starts with.
std::string LoopCode::head() {
  std::vector<std::string> parameters;
  for (std::size_t i = 0; i < code_.operands.size(); ++i) {
    const Operand& operand = code_.operands[i];
    if (operand.is_number) continue;
    parameters.push_back(cat("global ", operand.is_written ? "" : "const ",
                             memory_type(operand.dtype), "* buffer", i));
  }
  const std::size_t count = code_.numbers.size();
  const std::string numbers = cat("Numbers", count);
  code_.helpers.add(numbers, cat("typedef struct { long at[", count, "]; } ", numbers, ';'));
  code_.spills_numbers = 8 * (parameters.size() + 1 + count) > traits_.argument_bytes;

  Lines start;
  const std::size_t reserved = ir::round_up(
      KernelCode::kSpillOffset + (code_.spills_numbers ? 8 * count : 0), kWidestVector);
  if (!code_.lookups.empty()) start.line("global int* fault = (global int*)scratch;");
  if (workspace_bytes_ > 0) start.line("global char* workspace = scratch + ", reserved, ';');
  if (code_.spills_numbers) {
    start.line("const ", numbers, " numbers = *(global ", numbers, "*)(scratch + ",
               KernelCode::kSpillOffset, ");");
  }
  const std::string from_scratch = start.take();
  if (!from_scratch.empty()) {
    code_.scratch_bytes = reserved + workspace_bytes_;
    parameters.emplace_back("global char* scratch");
  }
  if (!code_.spills_numbers) parameters.push_back(numbers + " numbers");
  return cat("(\n    ", join(parameters, ",\n    "), ") {\n", from_scratch, constants_.take());
}

// A function is named for its text, so the kernels of a plan can share a program.
KernelCode LoopCode::finish(std::string implementation) {
  const std::string start = head();
  std::string whole = start;
  for (const Body& body : bodies_) whole += cat(code_.launches[0].group, body.text);
  const std::string hash = hexadecimal(std::hash<std::string>()(whole));
  for (std::size_t i = 0; i < bodies_.size(); ++i) {
    Launch& launch = code_.launches[i];
    launch.function = cat(bodies_[i].kind, '_', hash);
    code_.functions +=
        cat("\n__attribute__((reqd_work_group_size(", launch.group, ", 1, 1)))\nkernel void ",
            launch.function, start, '\n', bodies_[i].text, "}\n");
  }
  code_.implementation = std::move(implementation);
  return std::move(code_);
}

}  // namespace lazuli::ocl
