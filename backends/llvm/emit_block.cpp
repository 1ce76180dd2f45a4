// The blocks of generated products. Each is a loop along the depth, with its sums in registers.
#include <bit>
#include <cstddef>

#include "backends/llvm/call_builder.hpp"
#include "backends/llvm/counted_loop.hpp"

namespace lazuli::jit {
namespace {

using cpu::BlockCall;
using cpu::BlockKind;
using llvm::Value;

class BlockEmitter : CallBuilder {
 public:
  BlockEmitter(llvm::Module& module, const Host& host, const std::string& name,
               const cpu::BlockSet& set, cpu::BlockSize size)
      : CallBuilder(module, host, host.vector_bytes / static_cast<int>(itemsize(set.dtype)), name),
        set_(set),
        rows_(size.rows),
        width_(size.width) {}

  void emit() {
    Value* a_stride = number(offsetof(BlockCall, a_row_stride));
    Value* c_stride = number(offsetof(BlockCall, c_row_stride));
    a_rows_ = offsets(a_stride, rows_, number(offsetof(BlockCall, rows)));
    if (width_ == cpu::kRowVectors) strip_stride_ = number(offsetof(BlockCall, b_strip_stride));
    if (cpu::masks_columns(set_.kind, width_, host().vector_bytes)) {
      mask_ = first_lanes(number(offsetof(BlockCall, last_columns)),
                          set_.kind == BlockKind::Dot ? width_ : lanes());
    }
    Pack starts{pointer(offsetof(BlockCall, a)), pointer(offsetof(BlockCall, c)),
                pointer(offsetof(BlockCall, ahead))};
    nonempty_loop(*this, "block", number(offsetof(BlockCall, blocks)), starts,
                  [&](Value* /*block*/, Pack& at) {
                    store_sums(set_.kind == BlockKind::Dot ? sum_along_lanes(at[0])
                                                           : sum_across_lanes(at[0], at[2]),
                               at[1], offsets(c_stride, rows_, number(offsetof(BlockCall, rows))));
                    at[0] = moved(at[0], CreateMul(a_stride, getInt64(rows_)));
                    at[1] = moved(at[1], CreateMul(c_stride, getInt64(rows_)));
                  });
    CreateRetVoid();
  }

 private:
  [[nodiscard]] std::size_t vector_bytes(DType dtype) const { return lanes() * itemsize(dtype); }

  [[nodiscard]] Pack zeros() {
    return Pack(static_cast<std::size_t>(rows_) * width_, constant(0, set_.dtype));
  }

  [[nodiscard]] Value* mask_of(int vector) const { return vector + 1 == width_ ? mask_ : nullptr; }

  // As the type of the sums.
  Value* load_wide(Value* address, DType dtype, Value* mask) {
    return load_as(address, dtype, set_.dtype, mask);
  }

  Value* right_address(Value* b, int vector) {
    const int in_strip = cpu::block_sizes(set_.kind, host().vector_bytes)[0].width;
    if (vector >= in_strip) b = moved(b, CreateMul(strip_stride_, getInt64(vector / in_strip)));
    return moved(b, vector % in_strip * vector_bytes(set_.b_dtype));
  }

