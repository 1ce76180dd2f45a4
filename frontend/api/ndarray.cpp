#include "lazuli/ndarray.hpp"

#include "backends/registry.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/ranges.hpp"
#include "frontend/lazy/record.hpp"
#include "runtime/float_mode.hpp"

namespace lazuli {

using namespace frontend;

namespace {

NodePtr moved(const Node& evaluated, Device device) {
  std::shared_ptr<runtime::Storage> storage = evaluated.storage;
  Range range = storage->may_change() ? Range{} : range_of(evaluated);
  if (storage->place() != backends::place_of(device) || storage->is_borrowed()) {
    if (storage->place() == nullptr && is_integer(evaluated.dtype))
      range = range_before_upload(storage->contents(), evaluated.dtype);
    storage = allocate(evaluated.bytes(), device);
    storage->copy_from(*evaluated.storage);
  }
  NodePtr node = record_buffer(std::move(storage), evaluated.dtype, evaluated.shape, device);
  node->range.set(range);
  node->storage->note_range(range, node->dtype);
  return node;
}

// In pieces, so that reading needs no second copy on the host.
void download_as(const Node& evaluated, DType dtype, std::byte* destination) {
  constexpr std::size_t kPieceElements = std::size_t{1} << 18;
  const std::size_t width = itemsize(evaluated.dtype), count = evaluated.bytes() / width;
  const runtime::Block& block = evaluated.storage->block();
  std::vector<std::byte> piece;
  for (std::size_t first = 0; first < count; first += kPieceElements) {
    piece.resize(std::min(kPieceElements, count - first) * width);
    block.read(first * width, piece);
    ir::convert_elements(piece.data(), evaluated.dtype, destination + first * itemsize(dtype),
                         dtype, piece.size() / width);
  }
}

}  // namespace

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

Shape NDArray::shape() const { return Internals::peek(*this, &Node::shape); }

std::int64_t NDArray::shape(Axis axis, SourceLocation where) const {
  const Operation operation("shape", where);
  const Shape sizes = shape();
  return sizes[normalize_axis(axis.value, sizes.size(), sizes)];
}

int NDArray::ndim() const {
  return Internals::peek(*this, [](const Node& x) { return static_cast<int>(x.shape.size()); });
}
std::int64_t NDArray::size() const {
  return Internals::peek(*this, [](const Node& x) { return ir::element_count(x.shape); });
}
DType NDArray::dtype() const { return Internals::peek(*this, &Node::dtype); }
Device NDArray::device() const { return Internals::peek(*this, &Node::device); }
bool NDArray::is_evaluated() const { return Internals::node(*this)->is_evaluated(); }
bool NDArray::is_valid() const { return handle_ && handle_->node(); }

NDArray NDArray::astype(DType dtype, SourceLocation where) const {
  const Operation operation("astype", where);
  check_dtype(dtype);
  return Internals::wrap(record_cast(*this, dtype));
}

NDArray NDArray::to(Device device, SourceLocation where) const {
  const Operation operation("to", where);
  if (device == this->device())
    return Internals::wrap(Internals::node(*this), Internals::wide(*this));
  if (Internals::node(*this)->is_symbolic())
    fail("a traced function runs on one device; move its arguments before the call");
  NodeList forms{Internals::node(*this)};
  if (NodePtr wide = Internals::wide(*this);
      wide && backends::widest_float(device) == DType::Float64)
    forms.push_back(std::move(wide));
  evaluate(forms);
  return Internals::wrap(moved(*forms[0], device),
                         forms.size() > 1 ? moved(*forms[1], device) : nullptr);
}

double detail::exactly(float number) {
  const runtime::DefaultFloatMode mode;
  const volatile float kept = number;  // So that it is converted between the changes of mode.
  const volatile double converted = kept;
  return converted;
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
  check_conversion(this->dtype(), dtype);
  NodePtr node = evaluated_node(*this);
  if (NodePtr wide = Internals::wide(*this); wide && is_wide(dtype)) {
    evaluate({&wide, 1});
    node = std::move(wide);
  }
  auto* bytes = static_cast<std::byte*>(destination);
  if (dtype == node->dtype) {
    node->storage->block().read(0, {bytes, node->bytes()});
  } else if (node->storage->place() == nullptr) {
    ir::convert_elements(node->storage->data(), node->dtype, bytes, dtype, count);
  } else {
    download_as(*node, dtype, bytes);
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
  if (imaginary_) fail("a real number is needed here, not a complex one");
  if (Internals::parameter(*this)) {
    fail(Fault::Type,
         "this number is an argument of a function that is being traced, so it has no value yet; "
         "use it as an operand, or let the function capture it");
  }
  return scalar_;
}

}  // namespace lazuli
