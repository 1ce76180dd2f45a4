// Two questions are asked of an instruction that holds masked scores. Backwards: where do the masks
// alone make it minus infinity? That is a new program, since masks are data. Forwards: what becomes
// of minus infinity? That is settled here, by running the instructions on kinds of number.
#include "passes/plan/key_bounds.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "ir/instr_builder.hpp"

namespace lazuli::passes {
namespace {

using ir::Instr;
using ir::InstrId;
using ir::LoopProgram;
using ir::Op;

// What is known of a value at a hidden key.
enum class Known : std::uint8_t { Finite, MinusInfinity, Zero, True, Nothing };

// For an op on the masked score, or on what follows from it.
Known result_of(const LoopProgram& program, const Instr& instr, const std::vector<Known>& known) {
  using enum Known;
  const auto is_plain = [](Known x) { return x == Finite || x == Zero; };
  const Known a = known[instr.args[0]], b = known[instr.args.back()];
  // Any other number may be minus infinity too. A row's maximum is not, since the row has a seen
  // key.
  const auto is_maximum = [&](InstrId id) {
    return program.instrs[id].kind == Instr::Kind::Reduce && program.instrs[id].op == Op::Max;
  };
  const bool is_below = a == MinusInfinity && is_maximum(instr.args.back());
  if (instr.op == Op::Where) {
    const Known chosen = known[instr.args[1]];
    if (a == True) return chosen;
    if (a == Zero || chosen == b) return b;  // A bool that is zero is false.
    return is_plain(chosen) && is_plain(b) ? Finite : Nothing;
  }
  if (a == Finite && b == Finite) return Finite;
  switch (instr.op) {
    case Op::Cast: return a == Zero || (a != True && is_floating(instr.dtype)) ? a : Nothing;
    case Op::Exp: return a == MinusInfinity ? Zero : Nothing;
    case Op::Neg: return a == Zero ? Zero : Nothing;
    case Op::Add:
      if (is_plain(a) && b == MinusInfinity) return MinusInfinity;
      [[fallthrough]];
    case Op::Sub:
      if (a == MinusInfinity && is_plain(b)) return MinusInfinity;
      return !is_plain(a) || !is_plain(b) ? Nothing : a == b ? Zero : Finite;
    case Op::Mul: return is_plain(a) && is_plain(b) ? Zero : Nothing;
    case Op::Div: return a == Zero && b == Finite ? Zero : Nothing;
    case Op::Eq:
      return is_below || (b == MinusInfinity && is_maximum(instr.args[0])) ? Zero : Nothing;
    case Op::Lt: return is_below ? True : Nothing;
    case Op::Ne: return a == Zero && b == Zero ? Zero : Nothing;
    default: return Nothing;
  }
}

// What a value is computed from.
struct Origin {
  bool masked = false;   // The masked score, element by element.
  bool product = false;  // A key or a value.
  bool key = false;      // Anything else that differs from key to key.
};

// For any other instruction. A hidden key or value counts as finite. So does a number that is the
// same along the row, because otherwise the keys that are seen give NaN too.
Known unmasked(const LoopProgram& program, const Instr& instr, Origin origin,
               const std::vector<Known>& known) {
  if (instr.kind == Instr::Kind::Constant && instr.bits == 0) return Known::Zero;
  if (!origin.key || !is_floating(instr.dtype)) return Known::Finite;
  constexpr std::array kTame{Op::Cast, Op::Where, Op::Neg, Op::Add, Op::Sub, Op::Mul};
  const bool is_tame = origin.product || std::ranges::count(kTame, instr.op) > 0 ||
                       (instr.op == Op::Div && program.instrs[instr.args[1]].args.empty());
  const auto is_unknown = [&](InstrId arg) { return known[arg] == Known::Nothing; };
  return instr.kind == Instr::Kind::Apply && is_tame && std::ranges::none_of(instr.args, is_unknown)
             ? Known::Finite
             : Known::Nothing;
}

bool can_skip(const LoopProgram& program, InstrId masked) {
  std::vector<Known> known;
  std::vector<Origin> origins;
  for (const Instr& instr : program.instrs) {
    Origin origin;
    if (instr.kind == Instr::Kind::Reduce) {
      const Known neutral = instr.op == Op::Max ? Known::MinusInfinity : Known::Zero;
      if (known[instr.args[0]] != neutral || (instr.op != Op::Max && instr.op != Op::Sum))
        return false;
    } else if (instr.access >= 0) {
      origin.product = ir::is_tile(program.accesses[instr.access]);
      origin.key = !origin.product && program.accesses[instr.access].strides.back() != 0;
    } else {
      for (const InstrId arg : instr.args) {
        const auto [from_masked, product, key] = origins[arg];
        origin = {origin.masked || from_masked, origin.product || product, origin.key || key};
      }
    }
    const bool is_masked = std::ssize(known) == masked;
    known.push_back(is_masked       ? Known::MinusInfinity
                    : origin.masked ? result_of(program, instr, known)
                                    : unmasked(program, instr, origin, known));
    origin.masked = origin.masked || is_masked;
    origins.push_back(origin);
  }
  return std::ranges::all_of(program.stores, [&](const ir::Store& store) {
    return !ir::is_tile(program.accesses[store.access]) || known[store.value] == Known::Zero;
  });
}

class BoundsWriter {
 public:
  explicit BoundsWriter(const LoopProgram& scores)
      : scores_(scores), copies_(scores.instrs.size(), -1), hidden_(scores.instrs.size()) {
    for (const Instr& instr : scores.instrs) {
      is_mask_.push_back(
          instr.kind != Instr::Kind::Reduce &&
          (instr.access < 0 || !ir::is_tile(scores.accesses[instr.access])) &&
          std::ranges::all_of(instr.args, [&](InstrId arg) { return is_mask_[arg]; }));
    }
  }

