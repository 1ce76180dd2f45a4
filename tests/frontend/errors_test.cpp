// Bad arguments get a message with the op, the cause and the user's line.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

#define EXPECT_REFUSED(expression, ...) \
  EXPECT_TRUE(fails_with([&] { (void)(expression); }, {__VA_ARGS__, ", at errors_test.cpp:"}))

class Errors : public OnEveryDevice {
 protected:
  void TearDown() override { EXPECT_TRUE(holds(sum(x), {6})); }

  const NDArray x = ones({2, 3});
};
RUN_ON_EVERY_DEVICE(Errors);

TEST_P(Errors, NameTheExactLine) {
  const std::string message =
      "matmul: (2,3) @ (4,5): inner sizes 3 and 4 differ, at errors_test.cpp:";
  EXPECT_TRUE(fails_with([&] { matmul(x, ones({4, 5})); }, {message + std::to_string(__LINE__)}));
  EXPECT_TRUE(fails_with([&] { x + ones({4}); }, {".cpp:" + std::to_string(__LINE__)}));
}

TEST_P(Errors, Shapes) {
  EXPECT_REFUSED(x * ones({4}), "multiply", "(2,3) and (4,)");
  EXPECT_REFUSED(layer_norm(x, ones({2})), "layer_norm", "(2,3) and (2,)");
  EXPECT_REFUSED(reshape(x, {4, -1}), "6 elements");
  EXPECT_REFUSED(reshape(x, {-1, -1}), "only one");
  EXPECT_REFUSED(broadcast_to(x, {3}), "does not broadcast");
  EXPECT_REFUSED(concatenate({x, ones({2, 2})}), "only along axis 0");
  EXPECT_REFUSED(concatenate({}), "at least one");
  EXPECT_REFUSED(matmul(x, array(1)), "0-d");
  EXPECT_REFUSED(matmul(ones({2, 1, 1}), ones({3, 1, 1})), "leading axes");
  EXPECT_REFUSED(array(Floats{1, 2}, {3}), "takes 3 elements");
  EXPECT_REFUSED(array({{1, 2}, {3}}), "different lengths");
  EXPECT_REFUSED(x.item<float>(), "not one element");
  EXPECT_REFUSED(max(ones({0})), "no elements");
  EXPECT_REFUSED(random::normal(1, {2}, x), "does not broadcast");
}

TEST_P(Errors, Limits) {
  EXPECT_REFUSED(zeros({-1}), "negative");
  EXPECT_REFUSED(zeros({1L << 40, 1L << 40}), "2^56");
  EXPECT_REFUSED(zeros(Shape(33, 1)), "limit is 32");
  EXPECT_REFUSED(arange(kInf), "2^56");
  EXPECT_REFUSED(arange(0, 5, 0), "step");
}

TEST_P(Errors, Types) {
  EXPECT_REFUSED(x & x, "float32", "astype");
  EXPECT_REFUSED((x > 0) - (x > 0), "bool");
  EXPECT_REFUSED(x.astype(DType::UInt8) + 256, "256 does not fit uint8");
  EXPECT_REFUSED(x.astype(DType::UInt64) * x.astype(DType::Int8), "uint64 and int8");
  EXPECT_REFUSED(x.astype(DType::Unknown), "unknown");
  EXPECT_REFUSED(arange(300, DType::Int8), "299 does not fit");
  EXPECT_REFUSED(take(x, x, 0), "integers");
  EXPECT_REFUSED(random::uniform(0.5, {1}), "key");
  EXPECT_REFUSED(random::uniform(1, {1}, 0, 1, DType::Int32), "float type");
}

TEST_P(Errors, Axes) {
  EXPECT_REFUSED(softmax(x, 2), "softmax", "valid axes are -2 to 1");
  EXPECT_REFUSED(sum(x, {1, -1}), "twice");
  EXPECT_REFUSED(transpose(x, {0}), "each axis");
  EXPECT_REFUSED(squeeze(x, 0), "size 1");
}

TEST_P(Errors, Indices) {
  EXPECT_REFUSED(x(2), "index 2", "axis 0");
  EXPECT_REFUSED(x(SIZE_MAX), "out of range");
  EXPECT_REFUSED(x(0, 0, 0), "too many");
  EXPECT_REFUSED(x(Slice{.step = 0}), "step");
  EXPECT_REFUSED(x.at(0).set(ones({2})), "does not broadcast");
  EXPECT_REFUSED(evaluated(take(x, array({3}), 1)), "take: index 3", "-3 to 2");
  EXPECT_REFUSED(evaluated(take(x, array(UINT64_MAX), 1)), "out of range");
}

TEST_P(Errors, DevicesAndEmptyHandles) {
  const Device other =
      GetParam() == "reference" ? test_device(backend_names()[0]) : Device::reference();
  EXPECT_REFUSED(x + x.to(other), "different devices");
  EXPECT_REFUSED(x + NDArray(), "holds no array");
  EXPECT_TRUE(fails_with([] { Device::from_name("gpu"); },
                         {"\"gpu\"", "cpu, opencl, opencl:N and reference"}));
  EXPECT_TRUE(fails_with([] { set_thread_count(0); }, {"1 to 1024"}));
}

}  // namespace
}  // namespace lazuli::testing
