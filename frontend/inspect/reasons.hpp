// Puts into words why each value of a plan goes to memory. The passes recorded the reasons.
#pragma once

#include <string>
#include <vector>

#include "ir/plan.hpp"
#include "ir/print.hpp"

namespace lazuli::frontend {

class Reasons {
 public:
  Reasons(const ir::Plan& plan, const ir::Printer& printer,
          std::span<const ir::Parameter> parameters, const std::vector<ir::KernelValues>& kernels);

  // One line.
  [[nodiscard]] std::string why_stored(ir::ValueId value) const;

 private:
  [[nodiscard]] std::string describe_uses(ir::ValueId value) const;

  const ir::Plan& plan_;
  const ir::Printer& printer_;
  std::vector<ir::ValueId> first_readers_;
  // For each value, the nodes that use it or a reshape of it. kNoValue stands for an output.
  std::vector<std::vector<ir::ValueId>> users_;
  std::vector<bool> varies_;
};

}  // namespace lazuli::frontend
