// Each pass, as IR text before and after. The reference checks that the numbers stay the same.
#include "ir/parse.hpp"
#include "ir/print.hpp"
#include "passes/pipeline.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::passes {
namespace {

using namespace testing;

// Runs float32 matmuls on positive strides, with up to three post-ops, and float64 ones with none.
class FakeTarget : public ir::Target {
  using Choice = std::optional<ir::Choice>;
  static constexpr ir::Method kLibrary{"library", "matmul"}, kGenerated{"generated", "anything"};

  [[nodiscard]] Choice choose(const ir::Work& work) const override {
    const double operations = ir::operation_count(work);
    const auto* problem = std::get_if<ir::Contraction>(&work);
    if (problem == nullptr) return ir::Choice{kGenerated, operations};
    if (problem->dtype == DType::Float32 && problem->post_ops.size() <= 3 &&
        std::ranges::min(problem->a.strides) >= 0) {
      return ir::Choice{kLibrary, operations / 4};
    }
    if (itemsize(problem->dtype) < 4 || !problem->post_ops.empty()) return std::nullopt;
    return ir::Choice{kGenerated, ir::padded_operation_count(*problem, 4, 4) / 3};
  }
  [[nodiscard]] std::vector<ir::Method> methods() const override { return {kLibrary, kGenerated}; }
};

constexpr std::string_view kPrelude =
    "lazuli 1\n%x = input : float32[6,8]\n%w = input : float32[8,8]\n";

using Run = decltype(&simplify);

void expect_rewrite(std::initializer_list<Run> passes, std::string_view before,
                    std::string_view after) {
  const auto whole = [](std::string_view body) { return cat(kPrelude, body); };
  const auto print = [](const ir::Module& module) {
    return ir::Printer(module.graph, module.parameters).text();
  };
  const FakeTarget target;
  ir::Module module = ir::parse(whole(before));
  for (const Run pass : passes) module.graph = pass(std::move(module.graph), {target});
  EXPECT_EQ(print(module), print(ir::parse(whole(after))));

  const SettingsGuard reference(Device::reference());
  const std::vector<NDArray> inputs{noise(1, {6, 8}), noise(2, {8, 8})};
  const std::vector<NDArray> expected = Graph::parse(whole(before))(inputs);
  const std::vector<NDArray> actual = Graph::parse(print(module))(inputs);
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(matches(actual[i], expected[i]));
}

void expect_simplified(std::string_view before, std::string_view after) {
  expect_rewrite({simplify, remove_dead_code}, before, after);
}

TEST(Simplify, NeutralOperandsGo) {
  expect_simplified(R"(%a = mul %x, 1
                       %b = div %a, 1
                       %c = sub %b, 0
                       %d = add %c, -0
                       %e = neg %d
                       %f = neg %e
                       return %f)",
                    "return %x");
}

TEST(Simplify, WhatCouldChangeABitStays) {
  const std::string_view text = R"(%a = add %x, 0
                                   %b = sub %a, -0
                                   %c = mul %b, 0
                                   %d = div %x, 3
                                   %e = div %x, 7.17e-43
                                   %f = cast %x : int64[6,8]
                                   %g = cast %f : float32[6,8]
                                   return %c, %d, %e, %g)";
  expect_simplified(text, text);
}

TEST(Simplify, AnExactDivisionBecomesAProduct) {
  expect_simplified("%a = div %x, 4 \n return %a", "%a = mul %x, 0.25 \n return %a");
}

TEST(Simplify, ALosslessRoundTripOfCastsGoes) {
  expect_simplified(R"(%a = cast %x : float64[6,8]
                       %b = cast %a : float32[6,8]
                       return %b)",
                    "return %x");
}

TEST(Simplify, ViewsMerge) {
  expect_simplified(R"(%a = transpose %x axes=[1,0]
                       %b = transpose %a axes=[1,0]
                       %c = slice %b start=[0,7] step=[1,-1] : float32[6,8]
                       %d = slice %c start=[1,0] step=[1,2] : float32[2,4]
                       %e = reshape %d : float32[8]
                       %f = reshape %e : float32[4,2]
                       return %f)",
                    R"(%d = slice %x start=[1,7] step=[1,-2] : float32[2,4]
                       %f = reshape %d : float32[4,2]
                       return %f)");
}

TEST(Simplify, WorkMovesBelowABroadcast) {
  expect_simplified(R"(%a = broadcast %x : float32[9,6,8]
                       %b = exp %a
                       return %b)",
                    R"(%a = exp %x
                       %b = broadcast %a : float32[9,6,8]
                       return %b)");
}

