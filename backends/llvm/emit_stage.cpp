// A stage as explicit vector code: uniform work first, then for each row its own invariants, a main
// loop over several vectors at a time, and a loop over the rest, one masked vector at a time.
#include <climits>
#include <cstddef>
#include <map>

#include "backends/llvm/accumulator.hpp"
#include "backends/llvm/counted_loop.hpp"

namespace lazuli::jit {
namespace {

using cpu::kAddedNarrow;
using ir::Instr;
using ir::InstrId;
using llvm::Value;

// Lanes fill a register at 32 bits, unless every value that is not a bool has 64.
int choose_lanes(const Host& host, const Stage& stage, const std::vector<Variation>& variations) {
  bool wide = false;
  for (std::size_t i = 0; i < stage.instrs.size(); ++i) {
    const DType dtype = stage.instrs[i].dtype;
    // Hoisted values count only if they call SLEEF, which takes whole registers.
    const bool matters = variations[i] >= Variation::Contiguous || is_floating(dtype);
    if (itemsize(dtype) == 8) wide = wide || variations[i] >= Variation::Contiguous;
    if (itemsize(dtype) < 8 && dtype != DType::Bool && matters) return host.vector_bytes / 4;
  }
  return host.vector_bytes / (wide ? 8 : 4);
}

std::vector<Variation> find_variations(const Stage& stage) {
  std::vector<Variation> variations;
  for (const Instr& instr : stage.instrs) {
    Variation variation =
        instr.access < 0 ? Variation::Uniform : stage.operands[instr.access].variation;
    for (const InstrId arg : instr.args) variation = std::max(variation, variations[arg]);
    variations.push_back(std::min(variation, Variation::Contiguous));
  }
  return variations;
}

// Which values change with the steps of a fold, and so are computed inside it.
std::vector<bool> find_stepping(const Stage& stage) {
  std::vector<bool> steps;
  for (const Instr& instr : stage.instrs) {
    steps.push_back(instr.kind != Instr::Kind::Fold &&
                    ((instr.access >= 0 && stage.operands[instr.access].steps) ||
                     std::ranges::any_of(instr.args, [&](InstrId arg) { return steps[arg]; })));
  }
  return steps;
}

class StageEmitter {
 public:
  StageEmitter(llvm::Module& module, const Host& host, const std::string& name, const Stage& stage)
      : stage_(stage),
        variations_(find_variations(stage)),
        stepping_(find_stepping(stage)),
        builder_(module, host, choose_lanes(host, stage, variations_), name, "piip"),
        values_(stage.instrs.size()),
        operands_(builder_, stage) {
    for (const Accumulation& sum : stage.accumulations)
      sums_.emplace_back(builder_, operands_, stage, sum);
    for (int i = 0; i < std::ssize(stage.operands); ++i) {
      if (operands_.row_stride(i) != nullptr) with_rows_.push_back(i);
    }
  }

  void emit() {
    if (stage_.can_stream) {
      stream_ = builder_.CreateIsNotNull(
          builder_.CreateLoad(builder_.getInt64Ty(), operands_.control(0)));
    }
    compute(Variation::Uniform, {});
    Pack starts;
    if (stage_.stores.empty() && !sums_.empty() && sums_[0].has_columns()) {
      counted_loop(builder_, "row", builder_.getInt64(0), builder_.parameter(1), kAddedNarrow,
                   starts, [&](Value* row, Pack& /*carried*/) { emit_rows(row); });
    } else {
      for (const int operand : with_rows_) starts.push_back(operands_.starts[operand]);
      nonempty_loop(builder_, "row", builder_.parameter(1), starts,
                    [&](Value* /*row*/, Pack& carried) { emit_row(carried); });
    }
    builder_.CreateRetVoid();
  }

