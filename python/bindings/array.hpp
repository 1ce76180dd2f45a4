// A Python array. lazuli's own arrays never change, so this one is a view of a *cell*, which holds
// the current value. A write puts a new value there, and every view of the cell then shows it.
//
// Code that loops over single elements and short rows would spend all its time on recording. So a
// cell that is used in that way becomes *piecewise*: ops on small parts of it run at once, on its
// memory (immediate.hpp), and so do ops on their results.
#pragma once

#include "python/bindings/interpreter.hpp"
#include "python/bindings/number.hpp"
#include "python/bindings/view.hpp"

namespace lazuli::python {

inline constexpr std::int64_t kLargestPiece = 8192;  // In elements.

// While it lives, a function is being traced on this thread.
class Trace {
 public:
  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() { current_ = outer_; }

  static std::uint64_t current() { return current_; }  // 0 outside all.

 private:
  static inline thread_local std::uint64_t current_ = 0;
  std::uint64_t outer_;
};

class Cell {
 public:
  Cell(NDArray value, DType dtype);
  // Piecewise, with memory of its own that is yet to be written.
  Cell(const Shape& shape, DType dtype);

  [[nodiscard]] const Shape& shape() const { return all_.shape; }
  [[nodiscard]] bool has_own_memory() const { return own_ != nullptr; }
  [[nodiscard]] const View& all() const { return all_; }
  [[nodiscard]] Device device() const { return own_ ? Device::cpu() : value_.device(); }
  [[nodiscard]] NDArray value() const;
  void assign(NDArray value);

  void note_piece() { pieces_ += is_piecewise() ? 0 : 1; }
  [[nodiscard]] bool is_piecewise() const { return own_ || pieces_ >= kManyPieces; }

  // Evaluates it, unless that cannot give it elements on the host. Other threads run meanwhile.
  bool settle() const;
  // These evaluate nothing. Null unless the elements are on the host, and for a write, unless no
  // other array shares them.
  [[nodiscard]] const std::byte* elements() const {
    if (elements_ == nullptr || (looked_at_ != closed_scopes && !own_)) look_for_elements();
    return elements_;
  }
  [[nodiscard]] std::byte* elements_to_write();

  // The same, after it has settled the cell, and copied elements that are shared.
  [[nodiscard]] std::byte* make_writable();

  static inline std::uint64_t closed_scopes = 0;  // Each may have freed the elements of any cell.

  const std::uint64_t trace = Trace::current();
  std::uint64_t writes = 0;

 private:
  static constexpr int kManyPieces = 48;

  void look_for_elements() const;

  View all_;
  DType dtype_;
  NDArray value_;
  std::unique_ptr<std::byte[]> own_;
  int pieces_ = 0;
  // What the library last said. It holds until the value is replaced, closed or handed out.
  mutable const std::byte* elements_ = nullptr;
  mutable bool is_unshared_ = false;
  mutable std::uint64_t looked_at_ = 0;
};

enum class Access : std::uint8_t {
  Writable,
  ReadOnly,
  Value,  // As NumPy's scalars are: `x += 1` gives a new one.
};

struct Array {
  explicit Array(NDArray value);
  explicit Array(const Number& element) : number(element), access(Access::Value) {}
  Array(std::shared_ptr<Cell> whole, DType dtype) : cell(std::move(whole)), number{dtype} {}

  std::shared_ptr<Cell> cell;        // Without one, the array is `number`.
  std::shared_ptr<const View> view;  // Without one, it is all of the cell.
  Number number;
  Access access = Access::Writable;
  bool is_weak = false;  // It promotes as a Python number does.

  [[nodiscard]] DType dtype() const { return number.dtype; }
  [[nodiscard]] const View& layout() const { return view ? *view : cell ? cell->all() : kOfNumber; }
  [[nodiscard]] const Shape& shape() const { return layout().shape; }
  [[nodiscard]] std::int64_t size() const { return count_of(shape()); }
  [[nodiscard]] bool is_symbolic() const;
  // Whether it is small, or a thin slice, a write to which must not cost a copy of the whole.
  [[nodiscard]] bool is_piece() const;

  // As it is now.
  [[nodiscard]] NDArray value(SourceLocation where) const;
  // Of an array with one element, which it evaluates. Half precision gives float32.
  [[nodiscard]] Number item() const;

  [[nodiscard]] Array viewed(View other) const;
  // Throws if a write would be lost.
  void require_writable() const;
  // `source` is broadcast and converted.
  void write(const Array& source) const;

  static const View kOfNumber;
};

}  // namespace lazuli::python
