// A vector that holds a few elements in place, so that recording an op rarely allocates.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace lazuli::detail {

/// A list like `std::vector`. Up to `InPlace` elements need no heap memory.
template <class T, std::size_t InPlace>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  explicit SmallVector(std::size_t count, const T& value) {
    while (size_ < count) push_back(value);
  }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(static_cast<T>(*first));
  }
  template <std::convertible_to<T> U>
  SmallVector(const std::vector<U>& values) : SmallVector(values.begin(), values.end()) {}
  SmallVector(const SmallVector&) = default;
  SmallVector(SmallVector&& other) noexcept
      : size_(std::exchange(other.size_, 0)),
        few_(std::move(other.few_)),
        many_(std::exchange(other.many_, {})) {}
  SmallVector& operator=(SmallVector other) noexcept {
    size_ = other.size_;
    few_ = std::move(other.few_);
    many_ = std::move(other.many_);
    return *this;
  }
  ~SmallVector() = default;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] T* data() { return size_ <= InPlace ? few_.data() : many_.data(); }
  [[nodiscard]] const T* data() const { return size_ <= InPlace ? few_.data() : many_.data(); }
  [[nodiscard]] T* begin() { return data(); }
  [[nodiscard]] T* end() { return data() + size_; }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] const T* end() const { return data() + size_; }
  [[nodiscard]] T& operator[](std::size_t i) { return data()[i]; }
  [[nodiscard]] const T& operator[](std::size_t i) const { return data()[i]; }
  [[nodiscard]] T& front() { return data()[0]; }
  [[nodiscard]] const T& front() const { return data()[0]; }
  [[nodiscard]] T& back() { return data()[size_ - 1]; }
  [[nodiscard]] const T& back() const { return data()[size_ - 1]; }

  void push_back(T value) {
    if (size_ < InPlace) {
      few_[size_++] = std::move(value);
      return;
    }
    if (size_ == InPlace) {
      many_.reserve(2 * InPlace);
      std::move(few_.begin(), few_.end(), std::back_inserter(many_));
    }
    many_.push_back(std::move(value));
    ++size_;
  }

  void pop_back() { erase(end() - 1); }

  T* insert(const T* position, T value) {
    const std::ptrdiff_t index = position - begin();
    push_back(std::move(value));
    std::rotate(begin() + index, end() - 1, end());
    return begin() + index;
  }

  T* erase(const T* position) {
    const std::ptrdiff_t index = position - begin();
    std::rotate(begin() + index, begin() + index + 1, end());
    *this = SmallVector(std::make_move_iterator(begin()), std::make_move_iterator(end() - 1));
    return begin() + index;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::size_t size_ = 0;
  std::array<T, InPlace> few_{};
  std::vector<T> many_;
};

}  // namespace lazuli::detail
#pragma GCC visibility pop
