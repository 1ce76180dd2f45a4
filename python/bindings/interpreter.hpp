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

// While it lives on the main thread, Ctrl-C ends lazuli's loops and plans.
class Interruptible {
 public:
  Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

 private:
  bool is_active_;
};

// The same, and other threads run Python.
class Unlocked {
  Interruptible interruptible_;
  nb::gil_scoped_release release_;
};
void set_main_thread(unsigned long identity);

auto unlocked(const auto& work) {
  const Unlocked unlock;
  return work();
}

}  // namespace lazuli::python
