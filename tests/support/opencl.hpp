// For tests of the forms that OpenCL kernels take.
#pragma once

#include "tests/support/testing.hpp"

namespace lazuli::testing {

// The kernels that a GPU gets, whatever the device is. Its tests are small enough for Oclgrind.
class OpenClKernels : public OnEveryDevice {
 protected:
  // Checks which form the last kernel takes, and its result.
  static void expect(const std::string& form, const Function& function,
                     const std::vector<NDArray>& inputs, Tolerance tolerance = {2e-5, 2e-5}) {
    EXPECT_TRUE(has(explain(Graph::of({function(inputs)})).kernels.back().implementation, form));
    EXPECT_TRUE(agrees_with_reference(function, inputs, tolerance)) << form;
  }
};

}  // namespace lazuli::testing
