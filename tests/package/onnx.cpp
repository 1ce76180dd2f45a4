// An installed lazuli::onnx links and runs with no protobuf headers in sight.
#include <gtest/gtest.h>

#include <lazuli/lazuli.hpp>
#include <lazuli/onnx.hpp>

#ifndef RELU_MODEL
#define RELU_MODEL "relu.onnx"
#endif

TEST(Onnx, RunsAModel) {
  const lazuli::onnx::Model model = lazuli::onnx::load(RELU_MODEL);
  const lazuli::NDArray x = lazuli::random::normal(1, {3, 4, 5});
  EXPECT_TRUE(lazuli::array_equal(model({x})[0], lazuli::relu(x)));
}
