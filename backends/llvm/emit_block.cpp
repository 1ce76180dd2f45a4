// The blocks of generated products. Each is a loop along the depth, with its sums in registers.
#include <bit>
#include <cstddef>

#include "backends/llvm/counted_loop.hpp"

namespace lazuli::jit {
namespace {

using cpu::BlockCall;
using cpu::BlockKind;
using llvm::Value;

class BlockEmitter {
 public:
  BlockEmitter(llvm::Module& module, const Host& host, const std::string& name,
               const cpu::BlockSet& set, cpu::BlockSize size)
      : set_(set),
        rows_(size.rows),
        width_(size.width),
        builder_(module, host, host.vector_bytes / static_cast<int>(itemsize(set.dtype)), name,
                 "p") {}

  void emit() {
    Value* a_stride = number(offsetof(BlockCall, a_row_stride));
    Value* c_stride = number(offsetof(BlockCall, c_row_stride));
    a_rows_ = offsets(a_stride, rows_, offsetof(BlockCall, rows));
    if (cpu::masks_columns(set_.kind, width_, builder_.host().vector_bytes)) {
      mask_ = builder_.first_lanes(number(offsetof(BlockCall, last_columns)),
                                   set_.kind == BlockKind::Dot ? width_ : builder_.lanes());
    }
    Pack starts{pointer(offsetof(BlockCall, a)), pointer(offsetof(BlockCall, c)),
                pointer(offsetof(BlockCall, ahead))};
    nonempty_loop(builder_, "block", number(offsetof(BlockCall, blocks)), starts,
                  [&](Value* /*block*/, Pack& at) {
                    store(set_.kind == BlockKind::Dot ? sum_along_lanes(at[0])
                                                      : sum_across_lanes(at[0], at[2]),
                          at[1], offsets(c_stride, rows_, offsetof(BlockCall, rows)));
                    at[0] = moved(at[0], builder_.CreateMul(a_stride, builder_.getInt64(rows_)));
                    at[1] = moved(at[1], builder_.CreateMul(c_stride, builder_.getInt64(rows_)));
                  });
    builder_.CreateRetVoid();
  }

 private:
  Value* moved(Value* address, Value* bytes) {
    return builder_.CreateGEP(builder_.getInt8Ty(), address, bytes);
  }
  Value* moved(Value* address, std::size_t bytes) {
    return moved(address, builder_.getInt64(bytes));
  }
  Value* number(std::size_t field) {
    return builder_.CreateLoad(builder_.getInt64Ty(), moved(builder_.parameter(0), field));
  }
  Value* pointer(std::size_t field) {
    return builder_.CreateLoad(builder_.getPtrTy(), moved(builder_.parameter(0), field));
  }
  [[nodiscard]] std::size_t vector_bytes(DType dtype) const {
    return builder_.lanes() * itemsize(dtype);
  }

  // Multiples of the stride. Those past the number in this field repeat the last one.
  Pack offsets(Value* stride, int count, std::size_t field) {
    Value* last = builder_.CreateSub(number(field), builder_.getInt64(1));
    Pack result{builder_.getInt64(0)};
    for (int i = 1; i < count; ++i) {
      result.push_back(builder_.CreateMul(
          stride,
          builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, last, builder_.getInt64(i))));
    }
    return result;
  }

  [[nodiscard]] Pack zeros() {
    return Pack(static_cast<std::size_t>(rows_) * width_, builder_.constant(0, set_.dtype));
  }

  [[nodiscard]] Value* mask_of(int vector) const { return vector + 1 == width_ ? mask_ : nullptr; }

  // As the type of the sums.
  Value* load(Value* address, DType dtype, Value* mask) {
    Value* stored = builder_.load(builder_.vector_of(builder_.stored_type(dtype)), address, mask);
    return builder_.cast({builder_.from_stored(stored, dtype)}, dtype, set_.dtype)[0];
  }

  Value* add(Value* a, Value* b) {
    return is_floating(set_.dtype) ? builder_.CreateFAdd(a, b) : builder_.CreateAdd(a, b);
  }

  Value* multiply_add(Value* a, Value* b, Value* sum) {
    if (!is_floating(set_.dtype)) return add(builder_.CreateMul(a, b), sum);
    if (!builder_.host().has_fma) return add(builder_.CreateFMul(a, b), sum);
    return builder_.CreateIntrinsic(llvm::Intrinsic::fma, {sum->getType()}, {a, b, sum});
  }

