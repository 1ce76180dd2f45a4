// The passes that rewrite nodes, as graphs before and after.
#include "passes/rewrite.hpp"

#include "ir/print.hpp"
#include "passes/passes.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::passes {
namespace {

using ir::Op;
using ir::ValueId;

class NoMatmuls : public ir::Target {
  [[nodiscard]] ir::Support supports(const ir::MatmulProblem& /*problem*/) const override {
    return ir::Support::None;
  }
};

class Rewrites : public ::testing::Test {
 protected:
  ValueId constant(double value) {
    return add_constant(graph, ir::encode(value, DType::Float32), DType::Float32);
  }
  ValueId op(Op kind, const ir::Operands& inputs, DType dtype = DType::Float32) {
    return graph.add({kind, dtype, graph[inputs[0]].shape, inputs});
  }
  ValueId view(Op kind, ValueId input, const Shape& shape, const ir::Dims& attributes = {}) {
    return graph.add({kind, DType::Float32, shape, {input}, attributes});
  }

  // The text after the pass, without dead code and without the line of the input.
  std::string after(decltype(simplify) pass, ValueId output) {
    const NoMatmuls target;
    graph.outputs = {output};
    const std::string text = ir::print_graph(remove_dead_code(pass(graph, {target}), {target}));
    return text.substr(text.find('\n') + 1);
  }

  ir::Graph graph;
  ValueId x = graph.add({Op::Input, DType::Float32, {2, 3}, {}, {0}});
};

TEST_F(Rewrites, NeutralOperandsGo) {
  const ValueId scaled = op(Op::Div, {op(Op::Mul, {x, constant(1)}), constant(1)});
  EXPECT_EQ(after(simplify, op(Op::Add, {op(Op::Sub, {scaled, constant(0)}), constant(-0.0)})),
            "return %0\n");
  EXPECT_EQ(after(simplify, op(Op::Neg, {op(Op::Neg, {x})})), "return %0\n");
}

TEST_F(Rewrites, AddingZeroAndMultiplyingByZeroStay) {
  EXPECT_TRUE(testing::has(after(simplify, op(Op::Add, {x, constant(0)})), "add"));
  EXPECT_TRUE(testing::has(after(simplify, op(Op::Sub, {x, constant(-0.0)})), "sub"));
  EXPECT_TRUE(testing::has(after(simplify, op(Op::Mul, {x, constant(0)})), "mul"));
}

TEST_F(Rewrites, OnlyAnExactDivisionBecomesAProduct) {
  EXPECT_EQ(after(simplify, op(Op::Div, {x, constant(4)})),
            "%1 = constant 0.25 : float32[]\n%2 = mul %0, %1 : float32[2,3]\nreturn %2\n");
  EXPECT_TRUE(testing::has(after(simplify, op(Op::Div, {x, constant(3)})), "div"));
  EXPECT_TRUE(testing::has(after(simplify, op(Op::Div, {x, constant(0x1p-140)})), "div"));
}

TEST_F(Rewrites, OnlyALosslessRoundTripOfCastsGoes) {
  EXPECT_EQ(after(simplify, op(Op::Cast, {op(Op::Cast, {x}, DType::Float64)})), "return %0\n");
  EXPECT_TRUE(
      testing::has(after(simplify, op(Op::Cast, {op(Op::Cast, {x}, DType::Int64)})), "int64"));
}

TEST_F(Rewrites, ViewsMerge) {
  const ValueId turned = view(Op::Transpose, x, {3, 2}, {1, 0});
  EXPECT_EQ(after(simplify, view(Op::Transpose, turned, {2, 3}, {1, 0})), "return %0\n");
  EXPECT_EQ(after(simplify, view(Op::Reshape, view(Op::Reshape, x, {6}), {3, 2})),
            "%1 = reshape %0 : float32[3,2]\nreturn %1\n");
}

TEST_F(Rewrites, SlicesMerge) {
  const ValueId reversed = view(Op::Slice, x, {2, 3}, {0, 2, 1, -1});
  EXPECT_TRUE(testing::has(after(simplify, view(Op::Slice, reversed, {1, 2}, {1, 0, 1, 2})),
                           "%1 = slice %0 start=[1,2] step=[1,-2] : float32[1,2]"));
}

TEST_F(Rewrites, WorkMovesBelowABroadcast) {
  EXPECT_EQ(after(simplify, op(Op::Exp, {view(Op::Broadcast, x, {9, 2, 3})})),
            "%1 = exp %0 : float32[2,3]\n%2 = broadcast %1 : float32[9,2,3]\nreturn %2\n");
}

TEST_F(Rewrites, EqualNodesBecomeOne) {
  EXPECT_EQ(after(share_subexpressions, op(Op::Add, {op(Op::Exp, {x}), op(Op::Exp, {x})})),
            "%1 = exp %0 : float32[2,3]\n%2 = add %1, %1 : float32[2,3]\nreturn %2\n");
}

TEST_F(Rewrites, ZerosOfEitherSignStayApart) {
  const ValueId both =
      op(Op::Add, {op(Op::Div, {x, constant(0)}), op(Op::Div, {x, constant(-0.0)})});
  EXPECT_TRUE(testing::has(after(share_subexpressions, both), "constant -0"));
}

TEST_F(Rewrites, AReductionOfNothingIsItsIdentity) {
  const ValueId none = view(Op::Slice, x, {2, 0}, {0, 0, 1, 1});
  EXPECT_EQ(after(legalize, view(Op::Prod, none, {2}, {1})),
            "%1 = constant 1 : float32[]\n%2 = broadcast %1 : float32[2]\nreturn %2\n");
}

}  // namespace
}  // namespace lazuli::passes