TEST(Cse, EqualNodesBecomeOneButZerosOfEitherSignStayApart) {
  expect_rewrite({share_subexpressions},
                 R"(%a = div %x, 0
                    %b = div %x, 0
                    %c = div %x, -0
                    return %a, %b, %c)",
                 R"(%a = div %x, 0
                    %c = div %x, -0
                    return %a, %a, %c)");
}

TEST(Legalize, AReductionOfNothingIsItsIdentity) {
  expect_rewrite({legalize, remove_dead_code},
                 R"(%none = slice %x start=[0,0] : float32[6,0]
                    %a = prod %none axes=[1]
                    return %a)",
                 "%a = broadcast 1 : float32[6] \n return %a");
}

TEST(Legalize, StridesThatTheLibraryRefusesAreCopied) {
  expect_rewrite({legalize},
                 R"(%r = slice %x start=[5,0] step=[-1,1] : float32[6,8]
                    %m = matmul %r, %w
                    return %m)",
                 R"(%r = slice %x start=[5,0] step=[-1,1] : float32[6,8]
                    %c = copy %r
                    %m = matmul %c, %w
                    return %m)");
}

TEST(Legalize, ANarrowMatmulIsWidened) {
  expect_rewrite({legalize, share_subexpressions},
                 R"(%n = cast %w : int8[8,8]
                    %m = matmul %n, %n
                    return %m)",
                 R"(%n = cast %w : int8[8,8]
                    %wide = cast %n : int32[8,8]
                    %m = matmul %wide, %wide
                    %back = cast %m : int8[8,8]
                    return %back)");
}

TEST(PostOps, AChainEndsWhereTheTargetRefuses) {
  expect_rewrite({fuse_post_ops},
                 R"(%m = matmul %x, %w
                    %a = sub %x, %m
                    %b = gelu %a
                    %c = tanh %b
                    return %c)",
                 R"(%m = matmul %x, %w | neg | add %x | gelu why=refused
                    %c = tanh %m
                    return %c)");
}

TEST(PostOps, AValueWithTwoUsesEndsTheChain) {
  expect_rewrite({fuse_post_ops},
                 R"(%t = exp %x
                    %m = matmul %x, %w
                    %a = add %m, %t
                    %b = mul %a, %a
                    return %b)",
                 R"(%t = exp %x
                    %m = matmul %x, %w | accumulate %t why=several_uses
                    %b = mul %m, %m
                    return %b)");
}

TEST(Unfuse, PostOpsBecomeNodesAgain) {
  expect_rewrite({unfuse},
                 "%m = matmul %x, %w | accumulate %x | relu kernel=0 why=output \n return %m",
                 R"(%m = matmul %x, %w
                    %a = add %m, %x
                    %r = relu %a
                    return %r)");
}

TEST(FuseLoops, AReductionJoinsAConsumerThatReadsItOncePerRow) {
  expect_rewrite({fuse_loops},
                 R"(%columns = sum %x axes=[0]
                    %rows = max %x axes=[1] : float32[6,1]
                    %a = sub %x, %columns
                    %b = sub %a, %rows
                    return %b)",
                 R"(%columns = sum %x axes=[0] kernel=0 why=reduction_shape
                    %rows = max %x axes=[1] : float32[6,1]
                    %a = sub %x, %columns
                    %b = sub %a, %rows kernel=1 why=output
                    return %b)");
}

TEST(MergeKernels, ASharedValueReturnsToRegisters) {
  expect_rewrite({merge_kernels},
                 R"(%e = exp %x kernel=0 why=shared
                    %a = neg %e kernel=0 why=output
                    %b = mul %e, %x kernel=1 why=output
                    return %a, %b)",
                 R"(%e = exp %x
                    %a = neg %e kernel=0 why=output
                    %b = mul %e, %x kernel=0 why=output
                    return %a, %b)");
}

TEST(Layout, TheTransposesBetweenTwoConvolutionsVanish) {
  constexpr std::string_view kFirst = R"(%in = reshape %x : float32[1,6,8]
                                         %taps = reshape %w : float32[1,8,1,8]
                                         %a = conv %in, %taps step=[1]
                                      )";
  expect_rewrite({carry_layout, simplify, remove_dead_code},
                 cat(kFirst, R"(%b = transpose %a axes=[0,2,1]
                                %c = relu %b
                                %d = transpose %c axes=[0,2,1]
                                %e = conv %d, %taps step=[2]
                                return %e)"),
                 cat(kFirst, R"(%c = relu %a
                                %e = conv %c, %taps step=[2]
                                return %e)"));
}

