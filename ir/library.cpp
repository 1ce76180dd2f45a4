#include "ir/library.hpp"

#include <algorithm>
#include <cmath>

#include "ir/print.hpp"

namespace lazuli::ir {
namespace {

using Fault = std::optional<std::string>;

Node type(DType dtype, Sizes shape) { return {Op::Input, dtype, std::move(shape)}; }

Node operand_of(const Node& given, const Attributes& attributes) {
  const Node plain = type(given.dtype, given.shape);
  return attributes.pairs() == Pairs::All ? as_complex(plain) : plain;
}

Node result_of(Node plain, const Attributes& attributes) {
  return attributes.pairs() != Pairs::None && is_complex(plain.dtype) ? as_pairs(std::move(plain))
                                                                      : plain;
}

bool attributes_fit(const Node& node) {
  const Dims& words = node.attributes.words();
  if (words.size() != lists_of(info(node.op).attributes).size() || std::ranges::min(words) < 0 ||
      words.back() > static_cast<std::int64_t>(Pairs::All))
    return false;
  if (words.size() == 1) return true;
  const bool has_second = node.op == Op::Irfft || node.op == Op::SolveTriangular ||
                          node.op == Op::Qr || (node.op == Op::Svd && words[0] == 1);
  return (is_fourier(node.op) || words[0] == 1 || (words[0] == 0 && node.op != Op::Qr)) &&
         words[1] <= (has_second ? 1 : 0);
}

Fault check_transform(const Node& node, const Node& x) {
  const std::int64_t axis = node.attributes.axis(), rank = std::ssize(x.shape);
  if (is_complex(x.dtype) == (node.op == Op::Rfft)) return cat("it cannot take ", x.dtype);
  if (axis >= rank) return "its axis is out of range";
  if ((node.op == Op::Rfft || node.op == Op::Irfft) && axis != rank - 1)
    return "it runs only along the last axis";
  if (node.op == Op::Irfft && x.shape.back() == 1 && !node.attributes.is_odd())
    return "one term gives no elements";
  return std::nullopt;
}

Fault check_matrices(Op op, const Node& a, const Node& b) {
  const std::size_t rank = a.shape.size();
  if (rank < 2) return "it needs a matrix";
  if (op != Op::Lu && op != Op::Qr && op != Op::Svd && a.shape[rank - 2] != a.shape[rank - 1])
    return "its matrices must be square";
  if (b.dtype != a.dtype || b.shape.size() != rank ||
      part(b.shape, 0, rank - 1) != part(a.shape, 0, rank - 1))
    return "its operands may differ only in their number of columns";
  return std::nullopt;
}

}  // namespace

Node as_pairs(Node complex) {
  complex.dtype = part_type(complex.dtype);
  complex.shape.push_back(2);
  return complex;
}

Node as_complex(Node pairs) {
  pairs.dtype = complex_type(pairs.dtype);
  pairs.shape.pop_back();
  return pairs;
}

Node library_node(Op op, const Attributes& attributes, const Node& a, const Node& last) {
  Node node = operand_of(last, attributes);
  if (op == Op::Rfft) {
    node.dtype = complex_type(node.dtype);
    node.shape.back() = node.shape.back() / 2 + 1;
  } else if (op == Op::Irfft) {
    node.dtype = part_type(node.dtype);
    node.shape.back() = 2 * (node.shape.back() - 1) + (attributes.is_odd() ? 1 : 0);
  }
  node = is_factorization(op) ? type(a.dtype, joined<Sizes>({a.shape, {0}}))
                              : result_of(std::move(node), attributes);
  node.op = op;
  node.attributes = attributes;
  return node;
}

Fault check_library(const Graph& graph, const Node& node) {
  if (!attributes_fit(node)) return "an attribute is out of range";
  for (const ValueId input : node.inputs) {
    const Node& x = graph[input];
    if (!allows(TypeRule::Join, part_type(x.dtype))) return cat("it cannot take ", x.dtype);
    if (x.size() == 0) return "an operand is empty";
    if (is_complex(x.dtype) && node.attributes.pairs() != Pairs::None)
      return "with pairs, its operands must be real";
    if (node.attributes.pairs() == Pairs::All && (x.shape.empty() || x.shape.back() != 2))
      return "an operand's last axis does not hold pairs";
  }
  const Node &a = graph[node.inputs[0]], &last = graph[node.inputs.back()];
  if (Fault fault = is_fourier(node.op) ? check_transform(node, operand_of(a, node.attributes))
                                        : check_matrices(node.op, operand_of(a, node.attributes),
                                                         operand_of(last, node.attributes)))
    return fault;
  const Node expected = library_node(node.op, node.attributes, a, last);
  if (node.dtype != expected.dtype || node.shape != expected.shape)
    return cat("its type must be ", print_type(expected));
  if (!is_factorization(node.op)) return std::nullopt;
  for (const Node& factor : factors_of(node)) {
    if (!is_valid_shape(factor.shape)) return "a result is too large";
  }
  return std::nullopt;
}

std::vector<Node> factors_of(const Node& factorization) {
  const Attributes& attributes = factorization.attributes;
  const Node a = operand_of(
      type(factorization.dtype, part(factorization.shape, 0, factorization.shape.size() - 1)),
      attributes);
  const Sizes batch = part(a.shape, 0, a.shape.size() - 2);
  const Size m = a.shape[batch.size()], n = a.shape.back(), k = least(m, n);
  std::vector<Node> factors;
  const auto add = [&](DType dtype, const Sizes& shape) {
    factors.push_back(result_of(type(dtype, joined({batch, shape})), attributes));
  };
  if (factorization.op == Op::Lu) {
    add(a.dtype, {m, n});
    add(DType::Int64, {m});
    add(part_type(a.dtype), {});
    return factors;
  }
  const bool is_complete = attributes.is_complete();
  const DType vectors = factorization.op == Op::Eig ? complex_type(a.dtype) : a.dtype;
  if (factorization.op == Op::Qr) {
    add(a.dtype, {is_complete ? m : k, n});
  } else {
    add(factorization.op == Op::Eig ? vectors : part_type(a.dtype), {k});
  }
  if (attributes.has_vectors()) add(vectors, {m, is_complete ? m : k});
  if (attributes.has_vectors() && factorization.op == Op::Svd)
    add(vectors, {is_complete ? n : k, n});
  return factors;
}

LibraryCall library_call(const Graph& graph, const Node& node) {
  const Node a = operand_of(graph[node.inputs[0]], node.attributes);
  const std::size_t rank = a.shape.size();
  const std::size_t axis = is_fourier(node.op) ? node.attributes.axis() : rank - 2;
  LibraryCall call{node.op,
                   a.dtype,
                   node.attributes,
                   element_count(part(a.shape, 0, axis)),
                   node.op == Op::Irfft ? node.shape.back() : a.shape[axis],
                   element_count(part(a.shape, axis + 1, rank))};
  if (node.inputs.size() == 2) call.right_sides = graph[node.inputs[1]].shape[rank - 1];
  call.offsets = Sizes(node.inputs.size(), 0);
  call.where = node.where;
  return call;
}

std::vector<Node> types_of_one(const LibraryCall& call) {
  const Attributes plain = call.attributes.with_pairs(Pairs::None);
  const Node a = type(call.dtype, call.op == Op::Rfft    ? Sizes{call.rows}
                                  : call.op == Op::Irfft ? Sizes{call.rows / 2 + 1}
                                                         : Sizes{call.rows, call.columns});
  std::vector<Node> buffers{a};
  if (call.right_sides > 0) buffers.push_back(type(call.dtype, {call.rows, call.right_sides}));
  const Node node = library_node(call.op, plain, a, buffers.back());
  std::ranges::copy(is_factorization(call.op) ? factors_of(node) : std::vector{node},
                    std::back_inserter(buffers));
  return buffers;
}

std::vector<std::size_t> bytes_of_one(const LibraryCall& call) {
  std::vector<std::size_t> sizes;
  for (const Node& buffer : types_of_one(call)) sizes.push_back(buffer.bytes());
  return sizes;
}

double multiply_adds(const LibraryCall& call) {
  const auto m = static_cast<double>(call.rows), n = static_cast<double>(call.columns);
  const auto count = static_cast<double>(call.outer);
  if (is_fourier(call.op))
    return count * n * m * std::log2(m + 1) *
           (call.op == Op::Fft || call.op == Op::Ifft ? 2.5 : 1.25);
  const double sides = m * m * static_cast<double>(call.right_sides), cube = m * n * std::min(m, n);
  const auto iterating = [&](double values, double vectors) {
    return cube * (call.attributes.has_vectors() ? vectors : values);
  };
  const double each = call.op == Op::Cholesky                     ? cube / 6
                      : call.op == Op::SolveTriangular            ? sides / 2
                      : call.op == Op::Solve || call.op == Op::Lu ? cube / 3 + sides
                      : call.op == Op::Qr                         ? 2 * cube
                      : call.op == Op::Eigh                       ? iterating(1, 3)
                      : call.op == Op::Svd                        ? iterating(2, 6)
                                                                  : iterating(5, 12);
  return count * each * (is_complex(call.dtype) ? 4 : 1);
}

}  // namespace lazuli::ir
