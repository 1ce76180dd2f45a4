#include "runtime/executable.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <set>

#include "ir/fault.hpp"
#include "ir/print.hpp"
#include "ir/requirement.hpp"
#include "runtime/attempt.hpp"
#include "runtime/band.hpp"
#include "runtime/buffers.hpp"
#include "runtime/counters.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/interruption.hpp"
#include "runtime/parallel.hpp"
#include "runtime/scope.hpp"
#include "runtime/team.hpp"

namespace lazuli::runtime {
namespace {

using Kind = ir::Slot::Kind;

const Binding* donation(const ir::Result& result, std::span<const Binding> inputs) {
  const Binding* donor = result.donor ? &inputs[*result.donor] : nullptr;
  return donor != nullptr && donor->donated && donor->storage->can_be_overwritten() ? donor
                                                                                    : nullptr;
}

// Whether the value turned out to be an input, whose owner may change it after the run.
bool is_borrowed(const ir::Slot& slot, std::span<const Binding> inputs) {
  return slot.kind == Kind::Input && inputs[slot.index].storage->is_borrowed();
}

// Where that of a twin starts. No prefetch of one should take the other's cache lines.
std::size_t scratch_of(const Kernel& kernel) {
  constexpr std::size_t kPage = 4096;
  return ir::round_up(kernel.scratch_bytes(), kPage) + kPage;
}

// The memory of one run.
class Frame {
 public:
  Frame(const ir::Plan& plan, std::span<const Binding> inputs, std::span<const ir::Bits> scalars,
        Accelerator* place, bool may_share)
      : plan_(plan), inputs_(inputs), scalars_(scalars), place_(place) {
    for (const ir::Result& result : plan.results) {
      if (result.growth && may_share) {
        auto [storage, has_head] =
            inputs[result.growth->input].storage->longer(result.bytes, result.growth->turn);
        has_head_.resize(plan.results.size());
        has_head_[results_.size()] = has_head;
        results_.push_back(std::move(storage));
        continue;
      }
      const Binding* donor = donation(result, inputs);
      results_.push_back(donor ? donor->storage : std::make_shared<Storage>(result.bytes, place));
    }
    for (const std::size_t bytes : plan.arenas)
      arenas_.push_back(
          std::make_unique<Storage>(bytes, place, Scope::current_account(), Lifetime::OneRun));
  }

  [[nodiscard]] bool has_nothing_to_do(const ir::Step& step) const {
    return step.copies_head && !has_head_.empty() &&
           has_head_[plan_.slots[step.buffers.back()].index];
  }

  [[nodiscard]] Buffers buffers(const ir::Step& step, const Kernel& kernel) const {
    Buffers all;
    for (const ir::ValueId value : step.buffers) {
      const Buffer own = buffer(value);
      all.push_back(own);
      Storage* input = own.storage;
      if (input != nullptr && (step.tile || !kernel.asks_storage_for(all.size() - 1)))
        input->keep_contents();
    }
    return all;
  }

  [[nodiscard]] Buffer buffer(ir::ValueId value) const {
    const auto [kind, index, arena] = plan_.slots[value];
    switch (kind) {
      case Kind::Input: {
        Storage* storage = inputs_[index].storage.get();
        if (const std::size_t offset = inputs_[index].offset; offset > 0) {
          storage->keep_contents();
          return within(*storage, offset);
        }
        const Block& block = storage->block_as_it_is();
        return {block.data(), &block, 0, block.is_borrowed() ? nullptr : storage,
                inputs_[index].is_constant};
      }
      case Kind::Scalar: return number_buffer(scalars_[index]);
      case Kind::Constant: return number_buffer(plan_.constants[index]);
      case Kind::Result: return within(*results_[index], 0);
      case Kind::Temporary: return within(*arenas_[arena], index);
      case Kind::Private: return {};
      case Kind::None: break;
    }
    internal_error(cat("value ", value, " has no buffer"));
  }

