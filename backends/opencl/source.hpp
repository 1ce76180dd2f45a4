// OpenCL C text: indented lines, and the helper functions that they call.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/message.hpp"

namespace lazuli::ocl {

class Lines {
 public:
  template <class... Parts>
  void line(const Parts&... parts) {
    text_ += cat(std::string(2 * blocks_.size(), ' '), parts..., '\n');
  }
  // A line that starts a block.
  template <class... Parts>
  void open(const Parts&... parts) {
    line(parts..., sizeof...(parts) > 0 ? " {" : "{");
    blocks_.push_back(++last_block_);
  }
  void close() {
    blocks_.pop_back();
    line('}');
  }

  // Each block has a number, which is not 0.
  [[nodiscard]] int block() const { return blocks_.back(); }
  [[nodiscard]] bool is_open(int block) const { return std::ranges::count(blocks_, block) > 0; }
  // Returns the lines so far, and starts afresh.
  std::string take() {
    blocks_ = {++last_block_};
    return std::exchange(text_, {});
  }

 private:
  std::string text_;
  int last_block_ = 1;
  std::vector<int> blocks_{1};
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