 private:
  // More vectors at a time hide more latency, but take longer to compile. The processor overlaps
  // short bodies by itself, and so it does the independent parts of a long one.
  [[nodiscard]] int choose_interleave() const {
    int cost = 0;
    std::vector<int> chains(stage_.instrs.size());
    for (std::size_t i = 0; i < stage_.instrs.size(); ++i) {
      const Instr& instr = stage_.instrs[i];
      if (variations_[i] < Variation::Contiguous) continue;
      if (instr.kind == Instr::Kind::Lookup ||
          (instr.kind == Instr::Kind::Fold && instr.bits == cpu::kSearch))
        return 1;
      const int own = instr.kind == Instr::Kind::Apply ? info(instr.op).cost
                      : instr.access >= 0              ? stage_.operands[instr.access].spacing *
                                                             stage_.operands[instr.access].spacing
                                                       : 1;
      cost += own;
      for (const InstrId arg : instr.args) chains[i] = std::max(chains[i], chains[arg]);
      chains[i] += own;
    }
    const bool is_one_chain = cost > 0 && 4 * std::ranges::max(chains) > 3 * cost;
    // The costs up to which it takes four vectors, and two.
    const auto [four, two] = stage_.is_major && is_one_chain   ? std::pair(400, INT_MAX)
                             : stage_.is_major || is_one_chain ? std::pair(48, 400)
                                                               : std::pair(48, 200);
    return std::min(cost <= four ? 4 : cost <= two ? 2 : 1, stage_.most_vectors);
  }

  // Loops that carry totals. `body(index)` adds to them.
  template <class Body>
  Value* loop_with(std::span<Totals> totals, const char* name, Value* begin, Value* end,
                   std::int64_t step, Body body) {
    Pack list;
    const auto gather = [&](Pack& into) {
      into.clear();
      for (const Totals& each : totals) each.append_to(into);
    };
    const auto spread = [&](std::span<Value* const> from) {
      for (Totals& each : totals) each.take_from(from);
    };
    gather(list);
    Value* done =
        counted_loop(builder_, name, begin, end, step, list, [&](Value* index, Pack& carried) {
          spread(carried);
          body(index);
          gather(carried);
        });
    spread(list);
    return done;
  }

  // Returns the first column that it leaves.
  template <class Body>
  Value* main_loop(Value* begin, int vectors, std::span<Totals> totals, Body body) {
    if (stage_.is_minor) return begin;
    const int step = vectors * builder_.lanes();
    return loop_with(totals, "main", begin,
                     builder_.CreateSub(builder_.parameter(2), builder_.getInt64(step - 1)), step,
                     [&](Value* column) { body(Span{column, vectors}); });
  }

  template <class Body>
  void masked_loop(Value* begin, Value* end, std::span<Totals> totals, Body body) {
    loop_with(totals, "tail", begin, end, builder_.lanes(), [&](Value* column) {
      Value* left = builder_.CreateSub(end, column);
      body(Span{column, 1, builder_.first_lanes(left, builder_.lanes()), left});
    });
  }

  template <class Body>
  void for_each_span(int vectors, std::span<Totals> totals, Body body) {
    masked_loop(main_loop(builder_.getInt64(0), vectors, totals, body), builder_.parameter(2),
                totals, body);
  }

  // To stream, a row starts with the columns up to a vector's boundary. The masked loop runs those
  // too, so that its code is there only once.
  template <class Body>
  void for_each_aligned_span(int vectors, Body body) {
    const ir::Store& store = stage_.stores[0];
    Value *columns = builder_.parameter(2), *zero = builder_.getInt64(0);
    Value* first = builder_.CreateUDiv(
        builder_.CreatePtrToInt(operands_.starts[store.access], builder_.getInt64Ty()),
        builder_.getInt64(itemsize(stage_.instrs[store.value].dtype)));
    Value* head = builder_.CreateSelect(
        stream_, builder_.CreateAnd(builder_.CreateNeg(first), builder_.lanes() - 1), zero);
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* ends = builder_.new_block("ends");
    builder_.CreateBr(ends);
    builder_.SetInsertPoint(ends);
    llvm::PHINode* begin = builder_.CreatePHI(zero->getType(), 2);
    llvm::PHINode* end = builder_.CreatePHI(zero->getType(), 2);
    begin->addIncoming(zero, before);
    end->addIncoming(head, before);
    masked_loop(begin, end, {}, body);
    llvm::BasicBlock* middle = builder_.new_block("middle");
    llvm::BasicBlock* done = llvm::BasicBlock::Create(builder_.getContext(), "columns_done");
    builder_.CreateCondBr(builder_.CreateICmpEQ(end, columns), done, middle);
    builder_.SetInsertPoint(middle);
    Value* rest = main_loop(end, vectors, {}, body);
    begin->addIncoming(rest, builder_.GetInsertBlock());
    end->addIncoming(columns, builder_.GetInsertBlock());
    builder_.CreateBr(ends);
    done->insertInto(ends->getParent());
    builder_.SetInsertPoint(done);
  }

