#include "lazuli/interop.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>

#include "backends/registry.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"
#include "lazuli/eval.hpp"
#include "lazuli/manipulation.hpp"

namespace lazuli {

using namespace frontend;

namespace {

DLDataType describe(DType dtype) {
  const DLDataTypeCode code = dtype == DType::Bool       ? kDLBool
                              : dtype == DType::BFloat16 ? kDLBfloat
                              : is_complex(dtype)        ? kDLComplex
                              : is_floating(dtype)       ? kDLFloat
                              : ir::is_signed(dtype)     ? kDLInt
                                                         : kDLUInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * itemsize(dtype)), 1};
}

DType dtype_for(DLDataType type) {
  for (const DType dtype : all_dtypes()) {
    if (describe(dtype).code == type.code && describe(dtype).bits == type.bits && type.lanes == 1)
      return dtype;
  }
  fail("lazuli has no type of DLPack code ", int{type.code}, " with ", int{type.bits}, " bits and ",
       type.lanes, " lanes");
}

struct Export {
  NodePtr node;
  ir::Dims strides;
  std::optional<DLManagedTensorVersioned> managed;
};

void delete_export(DLManagedTensorVersioned* tensor) {
  const std::unique_ptr<Export> lent(static_cast<Export*>(tensor->manager_ctx));
  lent->node->storage->take_back();
}

// Any strides, as views of the elements from the lowest address to the highest. Each sliding window
// adds an axis with a stride of its own.
NDArray view_of(const DLTensor& tensor, const std::shared_ptr<const void>& owner) {
  const DLDeviceType place = tensor.device.device_type;
  if (place != kDLCPU && place != kDLCUDAHost && place != kDLROCMHost) {
    fail("the tensor is on a device of DLPack type ", static_cast<int>(place),
         "; move it to the CPU");
  }
  if (tensor.ndim < 0 || std::cmp_greater(tensor.ndim, ir::kMaxRank - 1))
    fail("the tensor has ", tensor.ndim, " axes, and the limit is ", ir::kMaxRank - 1);
  const DType dtype = dtype_for(tensor.dtype);
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  check_shape(shape);
  const ir::Layout layout{0, shape,
                          tensor.strides != nullptr
                              ? ir::Dims(tensor.strides, tensor.strides + tensor.ndim)
                              : ir::row_major_strides(shape)};
  const std::byte* start = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset;
  if (layout.is_row_major() || ir::element_count(shape) == 0)
    return borrow_bytes({start, ir::byte_count(shape, dtype)}, shape, dtype, owner);

  __int128_t span = 1;
  ir::Dims reversed;
  for (std::int64_t i = 0; i < tensor.ndim; ++i) {
    const __int128_t reach = __int128_t{layout.strides[i]} * (shape[i] - 1);
    span += reach < 0 ? -reach : reach;
    if (span > ir::kMaxElements)
      fail("the strides ", layout.strides, " reach over more than 2^56 elements");
    if (reach >= 0) continue;
    reversed.push_back(i);
    start += static_cast<std::int64_t>(reach) * static_cast<std::int64_t>(itemsize(dtype));
  }
  const Shape flat{static_cast<std::int64_t>(span)};
  NDArray view = borrow_bytes({start, ir::byte_count(flat, dtype)}, flat, dtype, owner);
  for (std::int64_t i = 0; i < tensor.ndim; ++i) {
    const bool moves = layout.strides[i] != 0 && shape[i] > 1;
    view =
        sliding_windows(view, moves ? shape[i] : 1, 0, 1, moves ? std::abs(layout.strides[i]) : 1);
  }
  return broadcast_to(flip(view(0), reversed), shape);
}

template <class Managed>
NDArray adopt(Managed* tensor) {
  // The owner gets the tensor only once nothing can throw.
  const auto owner =
      std::make_shared<std::unique_ptr<Managed, void (*)(Managed*)>>(nullptr, [](Managed* held) {
        if (held->deleter != nullptr) held->deleter(held);
      });
  NDArray array = view_of(tensor->dl_tensor, owner);
  owner->reset(tensor);
  return array;
}

}  // namespace

NDArray borrow_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                     std::shared_ptr<const void> owner, SourceLocation where) {
  const Operation operation("borrow", where);
  check_bytes(bytes.size(), shape, dtype);
  if (bytes.data() == nullptr && !bytes.empty()) fail("the pointer is null");
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % itemsize(ir::part_type(dtype)) != 0)
    fail("the memory is not aligned for ", dtype, "; copy it with from_bytes");
  const std::span memory(const_cast<std::byte*>(bytes.data()), bytes.size());
  return Internals::wrap_as_it_is(record_buffer(
      std::make_shared<runtime::Storage>(memory, std::move(owner)), dtype, shape, Device::cpu()));
}

NDArray from_dlpack(DLManagedTensor* tensor, SourceLocation where) {
  const Operation operation("from_dlpack", where);
  if (tensor == nullptr) fail("the pointer is null");
  return adopt(tensor);
}

NDArray from_dlpack(DLManagedTensorVersioned* tensor, SourceLocation where) {
  const Operation operation("from_dlpack", where);
  if (tensor == nullptr) fail("the pointer is null");
  if (tensor->version.major != DLPACK_MAJOR_VERSION)
    fail("the tensor is of DLPack ", tensor->version.major, ", and lazuli reads DLPack ",
         DLPACK_MAJOR_VERSION);
  if (tensor->deleter != delete_export) return adopt(tensor);
  NDArray array = Internals::wrap(static_cast<Export*>(tensor->manager_ctx)->node);
  delete_export(tensor);
  return array;
}

DLManagedTensorVersioned* to_dlpack(const NDArray& x, SourceLocation where) {
  const Operation operation("to_dlpack", where);
  auto lent =
      std::make_unique<Export>(evaluated_node(x), ir::row_major_strides(x.shape()), std::nullopt);
  Node& node = *lent->node;
  synchronize(node.device);
  const runtime::Block& block = node.storage->block();
  const bool is_host = block.place() == nullptr;
  const DLTensor tensor{
      .data = is_host ? block.data() : block.handle(),
      .device = {is_host ? kDLCPU : kDLOpenCL, is_host ? 0 : backends::device_id(node.device)},
      .ndim = static_cast<std::int32_t>(node.shape.size()),
      .dtype = describe(node.dtype),
      .shape = node.shape.data(),
      .strides = lent->strides.data(),
      .byte_offset = 0};
  lent->managed = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                   lent.get(),
                   delete_export,
                   DLPACK_FLAG_BITMASK_READ_ONLY,
                   tensor};
  node.storage->lend();
  node.range.is_measured = false;
  node.range.set({});
  return &*lent.release()->managed;
}

}  // namespace lazuli
