#include "python/bindings/masks.hpp"

#include <numeric>

#include "frontend/api/bridge.hpp"
#include "lazuli/lazuli.hpp"

namespace lazuli::python {
namespace {

bool is_plain(const NDArray& x) {
  return has_cpp_type(x.dtype()) && !detail::is_symbolic(x) && x.device() == Device::cpu();
}

bool applies(const NDArray& x, const NDArray& mask) {
  return mask.dtype() == DType::Bool && mask.shape() == x.shape() && x.size() > 1 &&
         Trace::current() == 0 && default_device() == Device::cpu() && is_plain(x) &&
         is_plain(mask);
}

class Mask {
 public:
  explicit Mask(const NDArray& evaluated)
      : bytes_(reinterpret_cast<const unsigned char*>(detail::host_elements(evaluated)),
               evaluated.size()) {}

  [[nodiscard]] std::int64_t count() const {
    std::int64_t total = 0;
    constexpr std::size_t kRun = 128;  // Its count fits a byte.
    std::size_t first = 0;
    for (; first + kRun <= bytes_.size(); first += kRun) {
      unsigned char own = 0;
      for (std::size_t i = 0; i < kRun; ++i) own += bytes_[first + i] != 0 ? 1 : 0;
      total += own;
    }
    for (; first < bytes_.size(); ++first) total += bytes_[first] != 0 ? 1 : 0;
    return total;
  }

  // Calls visit(position, how many true ones came before it, length) for runs of true elements.
  void for_each_run(const auto& visit) const {
    constexpr std::size_t kWord = 64;
    std::size_t seen = 0;
    for (std::size_t first = 0; first < bytes_.size(); first += kWord) {
      std::array<std::uint64_t, kWord / 8> eights{};
      if (first + kWord <= bytes_.size()) {
        std::memcpy(eights.data(), &bytes_[first], kWord);
      } else {
        std::memcpy(eights.data(), &bytes_[first], bytes_.size() - first);
      }
      // The product gathers the lowest bits of eight bytes in its highest byte.
      std::uint64_t bits = 0;
      for (std::size_t i = 0; i < eights.size(); ++i)
        bits |= eights[i] * 0x0102040810204080 >> 56 << 8 * i;
      if (bits == ~std::uint64_t{0}) {
        visit(first, std::exchange(seen, seen + kWord),
              std::integral_constant<std::size_t, kWord>());
        continue;
      }
      for (; bits != 0; bits &= bits - 1)
        visit(first + std::countr_zero(bits), seen++, std::integral_constant<std::size_t, 1>());
    }
  }

 private:
  std::span<const unsigned char> bytes_;
};

}  // namespace

NDArray read_by_mask(const NDArray& x, const NDArray& mask, SourceLocation where) {
  const Unlocked unlock;
  if (!applies(x, mask)) return x(mask, where);
  eval(x, mask);
  const Mask trues(mask);
  const std::byte* from = detail::host_elements(x);
  return detail::make_array({trues.count()}, x.dtype(), [&](std::span<std::byte> to) {
    with_type(x.dtype(), false, [&]<class T>(T) {
      trues.for_each_run([from, to](std::size_t position, std::size_t number, auto length) {
        std::memcpy(&to[number * sizeof(T)], from + position * sizeof(T), length * sizeof(T));
      });
      return true;
    });
  });
}

NDArray true_positions(const NDArray& mask, SourceLocation where) {
  if (!applies(mask, mask)) return nonzero(mask, where).at(0);
  eval(mask);
  const Mask trues(mask);
  return detail::make_array({trues.count()}, DType::Int64, [&](std::span<std::byte> bytes) {
    auto* to = reinterpret_cast<std::uint64_t*>(bytes.data());
    trues.for_each_run([to](std::size_t position, std::size_t number, auto length) {
      std::iota(to + number, to + number + length, position);
    });
  });
}

bool write_by_mask(const Array& x, const Array& mask, const Array& values) {
  if (values.shape().size() != 1 || values.size() < 2 || x.view) return false;
  const SourceLocation where = caller();
  const NDArray given = values.value(where).astype(x.dtype(), where), chosen = mask.value(where);
  if (!applies(x.value(where), chosen) || !is_plain(given)) return false;
  unlocked([&] { eval(given, chosen); });
  const Mask trues(chosen);
  std::byte* to = trues.count() == values.size() ? x.cell->make_writable() : nullptr;
  const std::byte* from = detail::host_elements(given);
  return to != nullptr && with_type(x.dtype(), false, [&]<class T>(T) {
           trues.for_each_run([from, to](std::size_t position, std::size_t number, auto length) {
             std::memcpy(to + position * sizeof(T), from + number * sizeof(T), length * sizeof(T));
           });
           return true;
         });
}

}  // namespace lazuli::python
