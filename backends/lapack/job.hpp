// The one entry to the module that holds LAPACK.
//
// The module has a private copy of OpenBLAS, and is loaded on first use. So a program that solves
// nothing does not start that library's threads, and the settings that lazuli gives it reach no
// other user of OpenBLAS in the process.
#pragma once

#include <array>
#include <cstddef>

#include "ir/op.hpp"

namespace lazuli::lapack {

// One matrix of an ir::LibraryCall.
struct MatrixJob {
  ir::Op op = ir::Op::Solve;
  DType dtype = DType::Unknown;
  int rows = 0;
  int columns = 0;
  int right_sides = 0;
  bool is_upper = false;
  bool is_unit = false;
  bool has_vectors = false;
  bool is_complete = false;
  int threads = 1;                      // OpenMP must grant exactly this many.
  std::array<std::byte*, 4> buffers{};  // The operands, and then the results.
  // Without scratch, the job only sets `scratch_bytes`.
  std::byte* scratch = nullptr;
  std::size_t scratch_bytes = 0;
};

}  // namespace lazuli::lapack

// False if it refuses the matrix.
extern "C" [[gnu::visibility("default")]] bool lazuli_run_matrix_job(
    lazuli::lapack::MatrixJob& job);