  std::optional<ir::KeyBounds> write(InstrId masked) {
    const Condition is_hidden = hidden(masked);
    if (!is_hidden || !moves_along(scores_.axes.size() - 1)) return std::nullopt;
    ir::Layout rows{0, scores_.extents(), ir::Sizes(scores_.axes.size(), 0)};
    rows.shape.back() = 1;
    ir::Dims kept{std::ssize(scores_.axes) - 1};
    ir::Size stride = 2;
    for (std::int64_t axis = kept[0]; axis-- > 0;) {
      if (!moves_along(axis)) continue;
      kept.insert(kept.begin(), axis);
      rows.strides[axis] = std::exchange(stride, stride * rows.shape[axis]);
    }
    ir::Sizes along_keys(scores_.axes.size(), 0);
    along_keys.back() = 1;
    for (const int end : {0, 1}) {
      const InstrId key = builder_.add(
          {Instr::Kind::Position, DType::Int32, {}, {}, add({ir::kNoBuffer, end, along_keys})});
      const Op reduction = end == 0 ? Op::Min : Op::Max;
      const InstrId none =
          builder_.constant_bits(ir::identity(reduction, DType::Int32), DType::Int32);
      const InstrId seen = builder_.apply(Op::Where, DType::Int32, {*is_hidden, none, key});
      program_.stores.push_back(
          {builder_.add({Instr::Kind::Reduce, DType::Int32, reduction, {seen}}),
           add({ir::tile_buffer(0), end, rows.strides})});
    }
    for (const std::int64_t axis : kept) program_.axes.push_back(scores_.axes[axis]);
    program_.axes.back().reduced = true;
    for (ir::Access& access : program_.accesses)
      access.strides = ir::permuted(access.strides, kept);
    return ir::KeyBounds{std::move(program_), std::move(rows)};
  }

 private:
  // A bool of the new program. Nothing stands for false.
  using Condition = std::optional<InstrId>;

  [[nodiscard]] bool moves_along(std::size_t axis) const {
    return std::ranges::any_of(program_.accesses,
                               [&](const ir::Access& access) { return access.strides[axis] != 0; });
  }

  int add(ir::Access access) {
    program_.accesses.push_back(std::move(access));
    return static_cast<int>(program_.accesses.size() - 1);
  }

