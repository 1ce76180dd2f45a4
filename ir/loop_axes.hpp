// Relates the axes of a loop program to those of an array.
//
// A program's axes *refine* a shape if they are the shape's axes in order, without those of size 1,
// and with any of them split into several. The program then visits the array in row-major order.
#pragma once

#include "ir/loop_program.hpp"

namespace lazuli::ir {

// Leaves `inner` points to the axis, and appends a new axis for the rest. False if they do not
// divide it.
[[nodiscard]] bool split_axis(LoopProgram& program, std::size_t axis, Size inner);
// Keeps only these points of the axis.
void narrow_axis(LoopProgram& program, std::size_t axis, Size start, Size count);
// Drops axes of one point, joins those that are contiguous in every access, and puts the widest
// strides first.
void simplify_axes(LoopProgram& program);

// A program with no instructions, whose axes refine the shape.
LoopProgram loop_over(const Sizes& shape);

// Splits and reorders the axes so that they refine the layout's shape, and the access is that
// layout. False if no such order exists; the program is then of no further use.
[[nodiscard]] bool align_axes(LoopProgram& program, int access, const Layout& layout);

// For each axis of a program that refines the shape, the axis of the shape that it is part of.
Dims axis_origins(const LoopProgram& program, const Sizes& shape);

// The strides with which such a program reads a layout that broadcasts to the shape.
Sizes strides_in(const LoopProgram& program, const Layout& layout, const Sizes& shape);
// Adds that access, and returns its number.
int add_access(LoopProgram& program, int buffer, const Layout& layout, const Sizes& shape);

}  // namespace lazuli::ir
