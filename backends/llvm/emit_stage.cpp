// A stage as explicit vector code: uniform work first, then for each row its own invariants, a main
// loop over several vectors at a time, and a loop over the rest, one masked vector at a time.
#include <llvm/IR/MDBuilder.h>

#include <cstddef>
#include <ranges>

#include "backends/llvm/counted_loop.hpp"

namespace lazuli::jit {
namespace {

using ir::Instr;
using ir::InstrId;
using llvm::Value;

// So many float32 values are added before they are widened, at no real cost in accuracy.
constexpr std::int64_t kRowsInRegisters = 16;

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
    Variation variation = instr.access < 0 ? Variation::Uniform : stage.operands[instr.access];
    for (const InstrId arg : instr.args) variation = std::max(variation, variations[arg]);
    variations.push_back(std::min(variation, Variation::Contiguous));
  }
  return variations;
}

class StageEmitter {
 public:
  StageEmitter(llvm::Module& module, const Host& host, const std::string& name, const Stage& stage)
      : stage_(stage),
        variations_(find_variations(stage)),
        builder_(module, host, choose_lanes(host, stage, variations_), name, "piip"),
        values_(stage.instrs.size()),
        operands_(stage.operands.size()) {}

  void emit() {
    for (const Instr& instr : stage_.instrs) {
      if (instr.access >= 0)
        describe(instr.access, instr.dtype, instr.kind == Instr::Kind::Position);
    }
    for (const ir::Store& store : stage_.stores) {
      describe(store.access, stage_.instrs[store.value].dtype, false);
    }
    for (const Accumulation& sum : stage_.accumulations) describe(sum.operand, sum.dtype, false);
    for (const Prefetch& next : stage_.prefetches) describe(next.operand, next.dtype, false);
    if (stage_.can_stream) {
      stream_ = builder_.CreateIsNotNull(builder_.CreateLoad(builder_.getInt64Ty(), control(0)));
    }
    compute(Variation::Uniform, {});
    Pack starts;
    if (only_sums_columns()) {
      counted_loop(builder_, "row", builder_.getInt64(0), builder_.parameter(1), kRowsInRegisters,
                   starts, [&](Value* row, Pack& /*carried*/) { emit_rows(row); });
    } else {
      for (const Operand& operand : operands_) {
        if (operand.row_stride != nullptr) starts.push_back(operand.start);
      }
      nonempty_loop(builder_, "row", builder_.parameter(1), starts,
                    [&](Value* /*row*/, Pack& carried) { emit_row(carried); });
    }
    builder_.CreateRetVoid();
  }

 private:
  struct Operand {
    DType dtype = DType::Unknown;
    Value* start = nullptr;  // An address or a position: of the tile, and then of the row.
    Value* row_stride = nullptr;
  };
  // The part of a row that code is being emitted for. Hoisted code has no column.
  struct Span {
    Value* column = nullptr;
    int vectors = 1;
    Value* mask = nullptr;
  };

  Value* field(int operand, std::size_t offset, llvm::Type* type) {
    return builder_.CreateLoad(
        type, builder_.CreateConstGEP1_64(builder_.getInt8Ty(), builder_.parameter(0),
                                          operand * sizeof(TileOperand) + offset));
  }
  Value* field(int operand, std::size_t offset) {
    return field(operand, offset, builder_.getInt64Ty());
  }
  Value* control(std::size_t offset) {
    return builder_.CreateConstGEP1_64(builder_.getInt8Ty(), builder_.parameter(3), offset);
  }

  void describe(int number, DType dtype, bool is_position) {
    Operand& operand = operands_[number];
    operand.dtype = dtype;
    operand.start = is_position ? field(number, 0) : field(number, 0, builder_.getPtrTy());
    if (stage_.operands[number] != Variation::Uniform) {
      operand.row_stride = field(number, offsetof(TileOperand, row_stride));
    }
  }

