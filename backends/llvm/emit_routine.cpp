// A routine as explicit vector code. A value that varies from point to point is a pack of vectors,
// and any other is a vector of one lane. All vectors are masked, so the code is there only once.
#include <llvm/IR/MDBuilder.h>

#include <cstddef>

#include "backends/llvm/call_builder.hpp"
#include "backends/llvm/counted_loop.hpp"

namespace lazuli::jit {
namespace {

using cpu::RoutineCall;
using cpu::RoutinePlace;
using ir::InstrId;
using ir::ScalarInstr;
using llvm::Value;
using Kind = ScalarInstr::Kind;

class RoutineEmitter {
 public:
  RoutineEmitter(llvm::Module& module, const Host& host, const std::string& name,
                 const cpu::Routine& routine)
      : routine_(routine),
        instrs_(routine.instrs),
        builder_(module, host, routine.lanes, name),
        members_(routine.loops.size()),
        values_(instrs_.size()),
        splats_(instrs_.size()),
        is_splatted_(instrs_.size()) {
    for (InstrId id = 0; id < std::ssize(instrs_); ++id) {
      members_[instrs_[id].loop].push_back(id);
      for (const InstrId arg : instrs_[id].args)
        is_splatted_[arg] = is_splatted_[arg] || (instrs_[id].varies && !instrs_[arg].varies);
    }
  }

  void emit() {
    buffers_ = builder_.pointer(offsetof(RoutineCall, buffers));
    places_ = builder_.pointer(offsetof(RoutineCall, places));
    if (routine_.lanes == 1) {
      emit_members(0);
    } else {
      Value* columns = builder_.number(offsetof(RoutineCall, columns));
      Pack none;
      counted_loop(builder_, "columns", builder_.getInt64(0), columns,
                   std::int64_t{routine_.lanes} * routine_.vectors, none,
                   [&](Value* column, Pack& /*carried*/) {
                     start_span(column, columns);
                     emit_members(0);
                   });
    }
    builder_.CreateRetVoid();
  }

 private:
  void start_span(Value* column, Value* columns) {
    column_ = column;
    Value* left = builder_.CreateBinaryIntrinsic(
        llvm::Intrinsic::smin, builder_.CreateSub(columns, column), builder_.getInt64(INT32_MAX));
    for (int vector = 0; vector < routine_.vectors; ++vector)
      masks_.push_back(
          builder_.first_lanes(builder_.CreateSub(left, first_lane(vector)), routine_.lanes));
    leads_ = builder_.CreateVectorSplat(
        1, builder_.CreateICmpEQ(column, builder_.number(offsetof(RoutineCall, leader))));
  }

  Value* first_lane(int vector) { return builder_.getInt64(std::int64_t{vector} * routine_.lanes); }
  Value* only_lane(Value* vector) {
    return builder_.CreateExtractElement(vector, std::uint64_t{0});
  }
  Value* number(InstrId id) { return only_lane(values_[id][0]); }

  // The value, as an instruction that varies or does not needs it.
  const Pack& operand(InstrId id, bool varies) const {
    return varies && !instrs_[id].varies ? splats_[id] : values_[id];
  }

  void define(InstrId id, Pack value) {
    values_[id] = std::move(value);
    if (is_splatted_[id]) splats_[id] = {builder_.CreateVectorSplat(routine_.lanes, number(id))};
  }

  void emit_members(int loop) {
    for (const InstrId id : members_[loop]) {
      const ScalarInstr& instr = instrs_[id];
      if (instr.kind == Kind::State || instr.kind == Kind::Counter) continue;
      if (instr.kind == Kind::Final && values_[instr.args[0]].empty())
        emit_loop(instrs_[instr.args[0]].loop);
      builder_.set_lanes(instr.varies ? routine_.lanes : 1);
      define(id, value_of(instr));
    }
  }

