// A long elementwise program that starts at once. It runs an op at a time, through the few kernels
// of one op each, until that has taken as long as compiling it would. Both forms give the same
// bits.
#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/staging.hpp"
#include "ir/key.hpp"
#include "runtime/cache.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::cpu {
namespace {

using ir::Instr;
using ir::InstrId;
using Kind = Instr::Kind;

std::size_t largest_value(const ir::LoopProgram& program) {
  const Instr& widest = std::ranges::max(program.instrs, {},
                                         [](const Instr& instr) { return itemsize(instr.dtype); });
  return ir::round_up(ir::byte_count(program.extents(), widest.dtype), ir::kCacheLineBytes);
}

struct Spent {
  mutable std::atomic<runtime::Clock::rep> ticks{0};
};

// The steps of a lazy loop give many kernels, in many plans, that one compilation would serve.
std::shared_ptr<const Spent> time_spent_without(std::span<const Stage> code) {
  static runtime::Immortal<runtime::Cache<Spent>> all(4096, std::size_t{1} << 20);
  runtime::Key key;
  ir::append_key(key, code);
  // Two codes with one digest would only be compiled a little sooner.
  return all.value.find_or_make(runtime::Key{static_cast<std::int64_t>(ir::hash_words(key))},
                                [] { return std::make_shared<Spent>(); });
}

class StepwiseKernel final : public runtime::Kernel {
 public:
  StepwiseKernel(const ir::LoopProgram& program, const CodeGenerator& generator, int threads,
                 std::chrono::nanoseconds patience)
      : program_(program),
        generator_(generator),
        threads_(threads),
        patience_(patience),
        strides_(ir::row_major_strides(program.extents())),
        slot_bytes_(largest_value(program)) {
    const LoopDesign design = design_loop(program, generator.vector_bytes());
    const Staging staging = split_into_stages(design.program, design.tiling);
    inner_scratch_ = threads * staging.scratch_bytes;
    spent_ = time_spent_without(staging.stages);
    add_steps();
  }

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    if (runtime::Clock::duration(spent_->ticks) > patience_) {
      std::call_once(compiling_, [&] {
        fused_ = make_loop_kernel(program_, generator_, threads_);
        is_compiled_ = true;
      });
      fused_->run(buffers, scratch);
      return;
    }
    const runtime::Clock::time_point start = runtime::Clock::now();
    for (const Step& step : steps_) {
      detail::SmallVector<runtime::Buffer, 4> operands;
      for (const Place& place : step.places) operands.push_back({address(place, buffers, scratch)});
      step.kernel->run(operands, scratch);
    }
    spent_->ticks += (runtime::Clock::now() - start).count();
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return slots_start() + slots_ * slot_bytes_;
  }
  [[nodiscard]] std::string implementation() const override {
    return is_compiled_ ? fused_->implementation() : "an op at a time, until compiling it pays";
  }
  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return make_loop_kernel(program_, generator_, threads_)->code(form);
  }

 private:
  struct Place {
    enum class Space : std::uint8_t { Access, Constant, Slot };
    Space space = Space::Slot;
    int number = 0;  // Of the access, the instruction or the slot.
    DType dtype = DType::Unknown;
  };
  using Places = detail::SmallVector<Place, 4>;
  struct Step {
    const runtime::Kernel* kernel;
    Places places;  // The result is the last.
  };

  [[nodiscard]] std::size_t slots_start() const {
    return ir::round_up(inner_scratch_, ir::kCacheLineBytes);
  }

  [[nodiscard]] std::byte* address(const Place& place, std::span<const runtime::Buffer> buffers,
                                   const runtime::Block& scratch) const {
    if (place.space == Place::Space::Slot)
      return scratch.data() + slots_start() + place.number * slot_bytes_;
    if (place.space == Place::Space::Access)
      return buffers[program_.accesses[place.number].buffer].data;
    return reinterpret_cast<std::byte*>(const_cast<ir::Bits*>(&program_.instrs[place.number].bits));
  }

  // Every store comes last, from a slot, since a result may replace an operand.
  void add_steps() {
    const std::size_t count = program_.instrs.size();
    std::vector<int> uses(count);
    std::vector<bool> is_stored(count);
    for (const Instr& instr : program_.instrs) {
      for (const InstrId arg : instr.args) ++uses[arg];
    }
    for (const ir::Store& store : program_.stores) is_stored[store.value] = true;
    std::vector<Place> places;
    std::vector<int> free_slots;
    for (int id = 0; id < std::ssize(uses); ++id) {
      const Instr& instr = program_.instrs[id];
      Places operands;
      for (const InstrId arg : instr.args) operands.push_back(places[arg]);
      if (instr.kind == Kind::Constant)
        operands.push_back({Place::Space::Constant, id, instr.dtype});
      if (instr.kind == Kind::Load)
        operands.push_back({Place::Space::Access, instr.access, instr.dtype});
      if (instr.args.empty() && !operands.empty() && !is_stored[id]) {
        places.push_back(operands[0]);
        continue;
      }
      if (free_slots.empty()) free_slots.push_back(slots_++);
      operands.push_back(places.emplace_back(Place::Space::Slot, free_slots.back(), instr.dtype));
      free_slots.pop_back();
      add_step(instr, operands);
      for (const InstrId arg : instr.args) {
        if (--uses[arg] == 0 && !is_stored[arg] && places[arg].space == Place::Space::Slot)
          free_slots.push_back(places[arg].number);
      }
    }
    for (const ir::Store& store : program_.stores) {
      const Place& value = places[store.value];
      add_step({Kind::Load}, {value, {Place::Space::Access, store.access, value.dtype}});
    }
  }

  // A load or a constant is a copy.
  void add_step(Instr instr, const Places& places) {
    ir::LoopProgram one{program_.axes, {}, {}, {}};
    instr.args = {};
    for (int i = 0; i < std::ssize(places); ++i) {
      const auto [space, number, dtype] = places[i];
      ir::Access& access = one.accesses.emplace_back(
          space == Place::Space::Access
              ? program_.accesses[number]
              : ir::Access{.strides = space == Place::Space::Slot ? strides_
                                                                  : ir::Dims(strides_.size(), 0)});
      access.buffer = i;
      if (i + 1 == std::ssize(places)) break;
      one.instrs.push_back({Kind::Load, dtype, {}, {}, i});
      instr.args.push_back(i);
    }
    if (instr.kind == Kind::Position) {
      one.accesses.push_back(program_.accesses[std::exchange(instr.access, 1)]);
    }
    if (instr.kind == Kind::Position || instr.kind == Kind::Apply) one.instrs.push_back(instr);
    one.stores.push_back(
        {static_cast<InstrId>(one.instrs.size() - 1), static_cast<int>(places.size() - 1)});
    std::vector<std::int64_t> key;
    ir::append_key(key, one);
    KernelPtr& kernel = kernels_[std::move(key)];
    if (!kernel) kernel = make_loop_kernel(one, generator_, threads_);
    inner_scratch_ = std::max(inner_scratch_, kernel->scratch_bytes());
    steps_.push_back({kernel.get(), places});
  }

  ir::LoopProgram program_;
  const CodeGenerator& generator_;
  int threads_;
  std::chrono::nanoseconds patience_;
  ir::Dims strides_;  // Of a slot.
  std::size_t slot_bytes_;
  std::size_t inner_scratch_ = 0;
  int slots_ = 0;
  std::map<std::vector<std::int64_t>, KernelPtr> kernels_;
  std::vector<Step> steps_;

  std::shared_ptr<const Spent> spent_;
  mutable std::once_flag compiling_;
  mutable KernelPtr fused_;
  mutable std::atomic<bool> is_compiled_{false};
};

}  // namespace

KernelPtr make_stepwise_kernel(const ir::LoopProgram& program, const CodeGenerator& generator,
                               int threads, std::chrono::nanoseconds patience) {
  return std::make_unique<StepwiseKernel>(program, generator, threads, patience);
}

}  // namespace lazuli::cpu
