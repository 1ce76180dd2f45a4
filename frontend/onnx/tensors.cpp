// ONNX's element types, and its ways to store a tensor.
#include <algorithm>

#include "frontend/onnx/model_files.hpp"
#include "frontend/onnx/narrow_types.hpp"
#include "ir/dims.hpp"
#include "lazuli/lazuli.hpp"

namespace lazuli::onnx {
namespace {

using Tensor = proto::TensorProto;

struct ElementType {
  int onnx;
  DType dtype;
};

constexpr ElementType kTypes[] = {
    {Tensor::FLOAT, DType::Float32},   {Tensor::DOUBLE, DType::Float64},
    {Tensor::FLOAT16, DType::Float16}, {Tensor::BFLOAT16, DType::BFloat16},
    {Tensor::INT8, DType::Int8},       {Tensor::UINT8, DType::UInt8},
    {Tensor::INT16, DType::Int16},     {Tensor::UINT16, DType::UInt16},
    {Tensor::INT32, DType::Int32},     {Tensor::UINT32, DType::UInt32},
    {Tensor::INT64, DType::Int64},     {Tensor::UINT64, DType::UInt64},
    {Tensor::BOOL, DType::Bool},
};

// A field is as wide as its elements or wider, and holds each in its low bytes.
template <class Field>
std::string packed(const Field& values, DType dtype) {
  std::string bytes;
  bytes.reserve(values.size() * itemsize(dtype));
  for (const auto& value : values)
    bytes.append(reinterpret_cast<const char*>(&value), itemsize(dtype));
  return bytes;
}

std::string take_bytes(Tensor& tensor, DType dtype) {
  if (tensor.has_raw_data()) return std::move(*tensor.mutable_raw_data());
  switch (dtype) {
    case DType::Float32: return packed(tensor.float_data(), dtype);
    case DType::Float64: return packed(tensor.double_data(), dtype);
    case DType::Int64: return packed(tensor.int64_data(), dtype);
    case DType::UInt32:
    case DType::UInt64: return packed(tensor.uint64_data(), dtype);
    default: return packed(tensor.int32_data(), dtype);
  }
}

}  // namespace

DType find_dtype(std::int64_t type) {
  const auto* found = std::ranges::find(kTypes, type, &ElementType::onnx);
  return found != std::end(kTypes) ? found->dtype : DType::Unknown;
}

int onnx_type(DType dtype) { return std::ranges::find(kTypes, dtype, &ElementType::dtype)->onnx; }

std::string type_name(std::int64_t type) {
  const bool is_known =
      std::in_range<int>(type) && Tensor::DataType_IsValid(static_cast<int>(type));
  return is_known ? cat(Tensor::DataType_Name(static_cast<int>(type))) : cat(type);
}

DType dtype_from_onnx(std::int64_t type) {
  const DType dtype = find_dtype(type);
  if (dtype == DType::Unknown) fail("the element type ", type_name(type), " is not supported");
  return dtype;
}

TensorInfo info_of(const proto::ValueInfoProto& value) {
  const proto::TypeProto::Tensor& type = value.type().tensor_type();
  TensorInfo info{value.name(), find_dtype(type.elem_type()), std::nullopt};
  if (!type.has_shape()) return info;
  if (std::cmp_greater(type.shape().dim_size(), ir::kMaxRank))
    fail('"', value.name(), "\" has over ", ir::kMaxRank, " axes, the most that an array may have");
  std::vector<Dimension>& shape = info.shape.emplace();
  for (const auto& dimension : type.shape().dim()) {
    const bool is_fixed = dimension.has_dim_value() && dimension.dim_value() >= 0;
    shape.push_back(
        {is_fixed ? std::optional(dimension.dim_value()) : std::nullopt, dimension.dim_param()});
  }
  return info;
}

NDArray take_tensor(Tensor& tensor, ModelFiles& files) {
  const frontend::DefaultDevice host(Device::reference());
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  frontend::check_shape(shape);
  if (const NarrowType* narrow = find_narrow_type(tensor.data_type())) {
    tensor.set_data_type(Tensor::UINT8);
    tensor.clear_dims();
    tensor.add_dims(ir::ceil_div<std::int64_t>(ir::element_count(shape), 8 / narrow->bits));
    return as_weight(narrow->unpacked(take_tensor(tensor, files), shape));
  }
  const DType dtype = dtype_from_onnx(tensor.data_type());
  if (tensor.data_location() == Tensor::EXTERNAL)
    return as_weight(files.read(tensor, shape, dtype));
  const std::string bytes = take_bytes(tensor, dtype);
  if (bytes.size() != ir::byte_count(shape, dtype)) {
    fail("the tensor \"", tensor.name(), "\" of shape ", shape, " takes ",
         ir::byte_count(shape, dtype), " bytes, and the file has ", bytes.size());
  }
  tensor = Tensor();
  return as_weight(from_bytes(std::as_bytes(std::span(bytes)), shape, dtype));
}

// Each value has a flat position, or a row of coordinates. All other elements are 0.
NDArray take_tensor(proto::SparseTensorProto& tensor, ModelFiles& files) {
  const frontend::DefaultDevice host(Device::reference());
  const std::string what = cat("the sparse tensor \"", tensor.values().name(), '"');
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  frontend::check_shape(shape);
  const NDArray values = take_tensor(*tensor.mutable_values(), files);
  const NDArray empty = zeros({ir::element_count(shape)}, values.dtype());
  if (values.size() == 0) return as_weight(reshape(empty, shape));

  const NDArray indices = take_tensor(*tensor.mutable_indices(), files);
  const Shape bounds = indices.ndim() == 1 ? empty.shape() : shape;
  if (values.ndim() != 1 || !is_integer(indices.dtype()) ||
      (indices.shape() != values.shape() &&
       indices.shape() != Shape{values.size(), std::ssize(shape)}))
    fail("the indices of ", what, " do not fit its values");
  const Shape coordinates = indices.to_vector<std::int64_t>();
  Shape positions(values.size(), 0);
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    const std::int64_t bound = bounds[i % bounds.size()];
    if (coordinates[i] < 0 || coordinates[i] >= bound)
      fail(what, " has the index ", coordinates[i], ", which is out of range");
    std::int64_t& position = positions[i / bounds.size()];
    position = position * bound + coordinates[i];
  }
  return as_weight(reshape(scatter(empty, array(positions), values), shape));
}

}  // namespace lazuli::onnx
