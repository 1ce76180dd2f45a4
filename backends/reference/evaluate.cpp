#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "backends/reference/complex.hpp"
#include "backends/reference/control.hpp"
#include "backends/reference/library.hpp"
#include "backends/reference/reference.hpp"
#include "backends/reference/scalar_ops.hpp"
#include "runtime/communicator.hpp"

namespace lazuli::reference {
namespace {

using ir::Bits;
using ir::Node;
using ir::Op;
using Point = ir::Dims;

// Visits the coordinates of a shape in row-major order.
template <class Visit>
void for_each_point(const Shape& shape, Visit visit) {
  Point point(shape.size(), 0);
  for (std::int64_t left = ir::element_count(shape); left > 0; --left) {
    visit(point);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++point[axis] < shape[axis]) break;
      point[axis] = 0;
    }
  }
}

// The row-major position of a point, which may have been broadcast from `shape`.
std::int64_t position(const auto& shape, const Point& point) {
  std::int64_t result = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::int64_t extent = shape[i];
    result = result * extent + (extent == 1 ? 0 : point[point.size() - shape.size() + i]);
  }
  return result;
}

Point in_window(Point point, const ir::Window& window) {
  for (std::size_t i = 0; i < point.size(); ++i) {
    point[i] = window.start[i] + point[i] * window.step[i];
  }
  return point;
}

// Float sums and products are taken in double, and rounded once.
DType accumulator_type(DType dtype) { return is_floating(dtype) ? DType::Float64 : dtype; }

class Evaluator {
 public:
  Evaluator(const ir::Graph& graph, const Node& node, std::span<const std::byte* const> operands,
            std::byte* result)
      : graph_(graph), node_(node), operands_(operands), result_(result) {}

  void run() const {
    if (is_control(node_.op) || node_.op == Op::Result)
      return evaluate_control(graph_, node_, operands_, result_);
    if (is_library(node_.op)) return evaluate_library(graph_, node_, operands_, result_);
    if (is_complex(node_.dtype) || info(node_.op).types == ir::TypeRule::Part)
      return evaluate_complex(graph_, node_, operands_, result_);
    if (is_collective(node_.op))
      return runtime::communicator().run(ir::exchange_of(graph_, node_, 0), operands_[0], result_);
    if (node_.size() == 0) return;
    if (node_.op == Op::SegmentSum) {
      sum_segments();
    } else if (class_of(node_.op) == ir::OpClass::Reduce) {
      reduce();
    } else if (class_of(node_.op) == ir::OpClass::Assemble) {
      assemble();
    } else if (class_of(node_.op) == ir::OpClass::AlongAxis) {
      each_fiber();
    } else if (class_of(node_.op) == ir::OpClass::Scatter) {
      scatter();
    } else if (node_.op == Op::Reshape) {
      std::memcpy(result_, operands_[0], node_.bytes());
    } else {
      std::int64_t next = 0;
      for_each_point(node_.shape, [&](const Point& point) { write_at(next++, element(point)); });
    }
  }

 private:
  [[nodiscard]] const Node& input(std::size_t i) const { return graph_[node_.inputs[i]]; }

  [[nodiscard]] Bits read_at(std::size_t operand, std::int64_t index) const {
    const std::size_t size = itemsize(input(operand).dtype);
    Bits bits = 0;
    std::memcpy(&bits, operands_[operand] + index * size, size);
    return bits;
  }

  [[nodiscard]] Bits read(std::size_t operand, const Point& point) const {
    return read_at(operand, position(input(operand).shape, point));
  }

  void write_at(std::int64_t index, Bits bits) const {
    std::memcpy(result_ + index * itemsize(node_.dtype), &bits, itemsize(node_.dtype));
  }

  void write(const Point& point, Bits bits) const { write_at(position(node_.shape, point), bits); }

  [[nodiscard]] Bits element(const Point& point) const {
    switch (node_.op) {
      case Op::Iota: return ir::encode(position(node_.shape, point), node_.dtype);
      case Op::Broadcast: return read(0, point);
      case Op::Slice: return read(0, in_window(point, node_.attributes.window()));
      case Op::Transpose: {
        Point source = point;
        for (std::size_t i = 0; i < point.size(); ++i)
          source[node_.attributes.axes()[i]] = point[i];
        return read(0, source);
      }
      case Op::Unfold: return read(0, unfolded(point));
      case Op::Gather: return gather(point);
      case Op::GatherAlong: return read(0, looked_up(point));
      case Op::Conv:
      case Op::ConvTranspose: return post_ops(convolve(point), point);
      case Op::ConvWeights: return post_ops(correlate(point), point);
      case Op::Matmul: return post_ops(dot_product(point), point);
      default: {
        std::array<Bits, 3> operands{};
        for (std::size_t i = 0; i < node_.inputs.size(); ++i) operands[i] = read(i, point);
        return apply(node_.op, node_.dtype, graph_[node_.inputs.back()].dtype, operands);
      }
    }
  }

