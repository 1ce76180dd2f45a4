// Shows that long work is going on.
#pragma once

#include <string>
#include <thread>

namespace cli {

// While it lives, and if standard error is a terminal, keeps one line there up to date. Quick work
// shows nothing.
class Progress {
 public:
  explicit Progress(std::string activity);

  // Before other output.
  static void clear_line();

 private:
  std::jthread ticker_;
};

}  // namespace cli
