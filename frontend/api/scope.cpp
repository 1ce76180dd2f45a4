#include "lazuli/scope.hpp"

#include "frontend/api/resource.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"

namespace lazuli {

using detail::Internals;

ResourceScope::ResourceScope(ScopeOptions options)
    : scope_(runtime::Scope::open(options.memory_limit)) {
  scope_->exceptions_at_start = runtime::Attempt::open_scope();
}

ResourceScope::~ResourceScope() {
  runtime::Attempt::end_scope(scope_->exceptions_at_start);
  close();
}

void ResourceScope::close() noexcept { scope_->close(); }
std::size_t ResourceScope::live_bytes() const { return scope_->account()->used(); }
std::size_t ResourceScope::peak_bytes() const { return scope_->account()->peak(); }

void ResourceScope::require_innermost() const {
  if (runtime::Scope::innermost() != scope_.get()) {
    Site{"ResourceScope::use"}.fail("the scope must be open, and the innermost on this thread");
  }
}

void ResourceScope::move_out(const detail::Closables& kept) {
  const frontend::Operation operation("ResourceScope::keep", SourceLocation::unknown());
  for (const NDArray& array : kept.arrays) {
    if (Internals::handle(array)) Internals::node(array);  // Throws if it is too late.
  }
  for (const NDArray& array : kept.arrays) {
    if (const auto& handle = Internals::handle(array)) scope_->release(*handle);
  }
  for (const detail::Resource& resource : kept.resources) {
    if (const auto& handle = Internals::handle(resource)) scope_->release(*handle);
  }
}

void ResourceScope::close_and_evaluate(const detail::Closables& survivors) {
  const frontend::Operation operation("ResourceScope::use", SourceLocation::unknown());
  move_out(survivors);
  std::vector<NDArray> arrays;
  for (const NDArray& array : survivors.arrays) {
    if (Internals::handle(array) && !Internals::node(array)->is_symbolic()) arrays.push_back(array);
  }
  // The scope stays open meanwhile, so that its limit bounds this work too.
  scope_->close_members();
  frontend::evaluate(arrays);
  close();
}

}  // namespace lazuli