  [[nodiscard]] Point unfolded(const Point& point) const {
    Point source = ir::part(point, 0, input(0).shape.size());
    const auto [axes, steps, dilations] = node_.attributes.sliding();
    for (std::size_t i = 0; i < axes.size(); ++i)
      source[axes[i]] = point[axes[i]] * steps[i] + point[source.size() + i] * dilations[i];
    return source;
  }

  [[nodiscard]] std::int64_t checked_index(const Point& in_indices) const {
    const std::int64_t extent = input(0).shape[node_.attributes.axis()];
    const auto index = ir::from_bits<std::int64_t>(read(1, in_indices));
    if (index < -extent || index >= extent)
      runtime::throw_bad_index(node_.op, index, extent, node_.where);
    return index < 0 ? index + extent : index;
  }

  [[nodiscard]] Point looked_up(Point point) const {
    point[node_.attributes.axis()] = checked_index(point);
    return point;
  }

  [[nodiscard]] Bits gather(const Point& point) const {
    const std::int64_t* first = point.begin() + node_.attributes.axis();
    const std::int64_t* last = first + input(1).shape.size();
    Point source(point.begin(), first);
    source.push_back(checked_index(Point(first, last)));
    for (; last != point.end(); ++last) source.push_back(*last);
    return read(0, source);
  }

  [[nodiscard]] Bits dot_product(const Point& point) const {
    Point left = point;
    Point right = point;
    left[point.size() - 1] = right[point.size() - 2] = 0;
    const std::int64_t depth = input(0).shape.back();
    const std::int64_t columns = node_.shape.back();
    return ir::dispatch(node_.dtype, [&]<class T>(T) {
      using Sum = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
      const T* a = reinterpret_cast<const T*>(operands_[0]) + position(input(0).shape, left);
      const T* b = reinterpret_cast<const T*>(operands_[1]) + position(input(1).shape, right);
      Sum sum = 0;
      for (std::int64_t k = 0; k < depth; ++k)
        sum += ir::convert<Sum>(a[k]) * ir::convert<Sum>(b[k * columns]);
      return ir::to_bits(ir::convert<T>(sum));
    });
  }

  [[nodiscard]] Bits convolve(const Point& point) const {
    const ir::Convolution geometry = node_.convolution();
    const Shape& weights = input(1).shape;
    const std::int64_t inputs = weights.back();
    return ir::dispatch(node_.dtype, [&]<class T>(T) {
      using Sum = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
      Sum sum = 0;
      const T* w = reinterpret_cast<const T*>(operands_[1]) +
                   point.back() * (input(1).size() / node_.shape.back());
      for_each_point(ir::part(weights, 2, weights.size() - 1), [&](const Point& tap) {
        const T* factors = std::exchange(w, w + inputs);
        Point source = point;
        source.back() = point.back() / weights[1] * inputs;
        bool is_inside = true;
        for (std::size_t i = 0; i < tap.size(); ++i) {
          const auto place = geometry.source(i, point[i + 1], tap[i], input(0).shape[i + 1]);
          is_inside = is_inside && place;
          source[i + 1] = place.value_or(0);
        }
        const T* x = reinterpret_cast<const T*>(operands_[0]) + position(input(0).shape, source);
        for (std::int64_t k = 0; k < inputs; ++k)
          sum += (is_inside ? ir::convert<Sum>(x[k]) : 0) * ir::convert<Sum>(factors[k]);
      });
      return ir::to_bits(ir::convert<T>(sum));
    });
  }

  // The point is (group, output, tap..., input).
  [[nodiscard]] Bits correlate(const Point& point) const {
    const ir::Convolution geometry = node_.convolution();
    double sum = 0;
    for_each_point(ir::part(input(1).shape, 0, geometry.rank() + 1), [&](const Point& place) {
      Point source = ir::joined({place, {point[0] * node_.shape.back() + point.back()}});
      bool is_inside = true;
      for (std::size_t i = 0; i < geometry.rank(); ++i) {
        const auto found = geometry.source(i, place[i + 1], point[i + 2], input(0).shape[i + 1]);
        is_inside = is_inside && found;
        source[i + 1] = found.value_or(0);
      }
      const Bits cotangent = read(1, ir::joined({place, {point[0] * node_.shape[1] + point[1]}}));
      sum += (is_inside ? ir::decode<double>(read(0, source), node_.dtype) : 0) *
             ir::decode<double>(cotangent, node_.dtype);
    });
    return ir::encode(sum, node_.dtype);
  }

  [[nodiscard]] Bits post_ops(Bits value, const Point& point) const {
    std::size_t operand = 2;
    for (const ir::PostOp& post_op : node_.post_ops) {
      const Bits other = post_op.has_operand() ? read(operand++, point) : 0;
      value = apply(post_op.op, node_.dtype, node_.dtype, {value, other});
    }
    return value;
  }