  Pack value_of(const ScalarInstr& instr) {
    llvm::SmallVector<Pack, 3> args;
    for (const InstrId arg : instr.args) args.push_back(operand(arg, instr.varies));
    switch (instr.kind) {
      case Kind::Constant: return {builder_.constant(instr.bits, instr.dtype)};
      case Kind::Steps: return {builder_.splat(builder_.number(offsetof(RoutineCall, steps)))};
      case Kind::Position: return positions(instr.access, start_of(instr.access));
      case Kind::Load: return load(instr);
      case Kind::Store: store(instr, args[0]); return {};
      case Kind::Apply:
        return builder_.apply(instr.op, instr.dtype, instrs_[instr.args.back()].dtype, args);
      case Kind::MultiplyAdd:
        return map([&](Value* a, Value* b, Value* sum) { return builder_.multiply_add(a, b, sum); },
                   args[0], args[1], args[2]);
      case Kind::Check: return check(instr, args[0], args[1][0]);
      case Kind::Final:
      case Kind::Counter:
      case Kind::State: break;
    }
    return args[0];
  }

  // The test comes first, so what the states are there is also what they are after the loop.
  void emit_loop(int number_of_loop) {
    const ir::ScalarLoop& loop = routine_.loops[number_of_loop];
    Value* count = number(loop.count);
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* test = builder_.new_block("step");
    builder_.CreateBr(test);
    builder_.SetInsertPoint(test);
    const auto carry = [&](Value* first) {
      llvm::PHINode* phi = builder_.CreatePHI(first->getType(), 2);
      phi->addIncoming(first, before);
      return phi;
    };
    llvm::PHINode* step = carry(builder_.getInt64(0));
    std::vector<InstrId> states;
    for (const InstrId id : members_[number_of_loop]) {
      if (instrs_[id].kind != Kind::State) continue;
      values_[id] = map(carry, whole(instrs_[id].args[0], instrs_[id].varies));
      states.push_back(id);
    }
    for (const InstrId id : states) define(id, values_[id]);
    const InstrId counter = members_[number_of_loop][0];
    Value* from_last = builder_.CreateSub(builder_.CreateSub(count, builder_.getInt64(1)), step);
    define(counter, {builder_.CreateVectorSplat(1, loop.is_reversed ? from_last : step)});
    Value* flag = builder_.CreateLoad(
        builder_.getInt8Ty(), builder_.pointer(offsetof(RoutineCall, is_interrupted)), true);
    Value* goes_on =
        builder_.CreateAnd(builder_.CreateICmpSLT(step, count), builder_.CreateIsNull(flag));
    if (loop.goes_on != ir::kNoInstr)
      goes_on =
          builder_.CreateAnd(goes_on, any(values_[loop.goes_on], instrs_[loop.goes_on].varies));
    llvm::BasicBlock* body = builder_.new_block("body");
    llvm::BasicBlock* done = llvm::BasicBlock::Create(builder_.getContext(), "done");
    builder_.CreateCondBr(goes_on, body, done);

    builder_.SetInsertPoint(body);
    emit_members(number_of_loop);
    llvm::BasicBlock* last = builder_.GetInsertBlock();
    for (const InstrId id : states) {
      const Pack next = whole(instrs_[id].args[1], instrs_[id].varies);
      for (std::size_t i = 0; i < next.size(); ++i)
        llvm::cast<llvm::PHINode>(values_[id][i])->addIncoming(next[i], last);
    }
    step->addIncoming(builder_.CreateNSWAdd(step, builder_.getInt64(1)), last);
    builder_.CreateBr(test);
    done->insertInto(test->getParent());
    builder_.SetInsertPoint(done);
  }

  // With every vector spelt out.
  Pack whole(InstrId id, bool varies) const {
    Pack value = operand(id, varies);
    if (varies) value.resize(routine_.vectors, value[0]);
    return value;
  }

  Pack masked(const Pack& conditions) {
    return map([&](Value* a, Value* b) { return builder_.CreateAnd(a, b); }, conditions, masks_);
  }