  void fetch_ahead(Value* k, Value* a, Value* ahead) {
    // A low block takes its right operand so quickly that it needs a whole row of it in each step.
    const std::size_t bytes = rows_ < cpu::kTallestBlock ? width_ * vector_bytes(set_.b_dtype) : 1;
    for (std::size_t offset = 0; offset < bytes; offset += ir::kCacheLineBytes)
      builder_.prefetch(moved(ahead, offset));
    if (set_.kind != BlockKind::Outer || rows_ < cpu::kTallestBlock) return;
    // The processor would not see the next rows of a coming. Each step asks for one of them.
    Value* row = builder_.CreateAdd(builder_.CreateAnd(k, std::bit_ceil<unsigned>(rows_) - 1),
                                    builder_.getInt64(rows_));
    builder_.prefetch(moved(a, builder_.CreateMul(row, a_rows_[1])));
  }

  // A pair of blocks has too many rows to keep all their offsets in registers.
  Value* row_address(Value* a, int row) {
    if (row >= cpu::kTallestBlock) a = moved(a, a_rows_[cpu::kTallestBlock]);
    return moved(a, a_rows_[row % cpu::kTallestBlock]);
  }

  // The loops carry the sums, and after them the addresses that move.
  Pack sum_across_lanes(Value* first_row, Value*& next_ahead) {
    Pack sums = zeros();
    const std::size_t b = sums.size(), ahead = b + 1, a = b + 2;
    Value* a_stride = number(offsetof(BlockCall, a_depth_stride));
    Value* b_stride = number(offsetof(BlockCall, b_stride));
    const auto step = [&](Value* k, Pack& state) {
      fetch_ahead(k, state[a], state[ahead]);
      Pack right;
      for (int i = 0; i < width_; ++i)
        right.push_back(
            load(moved(state[b], i * vector_bytes(set_.b_dtype)), set_.b_dtype, mask_of(i)));
      for (int row = 0; row < rows_; ++row) {
        Value* address = row_address(state[a], row);
        Value* shared =
            set_.kind == BlockKind::Depthwise
                ? nullptr
                : builder_.splat(builder_.CreateLoad(builder_.stored_type(set_.dtype), address));
        for (int i = 0; i < width_; ++i) {
          Value* left = shared != nullptr ? shared
                                          : load(moved(address, i * vector_bytes(set_.dtype)),
                                                 set_.dtype, mask_of(i));
          state[row * width_ + i] = multiply_add(left, right[i], state[row * width_ + i]);
        }
      }
      state[a] = moved(state[a], a_stride);
      state[b] = moved(state[b], b_stride);
      state[ahead] = moved(state[ahead], number(offsetof(BlockCall, ahead_stride)));
    };
    sums.append({pointer(offsetof(BlockCall, b)), next_ahead});
    nonempty_loop(
        builder_, "run", number(offsetof(BlockCall, runs)), sums, [&](Value* run, Pack& state) {
          llvm::Type* word = builder_.getInt64Ty();
          Value* table = pointer(offsetof(BlockCall, run_offsets));
          state.push_back(
              moved(first_row, builder_.CreateLoad(word, builder_.CreateGEP(word, table, run))));
          nonempty_loop(builder_, "depth", number(offsetof(BlockCall, depth)), state, step);
          state.pop_back();
        });
    next_ahead = sums[ahead];
    sums.resize(b);
    return sums;
  }