  void fetch_ahead(Value* k, Value* a, Value* ahead) {
    if (width_ == cpu::kRowVectors) return;
    // A low block takes its right operand so quickly that it needs a whole row of it in each step.
    const std::size_t bytes = rows_ < cpu::kTallestBlock ? width_ * vector_bytes(set_.b_dtype) : 1;
    for (std::size_t offset = 0; offset < bytes; offset += ir::kCacheLineBytes)
      prefetch(moved(ahead, offset));
    if (set_.kind != BlockKind::Outer || rows_ < cpu::kTallestBlock) return;
    // The processor would not see the next rows of a coming. Each step asks for one of them.
    Value* row = CreateAdd(CreateAnd(k, std::bit_ceil<unsigned>(rows_) - 1), getInt64(rows_));
    prefetch(moved(a, CreateMul(row, a_rows_[1])));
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
        right.push_back(load_wide(right_address(state[b], i), set_.b_dtype, mask_of(i)));
      for (int row = 0; row < rows_; ++row) {
        Value* address = row_address(state[a], row);
        Value* shared = set_.kind == BlockKind::Depthwise
                            ? nullptr
                            : splat(CreateLoad(stored_type(set_.dtype), address));
        for (int i = 0; i < width_; ++i) {
          Value* left = shared != nullptr ? shared
                                          : load_wide(moved(address, i * vector_bytes(set_.dtype)),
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
        *this, "run", number(offsetof(BlockCall, runs)), sums, [&](Value* run, Pack& state) {
          state.push_back(moved(first_row, element(offsetof(BlockCall, run_offsets), run)));
          nonempty_loop(*this, "depth", number(offsetof(BlockCall, depth)), state, step);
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
            offsets(b_stride, width_, number(offsetof(BlockCall, last_columns))));
    Value* distance = CreatePtrDiff(getInt8Ty(), pointer(offsetof(BlockCall, ahead)),
                                    pointer(offsetof(BlockCall, b)));
    const auto step = [&](Value* k, Pack& sums, Value* mask) {
      const auto at = [&](Value* start, DType dtype) {
        return load_wide(CreateGEP(stored_type(dtype), start, k), dtype, mask);
      };
      for (std::size_t i = 0; mask == nullptr && i < columns.size(); ++i)
        prefetch(moved(CreateGEP(stored_type(set_.b_dtype), columns[i], k), distance));
      const Pack right = map([&](Value* column) { return at(column, set_.b_dtype); }, columns);
      for (int row = 0; row < rows_; ++row) {
        Value* left = at(rows[row], set_.dtype);
        for (int i = 0; i < width_; ++i)
          sums[row * width_ + i] = multiply_add(left, right[i], sums[row * width_ + i]);
      }
    };
    const int lanes = this->lanes();
    Pack sums = zeros();
    Value* depth = number(offsetof(BlockCall, depth));
    Value* done =
        counted_loop(*this, "depth", getInt64(0), CreateSub(depth, getInt64(lanes - 1)), lanes,
                     sums, [&](Value* k, Pack& carried) { step(k, carried, nullptr); });
    counted_loop(*this, "tail", done, depth, lanes, sums, [&](Value* k, Pack& carried) {
      step(k, carried, first_lanes(CreateSub(depth, k), lanes));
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
    for (int part = lanes(), parts = 1; part > 1 || vectors.size() > 1;
         part = std::max(part / 2, 1)) {
      const int joined = vectors.size() > 1 ? 2 : 1;
      parts *= joined;
      llvm::SmallVector<int, kMaxLanes> low, high;
      for (int lane = 0; lane < parts * part; ++lane)
        (lane % part * 2 < part ? low : high).push_back(lane);
      Pack halved;
      for (std::size_t i = 0; i < vectors.size(); i += joined) {
        const auto pick = [&](llvm::ArrayRef<int> lanes) {
          return CreateShuffleVector(vectors[i], vectors[i + joined - 1], lanes);
        };
        halved.push_back(high.empty() ? pick(low) : add(pick(low), pick(high)));
      }
      vectors = halved;
    }
    return vectors[0];
  }

  // All loads come before any store, since a row may be repeated.
  void store_sums(Pack sums, Value* c, const Pack& row_offsets) {
    const std::size_t in_row = sums.size() / rows_;
    const auto address = [&](std::size_t i) {
      return moved(moved(c, row_offsets[i / in_row]), i % in_row * vector_bytes(set_.dtype));
    };
    const auto mask = [&](std::size_t i) { return (i + 1) % in_row == 0 ? mask_ : nullptr; };
    llvm::BasicBlock* summed = GetInsertBlock();
    llvm::BasicBlock* adding = new_block("add");
    llvm::BasicBlock* storing = new_block("store");
    CreateCondBr(CreateIsNotNull(number(offsetof(BlockCall, adds))), adding, storing);
    SetInsertPoint(adding);
    Pack totals;
    for (std::size_t i = 0; i < sums.size(); ++i)
      totals.push_back(add(sums[i], load(sums[i]->getType(), address(i), mask(i))));
    CreateBr(storing);
    SetInsertPoint(storing);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      llvm::PHINode* either = CreatePHI(sums[i]->getType(), 2);
      either->addIncoming(sums[i], summed);
      either->addIncoming(totals[i], adding);
      sums[i] = either;
    }
    for (std::size_t i = 0; i < sums.size(); ++i) store(sums[i], address(i), mask(i));
  }

  const cpu::BlockSet& set_;
  int rows_;
  int width_;
  Pack a_rows_;  // The offset of each.
  Value* mask_ = nullptr;
  Value* strip_stride_ = nullptr;
};

}  // namespace

void emit_block(llvm::Module& module, const Host& host, const std::string& name,
                const cpu::BlockSet& set, cpu::BlockSize size) {
  BlockEmitter(module, host, name, set, size).emit();
}

}  // namespace lazuli::jit