  Value* any(const Pack& conditions, bool varies) {
    if (!varies) return only_lane(conditions[0]);
    return builder_.CreateOrReduce(builder_.CreateOr(masked(conditions)));
  }

  Pack check(const ScalarInstr& instr, const Pack& given, Value* extent) {
    Value* zero = builder_.constant(0, DType::Int64);
    const Pack indices = map(
        [&](Value* index) {
          return builder_.CreateAdd(
              index, builder_.CreateSelect(builder_.CreateIsNeg(index), extent, zero));
        },
        given);
    Pack bad = map([&](Value* index) { return builder_.CreateICmpUGE(index, extent); }, indices);
    llvm::BasicBlock* report = builder_.new_block("bad_index");
    llvm::BasicBlock* next = builder_.new_block("checked");
    builder_.CreateCondBr(any(bad, instr.varies), report, next,
                          llvm::MDBuilder(builder_.getContext()).createUnlikelyBranchWeights());
    builder_.SetInsertPoint(report);
    if (instr.varies) bad = masked(bad);
    Value* found = zero;
    for (std::size_t i = 0; i < bad.size(); ++i)
      found = builder_.CreateSelect(bad[i], given[i % given.size()], found);
    const auto field = [&](std::size_t offset) {
      return builder_.moved(builder_.parameter(0), offset);
    };
    builder_.CreateStore(builder_.getInt64(instr.access),
                         field(offsetof(RoutineCall, failed_operand)));
    builder_.store(found, field(offsetof(RoutineCall, bad_indices)), nullptr);
    builder_.CreateRetVoid();
    builder_.SetInsertPoint(next);
    return indices;
  }

  // They are loaded at each use, which is no dearer than a register that has been spilled.
  Value* from_table(llvm::Type* type, Value* table, std::size_t offset) {
    llvm::LoadInst* load = builder_.CreateLoad(type, builder_.moved(table, offset));
    load->setMetadata(llvm::LLVMContext::MD_invariant_load,
                      llvm::MDNode::get(builder_.getContext(), {}));
    return load;
  }

  Value* stride_of(int access) {
    if (routine_.operands[access].variation == Variation::Contiguous) return builder_.getInt64(1);
    return from_table(builder_.getInt64Ty(), places_,
                      access * sizeof(RoutinePlace) + offsetof(RoutinePlace, stride));
  }

  // The position of the span's first point.
  Value* start_of(int access) {
    const cpu::RoutineOperand& place = routine_.operands[access];
    if (place.start) return builder_.getInt64(*place.start);
    Value* start = from_table(builder_.getInt64Ty(), places_, access * sizeof(RoutinePlace));
    if (place.variation == Variation::Uniform) return start;
    return builder_.CreateAdd(start, builder_.CreateMul(column_, stride_of(access)));
  }

  Pack positions(int access, Value* start) {
    if (routine_.operands[access].variation == Variation::Uniform) return {builder_.splat(start)};
    Value* stride = stride_of(access);
    Value* in_vector = builder_.CreateMul(
        builder_.lane_numbers(builder_.getInt64Ty(), routine_.lanes), builder_.splat(stride));
    Pack all;
    for (int vector = 0; vector < routine_.vectors; ++vector) {
      Value* first = builder_.CreateAdd(start, builder_.CreateMul(first_lane(vector), stride));
      all.push_back(builder_.CreateAdd(builder_.splat(first), in_vector));
    }
    return all;
  }