  // Goes down several rows for each span, so that the totals of its columns stay in registers.
  void emit_rows(Value* first) {
    Value* end =
        builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, builder_.parameter(1),
                                       builder_.CreateAdd(first, builder_.getInt64(kAddedNarrow)));
    const StageOperands::Starts at_top = operands_.starts;
    for_each_span(
        std::min(choose_interleave(), sums_.size() > 1 ? 2 : 4), {}, [&](const Span& span) {
          std::vector<Totals> totals;
          for (Accumulator& sum : sums_) totals.push_back(sum.start(span.vectors, true));
          loop_with(totals, "down", first, end, 1, [&](Value* row) {
            for (const int i : with_rows_) {
              operands_.starts[i] =
                  operands_.advance(i, at_top[i], builder_.CreateMul(row, operands_.row_stride(i)));
            }
            compute(Variation::PerRow, {});
            emit_values(span);
            for (std::size_t i = 0; i < sums_.size(); ++i)
              sums_[i].add(totals[i], sums_[i].parts(values_));
          });
          operands_.starts = at_top;
          for (std::size_t i = 0; i < sums_.size(); ++i) sums_[i].store_columns(totals[i], span);
        });
  }

  // Moves `starts`, which has those of the operands that have rows, on to the next row.
  void emit_row(Pack& starts) {
    for (std::size_t i = 0; i < starts.size(); ++i) operands_.starts[with_rows_[i]] = starts[i];
    compute(Variation::PerRow, {});
    std::vector<Totals> totals;
    for (Accumulator& sum : sums_) {
      if (!sum.has_columns()) totals.push_back(sum.start(1, false));
    }
    const auto body = [&](const Span& span) { emit_span(span, totals); };
    if (stage_.aligns_rows) {
      for_each_aligned_span(choose_interleave(), body);
    } else {
      for_each_span(choose_interleave(), totals, body);
    }
    for (std::size_t i = 0; i < totals.size(); ++i) sums_[i].store_row(totals[i]);
    for (std::size_t i = 0; i < starts.size(); ++i)
      starts[i] = operands_.advance(with_rows_[i], starts[i], operands_.row_stride(with_rows_[i]));
  }

  void emit_values(const Span& span) {
    for (const Prefetch& next : stage_.prefetches) operands_.prefetch(next.operand, span);
    compute(Variation::Contiguous, span);
  }

  void emit_span(const Span& span, std::span<Totals> totals) {
    emit_values(span);
    for (std::size_t i = 0; i < sums_.size(); ++i) {
      if (sums_[i].has_columns()) {
        sums_[i].store_columns(sums_[i].parts(values_), span);
      } else {
        sums_[i].add_along_row(totals[i], sums_[i].parts(values_), span);
      }
    }
    std::map<int, llvm::SmallVector<Pack, 1>> stores;
    for (const ir::Store& store : stage_.stores)
      stores[store.access].push_back(values_[store.value]);
    const auto store_all = [&](bool streaming) {
      for (const auto& [operand, values] : stores)
        operands_.write(operand, span, values, streaming);
    };
    if (stream_ == nullptr || span.mask != nullptr) {
      store_all(false);
      return;
    }
    llvm::BasicBlock* cached = builder_.new_block("store");
    llvm::BasicBlock* streamed = builder_.new_block("stream");
    llvm::BasicBlock* next = builder_.new_block("next");
    builder_.CreateCondBr(stream_, streamed, cached);
    for (llvm::BasicBlock* block : {cached, streamed}) {
      builder_.SetInsertPoint(block);
      store_all(block == streamed);
      builder_.CreateBr(next);
    }
    builder_.SetInsertPoint(next);
  }

  void compute(Variation variation, const Span& span) {
    for (InstrId id = 0; id < std::ssize(values_); ++id) {
      if (variations_[id] != variation || stepping_[id]) continue;
      const Instr& instr = stage_.instrs[id];
      values_[id] = instr.kind == Instr::Kind::Fold ? fold(id, span) : value_of(instr, span);
    }
  }

