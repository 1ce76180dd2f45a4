// What the copies of a detail::Resource share.
#pragma once

#include <memory>
#include <mutex>

#include "lazuli/detail/resource.hpp"
#include "runtime/scope.hpp"

namespace lazuli::detail {

class ResourceHandle final : public runtime::ScopeMember {
 public:
  explicit ResourceHandle(std::shared_ptr<void> object) : object_(std::move(object)) {}

  // Null once it is closed, which another thread may do at any time.
  [[nodiscard]] std::shared_ptr<void> object() const;
  void close() noexcept override;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<void> object_;
};

}  // namespace lazuli::detail
