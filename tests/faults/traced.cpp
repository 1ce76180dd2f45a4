#include "tests/faults/traced.hpp"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <lazuli/error.hpp>

namespace lazuli::testing {

int run_traced(const std::function<int()>& work,
               const std::function<int(const SystemCall&)>& decide) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0 || raise(SIGSTOP) != 0) _exit(1);
    try {
      _exit(work());
    } catch (const Error&) {
      _exit(kThrew);
    }
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (!WIFSTOPPED(status)) throw std::runtime_error("this system does not allow ptrace");
  ptrace(PTRACE_SETOPTIONS, child, nullptr, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
  // The child stops as it enters a call, and again as it leaves.
  user_regs_struct registers{};
  const auto advance = [&] {
    ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    waitpid(child, &status, 0);
    if (WIFEXITED(status)) return false;
    if (!WIFSTOPPED(status) || WSTOPSIG(status) != (SIGTRAP | 0x80))
      throw std::runtime_error("the child has crashed");
    ptrace(PTRACE_GETREGS, child, nullptr, &registers);
    return true;
  };
  for (int position = 0; advance(); ++position) {
    const int verdict = decide({position,
                                static_cast<long>(registers.orig_rax),
                                {registers.rdi, registers.rsi, registers.rdx, registers.r10}});
    if (verdict == kKill) {
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      return kKill;
    }
    if (verdict != kProceed) {
      registers.orig_rax = -1;  // No call has this number.
      ptrace(PTRACE_SETREGS, child, nullptr, &registers);
    }
    if (!advance()) break;
    if (verdict != kProceed) {
      registers.rax = -verdict;
      ptrace(PTRACE_SETREGS, child, nullptr, &registers);
    }
  }
  return WEXITSTATUS(status);
}

}  // namespace lazuli::testing
