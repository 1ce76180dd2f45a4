#include "python/bindings/interpreter.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <ctime>
#include <unordered_set>

#include "frontend/api/bridge.hpp"

namespace lazuli::python {
namespace {

std::string package_folder;
unsigned long main_thread = 0;
std::atomic<bool> is_interrupted{false};
int nesting = 0;  // A call that traces a function has other calls inside it.
struct sigaction pythons_action{};

// The line of one instruction. Its file is null if it is one of the package's.
struct Line {
  PyObject* code = nullptr;  // It is kept alive.
  int instruction = 0;
  const char* file = nullptr;
  int number = 0;
};

// Python decodes a line number from the start of its function, so the latest are remembered.
const Line& line_of(PyFrameObject* frame) {
  static std::array<Line, 4093> known;
  // Nodes keep these, so they last until the process ends.
  static auto& names = *new std::unordered_set<std::string>;
  PyCodeObject* code = PyFrame_GetCode(frame);
  nb::object owner = nb::steal(reinterpret_cast<PyObject*>(code));
  const int instruction = PyFrame_GetLasti(frame);
  Line& line = known[(reinterpret_cast<std::uintptr_t>(code) + instruction / 2) % known.size()];
  if (line.code == owner.ptr() && line.instruction == instruction) return line;
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(code->co_filename, "utf-8", "replace"));
  const std::string name(bytes.c_str(), bytes.size());
  const nb::object former = nb::steal(line.code);
  return line = {owner.release().ptr(), instruction,
                 name.starts_with(package_folder) ? nullptr : names.insert(name).first->c_str(),
                 PyFrame_GetLineNumber(frame)};
}

void on_interrupt(int signal) {
  is_interrupted.store(true, std::memory_order_relaxed);
  pythons_action.sa_handler(signal);
}

// Python's handler only leaves a note for the interpreter, so ours goes in front of it. A notebook
// puts Python's back for each cell. False if the program wants something else than an exception.
bool install_handler() {
  static const nb::handle signals = nb::module_::import_("_signal").release();
  if (!signals.attr("getsignal")(SIGINT).is(signals.attr("default_int_handler"))) return false;
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == on_interrupt) return true;
  if ((action.sa_flags & SA_SIGINFO) != 0 || action.sa_handler == SIG_DFL ||
      action.sa_handler == SIG_IGN)
    return false;
  if (pythons_action.sa_handler == nullptr) pythons_action = action;
  if (action.sa_handler != pythons_action.sa_handler) return false;
  action.sa_handler = on_interrupt;
  return sigaction(SIGINT, &action, nullptr) == 0;
}

// It looks again on each tick of the kernel's clock.
bool handles_interrupts() {
  static timespec last_look{};
  static bool handles = false;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (now.tv_nsec != last_look.tv_nsec || now.tv_sec != last_look.tv_sec)
    handles = install_handler();
  last_look = now;
  return handles;
}

}  // namespace

SourceLocation caller() {
  nb::object held = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (held.is_valid()) {
    auto* frame = reinterpret_cast<PyFrameObject*>(held.ptr());
    if (const Line& line = line_of(frame); line.file != nullptr)
      return SourceLocation::at(line.file, line.number);
    held = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  return SourceLocation::unknown();
}

void set_package_folder(std::string folder) { package_folder = std::move(folder); }
void set_main_thread(unsigned long identity) { main_thread = identity; }

Interruptible::Interruptible()
    : is_active_(PyThread_get_thread_ident() == main_thread && handles_interrupts()) {
  if (!is_active_) return;
  ++nesting;
  is_interrupted.store(false, std::memory_order_relaxed);
  detail::interrupt_when(&is_interrupted);
}

Interruptible::~Interruptible() {
  if (is_active_ && --nesting == 0) detail::interrupt_when(nullptr);
}

}  // namespace lazuli::python
