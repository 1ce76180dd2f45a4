#include "backends/opencl/gates.hpp"

#include <cstring>

namespace lazuli::ocl {
namespace {

using runtime::Buffer;

constexpr std::size_t kBytesPerItem = 16;

// Without `from_at`, the bytes are those of `number`.
constexpr const char* kSource = R"(
kernel void set_gates(global char* scratch, long pair, long outer, global const uchar* condition,
                      long at, long mark) {
  const int closed = outer < 0 ? 0 : *(global int*)(scratch + outer);
  const bool holds = closed == 0 && condition[at] != 0;
  global int* gates = (global int*)(scratch + pair);
  gates[0] = closed != 0 ? closed : holds ? 0 : mark;
  gates[1] = closed != 0 ? closed : holds ? mark : 0;
}

kernel void gated_copy(global const char* scratch, long gate, global uchar* to, long to_at,
                       global const uchar* from, long from_at, long bytes, long number) {
  const long first = get_global_id(0) * 16;
  if (first >= bytes || *(global const int*)(scratch + gate) != 0) return;
  if (first + 16 <= bytes && ((to_at | from_at) & 15) == 0) {
    *(global uint4*)(to + to_at + first) = *(global const uint4*)(from + from_at + first);
    return;
  }
  for (long i = first; i < min(first + 16, bytes); ++i)
    to[to_at + i] = from_at < 0 ? number >> 8 * i : from[from_at + i];
}
)";

Program gate_program(const Context& context) {
  std::optional<Program> found = Program::find_generated(context, kSource);
  return found ? std::move(*found) : Program::build_generated(context, kSource);
}

template <class... Arguments>
void set_arguments(const Function& function, Arguments... arguments) {
  std::size_t position = 0;
  const auto set = [&]<class T>(T argument) {
    if constexpr (std::is_pointer_v<T>) {
      function.set_argument(position++, memory_of(*argument));
    } else {
      const auto number = static_cast<std::int64_t>(argument);
      function.set_argument(position++, sizeof(number), &number);
    }
  };
  (set(arguments), ...);
}

}  // namespace

Gates::Gates(const Context& context) : Gates(context, gate_program(context)) {}

Gates::Gates(const Context& context, const Program& program)
    : context_(context),
      set_(program.function("set_gates")),
      copy_(program.function("gated_copy")) {}

void Gates::set(const Buffer& pair, std::optional<std::size_t> outer, const Buffer& condition,
                std::int32_t mark) const {
  const std::size_t one = 1;
  const std::scoped_lock lock(mutex_);
  set_arguments(set_, pair.block, pair.offset, outer.value_or(SIZE_MAX), condition.block,
                condition.offset, mark);
  context_.queue().launch(set_.handle(), {{&one, 1}, {&one, 1}}, false);
}

void Gates::copy(const Buffer& gate, const Buffer& to, const Buffer& from,
                 std::size_t bytes) const {
  const bool is_number = from.data != nullptr;
  std::int64_t number = 0;
  if (is_number) std::memcpy(&number, from.data, bytes);
  const std::size_t group = std::min(context_.traits().max_group, Traits::kSmallestGroup);
  const std::size_t items = ir::round_up(ir::ceil_div(bytes, kBytesPerItem), group);
  const std::scoped_lock lock(mutex_);
  set_arguments(copy_, gate.block, gate.offset, to.block, to.offset,
                is_number ? gate.block : from.block, is_number ? SIZE_MAX : from.offset, bytes,
                number);
  context_.queue().launch(copy_.handle(), {{&items, 1}, {&group, 1}}, false);
}

}  // namespace lazuli::ocl
