#include "backends/cpu/records.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "backends/cpu/copy_tile.hpp"

namespace lazuli::cpu {
namespace {

using Kind = ir::ScalarInstr::Kind;

// `uses` are all the loads and stores of one buffer.
std::optional<Records> as_records(const ir::ScalarProgram& program,
                                  const std::vector<ir::ScalarInstr>& uses) {
  const ir::Access& model = program.accesses[uses[0].access];
  const bool is_stored = uses[0].kind == Kind::Store;
  std::set<std::int64_t> offsets;
  for (const ir::ScalarInstr& use : uses) {
    const ir::Access& access = program.accesses[use.access];
    const bool is_moved = use.args.size() > (is_stored ? 1 : 0);
    if (use.kind != uses[0].kind || is_moved || access.strides != model.strides) return {};
    offsets.insert(access.offset);
  }
  const std::int64_t first = *offsets.begin(), fields = *offsets.rbegin() - first + 1;
  const std::int64_t stride = model.strides[0], used = std::ssize(offsets);
  // A gap may be read, as above a triangle, but not written.
  if (stride <= 1 || fields > stride || fields > (is_stored ? used : 2 * used)) return {};
  return Records{model.buffer, first, stride, fields, itemsize(uses[0].dtype), is_stored};
}

}  // namespace

void Records::turn(std::byte* data, std::byte* block, std::int64_t point,
                   std::int64_t count) const {
  const StridedTile outside{data + (first + point * stride) * element_bytes, 1, stride};
  const StridedTile inside{block, kRecordsInBlock, 1};
  copy_tile(is_stored ? outside : inside, is_stored ? inside : outside, fields, count,
            element_bytes);
}

std::vector<Records> access_blocks_of_records(ir::ScalarProgram& program) {
  // A loop reads its operands once for many steps.
  if (program.points.size() != 1 || program.loops.size() > 1) return {};
  std::map<int, std::vector<ir::ScalarInstr>> uses;
  for (const ir::ScalarInstr& instr : program.instrs) {
    if (instr.kind == Kind::Load || instr.kind == Kind::Store)
      uses[program.accesses[instr.access].buffer].push_back(instr);
  }
  std::vector<Records> found;
  for (const auto& [buffer, own] : uses) {
    const std::optional<Records> records = as_records(program, own);
    if (!records) continue;
    for (ir::Access& access : program.accesses) {
      if (access.buffer != buffer) continue;
      access.offset = (access.offset - records->first) * kRecordsInBlock;
      access.strides = {1};
    }
    found.push_back(*records);
  }
  return found;
}

}  // namespace lazuli::cpu