  Value* advance(const Operand& operand, Value* start, Value* elements) {
    if (!start->getType()->isPointerTy()) return builder_.CreateAdd(start, elements);
    return builder_.CreateGEP(builder_.stored_type(operand.dtype), start, elements);
  }

  // More vectors at a time hide more latency, but take longer to compile.
  [[nodiscard]] int choose_interleave() const {
    int cost = 0;
    for (std::size_t i = 0; i < stage_.instrs.size(); ++i) {
      const Instr& instr = stage_.instrs[i];
      if (variations_[i] < Variation::Contiguous) continue;
      if (instr.kind == Instr::Kind::Lookup) return 1;
      cost += instr.kind == Instr::Kind::Apply ? info(instr.op).cost : 1;
    }
    return cost <= 48 ? 4 : cost <= 200 ? 2 : 1;
  }

  void move_to_row(Value* row) {
    for (Operand& operand : operands_) {
      if (operand.row_stride == nullptr) continue;
      operand.start = advance(operand, operand.start, builder_.CreateMul(row, operand.row_stride));
    }
    compute(Variation::PerRow, {});
  }

  // The main loop, and then the tail.
  template <class Body>
  void for_each_span(int vectors, Pack& totals, Body body) {
    Value* columns = builder_.parameter(2);
    Value* done = builder_.getInt64(0);
    if (!stage_.is_minor) {
      const int step = vectors * builder_.lanes();
      done = counted_loop(
          builder_, "main", done, builder_.CreateSub(columns, builder_.getInt64(step - 1)), step,
          totals, [&](Value* column, Pack& carried) { body(Span{column, vectors}, carried); });
    }
    counted_loop(builder_, "tail", done, columns, builder_.lanes(), totals,
                 [&](Value* column, Pack& carried) {
                   Value* mask =
                       builder_.first_lanes(builder_.CreateSub(columns, column), builder_.lanes());
                   body(Span{column, 1, mask}, carried);
                 });
  }

  [[nodiscard]] bool only_sums_columns() const {
    return stage_.stores.empty() && !stage_.accumulations.empty() &&
           stage_.operands[stage_.accumulations[0].operand] == Variation::Contiguous;
  }

  // Goes down several rows for each span, so that the totals of its columns stay in registers.
  void emit_rows(Value* first) {
    const std::vector<Accumulation>& sums = stage_.accumulations;
    const auto partial_type = [&](const Accumulation& sum) {
      return sum.reduction == ir::Op::Prod ? sum.dtype : stage_.instrs[sum.value].dtype;
    };
    Value* end = builder_.CreateBinaryIntrinsic(
        llvm::Intrinsic::smin, builder_.parameter(1),
        builder_.CreateAdd(first, builder_.getInt64(kRowsInRegisters)));
    const std::vector<Operand> at_top = operands_;
    Pack nothing;
    for_each_span(
        std::min(choose_interleave(), sums.size() > 1 ? 2 : 4), nothing,
        [&](const Span& span, Pack& /*carried*/) {
          Pack partials;
          for (const Accumulation& sum : sums)
            partials.append(span.vectors,
                            builder_.constant(ir::identity(sum.reduction, partial_type(sum)),
                                              partial_type(sum)));
          const auto share = [&](Pack& all, std::size_t i) {
            return std::span(all).subspan(i * span.vectors, span.vectors);
          };
          counted_loop(builder_, "down", first, end, 1, partials, [&](Value* row, Pack& carried) {
            move_to_row(row);
            emit_values(span);
            for (std::size_t i = 0; i < sums.size(); ++i) {
              const DType dtype = partial_type(sums[i]);
              const Pack parts =
                  builder_.cast(values_[sums[i].value], stage_.instrs[sums[i].value].dtype, dtype);
              const std::span<Value*> own = share(carried, i);
              std::ranges::copy(builder_.apply(ir::combiner(sums[i].reduction), dtype,
                                               Pack(own.begin(), own.end()), parts),
                                own.begin());
            }
          });
          operands_ = at_top;
          for (std::size_t i = 0; i < sums.size(); ++i) {
            const std::span<Value*> own = share(partials, i);
            accumulate_columns(sums[i], span, Pack(own.begin(), own.end()), partial_type(sums[i]));
          }
        });
  }

