// Caches that belong to a model, which `clear_caches` could not otherwise find.
#pragma once

#include <functional>
#include <list>

#pragma GCC visibility push(default)  // For lazuli::onnx.
namespace lazuli::runtime {

// While it lives, `clear_all` calls its function, from any thread. Declare it after what that uses.
class Clearable {
 public:
  explicit Clearable(std::function<void()> clear);
  Clearable(const Clearable&) = delete;
  Clearable& operator=(const Clearable&) = delete;
  ~Clearable();

  static void clear_all();

 private:
  std::list<std::function<void()>>::iterator entry_;
};

}  // namespace lazuli::runtime
#pragma GCC visibility pop