  // Gives one short vector for each row.
  Pack sum_along_lanes(Value* first_row) {
    Value* b_stride = number(offsetof(BlockCall, b_stride));
    const Pack rows = map([&](Value* offset) { return moved(first_row, offset); }, a_rows_);
    const Pack columns =
        map([&](Value* offset) { return moved(pointer(offsetof(BlockCall, b)), offset); },
            offsets(b_stride, width_, offsetof(BlockCall, last_columns)));
    Value* distance = builder_.CreatePtrDiff(
        builder_.getInt8Ty(), pointer(offsetof(BlockCall, ahead)), pointer(offsetof(BlockCall, b)));
    const auto step = [&](Value* k, Pack& sums, Value* mask) {
      const auto at = [&](Value* start, DType dtype) {
        return load(builder_.CreateGEP(builder_.stored_type(dtype), start, k), dtype, mask);
      };
      for (std::size_t i = 0; mask == nullptr && i < columns.size(); ++i)
        builder_.prefetch(
            moved(builder_.CreateGEP(builder_.stored_type(set_.b_dtype), columns[i], k), distance));
      const Pack right = map([&](Value* column) { return at(column, set_.b_dtype); }, columns);
      for (int row = 0; row < rows_; ++row) {
        Value* left = at(rows[row], set_.dtype);
        for (int i = 0; i < width_; ++i)
          sums[row * width_ + i] = multiply_add(left, right[i], sums[row * width_ + i]);
      }
    };
    const int lanes = builder_.lanes();
    Pack sums = zeros();
    Value* depth = number(offsetof(BlockCall, depth));
    Value* done = counted_loop(builder_, "depth", builder_.getInt64(0),
                               builder_.CreateSub(depth, builder_.getInt64(lanes - 1)), lanes, sums,
                               [&](Value* k, Pack& carried) { step(k, carried, nullptr); });
    counted_loop(builder_, "tail", done, depth, lanes, sums, [&](Value* k, Pack& carried) {
      step(k, carried, builder_.first_lanes(builder_.CreateSub(depth, k), lanes));
    });
    Pack totals;
    for (int row = 0; row < rows_; ++row) {
      const auto* first = sums.begin() + row * width_;
      totals.push_back(add_lanes(Pack(first, first + width_)));
    }
    return totals;
  }

  // One vector with the total of each. It adds the halves of every part until the parts have one
  // lane, and joins two vectors whenever it can, so that the lanes stay busy.
  Value* add_lanes(Pack vectors) {
    for (int part = builder_.lanes(), parts = 1; part > 1 || vectors.size() > 1;
         part = std::max(part / 2, 1)) {
      const int joined = vectors.size() > 1 ? 2 : 1;
      parts *= joined;
      llvm::SmallVector<int, kMaxLanes> low, high;
      for (int lane = 0; lane < parts * part; ++lane)
        (lane % part * 2 < part ? low : high).push_back(lane);
      Pack halved;
      for (std::size_t i = 0; i < vectors.size(); i += joined) {
        const auto pick = [&](llvm::ArrayRef<int> lanes) {
          return builder_.CreateShuffleVector(vectors[i], vectors[i + joined - 1], lanes);
        };
        halved.push_back(high.empty() ? pick(low) : add(pick(low), pick(high)));
      }
      vectors = halved;
    }
    return vectors[0];
  }

  // All loads come before any store, since a row may be repeated.
  void store(Pack sums, Value* c, const Pack& row_offsets) {
    const std::size_t in_row = sums.size() / rows_;
    const auto address = [&](std::size_t i) {
      return moved(moved(c, row_offsets[i / in_row]), i % in_row * vector_bytes(set_.dtype));
    };
    const auto mask = [&](std::size_t i) { return (i + 1) % in_row == 0 ? mask_ : nullptr; };
    llvm::BasicBlock* summed = builder_.GetInsertBlock();
    llvm::BasicBlock* adding = builder_.new_block("add");
    llvm::BasicBlock* storing = builder_.new_block("store");
    builder_.CreateCondBr(builder_.CreateIsNotNull(number(offsetof(BlockCall, adds))), adding,
                          storing);
    builder_.SetInsertPoint(adding);
    Pack totals;
    for (std::size_t i = 0; i < sums.size(); ++i)
      totals.push_back(add(sums[i], builder_.load(sums[i]->getType(), address(i), mask(i))));
    builder_.CreateBr(storing);
    builder_.SetInsertPoint(storing);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      llvm::PHINode* either = builder_.CreatePHI(sums[i]->getType(), 2);
      either->addIncoming(sums[i], summed);
      either->addIncoming(totals[i], adding);
      sums[i] = either;
    }
    for (std::size_t i = 0; i < sums.size(); ++i) builder_.store(sums[i], address(i), mask(i));
  }

  const cpu::BlockSet& set_;
  int rows_;
  int width_;
  VectorBuilder builder_;
  Pack a_rows_;  // The offset of each.
  Value* mask_ = nullptr;
};

}  // namespace

void emit_block(llvm::Module& module, const Host& host, const std::string& name,
                const cpu::BlockSet& set, cpu::BlockSize size) {
  BlockEmitter(module, host, name, set, size).emit();
}

}  // namespace lazuli::jit