  // Moves `starts`, which has those of the operands that have rows, on to the next row.
  void emit_row(Pack& starts) {
    auto moving = operands_ | std::views::filter([](const Operand& operand) {
                    return operand.row_stride != nullptr;
                  });
    for (std::size_t i = 0; Operand& operand : moving) operand.start = starts[i++];
    compute(Variation::PerRow, {});
    Pack totals;
    for (const Accumulation& sum : stage_.accumulations) {
      totals.push_back(builder_.constant(ir::identity(sum.reduction, sum.dtype), sum.dtype));
    }

    for_each_span(choose_interleave(), totals,
                  [&](const Span& span, Pack& carried) { emit_span(span, carried); });
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const Accumulation& sum = stage_.accumulations[i];
      if (stage_.operands[sum.operand] != Variation::Contiguous) finish_row(sum, totals[i]);
    }
    for (std::size_t i = 0; const Operand& operand : moving)
      starts[i++] = advance(operand, operand.start, operand.row_stride);
  }

  void emit_values(const Span& span) {
    if (span.mask == nullptr) prefetch(span);
    compute(Variation::Contiguous, span);
  }

  void emit_span(const Span& span, Pack& totals) {
    emit_values(span);
    for (std::size_t i = 0; i < totals.size(); ++i)
      accumulate(stage_.accumulations[i], span, totals[i]);
    const auto store_all = [&](bool streaming) {
      for (const ir::Store& store : stage_.stores)
        write(store.access, span, values_[store.value], streaming);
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

  void prefetch(const Span& span) {
    for (const Prefetch& next : stage_.prefetches) {
      const Operand& operand = operands_[next.operand];
      Value* first = advance(operand, operand.start, span.column);
      const std::size_t bytes = span.vectors * builder_.lanes() * itemsize(next.dtype);
      for (std::size_t offset = 0; offset < bytes; offset += ir::kCacheLineBytes)
        builder_.prefetch(builder_.CreateConstGEP1_64(builder_.getInt8Ty(), first, offset));
    }
  }

  void compute(Variation variation, const Span& span) {
    for (std::size_t i = 0; i < stage_.instrs.size(); ++i) {
      if (variations_[i] == variation) values_[i] = value_of(stage_.instrs[i], span);
    }
  }

  Pack value_of(const Instr& instr, const Span& span) {
    switch (instr.kind) {
      case Instr::Kind::Constant: return {builder_.constant(instr.bits, instr.dtype)};
      case Instr::Kind::Position: return positions(instr.access, span, instr.dtype, true);
      case Instr::Kind::Load: return read(instr.access, operands_[instr.access].start, span);
      case Instr::Kind::Lookup: return look_up(instr, span);
      default: {
        llvm::SmallVector<Pack, 3> args;
        for (const InstrId arg : instr.args) args.push_back(values_[arg]);
        return builder_.apply(instr.op, instr.dtype, stage_.instrs[instr.args.back()].dtype, args);
      }
    }
  }

  Value* column_of(const Span& span, int vector) {
    return builder_.CreateAdd(span.column,
                              builder_.getInt64(std::int64_t{vector} * builder_.lanes()));
  }

  // Each lane's distance from the start of the row, plus that start itself if `absolute`.
  Pack positions(int operand, const Span& span, DType dtype, bool absolute) {
    llvm::Type* type = builder_.stored_type(dtype);
    const auto spread = [&](Value* x) { return builder_.splat(builder_.CreateTrunc(x, type)); };
    Value* start = absolute ? operands_[operand].start : builder_.getInt64(0);
    if (stage_.operands[operand] < Variation::Contiguous) return {spread(start)};
    Value* stride = stage_.operands[operand] == Variation::Contiguous
                        ? builder_.getInt64(1)
                        : field(operand, offsetof(TileOperand, column_stride));
    Value* steps =
        builder_.CreateMul(builder_.lane_numbers(type, builder_.lanes()), spread(stride));
    Pack result;
    for (int i = 0; i < span.vectors; ++i) {
      Value* first = builder_.CreateAdd(start, builder_.CreateMul(column_of(span, i), stride));
      result.push_back(builder_.CreateAdd(spread(first), steps));
    }
    return result;
  }

  Pack read(int number, Value* start, const Span& span) {
    const Operand& operand = operands_[number];
    llvm::Type* element = builder_.stored_type(operand.dtype);
    if (stage_.operands[number] < Variation::Contiguous) {
      return {
          builder_.from_stored(builder_.splat(builder_.CreateLoad(element, start)), operand.dtype)};
    }
    llvm::Type* type = builder_.vector_of(element);
    Pack result;
    for (int i = 0; i < span.vectors; ++i) {
      Value* stored = builder_.load(type, advance(operand, start, column_of(span, i)), span.mask);
      result.push_back(builder_.from_stored(stored, operand.dtype));
    }
    return result;
  }

  void write(int number, const Span& span, const Pack& value, bool streaming) {
    const Operand& operand = operands_[number];
    for (int i = 0; i < span.vectors; ++i) {
      Value* address = advance(operand, operand.start, column_of(span, i));
      llvm::Instruction* store = builder_.store(
          builder_.to_stored(value[i % value.size()], operand.dtype), address, span.mask);
      const std::size_t bytes = builder_.lanes() * itemsize(operand.dtype);
      if (streaming && bytes >= 16) {
        llvm::cast<llvm::StoreInst>(store)->setAlignment(
            llvm::Align(std::min<std::size_t>(bytes, builder_.host().vector_bytes)));
        store->setMetadata(llvm::LLVMContext::MD_nontemporal,
                           llvm::MDNode::get(builder_.getContext(),
                                             llvm::ConstantAsMetadata::get(builder_.getInt32(1))));
      }
    }
  }

  // Wraps negative indices, reports any that is still out of range, and puts 0 in its place.
  Value* checked_indices(int operand, Value* given, Value* mask) {
    Value* zero = builder_.constant(0, DType::Int64);
    Value* extent = builder_.splat(field(operand, offsetof(TileOperand, lookup_extent)));
    if (mask != nullptr) given = builder_.CreateSelect(mask, given, zero);
    Value* index =
        builder_.CreateAdd(given, builder_.CreateSelect(builder_.CreateIsNeg(given), extent, zero));
    Value* bad = builder_.CreateICmpUGE(index, extent);
    llvm::BasicBlock* report = builder_.new_block("bad_index");
    llvm::BasicBlock* next = builder_.new_block("checked");
    builder_.CreateCondBr(builder_.CreateOrReduce(bad), report, next,
                          llvm::MDBuilder(builder_.getContext()).createUnlikelyBranchWeights());
    builder_.SetInsertPoint(report);
    builder_.CreateStore(builder_.getInt64(operand),
                         control(offsetof(TileControl, failed_operand)));
    builder_.CreateAlignedStore(builder_.CreateSelect(bad, given, zero),
                                control(offsetof(TileControl, bad_indices)), llvm::Align(8));
    builder_.CreateBr(next);
    builder_.SetInsertPoint(next);
    return builder_.CreateSelect(bad, zero, index);
  }

  Pack look_up(const Instr& instr, const Span& span) {
    const int number = instr.access;
    const Operand& operand = operands_[number];
    const bool one_index = variations_[instr.args[0]] < Variation::Contiguous;
    Value* given = values_[instr.args[0]][0];
    Value* stride = field(number, offsetof(TileOperand, lookup_stride));
    if (one_index && stage_.operands[number] != Variation::Strided) {  // As in an embedding.
      Value* index =
          builder_.CreateExtractElement(checked_indices(number, given, nullptr), std::uint64_t{0});
      return read(number, advance(operand, operand.start, builder_.CreateMul(index, stride)), span);
    }
    Value* offsets = builder_.CreateAdd(
        builder_.CreateMul(checked_indices(number, given, span.mask), builder_.splat(stride)),
        positions(number, span, DType::Int64, false)[0]);
    llvm::Type* type = builder_.vector_of(builder_.stored_type(operand.dtype));
    Value* stored = builder_.CreateMaskedGather(type, advance(operand, operand.start, offsets),
                                                llvm::Align(itemsize(operand.dtype)), span.mask,
                                                llvm::Constant::getNullValue(type));
    return {builder_.from_stored(stored, operand.dtype)};
  }

  void accumulate_columns(const Accumulation& sum, const Span& span, const Pack& parts,
                          DType dtype) {
    const Pack old = read(sum.operand, operands_[sum.operand].start, span);
    write(sum.operand, span,
          builder_.apply(ir::combiner(sum.reduction), sum.dtype, old,
                         builder_.cast(parts, dtype, sum.dtype)),
          false);
  }

  void accumulate(const Accumulation& sum, const Span& span, Value*& total) {
    const ir::Op combine = ir::combiner(sum.reduction);
    DType dtype = stage_.instrs[sum.value].dtype;
    Pack parts = values_[sum.value];
    if (stage_.operands[sum.operand] == Variation::Contiguous) {
      accumulate_columns(sum, span, parts, dtype);
      return;
    }
    // A few floats can be added before they are widened, at no real cost in accuracy. A product
    // could overflow that way.
    if (sum.reduction == ir::Op::Prod)
      parts = builder_.cast(parts, std::exchange(dtype, sum.dtype), sum.dtype);
    parts.resize(span.vectors, parts[0]);
    while (parts.size() > 1) {
      const auto middle = parts.begin() + parts.size() / 2;
      parts =
          builder_.apply(combine, dtype, Pack(parts.begin(), middle), Pack(middle, parts.end()));
    }
    if (span.mask != nullptr) {
      parts[0] = builder_.CreateSelect(
          span.mask, parts[0], builder_.constant(ir::identity(sum.reduction, dtype), dtype));
    }
    total = builder_.apply(combine, sum.dtype, {total}, builder_.cast(parts, dtype, sum.dtype))[0];
  }

  // Combines the lanes of a row's total, and then that with what the operand already holds.
  void finish_row(const Accumulation& sum, Value* total) {
    const auto combine = [&](Value* a, Value* b) {
      return builder_.apply(ir::combiner(sum.reduction), sum.dtype, {a}, {b})[0];
    };
    for (int distance = builder_.lanes() / 2; distance > 0; distance /= 2) {
      llvm::SmallVector<int, kMaxLanes> upper(builder_.lanes(), llvm::PoisonMaskElem);
      for (int lane = 0; lane < distance; ++lane) upper[lane] = lane + distance;
      total = combine(total, builder_.CreateShuffleVector(total, upper));
    }
    Value* address = operands_[sum.operand].start;
    total = builder_.to_stored(combine(read(sum.operand, address, {})[0], total), sum.dtype);
    builder_.CreateStore(builder_.CreateExtractElement(total, std::uint64_t{0}), address);
  }

  const Stage& stage_;
  std::vector<Variation> variations_;
  VectorBuilder builder_;
  std::vector<Pack> values_;
  std::vector<Operand> operands_;
  Value* stream_ = nullptr;
};

}  // namespace

void emit_stage(llvm::Module& module, const Host& host, const std::string& name,
                const Stage& stage) {
  StageEmitter(module, host, name, stage).emit();
}

}  // namespace lazuli::jit
