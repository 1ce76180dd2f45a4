// Runs a ScalarProgram: shares its points among the threads, and calls its routine on each run of
// them that lies in one row.
#include <algorithm>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/records.hpp"
#include "runtime/buffers.hpp"
#include "runtime/control_kernel.hpp"
#include "runtime/interruption.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

using Kind = ir::ScalarInstr::Kind;

// For a loop that ends by its data.
constexpr std::int64_t kGuessedSteps = 32;

// In vector instructions.
std::int64_t cost_of_step(const ir::ScalarProgram& program) {
  std::int64_t cost = 1;
  for (const ir::ScalarInstr& instr : program.instrs) {
    if ((instr.loop > 0 || program.loops.size() == 1) && instr.varies)
      cost += instr.kind == Kind::Apply ? info(instr.op).cost : 1;
  }
  return cost;
}

// Lanes fill a register with the widest float, since a call of SLEEF takes one.
int choose_lanes(const ir::ScalarProgram& program, int vector_bytes) {
  if (program.points.empty()) return 1;
  std::size_t widest_float = 0, widest_state = 4;
  for (const ir::ScalarInstr& instr : program.instrs) {
    if (!instr.varies) continue;
    if (is_floating(instr.dtype))
      widest_float = std::max({widest_float, itemsize(instr.dtype), sizeof(float)});
    if (instr.kind == Kind::State) widest_state = std::max(widest_state, itemsize(instr.dtype));
  }
  return vector_bytes / static_cast<int>(widest_float > 0 ? widest_float : widest_state);
}

// Each step waits for the one before it, so only several vectors keep the processor busy. But their
// states must fit the registers, and longer code takes longer to compile.
int choose_vectors(const ir::ScalarProgram& program, int lanes, int vector_bytes) {
  constexpr std::int64_t kMostCost = 1600;
  if (lanes == 1 || program.loops.size() == 1) return 1;
  const std::int64_t states =
      std::ranges::count_if(program.instrs, [](const ir::ScalarInstr& instr) {
        return instr.kind == Kind::State && instr.varies && instr.dtype != DType::Bool;
      });
  const std::int64_t registers = vector_bytes == 64 ? 32 : 16, cost = cost_of_step(program);
  int vectors = kMostVectors;
  while (vectors > 1 && (4 * vectors * states > 3 * registers || vectors * cost > kMostCost ||
                         vectors * lanes >= 2 * program.points.back()))
    vectors /= 2;
  return vectors;
}

Routine routine_for(const ir::ScalarProgram& program, int vector_bytes) {
  // A later element of a long array has a position that follows from its size.
  constexpr std::int64_t kMostFixed = 256;
  Routine routine{{}, program.instrs, program.loops, choose_lanes(program, vector_bytes)};
  routine.vectors = choose_vectors(program, routine.lanes, vector_bytes);
  for (const ir::Access& access : program.accesses) {
    const std::int64_t stride = access.strides.empty() ? ir::Size(0) : access.strides.back();
    RoutineOperand& operand =
        routine.operands.emplace_back(access.buffer, stride == 0   ? Variation::Uniform
                                                     : stride == 1 ? Variation::Contiguous
                                                                   : Variation::Strided);
    if (access.buffer != ir::kNoBuffer && access.offset < kMostFixed &&
        access.strides == ir::Sizes(access.strides.size(), 0))
      operand.start = access.offset;
  }
  return routine;
}

class RegisterKernel final : public runtime::Kernel {
 public:
  RegisterKernel(ir::Control loop, const CodeGenerator& generator, int threads)
      : loop_(std::move(loop)),
        program_(loop_.parts->program.value()),
        records_(access_blocks_of_records(program_)),
        generator_(generator),
        threads_(threads),
        columns_(program_.points.empty() ? 1 : program_.points.back()),
        cost_(cost_of_step(program_)) {
    const Routine routine = routine_for(program_, generator.vector_bytes());
    code_ = generator.compile_routine(routine);
    lanes_ = routine.lanes;
    vectors_ = routine.vectors;
    for (const Records& records : records_)
      block_bytes_ += ir::round_up(records.block_bytes(), ir::kCacheLineBytes);
    for (const ir::Access& access : program_.accesses)
      places_.push_back(
          {access.offset, access.strides.empty() ? ir::Size(0) : access.strides.back()});
  }

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    const ir::ControlParts& parts = *loop_.parts;
    const std::int64_t steps = is_loop(parts.op) ? runtime::start_loop(loop_, buffers) : 1;
    for (const std::size_t j : program_.in_memory)
      runtime::copy_bytes(buffers[parts.operands + j], buffers[1 + j], parts.output_bytes[j]);
    detail::SmallVector<std::byte*, 32> data;
    for (const runtime::Buffer& buffer : buffers) data.push_back(buffer.data);
    const std::atomic<bool>* is_interrupted = &runtime::Interruption::flag();
    if (program_.points.empty()) {
      call({data.data(), places_.data(), steps, 1, 0, is_interrupted});
      return runtime::Interruption::throw_if_asked();
    }