  [[nodiscard]] std::shared_ptr<Storage> storage(ir::ValueId value) const {
    const auto [kind, index, arena] = plan_.slots[value];
    if (kind == Kind::Input && !inputs_[index].storage->is_borrowed())
      return inputs_[index].storage;
    if (kind == Kind::Result) {
      const ir::Node& node = plan_.graph[value];
      if (node.op != ir::Op::Transpose || node.is_stored()) return results_[index];
      const auto axis =
          std::ranges::find(node.attributes.axes(), 0) - node.attributes.axes().begin();
      return turned(index, ir::Turn::of(node.shape, axis, node.dtype));
    }
    // A number, or borrowed memory.
    auto copy = std::make_shared<Storage>(plan_.graph[value].bytes(), place_);
    copy->block().write(0, copy->bytes(), [&](std::span<std::byte> bytes) {
      std::copy_n(buffer(value).data, bytes.size(), bytes.data());
    });
    return copy;
  }

 private:
  // A cache may be several of the outputs.
  [[nodiscard]] std::shared_ptr<Storage> turned(std::size_t result, ir::Turn turn) const {
    turned_.resize(plan_.results.size());
    if (!turned_[result]) turned_[result] = std::make_shared<Storage>(results_[result], turn);
    return turned_[result];
  }

  static Buffer within(const Storage& storage, std::size_t offset) {
    return buffer_in(storage.block_as_it_is(), offset);
  }

