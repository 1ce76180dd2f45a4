#include "backends/llvm/stage_operands.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/MDBuilder.h>

#include <cstddef>

namespace lazuli::jit {

using ir::Instr;
using llvm::Value;

StageOperands::StageOperands(VectorBuilder& builder, const Stage& stage)
    : starts(stage.operands.size()),
      builder_(builder),
      stage_(stage),
      dtypes_(starts.size()),
      row_strides_(starts.size()),
      last_phases_(starts.size()) {
  for (const Instr& instr : stage.instrs) {
    if (instr.access < 0 || instr.kind == Instr::Kind::Fold) continue;
    describe(instr.access, instr.dtype, instr.kind == Instr::Kind::Position);
    last_phases_[instr.access] = std::max(last_phases_[instr.access], static_cast<int>(instr.bits));
  }
  for (const ir::Store& store : stage.stores)
    describe(store.access, stage.instrs[store.value].dtype, false);
  for (const Accumulation& sum : stage.accumulations) {
    describe(sum.operand, sum.dtype, false);
    if (sum.position >= 0) describe(sum.position_operand, stage.instrs[sum.position].dtype, false);
  }
  for (const Prefetch& next : stage.prefetches) describe(next.operand, next.dtype, false);
}

void StageOperands::describe(int operand, DType dtype, bool is_position) {
  if (starts[operand] != nullptr) return;
  dtypes_[operand] = dtype;
  starts[operand] =
      is_position ? field(operand, 0)
                  : builder_.CreateLoad(
                        builder_.getPtrTy(),
                        builder_.CreateConstGEP1_64(builder_.getInt8Ty(), builder_.parameter(0),
                                                    operand * sizeof(TileOperand)));
  if (stage_.operands[operand].variation != Variation::Uniform)
    row_strides_[operand] = field(operand, offsetof(TileOperand, row_stride));
}

Value* StageOperands::field(int operand, std::size_t offset) {
  return builder_.CreateLoad(builder_.getInt64Ty(), builder_.CreateConstGEP1_64(
                                                        builder_.getInt8Ty(), builder_.parameter(0),
                                                        operand * sizeof(TileOperand) + offset));
}

Value* StageOperands::control(std::size_t offset) {
  return builder_.CreateConstGEP1_64(builder_.getInt8Ty(), builder_.parameter(3), offset);
}

Value* StageOperands::advance(int operand, Value* start, Value* elements) {
  if (!start->getType()->isPointerTy()) return builder_.CreateAdd(start, elements);
  return builder_.CreateGEP(builder_.stored_type(dtypes_[operand]), start, elements);
}

Value* StageOperands::column_of(const Span& span, int vector) {
  return builder_.CreateAdd(span.column,
                            builder_.getInt64(std::int64_t{vector} * builder_.lanes()));
}

// So many elements on from the span's first.
Value* StageOperands::address(int operand, const Span& span, std::int64_t elements) {
  const int spacing = stage_.operands[operand].spacing;
  Value* first =
      spacing == 1 ? span.column : builder_.CreateMul(span.column, builder_.getInt64(spacing));
  return advance(operand, starts[operand], builder_.CreateAdd(first, builder_.getInt64(elements)));
}

Pack StageOperands::positions(int operand, const Span& span, DType dtype, bool absolute) {
  llvm::Type* type = builder_.stored_type(dtype);
  const auto spread = [&](Value* x) { return builder_.splat(builder_.CreateTrunc(x, type)); };
  Value* start = absolute ? starts[operand] : builder_.getInt64(0);
  if (stage_.operands[operand].variation < Variation::Contiguous) return {spread(start)};
  Value* stride = stage_.operands[operand].variation == Variation::Contiguous
                      ? builder_.getInt64(1)
                      : field(operand, offsetof(TileOperand, column_stride));
  Value* steps = builder_.CreateMul(builder_.lane_numbers(type, builder_.lanes()), spread(stride));
  Pack result;
  for (int i = 0; i < span.vectors; ++i) {
    Value* first = builder_.CreateAdd(start, builder_.CreateMul(column_of(span, i), stride));
    result.push_back(builder_.CreateAdd(spread(first), steps));
  }
  return result;
}

Pack StageOperands::read(int operand, Value* start, const Span& span) {
  const DType dtype = dtypes_[operand];
  llvm::Type* element = builder_.stored_type(dtype);
  if (stage_.operands[operand].variation < Variation::Contiguous)
    return {builder_.from_stored(builder_.splat(builder_.CreateLoad(element, start)), dtype)};
  llvm::Type* type = builder_.vector_of(element);
  Pack result;
  for (int i = 0; i < span.vectors; ++i) {
    Value* stored = builder_.load(type, advance(operand, start, column_of(span, i)), span.mask);
    result.push_back(builder_.from_stored(stored, dtype));
  }
  return result;
}

// Nothing is loaded past the last element that is wanted. So the last load of a group either has a
// mask, or starts early.
Pack StageOperands::read_interleaved(int operand, int phase, const Span& span) {
  const int spacing = stage_.operands[operand].spacing, lanes = builder_.lanes();
  const int unwanted = spacing - 1 - last_phases_[operand];
  const int early = span.mask == nullptr ? unwanted : 0;
  Pack& groups = interleaved_[{operand, span.column}];
  while (std::ssize(groups) < span.vectors) {
    Pack pieces;
    for (int i = 0; i < spacing; ++i) {
      const std::int64_t first =
          (std::ssize(groups) * spacing + i) * lanes - (i + 1 == spacing ? early : 0);
      Value* mask =
          span.mask == nullptr
              ? nullptr
              : builder_.first_lanes(
                    builder_.CreateSub(builder_.CreateMul(span.left, builder_.getInt64(spacing)),
                                       builder_.getInt64(first + unwanted)),
                    lanes);
      pieces.push_back(builder_.load(builder_.vector_of(builder_.stored_type(dtypes_[operand])),
                                     address(operand, span, first), mask));
    }
    groups.push_back(llvm::concatenateVectors(builder_, pieces));
  }
  llvm::SmallVector<int, kMaxLanes> picks = llvm::createStrideMask(phase, spacing, lanes);
  for (int& pick : picks) pick += pick >= (spacing - 1) * lanes ? early : 0;
  return map(
      [&](Value* group) {
        return builder_.from_stored(builder_.CreateShuffleVector(group, picks), dtypes_[operand]);
      },
      groups);
}

Pack StageOperands::load(const Instr& instr, const Span& span) {
  if (stage_.operands[instr.access].spacing == 1) return read(instr.access, span);
  return read_interleaved(instr.access, static_cast<int>(instr.bits), span);
}

void StageOperands::write(int operand, const Span& span, std::span<const Pack> values,
                          bool streaming) {
  const int spacing = static_cast<int>(values.size()), lanes = builder_.lanes();
  const std::size_t bytes = lanes * itemsize(dtypes_[operand]);
  const llvm::SmallVector<int, kMaxLanes> order = llvm::createInterleaveMask(lanes, spacing);
  for (int vector = 0; vector < span.vectors; ++vector) {
    Pack stored;
    for (const Pack& value : values)
      stored.push_back(builder_.to_stored(value[vector % value.size()], dtypes_[operand]));
    Value* all = spacing == 1 ? stored[0] : llvm::concatenateVectors(builder_, stored);
    for (std::int64_t i = 0; i < spacing; ++i) {
      Value* piece = spacing == 1 ? all
                                  : builder_.CreateShuffleVector(
                                        all, llvm::ArrayRef(order).slice(i * lanes, lanes));
      Value* mask =
          span.mask == nullptr || spacing == 1
              ? span.mask
              : builder_.first_lanes(
                    builder_.CreateSub(builder_.CreateMul(span.left, builder_.getInt64(spacing)),
                                       builder_.getInt64(i * lanes)),
                    lanes);
      llvm::Instruction* store = builder_.store(
          piece, address(operand, span, (std::int64_t{vector} * spacing + i) * lanes), mask);
      if (!streaming || bytes < 16) continue;
      llvm::cast<llvm::StoreInst>(store)->setAlignment(
          llvm::Align(std::min<std::size_t>(bytes, builder_.host().vector_bytes)));
      store->setMetadata(llvm::LLVMContext::MD_nontemporal,
                         llvm::MDNode::get(builder_.getContext(),
                                           llvm::ConstantAsMetadata::get(builder_.getInt32(1))));
    }
  }
}

void StageOperands::write_one(int operand, Value* value) {
  Value* stored = builder_.to_stored(value, dtypes_[operand]);
  builder_.CreateStore(builder_.CreateExtractElement(stored, std::uint64_t{0}), starts[operand]);
}

void StageOperands::prefetch(int operand, const Span& span) {
  Value* first = address(operand, span, 0);
  const std::size_t bytes = itemsize(dtypes_[operand]) * span.vectors * builder_.lanes() *
                            stage_.operands[operand].spacing;
  for (std::size_t offset = 0; offset < bytes; offset += ir::kCacheLineBytes)
    builder_.prefetch(builder_.CreateConstGEP1_64(builder_.getInt8Ty(), first, offset));
}

// Wraps negative indices, reports any that is still out of range, and puts 0 in its place.
Value* StageOperands::checked_indices(int operand, Value* given, Value* mask) {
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
  builder_.CreateStore(builder_.getInt64(operand), control(offsetof(TileControl, failed_operand)));
  builder_.CreateAlignedStore(builder_.CreateSelect(bad, given, zero),
                              control(offsetof(TileControl, bad_indices)), llvm::Align(8));
  builder_.CreateBr(next);
  builder_.SetInsertPoint(next);
  return builder_.CreateSelect(bad, zero, index);
}

Pack StageOperands::look_up(const Instr& instr, Value* indices, bool is_one_index,
                            const Span& span) {
  const int operand = instr.access;
  if (instr.bits != 0 && stage_.operands[operand].variation != Variation::Strided) {
    checked_indices(operand, indices, is_one_index ? nullptr : span.mask);
    return read(operand, span);
  }
  Value* stride = field(operand, offsetof(TileOperand, lookup_stride));
  if (is_one_index &&
      stage_.operands[operand].variation != Variation::Strided) {  // As in an embedding.
    Value* index =
        builder_.CreateExtractElement(checked_indices(operand, indices, nullptr), std::uint64_t{0});
    return read(operand, advance(operand, starts[operand], builder_.CreateMul(index, stride)),
                span);
  }
  Value* offsets = builder_.CreateAdd(
      builder_.CreateMul(checked_indices(operand, indices, span.mask), builder_.splat(stride)),
      positions(operand, span, DType::Int64, false)[0]);
  llvm::Type* type = builder_.vector_of(builder_.stored_type(instr.dtype));
  if (span.mask == nullptr && !builder_.host().gathers_fast) {
    Value* stored = llvm::PoisonValue::get(type);
    for (int lane = 0; lane < builder_.lanes(); ++lane) {
      Value* address =
          advance(operand, starts[operand], builder_.CreateExtractElement(offsets, lane));
      stored = builder_.CreateInsertElement(
          stored, builder_.load(type->getScalarType(), address, nullptr), lane);
    }
    return {builder_.from_stored(stored, instr.dtype)};
  }
  Value* stored = builder_.CreateMaskedGather(type, advance(operand, starts[operand], offsets),
                                              llvm::Align(itemsize(instr.dtype)), span.mask,
                                              llvm::Constant::getNullValue(type));
  return {builder_.from_stored(stored, instr.dtype)};
}

}  // namespace lazuli::jit
