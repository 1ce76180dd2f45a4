// The blocks of quantised products. backends/cpu/quantized_block.hpp says what they compute.
#include <llvm/IR/IntrinsicsX86.h>

#include <cstddef>

#include "backends/llvm/call_builder.hpp"
#include "backends/llvm/counted_loop.hpp"

namespace lazuli::jit {
namespace {

using cpu::kLaneBytes;
using cpu::kLowHalves;
using cpu::QuantizedCall;
using cpu::RowTerm;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

class QuantizedEmitter : CallBuilder {
 public:
  QuantizedEmitter(llvm::Module& module, const Host& host, const std::string& name,
                   const cpu::QuantizedBlock& block)
      : CallBuilder(module, host, host.vector_bytes / kLaneBytes, name),
        block_(block),
        words_(register_type(DType::Int32)),
        shorts_(llvm::FixedVectorType::get(getInt16Ty(), 2 * lanes())) {}

  void emit() {
    Value* rows = number(offsetof(QuantizedCall, rows));
    a_rows_ = offsets(number(offsetof(QuantizedCall, a_row_stride)), block_.rows, rows);
    term_rows_ = offsets(number(offsetof(QuantizedCall, terms_row_stride)), block_.rows, rows);
    Pack streams{pointer(offsetof(QuantizedCall, b)), pointer(offsetof(QuantizedCall, ahead))};
    const Pack results = block_.has_groups ? sum_groups(streams) : sum_runs(streams);
    Value* c = pointer(offsetof(QuantizedCall, c));
    const Pack c_rows = offsets(number(offsetof(QuantizedCall, c_row_stride)), block_.rows, rows);
    for (int i = 0; i < size(); ++i) {
      store(results[i],
            moved(moved(c, c_rows[i / block_.width]), i % block_.width * host().vector_bytes),
            nullptr);
    }
    CreateRetVoid();
  }

 private:
  [[nodiscard]] int size() const { return block_.rows * block_.width; }
  [[nodiscard]] bool is_real() const { return block_.a_dtype == DType::Float32; }

  Value* word(std::size_t field) { return CreateTrunc(number(field), getInt32Ty()); }

  // A vector for each of the block's, from a strip of scales or zero points.
  Pack parameters(std::size_t start, std::size_t stride, Value* group, DType stored, DType as) {
    Value* first = moved(pointer(start), CreateMul(group, number(stride)));
    constexpr std::size_t kBytesAhead = 1024;
    const std::size_t fetched = block_.has_groups ? block_.width * lanes() * itemsize(stored) : 0;
    for (std::size_t at = 0; at < fetched; at += ir::kCacheLineBytes)
      prefetch(moved(first, kBytesAhead + at));
    Pack vectors;
    for (int i = 0; i < block_.width; ++i) {
      vectors.push_back(load_as(moved(first, i * lanes() * itemsize(stored)), stored, as, nullptr));
    }
    return vectors;
  }

  Pack zero_points(Value* group) {
    Value* shared = splat(word(offsetof(QuantizedCall, b_zero)));
    if (block_.zero_dtype == DType::Unknown) return {shared};
    return map(
        [&](Value* own) { return CreateAdd(own, shared); },
        parameters(offsetof(QuantizedCall, zeros), offsetof(QuantizedCall, zeros_group_stride),
                   group, block_.zero_dtype, DType::Int32));
  }

  Value* term(int row, Value* group, std::size_t field, llvm::Type* type) {
    Value* own = moved(pointer(offsetof(QuantizedCall, terms)), term_rows_[row]);
    return CreateLoad(type, moved(moved(own, CreateMul(group, getInt64(sizeof(RowTerm)))), field));
  }

