#include "ir/verify.hpp"

#include "ir/print.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::ir {
namespace {

using testing::has;

constexpr DType kF32 = DType::Float32;

// What the verifier says of `node` after %0 : float32[2,3] and %1 : int64[2].
std::string fault_of(const Node& node) {
  Graph graph;
  graph.add({Op::Input, kF32, {2, 3}, {}, Attributes::of_parameter(0)});
  graph.add({Op::Input, DType::Int64, {2}, {}, Attributes::of_parameter(1)});
  graph.outputs = {graph.add(node)};
  return check_graph(graph).value_or("none");
}

TEST(Verifier, AcceptsRightNodes) {
  EXPECT_EQ(fault_of({Op::Add, kF32, {2, 3}, {0, 0}}), "none");
  EXPECT_EQ(fault_of({Op::Sum, kF32, {2, 1}, {0}, Attributes::of_axis(1)}), "none");
  EXPECT_EQ(fault_of({Op::Gather, kF32, {2, 2}, {0, 1}, Attributes::of_axis(1)}), "none");
  EXPECT_EQ(fault_of({Op::Slice, kF32, {2, 2}, {0}, Attributes::of_window({{0, 2}, {1, -2}})}),
            "none");
}

TEST(Verifier, NamesWhatIsWrong) {
  EXPECT_TRUE(has(fault_of({Op::Add, kF32, {2, 3}, {0}}), "takes 2 operands"));
  EXPECT_TRUE(has(fault_of({Op::Add, kF32, {2, 3}, {0, 2}}), "not defined before"));
  EXPECT_TRUE(has(fault_of({Op::Add, kF32, {2, 3}, {0, 1}}), "operand 2 is int64"));
  EXPECT_TRUE(has(fault_of({Op::Exp, DType::Int64, {2}, {1}}), "cannot take int64"));
  EXPECT_TRUE(has(fault_of({Op::Lt, kF32, {2, 3}, {0, 0}}), "must be bool"));
  EXPECT_TRUE(has(fault_of({Op::Neg, kF32, {3, 2}, {0}}), "does not follow"));
  EXPECT_TRUE(has(fault_of({Op::Sum, kF32, {2}, {0}, Attributes::of_axis(2)}), "attributes"));
  EXPECT_TRUE(
      has(fault_of({Op::Transpose, kF32, {2, 2}, {0}, Attributes::of_axes({0, 0})}), "attributes"));
  EXPECT_TRUE(has(fault_of({Op::Slice, kF32, {2, 2}, {0}, Attributes::of_window({{0, 1}, {1, 2}})}),
                  "does not follow"));
  EXPECT_TRUE(has(fault_of({Op::Matmul, kF32, {2, 3}, {0, 0}}), "do not fit"));
}

TEST(Verifier, RefusesAKernelThatNeedsALaterOne) {
  Graph graph;
  graph.add({Op::Input, kF32, {2}, {}, Attributes::of_parameter(0)});
  graph[graph.add({Op::Exp, kF32, {2}, {0}})].kernel = 1;
  graph[graph.add({Op::Neg, kF32, {2}, {1}})].kernel = 0;
  EXPECT_TRUE(has(check_graph(graph).value_or(""), "needs the later kernel 1"));
}

TEST(PostOps, AreValuesThatPrintAndCompare) {
  Graph graph;
  graph.add({Op::Input, kF32, {2, 2}, {}, Attributes::of_parameter(0)});
  Node matmul{Op::Matmul, kF32, {2, 2}, {0, 0, 0, 0}};
  matmul.post_ops = {{Op::Mul}, {Op::Gelu}, {Op::Add, true}};
  EXPECT_EQ(Printer(graph).summary(graph.add(matmul)),
            "%1 = matmul %0, %0 | mul %0 | gelu | accumulate %0 : float32[2,2]");
  EXPECT_EQ(matmul.post_ops[1], (PostOp{Op::Gelu, false, SourceLocation()}));
  EXPECT_NE(matmul.post_ops[2], PostOp{Op::Add});
}

TEST(Halves, EveryValueSurvivesADouble) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    for (Bits bits = 0; bits < 0x10000; ++bits) {
      const auto value = decode<double>(bits, dtype);
      if (!std::isnan(value)) {
        ASSERT_EQ(encode(value, dtype), bits);
      }
    }
  }
}

TEST(Halves, RoundToTheNearestEven) {
  EXPECT_EQ(Float16(1.0).bits, 0x3C00);
  EXPECT_EQ(Float16(2049.0).bits, 0x6800);
  EXPECT_EQ(Float16(2051.0).bits, 0x6802);
  EXPECT_EQ(Float16(65519.0).bits, 0x7BFF);
  EXPECT_EQ(Float16(65520.0).bits, 0x7C00);
  EXPECT_EQ(Float16(0x1p-25).bits, 0);
  EXPECT_EQ(Float16(-0x1.01p-25).bits, 0x8001);
  EXPECT_EQ(BFloat16(3.14159).bits, 0x4049);
}

}  // namespace
}  // namespace lazuli::ir
