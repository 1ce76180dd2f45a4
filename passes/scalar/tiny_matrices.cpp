#include "passes/scalar/tiny_matrices.hpp"

#include <algorithm>

namespace lazuli::passes {
namespace {

using ir::Op;
using Row = std::vector<InstrId>;

class Unroller {
 public:
  Unroller(ScalarBuilder& builder, DType dtype) : builder_(builder), dtype_(dtype) {}

  Unrolled cholesky(const TinyMatrix& a) {
    TinyMatrix l(a.size(), Row(a.size(), number(0)));
    for (std::size_t i = 0; i < a.size(); ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        InstrId rest = a[i][j];
        for (std::size_t k = 0; k < j; ++k) rest = less_product(rest, l[i][k], l[j][k]);
        if (i == j) fail_if(compare(Op::Le, rest, number(0)));
        l[i][j] = i == j ? apply(Op::Sqrt, {rest}) : apply(Op::Div, {rest, l[j][j]});
      }
    }
    return {{l}, fails_};
  }

  Unrolled solve_triangular(const TinyMatrix& a, TinyMatrix b, bool is_upper, bool is_unit) {
    const std::size_t n = a.size();
    const auto at = [&](std::size_t step) { return is_upper ? n - 1 - step : step; };
    for (std::size_t step = 0; step < n; ++step) {
      const std::size_t i = at(step);
      if (!is_unit) fail_if(compare(Op::Eq, a[i][i], number(0)));
      for (std::size_t j = 0; j < b[i].size(); ++j) {
        for (std::size_t k = 0; k < step; ++k)
          b[i][j] = less_product(b[i][j], a[i][at(k)], b[at(k)][j]);
        if (!is_unit) b[i][j] = apply(Op::Div, {b[i][j], a[i][i]});
      }
    }
    return {{b}, fails_};
  }

  Unrolled solve(TinyMatrix a, TinyMatrix b) {
    const std::size_t n = a.size();
    for (std::size_t i = 0; i < n; ++i) a[i].insert(a[i].end(), b[i].begin(), b[i].end());
    for (std::size_t k = 0; k < n; ++k) {
      pivot(a, k, k);
      eliminate(a, k, a[k][k], a[k].size());
    }
    for (std::size_t i = 0; i < n; ++i) b[i].assign(a[i].begin() + std::ssize(a), a[i].end());
    return solve_triangular(a, std::move(b), true, false);
  }

  Unrolled lu(TinyMatrix a) {
    const std::size_t columns = a[0].size();
    for (std::size_t i = 0; i < a.size(); ++i) a[i].push_back(number(static_cast<double>(i)));
    InstrId sign = number(1);
    for (std::size_t k = 0; k < std::min(a.size(), columns); ++k) {
      if (const InstrId has_moved = pivot(a, k, 0); has_moved != ir::kNoInstr)
        sign = builder_.select(has_moved, apply(Op::Neg, {sign}), sign);
      eliminate(a, k, builder_.select(compare(Op::Eq, a[k][k], number(0)), number(1), a[k][k]),
                columns);
    }
    Row order;
    for (Row& row : a) {
      order.push_back(builder_.cast(row.back(), DType::Int64));
      row.pop_back();
    }
    return {{a, {order}, {{sign}}}};
  }

 private:
  InstrId number(double value) { return builder_.constant(ir::encode(value, dtype_), dtype_); }
  InstrId apply(Op op, const ScalarBuilder::Args& args) { return builder_.apply(op, dtype_, args); }
  InstrId compare(Op op, InstrId a, InstrId b) { return builder_.apply(op, DType::Bool, {a, b}); }
  InstrId either(InstrId known, InstrId more) {
    return known == ir::kNoInstr ? more : compare(Op::Or, known, more);
  }
  void fail_if(InstrId condition) { fails_ = either(fails_, condition); }
  InstrId less_product(InstrId from, InstrId a, InstrId b) {
    return builder_.add(
        {ScalarBuilder::Kind::MultiplyAdd, dtype_, Op::Matmul, {apply(Op::Neg, {a}), b, from}});
  }

  // Exchanges row k, from column `first` on, with the first below it that is largest in column k.
  // Returns whether that is another row, unless it is the last.
  InstrId pivot(TinyMatrix& a, std::size_t k, std::size_t first) {
    Row beats(a.size());  // All rows before it.
    InstrId largest = apply(Op::Abs, {a[k][k]}), is_found = ir::kNoInstr;
    for (std::size_t i = k + 1; i < a.size(); ++i) {
      const InstrId size = apply(Op::Abs, {a[i][k]});
      beats[i] = compare(Op::Lt, largest, size);
      largest = builder_.select(beats[i], size, largest);
    }
    const Row old = a[k];
    for (std::size_t i = a.size() - 1; i > k; --i) {
      const InstrId wins =
          is_found == ir::kNoInstr
              ? beats[i]
              : compare(Op::And, beats[i], builder_.apply(Op::Not, DType::Bool, {is_found}));
      is_found = either(is_found, beats[i]);
      for (std::size_t j = first; j < old.size(); ++j) {
        a[k][j] = builder_.select(wins, a[i][j], a[k][j]);
        a[i][j] = builder_.select(wins, old[j], a[i][j]);
      }
    }
    return is_found;
  }

  // Leaves each multiplier where it has made a zero.
  void eliminate(TinyMatrix& a, std::size_t k, InstrId divisor, std::size_t columns) {
    for (std::size_t i = k + 1; i < a.size(); ++i) {
      a[i][k] = apply(Op::Div, {a[i][k], divisor});
      for (std::size_t j = k + 1; j < columns; ++j)
        a[i][j] = less_product(a[i][j], a[i][k], a[k][j]);
    }
  }

  ScalarBuilder& builder_;
  DType dtype_;
  InstrId fails_ = ir::kNoInstr;
};

}  // namespace

bool is_tiny(const ir::Graph& graph, const ir::Node& call) {
  constexpr std::int64_t kLongestSide = 8;
  const bool has_code = call.op == Op::Lu || (is_library(call.op) && tests_operands(call.op));
  return has_code && call.attributes.pairs() == ir::Pairs::None &&
         std::ranges::all_of(call.inputs, [&](ir::ValueId input) {
           const Sizes& shape = graph[input].shape;
           return shape.back() <= kLongestSide && shape[shape.size() - 2] <= kLongestSide;
         });
}

Unrolled unroll(ScalarBuilder& builder, const ir::Node& call, TinyMatrix a, TinyMatrix b) {
  Unroller unroller(builder, call.dtype);
  switch (call.op) {
    case Op::Cholesky: return unroller.cholesky(a);
    case Op::Solve: return unroller.solve(std::move(a), std::move(b));
    case Op::Lu: return unroller.lu(std::move(a));
    default:
      return unroller.solve_triangular(a, std::move(b), call.attributes.is_upper(),
                                       call.attributes.is_unit());
  }
}

}  // namespace lazuli::passes
