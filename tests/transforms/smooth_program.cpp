#include "tests/transforms/smooth_program.hpp"

#include <random>

namespace lazuli::testing {
namespace {

// Each call makes the same choices, since they depend only on the seed and on shapes.
class Builder {
 public:
  Builder(std::uint64_t seed, Arrays inputs) : engine_(seed), values_(std::move(inputs)) {}

  NDArray result() {
    for (int left = 3 + below(10); left > 0; --left) {
      const NDArray x = below(3) == 0 ? any_value() : values_.back();
      const int kind = below(4);
      const NDArray y = kind == 0   ? elementwise(x)
                        : kind == 1 ? moved(x)
                        : kind == 2 ? reduced(x)
                                    : contracted(x);
      values_.push_back(y.size() > 600 ? mean(y, 0) : y.ndim() == 0 ? expand_dims(y, 0) : y);
    }
    return in_a_row({values_.back(), any_value()});
  }

 private:
  int below(std::int64_t bound) { return static_cast<int>(engine_() % bound); }
  NDArray any_value() { return values_[below(std::ssize(values_))]; }

  // Another value, repeated or cut to this shape.
  NDArray shaped(const Shape& shape) {
    const NDArray source = reshape(any_value(), {-1});
    std::int64_t count = 1;
    for (const std::int64_t size : shape) count *= size;
    return reshape(tile(source, {count / source.size() + 1})(Slice{0, count}), shape);
  }

  NDArray partner(const NDArray& x) {
    Shape shape = x.shape();
    for (std::int64_t& size : shape) size = below(3) == 0 ? 1 : size;
    return shaped(shape);
  }

  // So that no two elements tie.
  NDArray jittered(const NDArray& x) {
    return x + random::uniform(below(1000), x.shape(), -1, 1).to(x.device());
  }

  NDArray indices(const Shape& shape, const NDArray& x, int axis) {
    return random::randint(below(1000), shape, -x.shape(axis), x.shape(axis)).to(x.device());
  }

  NDArray elementwise(const NDArray& x) {
    const NDArray y = partner(x);
    switch (below(10)) {
      case 0: return tanh(x) * y;
      case 1: return x - sin(y);
      case 2: return x / (1 + y * y);
      case 3: return gelu(x + y);
      case 4: return relu(jittered(x));
      case 5: return maximum(jittered(x), y);
      case 6: return where(jittered(y) > 0, x, sigmoid(y));
      case 7: return sqrt(1 + x * x) * exp(-y * y);
      case 8: return log1p(x * x) + erf(y);
      default: return silu(x) + 0.5 * y;
    }
  }

  NDArray moved(const NDArray& x) {
    const int axis = below(x.ndim());
    std::vector<Index> part(axis, Slice{});
    const int start = below(x.shape(axis));
    part.emplace_back(Slice{start, std::nullopt, below(2) == 0 ? -1 : 2});
    switch (below(9)) {
      case 0: return swapaxes(x, axis, -1);
      case 1: return reshape(x, {x.shape(axis), -1});
      case 2: return x(part);
      case 3: return x.at(part).set(partner(x(part)));
      case 4: return concatenate({x, shaped(x(part).shape())}, axis);
      case 5: return pad(x, {{below(3), 1}}, PadMode::Edge);
      case 6: return take(x, indices({3}, x, axis), axis);
      case 7: {
        const NDArray where = indices(x.shape(), x, axis);
        return scatter(x, where, partner(x), axis, below(2) == 0 ? Combine::Add : Combine::Replace);
      }
      default: return x.ndim() > 3 ? roll(x, 1, axis) : sliding_windows(x, 1 + start, axis);
    }
  }

  NDArray reduced(const NDArray& x) {
    const int axis = below(x.ndim());
    switch (below(9)) {
      case 0: return mean(x, axis);
      case 1: return x - mean(x, axis, keepdims);
      case 2: return max(jittered(x), axis, keepdims);
      case 3: return softmax(x, axis);
      case 4: return layer_norm(x, partner(x), 0, 0.1, axis);
      case 5: return cumsum(x, axis) / x.shape(axis);
      case 6: return cumprod(cos(x), axis);
      case 7: return sort(jittered(x), axis);
      default: return logsumexp(x, axis) + var(tanh(x), axis);
    }
  }

  NDArray contracted(const NDArray& x) {
    const std::int64_t depth = x.shape(-1), width = 1 + below(5);
    const NDArray line = reshape(x, {1, -1, depth}), signal = swapaxes(line, 1, 2);
    const ConvOptions options{.stride = {1 + below(2)}, .padding = {1}};
    switch (below(5)) {
      case 0: return tanh(matmul(x, shaped({depth, width})) / depth);
      case 1: return matmul(tanh(x), transpose(shaped({width, depth}))) / depth;
      case 2: return tanh(conv(signal, shaped({width, depth, 3}), options) / depth);
      case 3: return tanh(conv_transpose(signal, shaped({depth, width, 3}), options) / depth);
      default: return attention(tanh(line), line, shaped(line.shape()));
    }
  }

  std::mt19937_64 engine_;
  Arrays values_;
};

}  // namespace

SmoothProgram::SmoothProgram(std::uint64_t number)
    : seed(number), function([number](const Arrays& x) { return Builder(number, x).result(); }) {
  std::mt19937_64 engine(~seed);
  shapes.resize(1 + engine() % 3);
  for (Shape& shape : shapes) {
    for (auto rank = 1 + engine() % 3; rank > 0; --rank)
      shape.push_back(1 + static_cast<std::int64_t>(engine() % (shape.empty() ? 19 : 5)));
  }
}

Arrays SmoothProgram::inputs(DType dtype) const {
  Arrays arrays;
  for (const Shape& shape : shapes)
    arrays.push_back(evaluated(random::uniform(seed * 4 + arrays.size(), shape, -1, 1, dtype)));
  return arrays;
}

}  // namespace lazuli::testing
