// The blocks of generated products. Each is a loop along the depth, with its sums in registers.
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
                 "p"),
        sums_(static_cast<std::size_t>(rows_) * width_, builder_.constant(0, set.dtype)) {}

  void emit() {
    if (set_.kind == BlockKind::Dot) {
      sum_along_lanes();
    } else {
      if (cpu::masks_last_vector(set_.kind, width_, builder_.host().vector_bytes))
        mask_ = first_lanes(number(offsetof(BlockCall, last_lanes)));
      sum_across_lanes();
    }
    store();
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

  Pack multiples(Value* stride, int count) {
    Pack offsets{builder_.getInt64(0)};
    for (int i = 1; i < count; ++i)
      offsets.push_back(builder_.CreateMul(stride, builder_.getInt64(i)));
    return offsets;
  }

  Value* first_lanes(Value* count) {
    llvm::Type* word = builder_.getInt32Ty();
    return builder_.CreateICmpSLT(builder_.lane_numbers(word),
                                  builder_.splat(builder_.CreateTrunc(count, word)));
  }

  [[nodiscard]] Value* mask_of(int vector) const { return vector + 1 == width_ ? mask_ : nullptr; }

  // As the type of the sums.
  Value* load(Value* address, DType dtype, Value* mask) {
    llvm::Type* type = builder_.vector_of(builder_.stored_type(dtype));
    const llvm::Align alignment(itemsize(dtype));
    Value* stored = mask == nullptr
                        ? static_cast<Value*>(builder_.CreateAlignedLoad(type, address, alignment))
                        : builder_.CreateMaskedLoad(type, address, alignment, mask,
                                                    llvm::Constant::getNullValue(type));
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

  // For reading, into the second-level cache, as data.
  void prefetch(Value* address) {
    builder_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
        {address, builder_.getInt32(0), builder_.getInt32(2), builder_.getInt32(1)});
  }

  // The loops carry the sums, and after them the addresses that move.
  void sum_across_lanes() {
    const std::size_t b = sums_.size(), ahead = b + 1, a = b + 2;
    const Pack row_offsets = multiples(number(offsetof(BlockCall, a_row_stride)), rows_);
    Value* a_stride = number(offsetof(BlockCall, a_depth_stride));
    Value* b_stride = number(offsetof(BlockCall, b_stride));
    Value* ahead_stride = number(offsetof(BlockCall, ahead_stride));
    const auto step = [&](Value* /*k*/, Pack& state) {
      prefetch(state[ahead]);
      Pack right;
      for (int i = 0; i < width_; ++i)
        right.push_back(
            load(moved(state[b], i * vector_bytes(set_.b_dtype)), set_.b_dtype, mask_of(i)));
      for (int row = 0; row < rows_; ++row) {
        Value* address = moved(state[a], row_offsets[row]);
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
      state[ahead] = moved(state[ahead], ahead_stride);
    };
    sums_.append({pointer(offsetof(BlockCall, b)), pointer(offsetof(BlockCall, ahead))});
    Value* zero = builder_.getInt64(0);
    nonempty_loop(
        builder_, "run", number(offsetof(BlockCall, runs)), sums_, [&](Value* run, Pack& state) {
          Value* offsets = pointer(offsetof(BlockCall, run_offsets));
          Value* offset = builder_.CreateLoad(zero->getType(),
                                              builder_.CreateGEP(zero->getType(), offsets, run));
          state.push_back(moved(pointer(offsetof(BlockCall, a)), offset));
          nonempty_loop(builder_, "depth", number(offsetof(BlockCall, depth)), state, step);
          state.pop_back();
        });
    sums_.resize(b);
  }

  void sum_along_lanes() {
    Pack rows = multiples(number(offsetof(BlockCall, a_row_stride)), rows_);
    Pack columns = multiples(number(offsetof(BlockCall, b_stride)), width_);
    for (Value*& row : rows) row = moved(pointer(offsetof(BlockCall, a)), row);
    for (Value*& column : columns) column = moved(pointer(offsetof(BlockCall, b)), column);
    Value* next_block =
        builder_.CreateMul(number(offsetof(BlockCall, b_stride)), builder_.getInt64(width_));
    const auto step = [&](Value* k, Pack& sums, Value* mask) {
      const auto at = [&](Value* start, DType dtype) {
        return load(builder_.CreateGEP(builder_.stored_type(dtype), start, k), dtype, mask);
      };
      // The same place in the columns of the next block.
      for (std::size_t i = 0; mask == nullptr && i < columns.size(); ++i)
        prefetch(moved(builder_.CreateGEP(builder_.stored_type(set_.b_dtype), columns[i], k),
                       next_block));
      const Pack right = map([&](Value* column) { return at(column, set_.b_dtype); }, columns);
      for (int row = 0; row < rows_; ++row) {
        Value* left = at(rows[row], set_.dtype);
        for (int i = 0; i < width_; ++i)
          sums[row * width_ + i] = multiply_add(left, right[i], sums[row * width_ + i]);
      }
    };
    const int lanes = builder_.lanes();
    Value* depth = number(offsetof(BlockCall, depth));
    Value* done = counted_loop(builder_, "depth", builder_.getInt64(0),
                               builder_.CreateSub(depth, builder_.getInt64(lanes - 1)), lanes,
                               sums_, [&](Value* k, Pack& sums) { step(k, sums, nullptr); });
    counted_loop(builder_, "tail", done, depth, lanes, sums_, [&](Value* k, Pack& sums) {
      step(k, sums, first_lanes(builder_.CreateSub(depth, k)));
    });
    Pack totals;
    for (int row = 0; row < rows_; ++row) {
      const auto* first = sums_.begin() + row * width_;
      totals.push_back(add_lanes(Pack(first, first + width_)));
    }
    sums_ = totals;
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

  void store() {
    const Pack row_offsets = multiples(number(offsetof(BlockCall, c_row_stride)), rows_);
    Value* c = pointer(offsetof(BlockCall, c));
    const std::size_t in_row = sums_.size() / rows_;
    const llvm::Align alignment(itemsize(set_.dtype));
    llvm::BasicBlock* adding = builder_.new_block("add");
    llvm::BasicBlock* replacing = builder_.new_block("replace");
    llvm::BasicBlock* end = builder_.new_block("end");
    builder_.CreateCondBr(builder_.CreateIsNotNull(number(offsetof(BlockCall, adds))), adding,
                          replacing);
    for (llvm::BasicBlock* block : {adding, replacing}) {
      builder_.SetInsertPoint(block);
      for (std::size_t i = 0; i < sums_.size(); ++i) {
        Value* address =
            moved(moved(c, row_offsets[i / in_row]), i % in_row * vector_bytes(set_.dtype));
        Value* sum = sums_[i];
        Value* mask = mask_of(static_cast<int>(i % in_row));
        if (block == adding) {
          sum = add(sum, mask != nullptr
                             ? load(address, set_.dtype, mask)
                             : builder_.CreateAlignedLoad(sum->getType(), address, alignment));
        }
        if (mask != nullptr) {
          builder_.CreateMaskedStore(sum, address, alignment, mask);
        } else {
          builder_.CreateAlignedStore(sum, address, alignment);
        }
      }
      builder_.CreateBr(end);
    }
    builder_.SetInsertPoint(end);
  }

  const cpu::BlockSet& set_;
  int rows_;
  int width_;
  VectorBuilder builder_;
  Pack sums_;  // By rows.
  Value* mask_ = nullptr;
};

}  // namespace

void emit_block(llvm::Module& module, const Host& host, const std::string& name,
                const cpu::BlockSet& set, cpu::BlockSize size) {
  BlockEmitter(module, host, name, set, size).emit();
}

}  // namespace lazuli::jit
