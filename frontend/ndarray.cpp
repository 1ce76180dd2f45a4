#include "lazuli/ndarray.hpp"

#include "frontend/devices.hpp"
#include "frontend/evaluate.hpp"
#include "frontend/record.hpp"

namespace lazuli {

using namespace frontend;

NDArray::NDArray(NDArray&& other) noexcept : handle_(std::move(other.handle_)) {
  if (handle_) other.vacated_scope_ = handle_->scope.load(std::memory_order_relaxed);
}

NDArray& NDArray::operator=(NDArray other) & noexcept {
  runtime::ScopeId home = handle_ ? handle_->scope.load() : vacated_scope_;
  if (!handle_ && !runtime::Scope::is_open(home)) home = runtime::kNoScope;
  if (other.handle_ && runtime::Scope::is_outside(home, other.handle_->scope)) {
    other.handle_->scope = home;
  }
  handle_.swap(other.handle_);
  vacated_scope_ = runtime::kNoScope;
  return *this;
}

Shape NDArray::shape() const { return Access::node(*this)->shape; }

std::int64_t NDArray::shape(Axis axis, SourceLocation where) const {
  const Operation operation("shape", where);
  const Shape sizes = shape();
  return sizes[normalize_axis(axis.value, sizes.size(), sizes)];
}

int NDArray::ndim() const { return static_cast<int>(Access::node(*this)->shape.size()); }
std::int64_t NDArray::size() const { return ir::element_count(Access::node(*this)->shape); }
DType NDArray::dtype() const { return Access::node(*this)->dtype; }
Device NDArray::device() const { return Access::node(*this)->device; }
bool NDArray::is_evaluated() const { return Access::node(*this)->is_evaluated(); }
bool NDArray::is_valid() const { return handle_ && handle_->node(); }

NDArray NDArray::astype(DType dtype, SourceLocation where) const {
  const Operation operation("astype", where);
  check_dtype(dtype);
  return Access::wrap(record_cast(Access::node(*this), dtype));
}

NDArray NDArray::to(Device device, SourceLocation where) const {
  const Operation operation("to", where);
  if (device == this->device()) return Access::wrap(Access::node(*this));
  if (Access::node(*this)->is_symbolic())
    fail("a traced function runs on one device; move its arguments before the call");
  const NodePtr node = evaluated_node(*this);
  std::shared_ptr<runtime::Storage> storage = node->storage;
  if (storage->place() != place_of(device)) {
    storage = allocate(node->bytes(), device);
    storage->copy_from(*node->storage);
  }
  return Access::wrap(record_buffer(std::move(storage), node->dtype, node->shape, device));
}

std::size_t NDArray::evaluated_size(SourceLocation where) const {
  const Operation operation("to_vector", where);
  return static_cast<std::size_t>(ir::element_count(evaluated_node(*this)->shape));
}

void NDArray::read(void* destination, DType dtype, std::size_t count, SourceLocation where) const {
  const Operation operation("item", where);
  if (static_cast<std::size_t>(size()) != count) {
    fail("the array has the shape ", shape(), ", not one element; index it, or use to_vector");
  }
  const NodePtr node = evaluated_node(*this);
  if (dtype != node->dtype) {
    ir::convert_elements(runtime::on_host(node->storage)->data(), node->dtype, destination, dtype,
                         count);
  } else {
    node->storage->block().read(0, {static_cast<std::byte*>(destination), node->bytes()});
  }
}

std::vector<std::byte> NDArray::to_bytes(SourceLocation where) const {
  const Operation operation("to_bytes", where);
  const NodePtr node = evaluated_node(*this);
  std::vector<std::byte> bytes(node->bytes());
  node->storage->block().read(0, bytes);
  return bytes;
}

const NDArray& NDArrayOrScalar::array() const {
  if (is_scalar_) Site{"NDArrayOrScalar::array", where_}.fail("it holds a number, not an array");
  return array_;
}

NDArrayOrScalar::Scalar NDArrayOrScalar::scalar() const {
  const Operation operation("NDArrayOrScalar::scalar", where_);
  if (!is_scalar_) fail("a number is needed here, not an array; read one with item()");
  if (Access::parameter(*this)) {
    fail(
        "this number is an argument of a function that is being traced, so it has no value yet; "
        "use it as an operand, or let the function capture it");
  }
  return scalar_;
}

}  // namespace lazuli