  const ir::Plan& plan_;
  std::span<const Binding> inputs_;
  std::span<const ir::Bits> scalars_;
  Accelerator* place_;
  Results results_;
  std::vector<bool> has_head_;
  mutable std::vector<std::shared_ptr<Storage>> turned_;
  detail::SmallVector<std::unique_ptr<Storage>, 1> arenas_;
};

}  // namespace

// A kernel keeps its work in about two more forms.
std::size_t estimated_bytes(const ir::Graph& graph, std::span<const ir::Step> steps) {
  constexpr std::size_t kKernelBytes = 1536;
  const auto loop_bytes = [](const ir::LoopProgram& program) {
    return std::span(program.instrs).size_bytes() + std::span(program.accesses).size_bytes();
  };
  const auto part_bytes = [&](const auto& work) {
    std::size_t sum = 0;
    work.for_each_part([&](const ir::Factor&) { sum += kKernelBytes; },
                       [&](const ir::LoopProgram& program) { sum += loop_bytes(program); });
    return sum;
  };
  const auto control_bytes = [](const ir::Control& control) {
    const ir::ControlParts& parts = *control.parts;
    std::size_t sum = parts.program ? std::span(parts.program->instrs).size_bytes() : 0;
    for (const auto& plan : parts.plans) sum += estimated_bytes(plan->graph, plan->steps) / 2;
    return sum;
  };
  std::size_t bytes = graph.nodes.capacity() * (sizeof(ir::Node) + sizeof(ir::Slot));
  std::set<const ir::Work*> counted;
  for (const ir::Step& step : steps) {
    bytes += sizeof(step) + std::span(step.buffers).size_bytes();
    if (!counted.insert(&step.running_work()).second) continue;
    bytes += kKernelBytes;
    bytes += 3 * ir::match<std::size_t>(
                     step.work, loop_bytes, [](const ir::Contraction&) { return kKernelBytes; },
                     [&](const ir::FusedProduct& work) { return part_bytes(work); },
                     [&](const ir::Attention& work) { return part_bytes(work); },
                     [](const ir::AxisProblem&) { return 0; },
                     [&](const ir::Segments& work) { return loop_bytes(work.terms); },
                     [](const ir::LibraryCall&) { return 0; },
                     [](const ir::Exchange&) { return 0; }, control_bytes);
  }
  return bytes;
}

void throw_refusal(ir::Op op, SourceLocation where) {
  const Attempt attempt;
  const Site site{info(op).name, where};
  if (op == ir::Op::SegmentSum)
    site.fail("the offsets must not fall, and must lie from 0 to the number of terms");
  fail_at(site, Fault::Matrix,
          op == ir::Op::Cholesky ? "a matrix is not positive definite" : "a matrix is singular");
}

void throw_bad_index(ir::Op op, std::int64_t index, std::int64_t extent, SourceLocation where) {
  if (tests_operands(op)) throw_refusal(op, where);
  const Attempt attempt;
  const auto unmet = static_cast<ir::Requirement>(index);
  if (unmet == ir::Requirement::OffsetsInOrder) throw_refusal(ir::Op::SegmentSum, where);
  const Site randint{"random::randint", where};
  if (unmet == ir::Requirement::BoundsInOrder)
    randint.fail("each low bound must be below its high one, which is left out");
  if (unmet == ir::Requirement::BoundsFitType)
    randint.fail(
        "the bounds take in integers that do not fit the result's type; choose a wider one");
  fail_at({op == ir::Op::Gather ? "take" : "indexing along an axis", where}, Fault::Index, "index ",
          index, " is out of range for an axis of size ", extent, "; valid indices are ", -extent,
          " to ", extent - 1);
}

Executable::Executable(ir::Plan plan, Kernels kernels, Accelerator* place, int threads)
    : Cached(estimated_bytes(plan.graph, plan.steps)),
      plan_(std::move(plan)),
      kernels_(std::move(kernels)),
      place_(place),
      threads_(threads),
      has_collectives_(std::ranges::any_of(plan_.graph.nodes, ir::is_collective, &ir::Node::op)),
      has_control_(std::ranges::any_of(
          plan_.steps, [](const ir::Step& step) { return ir::control_in(step.work) != nullptr; })) {
  for (const ir::Band& band : plan_.bands)
    scratch_bytes_ =
        std::max(scratch_bytes_, BandRunner(plan_, band, kernels_, threads).scratch_bytes());
  for (std::size_t i = 0; i < kernels_.size(); ++i) {
    const bool has_twin = i > 0 && plan_.steps[i - 1].runs_beside_next;
    scratch_bytes_ = std::max(scratch_bytes_, (has_twin ? scratch_of(*kernels_[i - 1]) : 0) +
                                                  kernels_[i]->scratch_bytes());
  }
  const auto may_fail = [](const ir::Step& step) { return ir::may_fail(step.work); };
  if (place_ != nullptr && std::ranges::any_of(plan_.steps, may_fail)) {
    proof_ = IndexProof(plan_);
    fault_offset_ = ir::round_up(scratch_bytes_, ir::kCacheLineBytes);
    scratch_bytes_ = fault_offset_ + sizeof(DeviceRun::Fault);
  }
}

bool Executable::overwrites(std::size_t step, std::span<const Binding> inputs) const {
  return std::ranges::any_of(plan_.steps[step].buffers, [&](ir::ValueId value) {
    const ir::Slot& slot = plan_.slots[value];
    return slot.kind == Kind::Result && donation(plan_.results[slot.index], inputs) != nullptr;
  });
}

std::size_t Executable::bytes_needed(std::span<const Binding> inputs) const {
  std::size_t bytes = plan_.arena_bytes() + scratch_bytes_;
  for (const ir::ValueId output : plan_.graph.outputs) {
    if (is_borrowed(plan_.slots[output], inputs)) bytes += plan_.graph[output].bytes();
  }
  for (const ir::Result& result : plan_.results) {
    if (donation(result, inputs) == nullptr) bytes += result.bytes;
  }
  return bytes;
}

bool Executable::delivers(std::size_t wanted, std::span<const Binding> inputs) const {
  const ir::ValueId value = plan_.graph.wanted[wanted];
  return value != ir::kNoValue && !is_borrowed(plan_.slots[value], inputs) &&
         (plan_.slots[value].kind == Kind::Result || plan_.slots[value].kind == Kind::Input);
}

void Executable::mark_donors_as_lost(std::span<const Binding> inputs, std::size_t steps) const {
  for (const ir::Step& step : plan_.steps | std::views::take(steps)) {
    for (const ir::ValueId value : step.buffers) {
      const ir::Slot& slot = plan_.slots[value];
      if (slot.kind != Kind::Result) continue;
      if (const Binding* donor = donation(plan_.results[slot.index], inputs))
        donor->storage->mark_as_lost();
    }
  }
}

Results Executable::run(std::span<const Binding> inputs, std::span<const ir::Bits> scalars,
                        const AfterStep& after_step) const {
  std::optional<Attempt> attempt;  // Its caller's is enough, unless it has collectives.
  if (has_collectives_) attempt.emplace(plan_.graph);
  for (const Binding& input : inputs) input.storage->refuse_if_lost();  // Before it costs others.
  if (const Scope* scope = Scope::innermost()) {
    Account::require_room(scope->account().get(), bytes_needed(inputs));
  }
  const Frame frame(plan_, inputs, scalars, place_, !after_step);
  const Running running(threads_);
  std::optional<Storage> scratch_storage;
  const Block none;
  const Block& scratch =
      scratch_bytes_ > 0
          ? scratch_storage
                .emplace(scratch_bytes_, place_, Scope::current_account(), Lifetime::OneRun)
                .block()
          : none;
  const TeamFloatMode mode;
  std::optional<DeviceRun> on_device;
  if (place_ != nullptr)
    on_device.emplace(scratch, fault_offset_, !proof_.holds(plan_.graph, inputs, scalars));
  Results results;
  for (const ir::ValueId output : plan_.graph.outputs) results.push_back(frame.storage(output));
  for (std::size_t i = 0; i < plan_.graph.wanted.size(); ++i) {
    results.push_back(delivers(i, inputs) ? frame.storage(plan_.graph.wanted[i]) : nullptr);
  }

  const bool is_profiled = Recording::any();
  const auto roots =
      is_profiled ? ir::kernel_roots(plan_.graph) : std::vector<std::vector<ir::ValueId>>();
  const auto report = [&](std::size_t i, const Buffers& buffers, const Timing& timing) {
    if (is_profiled)
      Recording::add(kKernelEvent, ir::kernel_name(plan_.graph, roots[plan_.steps[i].kernel]),
                     timing);
    if (!after_step) return;
    DeviceRun::settle();
    after_step(i, buffers, timing);
  };
  const auto run_band = [&](const ir::Band& band) {
    std::vector<Buffers> buffers;
    for (int i = band.first; i <= band.last; ++i)
      buffers.push_back(frame.buffers(plan_.steps[i], *kernels_[i]));
    counters.launches.add(buffers.size());
    const std::vector<Interval> times =
        BandRunner(plan_, band, kernels_, threads_).run(buffers, scratch);
    for (std::size_t i = 0; i < times.size(); ++i)
      report(band.first + i, buffers[i], [time = times[i]] { return time; });
  };
  const auto run_pair = [&](std::size_t first) {
    const std::array buffers{frame.buffers(plan_.steps[first], *kernels_[first]),
                             frame.buffers(plan_.steps[first + 1], *kernels_[first + 1])};
    counters.launches.add(2);
    const Clock::time_point start = Clock::now();
    parallel_for_each(2, 2, [&](std::int64_t i, int /*worker*/) {
      const Kernel& kernel = *kernels_[first + i];
      const Block own = Block::borrow(scratch.data() + i * scratch_of(*kernels_[first]));
      if (!is_profiled && !after_step) return kernel.run(buffers[i], own);
      std::ignore = kernel.run_timed(buffers[i], own);
    });
    // As in a band, each has a share of the whole time.
    const Clock::duration half = (Clock::now() - start) / 2;
    for (std::size_t i = 0; i < 2; ++i)
      report(first + i, buffers[i],
             [time = Interval{start + static_cast<int>(i) * half, half}] { return time; });
  };
  const auto run_step = [&](std::size_t i) {
    const ir::Step& step = plan_.steps[i];
    if (frame.has_nothing_to_do(step)) return;
    const Buffers buffers = frame.buffers(step, *kernels_[i]);
    if (step.is_copy && is_same_place(buffers[0], buffers[1])) {
      if (after_step) after_step(i, buffers, since(Clock::now()));
      return;
    }
    counters.launches.add();
    if (is_profiled || after_step) {
      report(i, buffers, kernels_[i]->run_timed(buffers, scratch));
    } else {
      kernels_[i]->run(buffers, scratch);
    }
  };
  // A run that is interrupted must find its operands intact when it starts again.
  const bool may_stop = plan_.steps.size() > 1 && place_ == nullptr && Interruption::is_watched() &&
                        std::ranges::none_of(inputs, &Binding::donated);
  std::size_t last = 0;
  try {
    for (auto band = plan_.bands.begin(); last < plan_.steps.size(); ++last) {
      if (may_stop) Interruption::throw_if_asked();
      if (plan_.steps[last].tile) {
        last = band->last;
        run_band(*band++);
      } else if (plan_.steps[last].runs_beside_next) {
        run_pair(last++);
      } else {
        run_step(last);
      }
      if (on_device && (last + 1 == plan_.steps.size() || overwrites(last + 1, inputs)))
        DeviceRun::settle();
    }
    if (place_ != nullptr) place_->submit();
  } catch (...) {
    mark_donors_as_lost(inputs, last + 1);
    throw;
  }

  for (const ir::Result& result : plan_.results) {
    if (const Binding* donor = donation(result, inputs)) donor->storage->contents_changed();
  }
  return results;
}

}  // namespace lazuli::runtime
