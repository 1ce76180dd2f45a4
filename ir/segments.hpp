// A segment sum: row i of the result is the sum of the terms' rows from offsets[i] up to
// offsets[i + 1]. The offsets must not fall, nor pass either end of the terms.
#pragma once

#include "ir/loop_program.hpp"

namespace lazuli::ir {

// The result is its last buffer.
struct Segments {
  DType dtype = DType::Unknown;
  Size count = 0;
  Size length = 0;          // The rows of the terms.
  Size inner = 1;           // The elements of a row.
  int offsets = kNoBuffer;  // Their buffer, and their start in it.
  Size first_offset = 0;
  // It stores the terms to tile 0, and its axes refine (length, inner).
  LoopProgram terms = {};
  SourceLocation where = SourceLocation::unknown();
};

}  // namespace lazuli::ir
