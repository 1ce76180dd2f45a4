#include "python/bindings/array.hpp"

#include <atomic>

#include "frontend/api/bridge.hpp"
#include "lazuli/lazuli.hpp"
#include "python/bindings/convert.hpp"
#include "python/bindings/errors.hpp"
#include "python/bindings/immediate.hpp"

namespace lazuli::python {
namespace {

// A loop of writes gets small plans that repeat, and each can then update the array in place. It is
// the write before this one that runs, since Python still holds this one's operands.
void evaluate_earlier_writes(const Cell& cell, bool is_partial) {
  constexpr std::uint64_t kFusedWrites = 8;
  if (cell.writes >= kFusedWrites && (is_partial || cell.writes % kFusedWrites == 0) &&
      Trace::current() == 0)
    cell.settle();
}

bool shows_the_same(const Array& a, const Array& b) {
  const View &x = a.layout(), &y = b.layout();
  return a.cell == b.cell && x.offset == y.offset && x.shape == y.shape && x.strides == y.strides;
}

void require_broadcast(const Shape& from, const Shape& to) {
  for (std::size_t i = 1; i <= from.size(); ++i) {
    const std::int64_t size = from[from.size() - i];
    if (size != 1 && (i > to.size() || size != to[to.size() - i]))
      raise(PyExc_ValueError, "could not broadcast an array of the shape ", text_of(from),
            " into the shape ", text_of(to));
  }
}

}  // namespace

const View Array::kOfNumber = View::of_all({});

Trace::Trace(bool is_replayed) : outer_(current_), outer_replayed_(replayed_) {
  static std::atomic<std::uint64_t> count{0};
  current_ = ++count;
  if (is_replayed) replayed_ = current_;
}

Trace::~Trace() {
  current_ = outer_;
  replayed_ = outer_replayed_;
}

struct Cell::Link {
  Array source;
  nb::object read, write;
  View bytes;
  std::shared_ptr<const Cell> root = source.root().cell;
  std::uint64_t seen_writes = root->writes;
};

Cell::Cell(NDArray value, DType dtype)
    : all_{0, value.shape()}, dtype_(dtype), value_(std::move(value)) {
  all_.use_row_major_strides();
}

Cell::Cell(const Shape& shape, DType dtype)
    : all_(View::of_all(shape)),
      dtype_(dtype),
      own_(std::make_unique_for_overwrite<std::byte[]>(count_of(shape) * bytes_of(dtype))),
      elements_(own_.get()) {}

Cell::Cell(const Array& value, const Array& source, nb::object read, nb::object write, View bytes)
    : Cell(value.value(caller()), value.dtype()) {
  link_ = std::make_unique<Link>(Link{source, std::move(read), std::move(write), std::move(bytes)});
  trace = source.cell->trace;
}

Cell::~Cell() = default;

const Array* Cell::source() const { return link_ ? &link_->source : nullptr; }

std::int64_t Cell::place_of(std::int64_t position) const {
  if (!link_ || count_of(shape()) == 0) return position * bytes_of(dtype_);
  std::int64_t place = link_->bytes.offset;
  for (std::size_t axis = shape().size(); axis-- > 0; position /= shape()[axis])
    place += position % shape()[axis] * link_->bytes.strides[axis];
  return place;
}

bool Cell::is_stale() const { return link_->seen_writes != link_->root->writes; }

NDArray Cell::value() const {
  if (link_ && is_stale()) {
    const std::uint64_t now = link_->root->writes;
    value_ = nb::cast<NDArray>(link_->read(Array(link_->source)));
    elements_ = nullptr;
    link_->seen_writes = now;
  }
  is_unshared_ = false;
  if (!own_) return value_;
  NDArray copied = from_bytes({own_.get(), count_of(shape()) * itemsize(dtype_)}, shape(), dtype_);
  return copied.device() == Device::cpu() ? copied : copied.to(Device::cpu());
}

void Cell::assign(NDArray value) {
  if (link_)
    return link_->source.write(*Operand(link_->write(Array(link_->source), std::move(value))));
  ++writes;
  if (own_ && !detail::is_symbolic(value)) {
    // It belongs to no ResourceScope, and must not join the one that is open.
    const std::vector<std::byte> bytes = unlocked([&] { return value.to_bytes(); });
    if (own_) std::ranges::copy(bytes, own_.get());
    return;
  }
  own_.reset();
  elements_ = nullptr;
  is_unshared_ = false;
  value_ = std::move(value);
}

bool Cell::settle() const {
  if (elements() != nullptr) return true;
  const NDArray pending = value();
  if (detail::is_symbolic(pending) || pending.device() != Device::cpu()) return false;
  unlocked([&] { eval(pending); });
  return true;
}

void Cell::look_for_elements() const {
  elements_ = detail::host_elements(value_);
  is_unshared_ = false;
  looked_at_ = scope_changes;
}

std::byte* Cell::elements_to_write() {
  if (link_ || elements() == nullptr) return nullptr;
  is_unshared_ = is_unshared_ || own_ || detail::unshared_elements(value_) != nullptr;
  writes += is_unshared_ ? 1 : 0;
  return is_unshared_ ? const_cast<std::byte*>(elements_) : nullptr;
}

std::byte* Cell::make_writable() {
  if (link_ || !settle()) return nullptr;
  if (std::byte* own = elements_to_write()) return own;
  assign(copy(value(), caller()));
  return elements_to_write();
}

Array::Array(NDArray value) : number{value.dtype()} {
  cell = std::make_shared<Cell>(std::move(value), dtype());
  if (shape().empty()) access = Access::Value;
}

bool Array::is_piece() const {
  constexpr std::int64_t kThin = 32, kLargestThin = 8 * kLargestPiece;
  const std::int64_t count = size();
  return count <= kLargestPiece || cell->has_own_memory() ||
         (count <= kLargestThin && kThin * count <= count_of(cell->shape()));
}

bool Array::is_symbolic() const {
  return cell && cell->elements() == nullptr && detail::is_symbolic(cell->value());
}

NDArray Array::value(SourceLocation where) const {
  if (!cell) return full({}, number.operand(where), dtype());
  return view ? view->read(cell->value(), cell->all(), where) : cell->value();
}

Number Array::item() const {
  if (!cell) return number;
  if (const std::byte* elements = has_cpp_type(dtype()) ? cell->elements() : nullptr)
    return {dtype(), false, Number::words_at(elements, layout().offset, dtype())};
  const SourceLocation where = caller();
  const NDArray one = value(where);
  return unlocked([&] {
    if (!has_cpp_type(dtype())) return Number::of(one.item<float>(where));
    return with_type(dtype(), Number{}, [&]<class T>(T) { return Number::of(one.item<T>(where)); });
  });
}

Array Array::viewed(std::shared_ptr<const View> other) const {
  const bool is_shared = access != Access::Value || !shape().empty();
  Array result(is_shared ? cell : std::make_shared<Cell>(value(caller()), dtype()), dtype());
  result.access = is_shared ? access : Access::Writable;
  result.view = std::move(other);
  return result;
}

View Array::layout_in_root() const {
  if (!cell) return {};
  const View& own = layout();
  View bytes{cell->place_of(own.offset)};
  for (std::size_t axis = 0; axis < own.shape.size(); ++axis) {
    const std::int64_t size = own.shape[axis], stride = own.strides[axis];
    bytes.add_axis(size, size > 1 ? cell->place_of(own.offset + stride) - bytes.offset
                                  : stride * bytes_of(dtype()));
  }
  return bytes;
}

Array Array::root() const {
  if (const Array* source = cell->source()) return source->root();
  return {cell, cell->dtype()};
}

void Array::require_writable() const {
  if (access == Access::ReadOnly)
    raise(PyExc_ValueError, "the array is read-only; write to a copy() of it");
  if (access == Access::Value)
    raise(PyExc_ValueError,
          "this is a copy, since its index is not known yet; write with one "
          "index, as in a[i, j] = value");
  if (cell->trace != Trace::current())
    raise(PyExc_ValueError,
          "a traced function cannot write to an array from outside it, since it does not run on "
          "each call; pass the array as an argument or a state, or write to a copy()");
}

void Array::write(const Array& source) const {
  require_writable();
  require_broadcast(source.shape(), shape());
  if (size() == 0 || shows_the_same(*this, source)) return;
  const Writing writing(*this);
  if (write_at_once(*this, source)) return;
  const SourceLocation where = caller();
  NDArray given = source.value(where);
  if (!source.cell) given = given.to(cell->device(), where);
  if (given.device() != cell->device())
    raise(PyExc_ValueError, "the value is on ", given.device(), " and the array on ",
          cell->device());
  if (given.dtype() != dtype()) given = given.astype(dtype(), where);
  if (source.shape().size() > shape().size())
    given =
        reshape(given, Shape(source.shape().end() - shape().size(), source.shape().end()), where);
  if (given.shape() != shape() && (given.ndim() > 0 || !view))
    given = broadcast_to(given, shape(), where);
  evaluate_earlier_writes(*cell, size() < count_of(cell->shape()));
  cell->assign(view ? view->written(cell->value(), cell->all(), std::move(given), where)
                    : std::move(given));
}

Writing::Writing(const Array& target)
    : cell_(target.cell->source() != nullptr ? target.root().cell : target.cell) {
  if (!cell_->write_mutex_.try_lock()) unlocked([&] { cell_->write_mutex_.lock(); });
  ++cell_->writers_;
}

Writing::~Writing() {
  --cell_->writers_;
  cell_->write_mutex_.unlock();
}

}  // namespace lazuli::python
