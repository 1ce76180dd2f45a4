// What the bindings ask of the interpreter: the user's line, its lock, and Ctrl-C.
#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "lazuli/source_location.hpp"

namespace lazuli::python {

namespace nb = nanobind;

// The innermost line of Python outside the package.
SourceLocation caller();
void set_package_folder(std::string folder);

// While it lives other threads run Python, and on the main thread Ctrl-C ends lazuli's loops.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_;
};
void set_main_thread(unsigned long identity);

auto unlocked(const auto& work) {
  const Unlocked unlock;
  return work();
}

}  // namespace lazuli::python
