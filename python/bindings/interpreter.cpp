#include "python/bindings/interpreter.hpp"

#include <atomic>
#include <chrono>
#include <csignal>
#include <unordered_map>
#include <unordered_set>

#include "frontend/api/bridge.hpp"

namespace lazuli::python {
namespace {

std::string package_folder;
unsigned long main_thread = 0;
std::atomic<bool> is_interrupted{false};
struct sigaction pythons_action{};

// Null for a file of the package. Nodes keep these names, so they last until the process ends.
const char* lasting_name(PyObject* file) {
  constexpr std::size_t kMostRemembered = 1024;
  static auto& names = *new std::unordered_set<std::string>;
  static auto& known = *new std::unordered_map<PyObject*, std::pair<nb::object, const char*>>;
  if (const auto found = known.find(file); found != known.end()) return found->second.second;
  if (known.size() == kMostRemembered) known.clear();
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(file, "utf-8", "replace"));
  const std::string name(bytes.c_str(), bytes.size());
  const char* kept = name.starts_with(package_folder) ? nullptr : names.insert(name).first->c_str();
  known[file] = {nb::borrow(file), kept};
  return kept;
}

void on_interrupt(int signal) {
  is_interrupted.store(true, std::memory_order_relaxed);
  pythons_action.sa_handler(signal);
}

// Python's handler only leaves a note for the interpreter, so ours goes in front of it. A notebook
// puts Python's back for each cell.
void keep_handler_installed() {
  using Clock = std::chrono::steady_clock;
  static Clock::time_point next_look;
  const Clock::time_point now = Clock::now();
  if (now < next_look) return;
  next_look = now + std::chrono::milliseconds(5);
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  if ((action.sa_flags & SA_SIGINFO) != 0 || action.sa_handler == SIG_DFL ||
      action.sa_handler == SIG_IGN)
    return;
  if (pythons_action.sa_handler == nullptr) pythons_action = action;
  if (action.sa_handler != pythons_action.sa_handler) return;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

SourceLocation caller() {
  nb::object held = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (held.is_valid()) {
    auto* frame = reinterpret_cast<PyFrameObject*>(held.ptr());
    PyCodeObject* code = PyFrame_GetCode(frame);
    const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(code));
    if (const char* file = lasting_name(code->co_filename))
      return SourceLocation::at(file, PyFrame_GetLineNumber(frame));
    held = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  return SourceLocation::unknown();
}

void set_package_folder(std::string folder) { package_folder = std::move(folder); }
void set_main_thread(unsigned long identity) { main_thread = identity; }

Unlocked::Unlocked() {
  if (PyThread_get_thread_ident() == main_thread) {
    keep_handler_installed();
    is_interrupted.store(false, std::memory_order_relaxed);
    detail::stop_loops_when(&is_interrupted);
  }
  state_ = PyEval_SaveThread();
}

Unlocked::~Unlocked() {
  detail::stop_loops_when(nullptr);
  PyEval_RestoreThread(state_);
}

}  // namespace lazuli::python
