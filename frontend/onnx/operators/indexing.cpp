// Gathers, scatters, and the operators whose shapes depend on the data.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

// A known position is a view, which needs no check when it runs.
NDArray gather(Call& call) {
  const bool is_view =
      call.value(1).stage != Stage::Run && call.shape(1).empty() && is_integer(call.dtype(1));
  return is_view ? call[0](along(call.axis(), call.integer(1)))
                 : take(call[0], call[1], call.axis());
}

// The indices may cover less than the data along the other axes.
std::vector<Index> covered(const Call& call) {
  const Shape data = call.shape(0), indices = call.shape(1);
  std::vector<Index> index;
  for (std::int64_t i = 0; i < std::ssize(data) && data.size() == indices.size(); ++i) {
    if (i != call.axis() && indices[i] > data[i]) break;
    index.emplace_back(i == call.axis() ? Slice{} : Slice{.stop = indices[i]});
  }
  if (index.size() != data.size()) fail("the indices ", indices, " do not fit the data ", data);
  return index;
}

Combine combination(const Call& call) {
  return call.choice<Combine>("reduction", {{"none", Combine::Replace},
                                            {"add", Combine::Add},
                                            {"mul", Combine::Multiply},
                                            {"max", Combine::Max},
                                            {"min", Combine::Min}});
}

NDArray scatter_elements(Call& call) {
  const NDArray part =
      scatter(call[0](covered(call)), call[1], call[2], call.axis(), combination(call));
  return part.shape() == call.shape(0) ? part : call[0].at(covered(call)).set(part);
}

// The data as rows, and the row that each tuple of indices means. The first `batch` axes of both go
// together.
struct Rows {
  Rows(const Call& call, std::int64_t batch) {
    const Shape shape = call.shape(0);
    const NDArray tuples = call[1];
    const std::int64_t depth = batch + tuples.shape(-1);
    if (batch < 0 || batch >= tuples.ndim() || depth > std::ssize(shape) ||
        ir::part(shape, 0, batch) != ir::part(tuples.shape(), 0, batch)) {
      fail("the indices ", tuples.shape(), " do not fit the data ", shape);
    }
    data = reshape(call[0], ir::joined({{ir::element_count(ir::part(shape, 0, depth))},
                                        ir::part(shape, depth, shape.size())}));
    picks = zeros(ir::part(tuples.shape(), 0, tuples.ndim() - 1), DType::Int64);
    for (std::int64_t axis = 0; axis < depth; ++axis) {
      // Taking from a range checks each part of a tuple, and counts a negative one from the end.
      const NDArray range = arange(shape[axis]);
      picks = picks * shape[axis] + (axis < batch ? on_axis(range, axis, picks.ndim())
                                                  : take(range, tuples(ellipsis, axis - batch)));
    }
  }

  NDArray data;
  NDArray picks;
};

NDArray gather_tuples(Call& call) {
  const Rows rows(call, call.integer_or("batch_dims", 0));
  return take(rows.data, rows.picks, 0);
}

NDArray scatter_tuples(Call& call) {
  const Rows rows(call, 0);
  Shape shape = rows.data.shape();
  shape[0] = rows.picks.size();
  return reshape(scatter(rows.data, reshape(rows.picks, {shape[0]}), reshape(call[2], shape), 0,
                         combination(call)),
                 call.shape(0));
}

NDArray update_cache(Call& call) {
  const NDArray cache = call[0];
  const std::int64_t axis = call.axis();
  NDArray places = on_axis(arange(call[1].shape(axis)), axis, cache.ndim());
  if (call.has(2)) places = places + on_axis(call[2], 0, cache.ndim());
  if (call.choice<bool>("mode", {{"linear", false}, {"circular", true}}))
    places = places % cache.shape(axis);
  return scatter(cache, broadcast_to(places, call.shape(1)), call[1], axis);
}

NDArray reverse_sequences(Call& call) {
  const NDArray x = call[0];
  const std::int64_t time = call.axis(call.integer("time_axis"));
  const NDArray lengths = on_axis(call[1], call.axis(call.integer("batch_axis")), x.ndim());
  const NDArray steps = on_axis(arange(x.shape(time)), time, x.ndim());
  return take_along_axis(
      x, broadcast_to(where(steps < lengths, lengths - 1 - steps, steps), x.shape()), time);
}

NDArray coordinates(Call& call) {
  const NDArray x = call.evaluated(0);
  return x.ndim() > 0 ? stack(nonzero(x)) : zeros({0, x.item<bool>() ? 1 : 0}, DType::Int64);
}

NDArray compress(Call& call) {
  const NDArray picks = nonzero(reshape(call.evaluated(1), {-1}))[0];
  return call.has("axis") ? take(call[0], picks, call.axis()) : take(call[0], picks);
}

Arrays distinct(Call& call) {
  const NDArray x = call.evaluated(0);
  const auto [values, indices, inverse, counts] =
      call.has("axis") ? unique_all(x, call.axis()) : unique_all(x);
  if (call.flag("sorted")) return {values, indices, inverse, counts};
  const NDArray order = argsort(indices);
  return {take(values, order, call.has("axis") ? call.axis() : 0), take(indices, order),
          take(argsort(order), inverse), take(counts, order)};
}

}  // namespace

Family indexing_operators() {
  return {
      {"Compress", compress, "axis"},
      {"Gather", gather, "axis"},
      {"GatherElements",
       [](Call& call) { return take_along_axis(call[0](covered(call)), call[1], call.axis()); },
       "axis"},
      {"GatherND", gather_tuples, "batch_dims"},
      {"NonZero", coordinates},
      {"ReverseSequence", reverse_sequences, "batch_axis time_axis"},
      {"Scatter", scatter_elements, "axis"},
      {"ScatterElements", scatter_elements, "axis reduction"},
      {"ScatterND", scatter_tuples, "reduction"},
      {"TensorScatter", update_cache, "axis mode"},
      {"Unique", distinct, "axis sorted"},
  };
}

}  // namespace lazuli::onnx