  // What the sums of a group start from.
  Pack first_sums(Value* group) {
    if (is_real()) {
      biases_ = map(
          [&](Value* zero) {
            return CreateFAdd(CreateSIToFP(zero, real_type()),
                              as_real(llvm::Constant::getNullValue(words_)));
          },
          zero_points(group));
      return Pack(size(), constant(0, DType::Float32));
    }
    const bool is_shared = block_.zero_dtype == DType::Unknown;
    const Pack zeros = is_shared ? Pack() : zero_points(group);
    Pack sums;
    for (int row = 0; row < block_.rows; ++row) {
      Value* shortfall = term(row, group, offsetof(RowTerm, shortfall), getInt32Ty());
      if (is_shared) {
        sums.append(block_.width,
                    splat(CreateMul(shortfall, word(offsetof(QuantizedCall, b_zero)))));
      }
      for (Value* zero : zeros) sums.push_back(CreateMul(zero, splat(shortfall)));
    }
    return sums;
  }

  Pack sum_runs(Pack& streams) {
    Value* group = getInt64(0);
    Pack state = first_sums(group);
    state.append(streams);
    nonempty_loop(*this, "run", number(offsetof(QuantizedCall, runs)), state,
                  [&](Value* run, Pack& carried) {
                    Value* offset = element(offsetof(QuantizedCall, run_offsets), run);
                    sum_along(moved(pointer(offsetof(QuantizedCall, a)), offset), carried);
                  });
    Value* column_sums = state[size()];
    state.resize(size());
    for (int i = 0; i < block_.width && !is_real(); ++i) {
      Value* excess = CreateMul(load(words_, moved(column_sums, i * host().vector_bytes), nullptr),
                                splat(word(offsetof(QuantizedCall, a_zero))));
      for (int k = i; k < size(); k += block_.width) state[k] = CreateSub(state[k], excess);
    }
    return block_.scale_dtype == DType::Unknown ? state : scaled(state, group, {});
  }

  Pack sum_groups(Pack& streams) {
    Pack totals(size(), constant(0, DType::Float32));
    totals.append(streams);
    Value* group_bytes =
        CreateMul(number(offsetof(QuantizedCall, depth)), getInt64(itemsize(block_.a_dtype)));
    nonempty_loop(*this, "group", number(offsetof(QuantizedCall, groups)), totals,
                  [&](Value* group, Pack& carried) {
                    Pack state = first_sums(group);
                    state.append(carried.begin() + size(), carried.end());
                    sum_along(
                        moved(pointer(offsetof(QuantizedCall, a)), CreateMul(group, group_bytes)),
                        state);
                    carried = scaled(state, group, carried);
                    carried.append(state.begin() + size(), state.end());
                  });
    return totals;
  }

  // The sums times both scales, plus any totals.
  Pack scaled(const Pack& sums, Value* group, const Pack& totals) {
    const Pack scales =
        parameters(offsetof(QuantizedCall, scales), offsetof(QuantizedCall, scales_group_stride),
                   group, block_.scale_dtype, DType::Float32);
    Pack results;
    for (int row = 0; row < block_.rows; ++row) {
      Value* own =
          is_real() ? nullptr : splat(term(row, group, offsetof(RowTerm, scale), getFloatTy()));
      for (int i = 0; i < block_.width; ++i) {
        const std::size_t k = results.size();
        Value* sum = is_real() ? sums[k] : CreateFMul(CreateSIToFP(sums[k], real_type()), own);
        results.push_back(totals.empty() ? CreateFMul(sum, scales[i])
                                         : multiply_add(sum, scales[i], totals[k]));
      }
    }
    return results;
  }

