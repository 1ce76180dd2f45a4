#include "python/bindings/interpreter.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <unordered_set>

#include "frontend/api/bridge.hpp"

namespace lazuli::python {
namespace {

std::string package_folder;
unsigned long main_thread = 0;
std::atomic<bool> is_interrupted{false};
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
    if (const Line& line = line_of(frame); line.file != nullptr)
      return SourceLocation::at(line.file, line.number);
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