  void reduce() const {
    const DType wide = accumulator_type(node_.dtype);
    const Shape kept = ir::reduced_shape(input(0).shape, node_.attributes.axes(), KeepDims::Yes);
    std::vector<Bits> totals(node_.size(), ir::identity(node_.op, wide));
    for_each_point(input(0).shape, [&](const Point& point) {
      Bits& total = totals[position(kept, point)];
      const Bits value = ir::convert_bits(read(0, point), node_.dtype, wide);
      total = apply(ir::combiner(node_.op), wide, wide, {total, value});
    });
    for (std::int64_t i = 0; i < node_.size(); ++i) {
      write_at(i, ir::convert_bits(totals[i], wide, node_.dtype));
    }
  }

  void sum_segments() const {
    const DType wide = accumulator_type(node_.dtype);
    const std::int64_t inner = node_.size() / node_.shape[0];
    for (std::int64_t i = 0; i < node_.size(); ++i) {
      const auto first = ir::from_bits<std::int64_t>(read_at(1, i / inner));
      const auto last = ir::from_bits<std::int64_t>(read_at(1, i / inner + 1));
      if (first < 0 || last < first || last > input(0).shape[0])
        runtime::throw_refusal(node_.op, node_.where);
      Bits total = 0;
      for (std::int64_t row = first; row < last; ++row)
        total = apply(
            Op::Add, wide, wide,
            {total, ir::convert_bits(read_at(0, row * inner + i % inner), node_.dtype, wide)});
      write_at(i, ir::convert_bits(total, wide, node_.dtype));
    }
  }

  void each_fiber() const {
    const std::int64_t axis = node_.attributes.axis();
    for_each_point(ir::reduced_shape(node_.shape, {axis}, KeepDims::Yes), [&](Point point) {
      std::vector<Bits> fiber;
      for (; point[axis] < input(0).shape[axis]; ++point[axis]) fiber.push_back(read(0, point));
      fiber =
          info(node_.op).types == ir::TypeRule::Order ? sorted_positions(fiber) : scanned(fiber);
      for (point[axis] = 0; point[axis] < node_.shape[axis]; ++point[axis])
        write(point, fiber[point[axis]]);
    });
  }

  [[nodiscard]] std::vector<Bits> scanned(std::vector<Bits> fiber) const {
    const DType wide = accumulator_type(node_.dtype);
    Bits total = ir::identity(node_.op, wide);
    for (Bits& value : fiber) {
      total = apply(ir::combiner(node_.op), wide, wide,
                    {total, ir::convert_bits(value, node_.dtype, wide)});
      value = ir::convert_bits(total, wide, node_.dtype);
    }
    return fiber;
  }

  [[nodiscard]] std::vector<Bits> sorted_positions(const std::vector<Bits>& fiber) const {
    const auto holds = [&](Op op, Bits a, Bits b) {
      return apply(op, DType::Bool, input(0).dtype, {fiber[a], fiber[b]}) != 0;
    };
    std::vector<Bits> order(fiber.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](Bits a, Bits b) {
      if (node_.op == Op::ArgsortDescending) std::swap(a, b);
      return holds(Op::Lt, a, b) || (holds(Op::Eq, a, a) && holds(Op::Ne, b, b));
    });
    return order;
  }

  void scatter() const {
    std::memcpy(result_, operands_[0], node_.bytes());
    for_each_point(input(2).shape, [&](const Point& point) {
      const std::int64_t target = position(node_.shape, looked_up(point));
      Bits old = 0;
      std::memcpy(&old, result_ + target * itemsize(node_.dtype), itemsize(node_.dtype));
      write_at(target, node_.op == Op::Scatter ? read(2, point)
                                               : apply(ir::combiner(node_.op), node_.dtype,
                                                       node_.dtype, {old, read(2, point)}));
    });
  }

  void assemble() const {
    std::int64_t start = 0;
    for (std::size_t i = 0; i < node_.inputs.size(); ++i) {
      for_each_point(input(i).shape, [&](const Point& point) {
        Point target = point;
        if (node_.op == Op::Concat) target[node_.attributes.axis()] += start;
        if (node_.op == Op::Update && i == 1) target = in_window(point, node_.attributes.window());
        write(target, read(i, point));
      });
      if (node_.op == Op::Concat) start += input(i).shape[node_.attributes.axis()];
    }
  }

  const ir::Graph& graph_;
  const Node& node_;
  std::span<const std::byte* const> operands_;
  std::byte* result_;
};

}  // namespace

void evaluate(const ir::Graph& graph, const Node& node, std::span<const std::byte* const> operands,
              std::byte* result) {
  Evaluator(graph, node, operands, result).run();
}

}  // namespace lazuli::reference
