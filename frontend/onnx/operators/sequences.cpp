// Lists of tensors, inside a model. They exist only while it is traced.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

// `spare` is 1 if it may be the end.
std::int64_t position_in(const Call& call, int input, std::int64_t spare) {
  const std::int64_t count = std::ssize(call.value(0).sequence());
  const std::int64_t position = call.has(input) ? call.integer(input) : count + spare - 1;
  if (position < -count || position >= count + spare)
    fail("position ", position, " is out of range for a sequence of ", count);
  return position < 0 ? position + count : position;
}

Values construct(Call& call) {
  Values items;
  for (int i = 0; i < call.input_count(); ++i) items.push_back(call.value(i));
  return {Value::sequence_of(std::move(items))};
}

Values insert(Call& call) {
  Values items = call.value(0).sequence();
  items.insert(items.begin() + position_in(call, 2, 1), call.value(1));
  return {Value::sequence_of(std::move(items))};
}

Values erase(Call& call) {
  Values items = call.value(0).sequence();
  items.erase(items.begin() + position_in(call, 1, 0));
  return {Value::sequence_of(std::move(items))};
}

Values from_pieces(Call& call) {
  const std::int64_t axis = call.axis(), size = call.shape(0)[axis];
  Shape sizes;
  if (call.has(1) && !call.shape(1).empty()) {
    sizes = call.integers(1);
  } else {
    const std::int64_t each = call.has(1) ? call.integer(1) : 1;
    if (each < 1 || size / each > kMaxSteps) fail("it cannot cut ", size, " into pieces of ", each);
    for (std::int64_t left = size; left > 0; left -= each) sizes.push_back(std::min(each, left));
  }
  const bool drops_axis = !call.has(1) && !call.flag("keepdims");
  Values items;
  for (const NDArray& piece : split_into(call[0], sizes, axis))
    items.push_back({drops_axis ? squeeze(piece, axis) : piece, call.stage()});
  return {Value::sequence_of(std::move(items))};
}

NDArray joined(Call& call) {
  return call.flag("new_axis") ? stack(call.sequence(0), call.integer("axis"))
                               : concatenate(call.sequence(0), call.integer("axis"));
}

}  // namespace

Family sequence_operators() {
  return {
      {"ConcatFromSequence", joined, "axis new_axis"},
      {"SequenceAt",
       [](Call& call) { return Values{call.value(0).sequence()[position_in(call, 1, 0)]}; }},
      {"SequenceConstruct", construct},
      {"SequenceEmpty", construct, "dtype"},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength", [](Call& call) { return array(std::ssize(call.value(0).sequence())); }, "",
       Reads::ShapeOfFirst},
      {"SequenceMap", nullptr},
      {"SplitToSequence", from_pieces, "axis keepdims"},
  };
}

}  // namespace lazuli::onnx
