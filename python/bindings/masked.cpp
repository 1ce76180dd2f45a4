#include "python/bindings/masked.hpp"

#include <algorithm>

#include "frontend/api/bridge.hpp"
#include "lazuli/lazuli.hpp"
#include "python/bindings/errors.hpp"
#include "python/bindings/masks.hpp"

namespace lazuli::python {
namespace {

constexpr int kLongestChain = 32;

NDArray in_this_scope(const NDArray& x) { return x.to(x.device()); }

NDArray spread_over(const NDArray& mask, std::size_t rank, SourceLocation at) {
  Shape shape = mask.shape();
  while (shape.size() < rank) shape.push_back(1);
  return reshape(mask, shape, at);
}

// The operand of the work on the whole. What that makes of the other elements, which may be NaN,
// must not reach a derivative.
Array guarded_by(const NDArray& mask, std::size_t rank, const Array& x) {
  if (!x.cell) return x;
  const SourceLocation at = caller();
  const NDArray value = x.value(at);
  Array whole(detail::is_symbolic(value) && kind_of(x.dtype()) >= Kind::Float
                  ? where({spread_over(mask, rank, at), at}, value, stop_gradient(value))
                  : value);
  whole.is_weak = x.is_weak;
  return whole;
}

struct Picked final : Deferred {
  // An operand is another such part, or else the same for all that is picked.
  struct Part {
    std::shared_ptr<Picked> picked = nullptr;
    std::optional<Array> shared = std::nullopt;

    [[nodiscard]] Array resolve() const { return picked ? picked->resolve() : *shared; }
  };

  Picked(Array all, NDArray chosen) : whole(std::move(all)), mask(std::move(chosen)) {}

  // Throws if its scope has closed.
  void require_open() const { static_cast<void>(value.dtype()); }

  Array resolve() override {
    if (!is_resolved) {
      require_open();
      value = compute();
      is_resolved = true;
    }
    Array result(value);
    result.cell->trace = trace;
    return result;
  }

  // On the picked elements alone, which may be few.
  [[nodiscard]] NDArray compute() const {
    if (detail::is_symbolic(mask))
      raise(PyExc_TypeError,
            "the size of x[mask] is not known in a trace, so it can only go through operators "
            "and ufuncs, and back to the same mask; use where()");
    if (ufunc == nullptr) return read_by_mask(whole.value(where), mask, where);
    const Array a = parts[0].resolve(), b = parts[1].resolve();
    return apply_to(*ufunc, a, b).value(where);
  }

  [[nodiscard]] bool fits(const Shape& shape, const NDArray& other_mask) const {
    return shape == whole.shape() && trace == Trace::current() &&
           detail::is_same_work(mask, other_mask);
  }

  Array whole;  // The same work, on all elements.
  NDArray mask;
  const Ufunc* ufunc = nullptr;
  std::array<Part, 2> parts;
  int depth = 0;

  SourceLocation where = caller();
  std::uint64_t trace = Trace::current();
  std::uint64_t scope_changes = Cell::scope_changes;
  NDArray value = in_this_scope(mask);  // What is assigned to it joins the scope of this one.
  bool is_resolved = false;
};

std::shared_ptr<Picked> picked_in(nb::handle object) {
  const Object* own = object_in(object);
  return own != nullptr ? std::static_pointer_cast<Picked>(own->deferred) : nullptr;
}

// An operand that is the same for each picked element or row, which has `rank` axes.
std::optional<Array> shared_operand(nb::handle object, std::size_t rank) {
  if (object_in(object) == nullptr && PySequence_Check(object.ptr()) != 0) return std::nullopt;
  const Operand given(object);
  if (given->shape().size() > rank || given.is_huge()) return std::nullopt;
  if (!given->cell) return *given;
  Array now(given->value(caller()));
  now.is_weak = given->is_weak;
  return now;
}

std::shared_ptr<Picked> work_on(const Ufunc& ufunc, nb::handle a, nb::handle b) {
  std::array<Picked::Part, 2> parts{{{picked_in(a)}, {picked_in(b)}}};
  const std::shared_ptr<Picked> first = parts[0].picked ? parts[0].picked : parts[1].picked;
  if (!first) return nullptr;
  const Shape& shape = first->whole.shape();
  std::vector<Array> wholes;
  int depth = 0;
  for (int i = 0; i < 2; ++i) {
    auto& [picked, shared] = parts[i];
    if (!picked) shared = shared_operand(i == 0 ? a : b, shape.size() - first->mask.ndim());
    if (picked ? picked->depth >= kLongestChain || !picked->fits(shape, first->mask) : !shared)
      return nullptr;
    wholes.push_back(picked ? picked->whole : guarded_by(first->mask, shape.size(), *shared));
    depth = std::max(depth, picked ? picked->depth + 1 : 0);
  }
  auto result = std::make_shared<Picked>(apply_to(ufunc, wholes[0], wholes[1]), first->mask);
  result->ufunc = &ufunc;
  result->parts = std::move(parts);
  result->depth = depth;
  return result;
}

bool is_mask_of(const Array& x, const Array& mask) {
  return mask.dtype() == DType::Bool && !mask.shape().empty() &&
         mask.shape().size() <= x.shape().size() &&
         std::equal(mask.shape().begin(), mask.shape().end(), x.shape().begin()) &&
         mask.cell->device() == x.cell->device();
}

}  // namespace

nb::object pick(const Array& x, const Array& mask) {
  if (!is_mask_of(x, mask)) return {};
  const NDArray chosen = mask.value(caller());
  // What waits refers to all of the cell, which a write would then have to copy.
  if (x.cell->is_piecewise() && x.is_piece() && Trace::current() == 0)
    return to_python(Array(read_by_mask(x.value(caller()), chosen, caller())));
  return to_python(std::make_shared<Picked>(guarded_by(chosen, x.shape().size(), x), chosen));
}

nb::object apply_to_picked(const Ufunc& ufunc, nb::handle a, nb::handle b) {
  std::shared_ptr<Picked> result = work_on(ufunc, a, b);
  return result ? to_python(std::move(result)) : nb::object();
}

bool update_picked(const Ufunc& ufunc, Object& a, nb::handle b) {
  const std::shared_ptr<Picked> old = picked_in(&a.head.object);
  // The new one would belong to another scope.
  const bool has_moved = old && Trace::current() == 0 && old->scope_changes != Cell::scope_changes;
  const std::shared_ptr<Picked> result =
      old && !has_moved ? work_on(ufunc, &a.head.object, b) : nullptr;
  if (!result || result->whole.dtype() != old->whole.dtype() ||
      result->whole.shape() != old->whole.shape() || a.deferred != old)
    return false;
  a.deferred = result;
  return true;
}

bool put_back(const Array& x, const Array& mask, nb::handle value) {
  const std::shared_ptr<Picked> picked = picked_in(value);
  if (!picked || !is_mask_of(x, mask)) return false;
  const SourceLocation at = caller();
  if (!picked->fits(x.shape(), mask.value(at))) return false;
  picked->require_open();
  x.write(Array(where({spread_over(picked->mask, x.shape().size(), at), at},
                      picked->whole.value(at).astype(x.dtype(), at), x.value(at))));
  return true;
}

}  // namespace lazuli::python
