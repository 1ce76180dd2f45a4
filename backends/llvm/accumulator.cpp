#include "backends/llvm/accumulator.hpp"

namespace lazuli::jit {

using llvm::Value;

void Totals::append_to(Pack& list) const {
  list.append(values);
  list.append(positions);
}

void Totals::take_from(std::span<Value* const>& list) {
  for (Pack* pack : {&values, &positions}) {
    std::ranges::copy(list.first(pack->size()), pack->begin());
    list = list.subspan(pack->size());
  }
}

// A few floats can be added before they are widened. A product could overflow that way.
Totals Accumulator::start(int vectors, bool is_partial) {
  const DType dtype =
      is_partial && sum_.reduction != ir::Op::Prod ? stage_.instrs[sum_.value].dtype : sum_.dtype;
  Totals totals{dtype,
                Pack(vectors, builder_.constant(ir::identity(sum_.reduction, dtype), dtype))};
  if (sum_.position >= 0)
    totals.positions.assign(vectors, builder_.constant(0, stage_.instrs[sum_.position].dtype));
  return totals;
}

Totals Accumulator::parts(std::span<const Pack> values) const {
  return {stage_.instrs[sum_.value].dtype, values[sum_.value],
          sum_.position >= 0 ? values[sum_.position] : Pack{}};
}

Totals Accumulator::widened(Totals totals, DType dtype) {
  totals.values = builder_.cast(totals.values, std::exchange(totals.dtype, dtype), dtype);
  return totals;
}

// Whether `a` is strictly the more extreme. A NaN is more so than any number.
Value* Accumulator::is_beyond(Value* a, Value* b, DType dtype) {
  Value *low = sum_.reduction == ir::Op::Min ? a : b, *high = low == a ? b : a;
  if (is_floating(dtype))
    return builder_.CreateAnd(builder_.CreateFCmpULT(low, high), builder_.CreateFCmpORD(b, b));
  return builder_.apply(ir::Op::Lt, DType::Bool, dtype, std::array{Pack{low}, Pack{high}})[0];
}

Totals Accumulator::combined(const Totals& a, const Totals& b, bool is_in_order) {
  const DType dtype = a.dtype;
  if (sum_.position < 0)
    return {dtype, builder_.apply(ir::combiner(sum_.reduction), dtype, a.values, b.values)};
  const auto prefers_b = [&](Value* x, Value* y, Value* at_x, Value* at_y) {
    Value* wins = is_beyond(y, x, dtype);
    if (is_in_order) return wins;
    return builder_.CreateOr(wins, builder_.CreateAnd(builder_.CreateNot(is_beyond(x, y, dtype)),
                                                      builder_.CreateICmpSLT(at_y, at_x)));
  };
  const Pack takes = map(prefers_b, a.values, b.values, a.positions, b.positions);
  const auto select = [&](Value* take, Value* x, Value* y) {
    return builder_.CreateSelect(take, y, x);
  };
  return {dtype, map(select, takes, a.values, b.values),
          map(select, takes, a.positions, b.positions)};
}

void Accumulator::add(Totals& totals, const Totals& parts) {
  totals = combined(totals, widened(parts, totals.dtype), true);
}

void Accumulator::add_along_row(Totals& total, Totals parts, const Span& span) {
  if (sum_.reduction == ir::Op::Prod) parts = widened(std::move(parts), sum_.dtype);
  const bool locates = sum_.position >= 0;
  parts.values.resize(span.vectors, parts.values[0]);
  if (locates) parts.positions.resize(span.vectors, parts.positions[0]);
  while (parts.values.size() > 1) {  // Neighbours are combined, which keeps their order.
    std::array halves{Totals{parts.dtype, {}}, Totals{parts.dtype, {}}};
    for (std::size_t i = 0; i < parts.values.size(); ++i) {
      halves[i % 2].values.push_back(parts.values[i]);
      if (locates) halves[i % 2].positions.push_back(parts.positions[i]);
    }
    parts = combined(halves[0], halves[1], true);
  }
  if (span.mask != nullptr) {
    parts.values[0] = builder_.CreateSelect(
        span.mask, parts.values[0],
        builder_.constant(ir::identity(sum_.reduction, parts.dtype), parts.dtype));
  }
  add(total, parts);
}

Totals Accumulator::held(const Span& span) {
  return {sum_.dtype, operands_.read(sum_.operand, span),
          sum_.position >= 0 ? operands_.read(sum_.position_operand, span) : Pack{}};
}

void Accumulator::store_columns(const Totals& totals, const Span& span) {
  const Totals all = combined(held(span), widened(totals, sum_.dtype), false);
  operands_.write(sum_.operand, span, {&all.values, 1}, false);
  if (sum_.position >= 0) operands_.write(sum_.position_operand, span, {&all.positions, 1}, false);
}

// The first lane of the result has all lanes combined.
Totals Accumulator::across_lanes(Totals total) {
  // Looking for a NaN once, and not in each step, makes the chain of a maximum a third as long.
  const bool is_max = sum_.reduction == ir::Op::Max;
  const bool skips_nans =
      is_floating(total.dtype) && sum_.position < 0 && (is_max || sum_.reduction == ir::Op::Min);
  Value* const given = total.values[0];
  for (int distance = builder_.lanes() / 2; distance > 0; distance /= 2) {
    llvm::SmallVector<int, kMaxLanes> upper(builder_.lanes(), llvm::PoisonMaskElem);
    for (int lane = 0; lane < distance; ++lane) upper[lane] = lane + distance;
    const auto moved = [&](Value* x) { return builder_.CreateShuffleVector(x, upper); };
    const Totals other{total.dtype, map(moved, total.values), map(moved, total.positions)};
    if (!skips_nans) {
      total = combined(total, other, false);
      continue;
    }
    Value *a = total.values[0], *b = other.values[0];
    total.values[0] = builder_.CreateSelect(
        is_max ? builder_.CreateFCmpOGT(a, b) : builder_.CreateFCmpOLT(a, b), a, b);
  }
  if (skips_nans) {
    total.values[0] = builder_.CreateSelect(
        builder_.splat(builder_.CreateOrReduce(builder_.CreateFCmpUNO(given, given))),
        llvm::ConstantFP::getNaN(given->getType()), total.values[0]);
  }
  return total;
}

void Accumulator::store_row(Totals total) {
  total = across_lanes(std::move(total));
  total = combined(held({}), total, false);
  operands_.write_one(sum_.operand, total.values[0]);
  if (sum_.position >= 0) operands_.write_one(sum_.position_operand, total.positions[0]);
}

}  // namespace lazuli::jit
