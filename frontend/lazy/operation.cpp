#include "frontend/lazy/operation.hpp"

#include "frontend/lazy/node.hpp"

namespace lazuli::detail {
namespace {

constinit thread_local const Site* outermost_site = nullptr;

// A traced function's parameters have no position.
SourceLocation first_known(const NDArrayOrScalar& a, const NDArrayOrScalar& b) {
  return Internals::where(Internals::where(a).line() > 0 ? a : b);
}

}  // namespace

Operation::Operation(std::string_view name, SourceLocation where) : site_{name, where} {
  if (outermost_site != nullptr) return;
  outermost_site = &site_;
  attempt_.emplace();
  mode_.emplace();
}

Operation::Operation(std::string_view name, const NDArrayOrScalar& a, const NDArrayOrScalar& b)
    : Operation(name, a.is_scalar() ? first_known(b, a) : first_known(a, b)) {}

Operation::Operation(std::string_view name, const NDArrayOrScalar& a)
    : Operation(name, Internals::where(a)) {}

Operation::~Operation() {
  if (outermost_site == &site_) outermost_site = nullptr;
}

const Site& Operation::site() {
  static constexpr Site kNowhere{"NDArray"};
  return outermost_site != nullptr ? *outermost_site : kNowhere;
}

}  // namespace lazuli::detail
