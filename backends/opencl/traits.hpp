// What the generated code and the runtime need to know of a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace lazuli::ocl {

struct Traits {
  // A group of this size is whole subgroups on every GPU.
  static constexpr int kSmallestGroup = 64;

  std::string name;
  std::string driver;  // The platform's and the driver's versions.
  // A GPU wants many small work-items that share local memory. A CPU wants few, on wide vectors.
  bool is_gpu = false;
  bool has_double = false;
  bool has_half = false;  // Arithmetic in float16, which rounds as IEEE 754 says.
  // The version of OpenCL C in which it has functions of subgroups, if any.
  std::string subgroup_language = {};
  bool has_exact_division = false;  // And square roots, in float32.
  bool has_subnormals = false;      // In float32.
  int vector_lanes = 1;             // Of floats.
  int compute_units = 1;
  int registers = 256;  // Of 32 bits, that a work-item of a GPU may have.
  int max_group = 1;    // Work-items; a power of two.
  std::size_t local_bytes = 0;
  std::size_t argument_bytes = 0;
  std::size_t max_allocation = 0;
  std::size_t memory_bytes = 0;

  [[nodiscard]] bool has_subgroups() const { return is_gpu && !subgroup_language.empty(); }
  // A quarter of the registers. With more, the rest of a kernel may spill.
  [[nodiscard]] std::size_t bytes_for_sums() const { return static_cast<std::size_t>(registers); }
  // For this many work-items on a GPU: the largest group that leaves no unit idle.
  [[nodiscard]] int group_for(std::int64_t items) const {
    int group = max_group;
    while (group > kSmallestGroup && items < std::int64_t{2} * group * compute_units) group /= 2;
    return group;
  }
  // For the build of generated code, which rounds exactly where the device can.
  [[nodiscard]] std::string build_options() const;
  // A line for people.
  [[nodiscard]] std::string description() const;
};

}  // namespace lazuli::ocl
