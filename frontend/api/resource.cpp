#include "frontend/api/resource.hpp"

#include "frontend/lazy/record.hpp"

namespace lazuli::detail {

std::shared_ptr<void> ResourceHandle::object() const {
  const std::scoped_lock lock(mutex_);
  return object_;
}

void ResourceHandle::close() noexcept {
  std::shared_ptr<void> released;
  const std::scoped_lock lock(mutex_);
  released.swap(object_);
}

Resource::Resource(std::shared_ptr<void> object)
    : handle_(std::make_shared<ResourceHandle>(std::move(object))) {
  if (runtime::Scope* scope = runtime::Scope::innermost()) scope->adopt(handle_);
}

Resource& Resource::operator=(Resource other) & noexcept {
  if (handle_ && other.handle_ &&
      runtime::Scope::is_outside(handle_->scope, other.handle_->scope)) {
    other.handle_->scope = handle_->scope.load();
  }
  handle_.swap(other.handle_);
  return *this;
}

void Resource::close() noexcept {
  if (handle_) handle_->close();
}

bool Resource::is_valid() const { return handle_ && handle_->object(); }

std::shared_ptr<void> Internals::object(const Resource& resource, std::string_view kind) {
  if (!resource.handle_)
    frontend::fail("this ", kind, " is empty: it was never assigned, or it was moved from");
  std::shared_ptr<void> object = resource.handle_->object();
  if (!object) {
    frontend::fail("the ", kind,
                   " has been closed. If its ResourceScope did that, return it from "
                   "ResourceScope::use, or pass it to scope.keep");
  }
  return object;
}

}  // namespace lazuli::detail
