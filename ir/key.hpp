// Keys for caches, as lists of integers.
//
// A type says once what belongs to its key, in an overload of `key_fields`. That function binds all
// of the type's fields by name, so a new field does not compile until it is listed or left out.
#pragma once

#include <cstdint>
#include <optional>
#include <ranges>
#include <tuple>
#include <type_traits>

#include "ir/work.hpp"

namespace lazuli::ir {

// Two values of one type append the same integers only if their listed fields are equal.
template <class Key, class T>
void append_key(Key& key, const T& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    key.push_back(static_cast<std::int64_t>(value));
  } else if constexpr (std::is_same_v<T, Size>) {
    key.push_back(value.word());
  } else if constexpr (std::is_same_v<T, Work>) {
    key.push_back(static_cast<std::int64_t>(value.index()));
    std::visit([&](const auto& kind) { append_key(key, kind); }, value);
  } else if constexpr (std::is_pointer_v<T>) {
    key.push_back(reinterpret_cast<std::intptr_t>(value));
  } else if constexpr (std::ranges::range<T>) {
    key.push_back(std::ssize(value));
    for (const auto& element : value) append_key(key, element);
  } else if constexpr (requires { *value; }) {
    key.push_back(value ? 1 : 0);
    if (value) append_key(key, *value);
  } else {
    std::apply([&](const auto&... fields) { (append_key(key, fields), ...); }, key_fields(value));
  }
}

inline auto key_fields(const Layout& layout) {
  const auto& [offset, shape, strides] = layout;
  return std::tie(offset, shape, strides);
}

// Here and below, a source line is left out: it changes no code.
inline auto key_fields(const PostOp& post_op) {
  const auto& [op, accumulates, where] = post_op;
  return std::tie(op, accumulates);
}

// Bodies count by their address. A key that outlives them needs `Bodies::key` instead.
inline auto key_fields(const Attributes& attributes) {
  return std::tuple<const Dims&, const void*>(attributes.words(), attributes.bodies());
}

// What the node computes. Where it is stored is left out.
inline auto key_fields(const Node& node) {
  const auto& [op, dtype, shape, inputs, attributes, where, post_ops, kernel, boundary] = node;
  return std::tie(op, dtype, shape, inputs, attributes, post_ops);
}

inline auto key_fields(const Convolution& geometry) {
  const auto& [is_transposed, step, dilation, before, after, gives_weights] = geometry;
  return std::tie(is_transposed, step, dilation, before, after, gives_weights);
}

inline auto key_fields(const Contraction& problem) {
  const auto& [dtype, shape, a, b, post_ops, operands, convolution, shares_buffer] = problem;
  return std::tie(dtype, shape, a, b, post_ops, operands, convolution, shares_buffer);
}

inline auto key_fields(const LoopAxis& axis) {
  const auto& [extent, reduced] = axis;
  return std::tie(extent, reduced);
}

inline auto key_fields(const Access& access) {
  const auto& [buffer, offset, strides, lookup_extent, lookup_stride, lookup, where, fold_extent,
               fold_stride] = access;
  return std::tie(buffer, offset, strides, lookup_extent, lookup_stride, lookup, fold_extent,
                  fold_stride);
}

inline auto key_fields(const Instr& instr) {
  const auto& [kind, dtype, op, args, access, bits] = instr;
  return std::tie(kind, dtype, op, args, access, bits);
}

inline auto key_fields(const Store& store) {
  const auto& [value, access] = store;
  return std::tie(value, access);
}

inline auto key_fields(const LoopProgram& program) {
  const auto& [axes, accesses, instrs, stores] = program;
  return std::tie(axes, accesses, instrs, stores);
}

inline auto key_fields(const Factor& factor) {
  const auto& [buffer, layout, program] = factor;
  return std::tie(buffer, layout, program);
}

inline auto key_fields(const FusedProduct& product) {
  const auto& [dtype, shape, a, b, epilogue, convolution, feeder, is_quantized] = product;
  return std::tie(dtype, shape, a, b, epilogue, convolution, feeder, is_quantized);
}

inline auto key_fields(const KeyBounds& bounds) {
  const auto& [program, rows] = bounds;
  return std::tie(program, rows);
}

inline auto key_fields(const Attention::Source& source) {
  const auto& [shape, a, b] = source;
  return std::tie(shape, a, b);
}

inline auto key_fields(const Attention::Sink& sink) {
  const auto& [shape, weights, sums_over_queries, b, epilogue] = sink;
  return std::tie(shape, weights, sums_over_queries, b, epilogue);
}

inline auto key_fields(const Attention& work) {
  const auto& [dtype, matrices, queries, keys, sources, scores, sinks, bounds] = work;
  return std::tie(dtype, matrices, queries, keys, sources, scores, sinks, bounds);
}

inline auto key_fields(const AxisProblem& problem) {
  const auto& [op, dtype, outer, inner, length, result_length, offsets, index_strides, gives_values,
               is_tile] = problem;
  return std::tie(op, dtype, outer, inner, length, result_length, offsets, index_strides,
                  gives_values, is_tile);
}

inline auto key_fields(const Segments& work) {
  const auto& [dtype, count, length, inner, offsets, first_offset, terms, where] = work;
  return std::tie(dtype, count, length, inner, offsets, first_offset, terms);
}

inline auto key_fields(const LibraryCall& call) {
  const auto& [op, dtype, attributes, outer, rows, columns, right_sides, offsets, where] = call;
  return std::tie(op, dtype, attributes.words(), outer, rows, columns, right_sides, offsets);
}

inline auto key_fields(const Exchange& exchange) {
  const auto& [op, dtype, count, offset, ranks, root, summary, where] = exchange;
  return std::tie(op, dtype, count, offset, ranks, root, summary);
}

inline auto key_fields(const Control& control) {
  const auto& [length, parts] = control;
  return std::tuple<const Size&, const void*>(length, parts.get());
}

}  // namespace lazuli::ir