  Pack value_of(const Instr& instr, const Span& span) {
    switch (instr.kind) {
      case Instr::Kind::Constant: return {builder_.constant(instr.bits, instr.dtype)};
      case Instr::Kind::Position: return operands_.positions(instr.access, span, instr.dtype, true);
      case Instr::Kind::Load: return operands_.load(instr, span);
      case Instr::Kind::Lookup:
        return operands_.look_up(instr, values_[instr.args[0]][0],
                                 variations_[instr.args[0]] < Variation::Contiguous, span);
      default: {
        if (instr.op == ir::Op::Exp && instr.bits != 0)
          return exp_of_nonpositive(builder_, values_[instr.args[0]]);
        llvm::SmallVector<Pack, 3> args;
        for (const InstrId arg : instr.args) args.push_back(values_[arg]);
        return builder_.apply(instr.op, instr.dtype, stage_.instrs[instr.args.back()].dtype, args);
      }
    }
  }

  // The operand of a fold at one of its steps.
  Pack step_of(const Instr& fold, Value* step, const Span& span) {
    std::vector<bool> is_inside(fold.args[0] + 1);
    is_inside.back() = true;
    for (InstrId id = fold.args[0]; id >= 0; --id) {
      is_inside[id] = is_inside[id] && stepping_[id];
      for (const InstrId arg : stage_.instrs[id].args)
        is_inside[arg] = is_inside[arg] || is_inside[id];
    }
    const StageOperands::Starts outside = operands_.starts;
    for (InstrId id = 0; id <= fold.args[0]; ++id) {
      if (!is_inside[id]) continue;
      if (const int i = stage_.instrs[id].access; i >= 0 && stage_.operands[i].steps) {
        Value* stride = operands_.field(i, offsetof(TileOperand, fold_stride));
        operands_.starts[i] = operands_.advance(i, outside[i], builder_.CreateMul(step, stride));
      }
      values_[id] = value_of(stage_.instrs[id], span);
    }
    operands_.starts = outside;
    return values_[fold.args[0]];
  }

  // It rounds as a Reduce does whose vectors lie across its rows.
  Pack fold(InstrId id, const Span& span) {
    const Instr& instr = stage_.instrs[id];
    const int vectors = variations_[id] == Variation::Contiguous ? span.vectors : 1;
    const auto start = [&](DType dtype) {
      return Pack(vectors, builder_.constant(ir::identity(instr.op, dtype), dtype));
    };
    const auto add = [&](Pack& total, DType dtype, const Pack& parts) {
      total = builder_.apply(ir::combiner(instr.op), dtype, total,
                             builder_.cast(parts, instr.dtype, dtype));
    };
    const auto over = [&](Value* first, Value* count) {
      const bool widens = instr.op == ir::Op::Prod && instr.dtype == DType::Float32;
      const DType dtype = widens ? DType::Float64 : instr.dtype;
      Pack total = start(dtype);
      nonempty_loop(builder_, "fold", count, total, [&](Value* step, Pack& carried) {
        add(carried, dtype, step_of(instr, builder_.CreateAdd(first, step), span));
        return instr.bits == cpu::kSearch ? is_still_searching(instr, carried[0]) : nullptr;
      });
      return builder_.cast(total, dtype, instr.dtype);
    };
    Value* steps = operands_.field(instr.access, offsetof(TileOperand, fold_extent));
    if (instr.bits != cpu::kLongFold) return over(builder_.getInt64(0), steps);
    Pack total = start(DType::Float64);
    counted_loop(builder_, "folds", builder_.getInt64(0), steps, kAddedNarrow, total,
                 [&](Value* first, Pack& carried) {
                   Value* count = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin,
                                                                 builder_.CreateSub(steps, first),
                                                                 builder_.getInt64(kAddedNarrow));
                   add(carried, DType::Float64, over(first, count));
                 });
    return builder_.cast(total, DType::Float64, instr.dtype);
  }

  // Whether some lane has nothing below the constant that stands for no position.
  Value* is_still_searching(const Instr& fold, Value* least) {
    const Pack& none = values_[stage_.instrs[fold.args[0]].args[2]];
    return builder_.CreateOrReduce(
        builder_.apply(ir::Op::Le, DType::Bool, fold.dtype, std::array{none, Pack{least}})[0]);
  }

  const Stage& stage_;
  std::vector<Variation> variations_;
  std::vector<bool> stepping_;
  VectorBuilder builder_;
  std::vector<Pack> values_;
  StageOperands operands_;
  std::vector<Accumulator> sums_;
  std::vector<int> with_rows_;  // The operands that move from row to row.
  Value* stream_ = nullptr;
};

}  // namespace

void emit_stage(llvm::Module& module, const Host& host, const std::string& name,
                const Stage& stage) {
  StageEmitter(module, host, name, stage).emit();
}

}  // namespace lazuli::jit
