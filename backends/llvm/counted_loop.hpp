// A `for` loop in LLVM IR.
#pragma once

#include "backends/llvm/vectors.hpp"

namespace lazuli::jit {

// Emits `for (i = begin; i < end; i += step) carried = body(i, carried)`, and leaves the builder
// after it. Returns the first value of i that did not run.
template <class Body>
llvm::Value* counted_loop(VectorBuilder& builder, const char* name, llvm::Value* begin,
                          llvm::Value* end, std::int64_t step, Pack& carried, Body body) {
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* loop = builder.new_block(name);
  llvm::BasicBlock* after =
      llvm::BasicBlock::Create(builder.getContext(), llvm::Twine(name) + "_done");
  builder.CreateCondBr(builder.CreateICmpSLT(begin, end), loop, after);

  Pack initial = carried;
  initial.push_back(begin);
  const auto merge = [&](llvm::BasicBlock* block) {
    builder.SetInsertPoint(block);
    Pack phis;
    for (llvm::Value* value : initial) {
      llvm::PHINode* phi = builder.CreatePHI(value->getType(), 2);
      phi->addIncoming(value, before);
      phis.push_back(phi);
    }
    return phis;
  };
  const Pack inside = merge(loop);
  Pack next(inside.begin(), inside.end() - 1);
  body(inside.back(), next);
  next.push_back(builder.CreateNSWAdd(inside.back(), builder.getInt64(step)));
  llvm::BasicBlock* latch = builder.GetInsertBlock();
  builder.CreateCondBr(builder.CreateICmpSLT(next.back(), end), loop, after);

  after->insertInto(loop->getParent());
  carried = merge(after);
  for (std::size_t i = 0; i < next.size(); ++i) {
    llvm::cast<llvm::PHINode>(inside[i])->addIncoming(next[i], latch);
    llvm::cast<llvm::PHINode>(carried[i])->addIncoming(next[i], latch);
  }
  return carried.pop_back_val();
}

// The same from 0 to a count that is at least 1, in steps of 1. It has no test before the loop, and
// no values to merge after it, which makes a loop with many values quicker to compile. The body may
// return a further condition for going on.
template <class Body>
void nonempty_loop(VectorBuilder& builder, const char* name, llvm::Value* count, Pack& carried,
                   Body body) {
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* loop = builder.new_block(name);
  builder.CreateBr(loop);
  builder.SetInsertPoint(loop);
  carried.push_back(builder.getInt64(0));
  const Pack phis = map(
      [&](llvm::Value* initial) {
        llvm::PHINode* phi = builder.CreatePHI(initial->getType(), 2);
        phi->addIncoming(initial, before);
        return phi;
      },
      carried);
  carried.assign(phis.begin(), phis.end() - 1);
  llvm::Value* goes_on = nullptr;
  if constexpr (std::is_void_v<decltype(body(phis.back(), carried))>) {
    body(phis.back(), carried);
  } else {
    goes_on = body(phis.back(), carried);
  }
  carried.push_back(builder.CreateNSWAdd(phis.back(), builder.getInt64(1)));
  for (std::size_t i = 0; i < phis.size(); ++i)
    llvm::cast<llvm::PHINode>(phis[i])->addIncoming(carried[i], builder.GetInsertBlock());
  llvm::BasicBlock* after = builder.new_block((name + std::string("_done")).c_str());
  llvm::Value* has_more = builder.CreateICmpSLT(carried.pop_back_val(), count);
  builder.CreateCondBr(goes_on ? builder.CreateAnd(has_more, goes_on) : has_more, loop, after);
  builder.SetInsertPoint(after);
}

}  // namespace lazuli::jit