  // One run or group. The state has the sums, and then the addresses of the weights and of what
  // to fetch.
  void sum_along(Value* first, Pack& state) {
    const std::int64_t step = block_.step();
    const std::size_t b = size(), ahead = b + 1, step_bytes = block_.width * host().vector_bytes;
    Value* depth = number(offsetof(QuantizedCall, depth));
    Value* last = CreateSub(depth, getInt64(step));
    Value* steps = CreateUDiv(CreateAdd(depth, getInt64(step - 1)), getInt64(step));
    nonempty_loop(*this, "depth", steps, state, [&](Value* turn, Pack& carried) {
      Value* k = CreateMul(turn, getInt64(step));
      if (!block_.has_groups) k = CreateBinaryIntrinsic(intrinsic::smin, k, last);
      for (std::size_t at = 0; at < (block_.rows <= 2 ? step_bytes : 1); at += ir::kCacheLineBytes)
        prefetch(moved(carried[ahead], at));
      Value* a = CreateGEP(stored_type(block_.a_dtype), first, k);
      if (is_real()) {
        add_real_step(a, load_weights(carried[b]), carried);
      } else if (block_.a_dtype == DType::Int16) {
        add_widened_step(a, carried[b], carried);
      } else {
        add_byte_step(a, load_weights(carried[b]), carried);
      }
      carried[b] = moved(carried[b], step_bytes);
      carried[ahead] = moved(carried[ahead], number(offsetof(QuantizedCall, ahead_stride)));
    });
  }

  // Those that are read twice are volatile, or LLVM would keep them, and spill the sums.
  Pack load_weights(Value* b, bool is_volatile = false) {
    Pack weights;
    for (int i = 0; i < block_.width; ++i) {
      weights.push_back(CreateAlignedLoad(words_, moved(b, i * host().vector_bytes),
                                          llvm::Align(kLaneBytes), is_volatile));
    }
    return weights;
  }

  Value* shared_element(Value* a, int row, std::size_t offset, llvm::Type* type) {
    return splat(CreateAlignedLoad(type, moved(moved(a, a_rows_[row]), offset), llvm::Align(1)));
  }

  llvm::Type* real_type() { return register_type(DType::Float32); }

  // 2^23 more than a small number, which is just its bits under that exponent.
  Value* as_real(Value* small) { return CreateBitCast(CreateOr(small, 0x4B000000), real_type()); }

  void add_real_step(Value* a, const Pack& weights, Pack& sums) {
    for (int k = 0; k < block_.step(); ++k) {
      const int shift = cpu::bit_of(k);
      const Pack centred = map(
          [&](Value* packed, Value* bias) {
            Value* own = CreateAnd(CreateLShr(packed, shift), block_.has_halves ? 15 : 255);
            return CreateFSub(as_real(own), bias);
          },
          weights, biases_);
      for (int row = 0; row < block_.rows; ++row) {
        Value* x = shared_element(a, row, k * sizeof(float), getFloatTy());
        for (int i = 0; i < block_.width; ++i) {
          Value*& sum = sums[row * block_.width + i];
          sum = multiply_add(x, centred[i], sum);
        }
      }
    }
  }

  // Two bytes of each lane at a time, as 16 bits each.
  void add_widened_step(Value* a, Value* b, Pack& sums) {
    const int count = host().vector_bytes;
    llvm::Type* bytes = llvm::FixedVectorType::get(getInt8Ty(), count);
    for (const int first : {0, 2}) {
      llvm::SmallVector<int, 64> sources;
      for (int i = 0; i < count; ++i)
        sources.push_back(i % 2 == 0 ? i / 4 * 4 + first + i % 4 / 2 : count);
      const Pack right = map(
          [&](Value* packed) {
            return CreateBitCast(CreateShuffleVector(CreateBitCast(packed, bytes),
                                                     llvm::Constant::getNullValue(bytes), sources),
                                 shorts_);
          },
          load_weights(b, true));
      for (int row = 0; row < block_.rows; ++row) {
        Value* left = CreateBitCast(
            shared_element(a, row, first * sizeof(std::int16_t), getInt32Ty()), shorts_);
        for (int i = 0; i < block_.width; ++i) {
          Value*& sum = sums[row * block_.width + i];
          sum = CreateAdd(sum, pair_sums(left, right[i]));
        }
      }
    }
  }

