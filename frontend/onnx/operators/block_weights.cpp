// ONNX Runtime's operators on weights of a few bits, with a scale for each block.
#include "frontend/onnx/narrow_types.hpp"
#include "frontend/onnx/operators/quantization.hpp"

namespace lazuli::onnx {
namespace {

constexpr std::int64_t kAccuracyOfBytes = 4;

int bits_of(const Call& call) {
  const std::int64_t bits = call.integer_or("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("the bits must be 2, 4 or 8, not ", bits);
  return static_cast<int>(bits);
}

std::int64_t positive(std::string_view name, std::int64_t value) {
  if (value < 1 || value > ir::kMaxElements) fail("the ", name, ' ', value, " is out of range");
  return value;
}

NDArray shaped(std::string_view what, const NDArray& x, const Shape& shape) {
  frontend::check_shape(shape);
  if (x.size() != ir::element_count(shape))
    fail(what, " of shape ", x.shape(), " must have as many elements as ", shape);
  return reshape(x, shape);
}

// As (columns, blocks).
NDArray column_zero_points(const Call& call, const Shape& shape) {
  if (call.dtype(3) != DType::UInt8) return widened(shaped("the zero points", call[3], shape));
  const int bits = bits_of(call);
  const bool is_unpacked = call.flag(kHasUnpackedZeros);
  const std::int64_t parts = 8 / bits, bytes = ir::ceil_div(shape[1], parts);
  const NDArray given =
      shaped("the zero points", call[3], {shape[0], is_unpacked ? bytes * parts : bytes});
  return (is_unpacked ? given : split_bytes(given, bits))(Slice{}, Slice{0, shape[1]});
}

// The last block may be partly filled. The input is then padded, so that the weights are read
// whole.
NDArray product_with_blocks(Call& call) {
  const int bits = bits_of(call);
  const std::int64_t depth = positive("K", call.integer("K")),
                     columns = positive("N", call.integer("N"));
  const std::int64_t size = positive("block_size", call.integer("block_size"));
  const std::int64_t blocks = ir::ceil_div(depth, size);
  NDArray x = widened(call[0]);
  if (x.ndim() == 0 || x.shape(-1) != depth)
    fail("the last axis of the input ", x.shape(), " must be K, which is ", depth);
  if (call.dtype(1) != DType::UInt8 || size * bits % 8 != 0)
    fail("the weights must be uint8, with whole bytes for each block");
  const NDArray steps =
      split_bytes(shaped("the weights", call[1], {columns, blocks, size * bits / 8}), bits);

  // With an index for each place along the depth, the blocks need not be runs.
  const auto spread = [&](const NDArray& each) {
    if (!call.has(4)) return expand_dims(each, -1);
    const NDArray index = reshape(call[4], {-1});
    const NDArray rest =
        zeros({std::max<std::int64_t>(blocks * size - index.size(), 0)}, index.dtype());
    return shaped("the groups' indices", take(each, concatenate({index, rest}), 1), steps.shape());
  };
  const NDArray wide = steps.astype(DType::Float32);
  const NDArray centred = call.has(3) ? wide - spread(column_zero_points(call, {columns, blocks}))
                                      : wide - (1 << (bits - 1));
  const NDArray weights =
      centred * spread(widened(shaped("the scales", call[2], {columns, blocks})));

  if (blocks * size > depth) {
    Shape rest = x.shape();
    rest.back() = blocks * size - depth;
    x = concatenate({x, zeros(rest, x.dtype())}, -1);
  }
  if (call.integer_or("accuracy_level", 0) == kAccuracyOfBytes)
    x = dequantize(quantize(x, {.bits = 8, .group_size = size}));
  const NDArray y = matmul(x, transpose(reshape(weights, {columns, -1})));
  return (call.has(5) ? y + call[5] : y).astype(call.dtype(0));
}

// The rows are picked first, and only those are unpacked and scaled.
NDArray gather_from_blocks(Call& call) {
  const int bits = bits_of(call), rank = call[0].ndim();
  const std::int64_t size = positive("block_size", call.integer_or("block_size", 128));
  const std::int64_t axis = call.axis(call.integer_or("gather_axis", 0));
  const std::int64_t block_axis = call.axis(call.integer_or("quantize_axis", 1));
  if (call[2].ndim() != rank) fail("the scales ", call.shape(2), " must have the table's rank");
  const NarrowType* type = find_narrow_type(call.integer_or(kTableType, 0));
  const NDArray given = call[1];

  const bool is_last_axis = axis + 1 == rank;
  const NDArray table = is_last_axis ? split_bytes(call[0], bits) : call[0];
  NDArray steps = take(table, given, axis);
  steps = (is_last_axis ? steps : split_bytes(steps, bits)).astype(DType::Int32);
  if (type != nullptr && type->kind == NarrowType::Kind::Signed && bits < 8)
    steps = (steps ^ (1 << (bits - 1))) - (1 << (bits - 1));

  const auto spread = [&](const NDArray& each) {
    if (axis == block_axis)
      return take(each, floor_divide(where(given < 0, given + table.shape(axis), given), size),
                  axis);
    const std::int64_t own = block_axis + (block_axis > axis ? given.ndim() - 1 : 0);
    return broadcast_to(
        repeat(take(each, given, axis), size, own)(along(own, Slice{.stop = steps.shape(own)})),
        steps.shape());
  };
  if (!call.has(3)) {
    if (type == nullptr) steps = steps - (1 << (bits - 1));
  } else if (type != nullptr) {
    steps = steps - spread(call[3]);
  } else {
    steps = steps - spread(split_bytes(call[3], bits)(ellipsis, Slice{0, call[2].shape(-1)}));
  }
  return (steps * widened(spread(call[2]))).astype(call.dtype(2));
}

}  // namespace

Family block_weight_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", gather_from_blocks,
       "bits block_size gather_axis quantize_axis"},
      {"com.microsoft.MatMulNBits", product_with_blocks, "K N accuracy_level bits block_size"},
  };
}

}  // namespace lazuli::onnx