  InstrId copy(InstrId id) {
    if (copies_[id] >= 0) return copies_[id];
    Instr instr = scores_.instrs[id];
    for (InstrId& arg : instr.args) arg = copy(arg);
    if (instr.access >= 0) instr.access = add(scores_.accesses[instr.access]);
    return copies_[id] = builder_.add(std::move(instr));
  }

  InstrId or_false(Condition condition) {
    return condition ? *condition : builder_.constant(0, DType::Bool);
  }

  Condition hidden(InstrId id) {
    if (!hidden_[id]) hidden_[id] = find_hidden(id);
    return *hidden_[id];
  }

  // Where a value is hidden, and a bias that meets it is neither NaN nor the infinity that cancels
  // it.
  Condition hidden_beside(InstrId id, InstrId bias, double cancelling) {
    const Condition own = hidden(id);
    if (!own || !is_mask_[bias]) return own;
    const InstrId value = copy(bias),
                  limit = builder_.constant(cancelling, scores_.instrs[bias].dtype);
    const InstrId is_harmless = builder_.apply(
        Op::Lt, DType::Bool, {cancelling > 0 ? value : limit, cancelling > 0 ? limit : value});
    return builder_.apply(Op::And, DType::Bool, {*own, is_harmless});
  }

  Condition find_hidden(InstrId id) {
    const Instr& instr = scores_.instrs[id];
    if (!is_floating(instr.dtype)) return std::nullopt;
    if (is_mask_[id]) {
      return builder_.apply(Op::Eq, DType::Bool,
                            {copy(id), builder_.constant(-HUGE_VAL, instr.dtype)});
    }
    if (instr.kind != Instr::Kind::Apply) return std::nullopt;
    InstrId a = instr.args[0], b = instr.args.back();
    switch (instr.op) {
      case Op::Cast: return hidden(a);
      case Op::Sub: return hidden_beside(a, b, -HUGE_VAL);
      case Op::Add: {
        const Condition first = hidden_beside(a, b, HUGE_VAL),
                        second = hidden_beside(b, a, HUGE_VAL);
        if (!first || !second) return first ? first : second;
        return builder_.apply(Op::Or, DType::Bool, {*first, *second});
      }
      case Op::Where: {
        if (!is_mask_[a]) return std::nullopt;
        const Condition chosen = hidden(instr.args[1]), other = hidden(b);
        if (!chosen && !other) return std::nullopt;
        return builder_.apply(Op::Where, DType::Bool, {copy(a), or_false(chosen), or_false(other)});
      }
      case Op::Mul:
        if (is_mask_[a]) std::swap(a, b);
        [[fallthrough]];
      case Op::Div: {
        const Condition scaled = is_mask_[b] ? hidden(a) : std::nullopt;
        if (!scaled) return std::nullopt;
        const InstrId zero = builder_.constant(0, instr.dtype);
        return builder_.apply(Op::And, DType::Bool,
                              {*scaled, builder_.apply(Op::Lt, DType::Bool, {zero, copy(b)})});
      }
      default: return std::nullopt;
    }
  }

  const LoopProgram& scores_;
  std::vector<bool> is_mask_;  // It can be computed without any product.
  std::vector<InstrId> copies_;
  std::vector<std::optional<Condition>> hidden_;
  LoopProgram program_;
  ir::InstrBuilder builder_{program_};
};

}  // namespace

// A softmax reduces its masked scores first, or else their `exp`.
std::optional<ir::KeyBounds> find_key_bounds(const LoopProgram& scores) {
  const auto first = std::ranges::find_if(scores.instrs, [](const Instr& instr) {
    return instr.kind == Instr::Kind::Reduce ||
           (instr.kind == Instr::Kind::Apply && instr.op == Op::Exp);
  });
  if (first == scores.instrs.end() || !can_skip(scores, first->args[0]) ||
      scores.axes.back().extent >= std::numeric_limits<std::int32_t>::max()) {
    return std::nullopt;
  }
  return BoundsWriter(scores).write(first->args[0]);
}

}  // namespace lazuli::passes