  void add_byte_step(Value* a, const Pack& weights, Pack& sums) {
    llvm::SmallVector<Pack, 4> right;
    for (Value* packed : weights) {
      right.push_back(block_.has_halves ? Pack{CreateAnd(packed, kLowHalves),
                                               CreateAnd(CreateLShr(packed, 4), kLowHalves)}
                                        : Pack{packed});
    }
    for (int row = 0; row < block_.rows; ++row) {
      Pack left;
      for (std::int64_t k = 0; k < block_.step(); k += kLaneBytes)
        left.push_back(shared_element(a, row, k, getInt32Ty()));
      for (int i = 0; i < block_.width; ++i) {
        Value*& sum = sums[row * block_.width + i];
        sum = block_.a_dtype == DType::Int8 ? add_products(sum, right[i], left)
                                            : add_products(sum, left, right[i]);
      }
    }
  }

  // Without VNNI the weights are halves of bytes, so four of their products fit 16 bits.
  Value* add_products(Value* sum, const Pack& unsigned_parts, const Pack& signed_parts) {
    if (!host().sums_bytes) {
      const Pack pairs = map([&](Value* u, Value* s) { return byte_pair_sums(u, s); },
                             unsigned_parts, signed_parts);
      return CreateAdd(
          sum, pair_sums(CreateAdd(pairs[0], pairs[1]), llvm::ConstantInt::get(shorts_, 1)));
    }
    const auto id = host().vector_bytes == 64 ? intrinsic::x86_avx512_vpdpbusd_512
                                              : intrinsic::x86_avx512_vpdpbusd_256;
    for (std::size_t i = 0; i < signed_parts.size(); ++i)
      sum = CreateIntrinsic(id, {}, {sum, unsigned_parts[i], signed_parts[i]});
    return sum;
  }

  // The low and the high half of each element, each at its full width.
  Pack halves(Value* vector, bool is_signed) {
    const unsigned bits = vector->getType()->getScalarSizeInBits() / 2;
    if (!is_signed) return {CreateAnd(vector, (1U << bits) - 1), CreateLShr(vector, bits)};
    return {CreateAShr(CreateShl(vector, bits), bits), CreateAShr(vector, bits)};
  }

  Pack widened(Value* bytes, bool is_signed) {
    return halves(CreateBitCast(bytes, shorts_), is_signed);
  }

  Value* dot(const Pack& a, const Pack& b) {
    return CreateAdd(CreateMul(a[0], b[0]), CreateMul(a[1], b[1]));
  }

  // These two add the products of neighbours, in twice the width. Only x86 has vectors of over 16
  // bytes.
  Value* pair_sums(Value* a, Value* b) {
    if (host().vector_bytes == 16) {
      return dot(halves(CreateBitCast(a, words_), true), halves(CreateBitCast(b, words_), true));
    }
    return CreateIntrinsic(host().vector_bytes == 64 ? intrinsic::x86_avx512_pmaddw_d_512
                                                     : intrinsic::x86_avx2_pmadd_wd,
                           {}, {a, b});
  }

  Value* byte_pair_sums(Value* unsigned_bytes, Value* signed_bytes) {
    if (host().vector_bytes == 16)
      return dot(widened(unsigned_bytes, false), widened(signed_bytes, true));
    llvm::Type* bytes = llvm::FixedVectorType::get(getInt8Ty(), host().vector_bytes);
    return CreateIntrinsic(
        host().vector_bytes == 64 ? intrinsic::x86_avx512_pmaddubs_w_512
                                  : intrinsic::x86_avx2_pmadd_ub_sw,
        {}, {CreateBitCast(unsigned_bytes, bytes), CreateBitCast(signed_bytes, bytes)});
  }

  const cpu::QuantizedBlock& block_;
  llvm::Type* words_;
  llvm::Type* shorts_;
  Pack a_rows_;  // The offset of each, here and in the terms.
  Pack term_rows_;
  Pack biases_;  // For a real left operand: 2^23 more than the zero points of the current group.
};

}  // namespace

void emit_quantized_block(llvm::Module& module, const Host& host, const std::string& name,
                          const cpu::QuantizedBlock& block) {
  QuantizedEmitter(module, host, name, block).emit();
}

}  // namespace lazuli::jit