TEST(Activations, AreNamedOnlyAfterAContraction) {
  const NDArray x = placeholder("x", {4, 4});
  const auto named = [&](const NDArray& y, const std::string& op) {
    return count(Graph({x}, {y}).after("activations").text(), op);
  };
  const NDArray h = matmul(x, x) + x;
  const auto spelt = [](const std::string& operand, const std::string& root) {
    return Graph::parse(cat("lazuli 1\n%x = input : float32[4,4]\n%h = matmul %x, %x\n%a = div ",
                            operand, ", ", root, "\n%b = erf %a\n%c = add %b, 1\n%d = mul ",
                            operand, ", %c\n%e = mul %d, 0.5\nreturn %e"))
        .after("all")
        .text();
  };
  EXPECT_TRUE(has(spelt("%h", "1.4142135"), "| gelu"));
  EXPECT_FALSE(has(spelt("%h", "1.4143"), "gelu"));
  EXPECT_FALSE(has(spelt("%x", "1.4142135"), "gelu"));
  EXPECT_EQ(named(h * sigmoid(h), "silu"), 1);
  EXPECT_EQ(named(x * sigmoid(h), "silu"), 0);
}

TEST(Schedule, TheLongestChainRunsFirst) {
  expect_rewrite({schedule},
                 R"(%short = exp %x kernel=0
                    %a = matmul %x, %w kernel=1
                    %b = matmul %a, %w kernel=2
                    %c = add %short, %b kernel=3
                    return %c)",
                 R"(%short = exp %x kernel=2
                    %a = matmul %x, %w kernel=0
                    %b = matmul %a, %w kernel=1
                    %c = add %short, %b kernel=3
                    return %c)");
}

TEST(Schedule, ASmallResultRunsAsSoonAsItCan) {
  expect_rewrite({schedule},
                 R"(%a = matmul %w, %w kernel=0
                    %b = matmul %a, %w kernel=1
                    %c = matmul %b, %w kernel=2
                    %s = sum %a axes=[0,1] kernel=3
                    return %c, %s)",
                 R"(%a = matmul %w, %w kernel=0
                    %b = matmul %a, %w kernel=2
                    %c = matmul %b, %w kernel=3
                    %s = sum %a axes=[0,1] kernel=1
                    return %c, %s)");
}

TEST(Schedule, AKernelThatCouldOverwriteAnInputWaitsForItsReaders) {
  expect_rewrite({schedule}, "%a = exp %w kernel=0 \n %b = matmul %x, %w kernel=1 \n return %a, %b",
                 "%a = exp %w kernel=1 \n %b = matmul %x, %w kernel=0 \n return %a, %b");
}

TEST(Schedule, AnUpdateInAChainWaitsForTheReadersOfWhatItOverwrites) {
  const auto chain = [](int read, int update) {
    return cat(R"(%row = slice %x start=[0,0] : float32[1,8]
                  %a = update %w, %row start=[0,0] kernel=0
                  %part = slice %a start=[1,0] : float32[1,8]
                  %read = exp %part kernel=)",
               read, "\n %b = update %a, %row start=[1,0] kernel=", update, "\n return %b, %read");
  };
  expect_rewrite({schedule}, chain(1, 2), chain(1, 2));
}

// The other ranks wait for each one, in this order.
TEST(Collectives, AreNeverDroppedSharedOrReordered) {
  constexpr std::string_view kText = R"(%unused = all_reduce %x kernel=0
                                        %a = all_reduce %x kernel=1
                                        %b = broadcast_from %x root=[0] kernel=2
                                        %c = all_reduce %x kernel=3
                                        return %c, %b, %a)";
  for (const passes::Run pass : {share_subexpressions, remove_dead_code, schedule})
    expect_rewrite({pass}, kText, kText);
  constexpr std::string_view kApart = R"(%a = all_reduce %x
                                         %b = broadcast_from %x root=[0]
                                         %c = all_reduce %w
                                         return %a, %b, %c)";
  expect_rewrite({merge_collectives}, kApart, kApart);
}

TEST(Collectives, ShareAMessageOnlyWhileBothAreSmall) {
  const auto messages = [](int arrays, int elements) {
    std::string text = cat("lazuli 1\n%x = input : float32[", elements, "]\n");
    for (int i = 0; i < arrays; ++i) text += cat("%sum_", i, " = all_reduce %x\n");
    return count(Graph::parse(text + "return %sum_0").after("collectives").text(), "all_reduce");
  };
  EXPECT_EQ(messages(3, 1 << 16), 1);
  EXPECT_EQ(messages(3, 1 << 17), 3);
  EXPECT_EQ(messages(100, 1 << 16), 2);
}

}  // namespace
}  // namespace lazuli::passes
