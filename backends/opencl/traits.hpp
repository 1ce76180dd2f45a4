// What the generated code and the runtime need to know of a device.
#pragma once

#include <cstddef>
#include <string>

namespace lazuli::ocl {

struct Traits {
  std::string name;
  std::string driver;  // The platform's and the driver's versions.
  // A GPU wants many small work-items that share local memory. A CPU wants few, on wide vectors.
  bool is_gpu = false;
  bool has_double = false;
  bool has_exact_division = false;  // And square roots, in float32.
  bool has_subnormals = false;      // In float32.
  int vector_lanes = 1;             // Of floats.
  int compute_units = 1;
  int max_group = 1;  // Work-items; a power of two.
  std::size_t local_bytes = 0;
  std::size_t argument_bytes = 0;
  std::size_t max_allocation = 0;
  std::size_t memory_bytes = 0;

  // A line for people.
  [[nodiscard]] std::string description() const;
};

}  // namespace lazuli::ocl