    const std::int64_t width = std::int64_t{lanes_} * vectors_;
    const std::int64_t in_row = ir::ceil_div(columns_, width);
    const std::int64_t tasks = ir::element_count(program_.points) / columns_ * in_row;
    const double cycles = static_cast<double>(tasks * vectors_ * cost_) *
                          static_cast<double>(parts.op == ir::Op::While ? kGuessedSteps : steps);
    const auto run_tasks = [&](std::int64_t task, std::int64_t end, int worker) {
      if (!records_.empty())
        return run_blocks(buffers, task * width, std::min(end * width, columns_),
                          scratch.data() + worker * block_bytes_);
      std::vector<RoutinePlace> places = places_;
      while (task < end) {
        const std::int64_t row = task / in_row, stop = std::min(end, (row + 1) * in_row);
        const std::int64_t first = task % in_row * width;
        move_to(row, first, places);
        call({data.data(), places.data(), steps, std::min((stop - task) * width, columns_ - first),
              task == 0 ? 0 : -1, is_interrupted});
        task = stop;
      }
    };
    runtime::parallel_for(tasks, runtime::threads_for(cycles, threads_), run_tasks);
    if (program_.loops.size() > 1) runtime::Interruption::throw_if_asked();
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return threads_ * block_bytes_; }

  [[nodiscard]] std::string implementation() const override {
    if (!is_loop(loop_.parts->op))
      return cat("unrolled for each of ", ir::element_count(program_.points), " matrices, ",
                 vectors_, " x ", lanes_, " at a time",
                 records_.empty() ? "" : ", turned over in the cache");
    const auto states = std::ranges::count(program_.instrs, Kind::State, &ir::ScalarInstr::kind);
    const std::size_t in_memory = program_.in_memory.size();
    return cat("all steps in one kernel, with ", states, states == 1 ? " value" : " values",
               " of state in registers",
               in_memory > 0 ? cat(" and ", in_memory, " updated in memory") : "",
               lanes_ == 1 ? ""
                           : cat(" for each of ", ir::element_count(program_.points), " points, ",
                                 vectors_, " x ", lanes_, " at a time"));
  }

  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return generator_.print_routine(routine_for(program_, generator_.vector_bytes()), form);
  }

 private:
  void run_blocks(Buffers buffers, std::int64_t first, std::int64_t last, std::byte* block) const {
    detail::SmallVector<std::byte*, 32> data;
    for (const runtime::Buffer& buffer : buffers) data.push_back(buffer.data);
    for (const Records& records : records_) {
      data[records.buffer] = block;
      block += ir::round_up(records.block_bytes(), ir::kCacheLineBytes);
    }
    std::vector<RoutinePlace> places = places_;
    std::vector<std::size_t> moving;
    for (std::size_t i = 0; i < places.size(); ++i) {
      const int buffer = program_.accesses[i].buffer;
      if (std::ranges::count(records_, buffer, &Records::buffer) == 0) moving.push_back(i);
    }
    for (std::int64_t point = first; point < last; point += kRecordsInBlock) {
      const std::int64_t count = std::min(kRecordsInBlock, last - point);
      const auto turn = [&](bool is_stored) {
        for (const Records& records : records_) {
          if (records.is_stored == is_stored)
            records.turn(buffers[records.buffer].data, data[records.buffer], point, count);
        }
      };
      for (const std::size_t i : moving)
        places[i].start = places_[i].start + point * places_[i].stride;
      turn(false);
      call({data.data(), places.data(), 1, count, point == 0 ? 0 : -1});
      turn(true);
    }
  }

  void move_to(std::int64_t row, std::int64_t column, std::span<RoutinePlace> places) const {
    ir::Dims point = program_.points;
    point.back() = column;
    for (std::size_t axis = point.size() - 1; axis-- > 0; row /= program_.points[axis])
      point[axis] = row % program_.points[axis];
    for (std::size_t i = 0; i < places.size(); ++i) {
      const ir::Access& access = program_.accesses[i];
      places[i].start = access.offset;
      for (std::size_t axis = 0; axis < point.size(); ++axis)
        places[i].start += point[axis] * access.strides[axis];
    }
  }

  void call(RoutineCall arguments) const {
    code_->function<RoutineFunction>(0)(&arguments);
    if (arguments.failed_operand < 0) return;
    const ir::Access& access = program_.accesses[arguments.failed_operand];
    runtime::throw_bad_index(
        access.lookup, *std::ranges::find_if(arguments.bad_indices, [](auto i) { return i != 0; }),
        access.lookup_extent, access.where);
  }

  ir::Control loop_;
  ir::ScalarProgram program_;
  std::vector<Records> records_;
  std::size_t block_bytes_ = 0;  // Of all records, for one thread.
  const CodeGenerator& generator_;
  int threads_;
  std::int64_t columns_;
  std::int64_t cost_;
  std::shared_ptr<const Code> code_;
  int lanes_ = 1;
  int vectors_ = 1;
  std::vector<RoutinePlace> places_;  // At the first point.
};

}  // namespace

KernelPtr make_register_kernel(ir::Control loop, const CodeGenerator& generator, int threads) {
  return std::make_unique<RegisterKernel>(std::move(loop), generator, threads);
}

}  // namespace lazuli::cpu
