// OpenCL C text: indented lines, and the helper functions that they call.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/message.hpp"

namespace lazuli::ocl {

class Lines {
 public:
  virtual ~Lines() = default;

  template <class... Parts>
  void line(const Parts&... parts) {
    text_ += cat(std::string(2 * depth_, ' '), parts..., '\n');
  }
  // A line that starts a block.
  template <class... Parts>
  void open(const Parts&... parts) {
    line(parts..., sizeof...(parts) > 0 ? " {" : "{");
    ++depth_;
  }
  virtual void close() {
    --depth_;
    line('}');
  }

  [[nodiscard]] std::size_t depth() const { return depth_; }
  // Returns the lines so far, and starts afresh.
  std::string take() { return std::exchange(text_, {}); }

 private:
  std::string text_;
  std::size_t depth_ = 1;
};

// Functions and types. Those with one name have one definition, in every kernel.
class Helpers {
 public:
  // Returns the name. What a definition uses must be added before it.
  std::string add(std::string name, std::string definition);
  void add(const Helpers& others);

  // The head of a program.
  [[nodiscard]] std::string text() const;

 private:
  struct Helper {
    std::string name;
    std::string definition;
  };
  std::vector<Helper> helpers_;
};

// Replaces each occurrence of the first of a pair by the second.
std::string substitute(std::string text,
                       std::initializer_list<std::pair<std::string_view, std::string_view>> words);

}  // namespace lazuli::ocl
