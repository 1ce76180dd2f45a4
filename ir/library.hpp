// FFTs, solves and factorisations: the ops that precompiled code runs on whole, row-major buffers.
//
//   op                operands  results
//   fft, ifft         x         the sums along an axis, with exp(-2 pi i jk / n) or its conjugate
//   rfft              x         the first n / 2 + 1 of those, for real numbers along the last axis
//   irfft             x         the `ifft` of which these are the first terms, taken to be real
//   cholesky          a         l, from the lower triangle of a
//   solve             a, b      x
//   solve_triangular  a, b      x
//   lu                a         l and u in one matrix, the row of a that each row is, their parity
//   qr                a         r, q
//   eigh, eig         a         eigenvalues, and with `vectors` the eigenvectors
//   svd               a         singular values, and with `vectors` u and vh
//
// No transform divides by its length. Matrices have the last two axes, and the operands of a solve
// agree in the others. No operand is empty. A factorisation has the type of its operand, and its
// shape with a 0 after it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace lazuli::ir {

// Its buffers are the operands, and then the results.
struct LibraryCall {
  Op op = Op::Fft;
  DType dtype = DType::Unknown;  // Of the operands. It is complex even if they are pairs.
  Attributes attributes = {};
  // A transform has the axes (outer, rows, columns), and runs along the rows, whose number is the
  // length of the signal. Any other call has `outer` matrices.
  Size outer = 1;
  Size rows = 1;
  Size columns = 1;
  Size right_sides = 0;  // The columns of a solve's b.
  Sizes offsets = {};    // Of each operand in its buffer, in bytes.
  SourceLocation where = SourceLocation::unknown();
};

// Nodes stand for types below: only their `dtype` and `shape` count.

// A complex array as a real one with the same bytes, and back.
Node as_pairs(Node complex);
Node as_complex(Node pairs);

// The node for the op on these operands, which it must be able to take.
Node library_node(Op op, const Attributes& attributes, const Node& a, const Node& last);
// What is wrong with its attributes, operands or type.
std::optional<std::string> check_library(const Graph& graph, const Node& node);

// The types of a factorisation's results.
std::vector<Node> factors_of(const Node& factorization);

// With offsets of 0.
LibraryCall library_call(const Graph& graph, const Node& node);
// What each of its buffers holds for one index of `outer`.
std::vector<Node> types_of_one(const LibraryCall& call);
std::vector<std::size_t> bytes_of_one(const LibraryCall& call);
// About how many multiply-adds of real numbers it takes.
double multiply_adds(const LibraryCall& call);

}  // namespace lazuli::ir
