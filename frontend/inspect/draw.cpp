#include "frontend/inspect/draw.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "frontend/io/file.hpp"

namespace lazuli::frontend {
namespace {

std::string contents(std::FILE* file) {
  std::string text(lseek(fileno(file), 0, SEEK_END), '\0');
  text.resize(std::max<ssize_t>(pread(fileno(file), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace

// No shell is involved, and the streams are unnamed files, which cannot fill up as a pipe does.
std::string draw_svg(const std::string& dot) {
  const Site site{"Graphviz"};
  const std::array streams{FileHandle(std::tmpfile()), FileHandle(std::tmpfile()),
                           FileHandle(std::tmpfile())};
  if (!streams[0] || !streams[1] || !streams[2] ||
      pwrite(fileno(streams[0].get()), dot.data(), dot.size(), 0) != std::ssize(dot)) {
    site.fail("a temporary file cannot be written");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; ++i)
    posix_spawn_file_actions_adddup2(&actions, fileno(streams[i].get()), i);
  std::string program = access(LAZULI_DOT_PROGRAM, X_OK) == 0 ? LAZULI_DOT_PROGRAM : "dot";
  std::string format = "-Tsvg";
  const std::array<char*, 3> arguments{program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    site.fail("its dot program is not on PATH; install Graphviz, or ask for the dot format");

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) site.fail("dot failed: ", contents(streams[2].get()));
  return contents(streams[1].get());
}

}  // namespace lazuli::frontend
