// Kernels that reduce nothing. A work-item computes one vector, and its neighbours the next ones.
//
// An operand that is contiguous along another axis, as a transposed one is, would waste most of
// each cache line. Then a group takes a square of the two axes, and first copies that operand's
// square to local memory, along the axis that suits it.
#include <algorithm>
#include <cstdlib>
#include <optional>

#include "backends/opencl/generate.hpp"
#include "backends/opencl/loop_code.hpp"

namespace lazuli::ocl {
namespace {

constexpr int kCpuGroup = 64;
constexpr int kSide = 32;
constexpr int kPitch = kSide + 1;  // So that a column lies in different banks of local memory.

struct Tiling {
  int across = 0;  // The axis along which the tiled operands are contiguous.
  std::vector<const ir::Instr*> loads;
};

std::optional<Tiling> choose_tiling(const ir::LoopProgram& program, int along,
                                    const Traits& traits) {
  if (program.axes[along].extent < kSide / 2) return std::nullopt;
  for (int across = static_cast<int>(program.axes.size()); across-- > 0;) {
    if (program.axes[across].extent < kSide / 2) continue;
    Tiling tiling{across, {}};
    std::size_t bytes = 0;
    for (const ir::Instr& instr : program.instrs) {
      if (instr.kind != ir::Instr::Kind::Load) continue;
      const ir::Dims& strides = program.accesses[instr.access].strides;
      if (std::abs(strides[across]) != 1 || std::abs(strides[along]) <= 1) continue;
      bytes += itemsize(register_type(instr.dtype)) * kSide * kPitch;
      if (bytes <= traits.local_bytes / 2) tiling.loads.push_back(&instr);
    }
    if (!tiling.loads.empty()) return tiling;
  }
  return std::nullopt;
}

std::string write_plain(LoopCode& code, const Lanes& lanes, const Traits& traits) {
  KernelText& text = code.text();
  const std::vector<Digit> walks = code.digits(false, lanes);
  const int group =
      traits.is_gpu ? traits.group_for(count_of(walks)) : std::min(traits.max_group, kCpuGroup);
  text.line("const ", text.index_type(), " item = get_global_id(0);");
  text.line("if (item >= ", text.number("items", count_of(walks)), ") return;");
  text.unravel("item", walks);
  code.declare_live(lanes);
  code.store(code.program().stores, lanes);
  text.end_function("map", group, ir::ceil_div<std::int64_t>(count_of(walks), group));
  if (traits.is_gpu) text.allow_any_group();
  return cat("vectors of ", lanes.width, ", groups of ", group);
}

std::string write_tiled(LoopCode& code, const Lanes& lanes, const Tiling& tiling,
                        const Traits& traits) {
  KernelText& text = code.text();
  const int group = traits.is_gpu ? traits.max_group : 1;
  const std::string index = text.index_type();
  const Vectors scalars = code.vectors().scalars();
  std::vector<Digit> walks = code.digits(false, lanes);
  for (Digit& walk : walks) {
    for (const auto& [axis, name] : {std::pair(lanes.axis, "left"), {tiling.across, "top"}}) {
      if (walk.variable == cat('i', axis))
        walk = {name, ir::ceil_div(code.program().axes[axis].extent, kSide), kSide};
    }
  }
  for (const ir::Instr* load : tiling.loads) {
    text.line("local ", scalars.type(load->dtype), " tile", load->access, '[', kSide, "][", kPitch,
              "];");
  }
  text.line("const ", index, " square = get_group_id(0);");
  text.unravel("square", walks);

  // Past an edge it repeats the last element, as lanes do. A CPU reads vectors, so that it has many
  // cache lines under way.
  const Lanes reading =
      traits.is_gpu ? Lanes{tiling.across} : Lanes{tiling.across, lanes.width, {"live"}};
  text.open("for (int k = get_local_id(0); k < ", kSide * kSide, "; k += ", group * reading.width,
            ')');
  text.line("const int x = k / ", kSide, ", y = k % ", kSide, ';');
  text.line("const ", index, " i", lanes.axis, " = min(left + x, ", code.size(lanes.axis),
            " - 1);");
  text.line("const ", index, " i", tiling.across, " = min(top + y, ", code.size(tiling.across),
            " - 1);");
  code.declare_live(reading);
  for (const ir::Instr* load : tiling.loads) {
    const std::string piece = cat("piece", load->access);
    const std::string address = cat(code.pointer(load->access), " + ", code.position(load->access));
    const Vectors& vectors = traits.is_gpu ? scalars : code.vectors();
    text.line(
        "const ", vectors.type(load->dtype), ' ', piece, " = ",
        traits.is_gpu ? scalars.load(load->dtype, address, {}) : code.load(load->access, reading),
        ';');
    for (int i = 0; i < reading.width; ++i)
      text.line("tile", load->access, "[y + ", i, "][x] = ", vectors.lane(piece, i), ';');
    const std::string tile = cat("tile", load->access, "[y][x]");
    code.replace_load(load->access,
                      lanes.width > 1 ? cat("vload", lanes.width, "(0, &", tile, ')') : tile);
  }
  text.close();
  // The global fence is for a result that overwrites a tiled operand.
  text.line("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);");

  text.open("for (int k = get_local_id(0) * ", lanes.width, "; k < ", kSide * kSide,
            "; k += ", group * lanes.width, ')');
  text.line("const int x = k % ", kSide, ", y = k / ", kSide, ';');
  text.line("const ", index, " i", lanes.axis, " = left + x, i", tiling.across, " = top + y;");
  text.line("if (i", lanes.axis, " >= ", code.size(lanes.axis), " || i", tiling.across,
            " >= ", code.size(tiling.across), ") continue;");
  code.declare_live(lanes);
  code.store(code.program().stores, lanes);
  text.close();
  text.end_function("tiled_map", group, count_of(walks));
  return cat(kSide, 'x', kSide, " tiles in local memory, vectors of ", lanes.width, ", groups of ",
             group);
}

}  // namespace

std::string write_map(KernelText& text, ir::LoopProgram program) {
  const Traits& traits = text.traits();
  if (program.axes.empty()) {
    program.axes.emplace_back();
    for (ir::Access& access : program.accesses) access.strides.push_back(0);
  }
  const Lanes lanes = choose_lanes(program, traits);
  LoopCode code(text, std::move(program), lanes.width);
  const std::optional<Tiling> tiling = choose_tiling(code.program(), lanes.axis, traits);
  return tiling ? write_tiled(code, lanes, *tiling, traits) : write_plain(code, lanes, traits);
}

}  // namespace lazuli::ocl