  // An address for each vector, or for each lane. An element that all lanes share has just one.
  Pack addresses(const ScalarInstr& instr, std::size_t offset_arg) {
    const cpu::RoutineOperand& place = routine_.operands[instr.access];
    const InstrId offset = offset_arg < instr.args.size() ? instr.args[offset_arg] : ir::kNoInstr;
    const bool offset_varies = offset != ir::kNoInstr && instrs_[offset].varies;
    llvm::Type* element = builder_.stored_type(instr.dtype);
    Value* base = from_table(builder_.getPtrTy(), buffers_, place.buffer * sizeof(std::byte*));
    if (offset != ir::kNoInstr && !offset_varies)
      base = builder_.CreateGEP(element, base, number(offset));
    base = builder_.CreateGEP(element, base, start_of(instr.access));
    if (place.variation == Variation::Uniform && !offset_varies) return {base};
    Pack moves;
    if (place.variation == Variation::Contiguous && !offset_varies) {
      for (int vector = 0; vector < routine_.vectors; ++vector) moves.push_back(first_lane(vector));
    } else {
      moves = positions(instr.access, builder_.getInt64(0));
      if (offset_varies)
        moves = map([&](Value* a, Value* b) { return builder_.CreateAdd(a, b); }, moves,
                    values_[offset]);
    }
    return map([&](Value* move) { return builder_.CreateGEP(element, base, move); }, moves);
  }

  // Each step touches a little of another row, which no processor sees coming.
  void fetch_next_span(Value* address, DType dtype) {
    const std::size_t span = itemsize(dtype) * routine_.lanes * routine_.vectors;
    for (std::size_t offset = 0; offset < span; offset += ir::kCacheLineBytes)
      builder_.prefetch(builder_.moved(address, ir::round_up(span, ir::kCacheLineBytes) + offset));
  }

  Pack load(const ScalarInstr& instr) {
    llvm::Type* element = builder_.stored_type(instr.dtype);
    llvm::Type* type = builder_.vector_of(element);
    const Pack from = addresses(instr, 0);
    const bool is_spread = from[0]->getType()->isVectorTy();
    if (!is_spread && routine_.operands[instr.access].variation == Variation::Uniform)
      return {builder_.from_stored(builder_.splat(builder_.load(element, from[0], nullptr)),
                                   instr.dtype)};
    if (!is_spread && !instr.args.empty()) fetch_next_span(from[0], instr.dtype);
    const auto read = [&](Value* address, Value* mask) {
      return builder_.from_stored(
          is_spread ? builder_.CreateMaskedGather(type, address, llvm::Align(itemsize(instr.dtype)),
                                                  mask, llvm::Constant::getNullValue(type))
                    : builder_.load(type, address, mask),
          instr.dtype);
    };
    return map(read, from, masks_);
  }

  void store(const ScalarInstr& instr, const Pack& values) {
    const Pack to = addresses(instr, 1);
    if (instr.varies && instr.args.size() > 1 && !to[0]->getType()->isVectorTy())
      fetch_next_span(to[0], instr.dtype);
    for (std::size_t i = 0; i < to.size(); ++i) {
      Value* stored = builder_.to_stored(values[i % values.size()], instr.dtype);
      if (to[i]->getType()->isVectorTy()) {
        builder_.CreateMaskedScatter(stored, to[i], llvm::Align(itemsize(instr.dtype)), masks_[i]);
      } else {
        builder_.store(stored, to[i], instr.varies ? masks_[i] : leads_);
      }
    }
  }

  const cpu::Routine& routine_;
  const std::vector<ScalarInstr>& instrs_;
  CallBuilder builder_;
  std::vector<std::vector<InstrId>> members_;  // Of each loop. Its Counter is the first.
  std::vector<Pack> values_;
  std::vector<Pack> splats_;
  std::vector<bool> is_splatted_;
  Value* buffers_ = nullptr;
  Value* places_ = nullptr;
  // Of the span. With a single point there are none.
  Value* column_ = nullptr;
  Pack masks_;
  Value* leads_ = nullptr;
};

}  // namespace

void emit_routine(llvm::Module& module, const Host& host, const std::string& name,
                  const cpu::Routine& routine) {
  RoutineEmitter(module, host, name, routine).emit();
}

}  // namespace lazuli::jit
