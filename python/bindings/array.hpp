// A Python array. lazuli's own arrays never change, so this one is a view of a *cell*, which holds
// the current value. A write puts a new value there, and every view of the cell then shows it.
//
// Code that loops over single elements and short rows would spend all its time on recording. So a
// cell that is used in that way becomes *piecewise*: ops on small parts of it run at once, on its
// memory (immediate.hpp), and so do ops on their results.
#pragma once

#include <mutex>

#include "python/bindings/interpreter.hpp"
#include "python/bindings/number.hpp"
#include "python/bindings/view.hpp"

namespace lazuli::python {

inline constexpr std::int64_t kLargestPiece = 8192;  // In elements.

// While it lives, a function is being traced on this thread.
class Trace {
 public:
  explicit Trace(bool is_replayed);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static std::uint64_t current() { return current_; }  // 0 outside all.
  // The innermost one whose ops may run several times, as a compiled function's or a loop's do.
  static std::uint64_t replayed() { return replayed_; }

 private:
  static inline thread_local std::uint64_t current_ = 0;
  static inline thread_local std::uint64_t replayed_ = 0;
  std::uint64_t outer_;
  std::uint64_t outer_replayed_;
};

struct Array;

class Cell {
 public:
  Cell(NDArray value, DType dtype);
  // Piecewise, with memory of its own that is yet to be written.
  Cell(const Shape& shape, DType dtype);
  // *Linked*, for a view that is no slice, such as the real parts. It holds `read(source)`, which
  // is `value` now, and a write puts `write(source, new value)` into the source. `bytes` is where
  // NumPy would have its elements.
  Cell(const Array& value, const Array& source, nb::object read, nb::object write, View bytes);
  Cell(const Cell&) = delete;
  Cell& operator=(const Cell&) = delete;
  ~Cell();

  [[nodiscard]] const Array* source() const;  // Null unless it is linked.
  // In bytes, within the cell that is not linked.
  [[nodiscard]] std::int64_t place_of(std::int64_t position) const;

  [[nodiscard]] const Shape& shape() const { return all_.shape; }
  [[nodiscard]] DType dtype() const { return dtype_; }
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
    if (link_ && is_stale()) [[unlikely]]
      return nullptr;
    if (elements_ == nullptr || (looked_at_ != scope_changes && !own_)) look_for_elements();
    return elements_;
  }
  [[nodiscard]] std::byte* elements_to_write();
  [[nodiscard]] bool is_being_written() const { return writers_ > 0; }

  // The same, after it has settled the cell, and copied elements that are shared.
  [[nodiscard]] std::byte* make_writable();

  static inline std::uint64_t scope_changes =
      0;  // One that closes may free the elements of any cell.

  std::uint64_t trace = Trace::current();
  std::uint64_t writes = 0;
  PyObject* owner = nullptr;  // While it lives, the `base` of its views.

 private:
  static constexpr int kManyPieces = 48;

  friend class Writing;
  struct Link;

  void look_for_elements() const;
  [[nodiscard]] bool is_stale() const;

  View all_;
  DType dtype_;
  mutable NDArray value_;
  std::unique_ptr<Link> link_;
  std::unique_ptr<std::byte[]> own_;
  int pieces_ = 0;
  std::recursive_mutex write_mutex_;
  int writers_ = 0;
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
  Array(DType dtype, bool is_piecewise, Words words)
      : number{dtype, is_piecewise, words}, access(Access::Value) {}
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

  [[nodiscard]] Array viewed(std::shared_ptr<const View> other) const;
  // In bytes, as NumPy would lay it out within `root()`.
  [[nodiscard]] View layout_in_root() const;
  // All of the cell that holds its elements.
  [[nodiscard]] Array root() const;
  // Throws if a write would be lost.
  void require_writable() const;
  // `source` is broadcast and converted.
  void write(const Array& source) const;

  static const View kOfNumber;
};

// A write may read the old value, let other threads run, and then put a new value in its place.
// While this lives, their writes to the same cell wait, or they would be lost.
class Writing {
 public:
  explicit Writing(const Array& target);
  Writing(const Writing&) = delete;
  Writing& operator=(const Writing&) = delete;
  ~Writing();

 private:
  std::shared_ptr<Cell> cell_;
};

}  // namespace lazuli::python
