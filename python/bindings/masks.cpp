#include "python/bindings/masks.hpp"

#include "frontend/api/bridge.hpp"
#include "lazuli/lazuli.hpp"

namespace lazuli::python {
namespace {

bool is_plain(const Array& x) {
  return x.cell && has_cpp_type(x.dtype()) && !x.is_symbolic() && x.cell->device() == Device::cpu();
}

bool applies(const Array& x, const Array& mask) {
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

  // Calls visit(position, how many true ones came before it).
  void for_each(const auto& visit) const {
    constexpr std::size_t kWord = 8;
    std::size_t seen = 0;
    for (std::size_t first = 0; first < bytes_.size(); first += kWord) {
      std::uint64_t word = 0;
      if (first + kWord <= bytes_.size()) {
        std::memcpy(&word, &bytes_[first], kWord);
      } else {
        std::memcpy(&word, &bytes_[first], bytes_.size() - first);
      }
      if (word == 0x0101010101010101) {
        for (std::size_t i = 0; i < kWord; ++i) visit(first + i, seen + i);
        seen += kWord;
        continue;
      }
      while (word != 0) {
        const int bit = std::countr_zero(word) & ~7;
        visit(first + bit / 8, seen++);
        word &= ~(std::uint64_t{0xFF} << bit);
      }
    }
  }

 private:
  std::span<const unsigned char> bytes_;
};

}  // namespace

std::optional<Array> read_by_mask(const Array& x, const Array& mask) {
  if (!applies(x, mask)) return std::nullopt;
  const SourceLocation where = caller();
  const NDArray all = x.value(where), chosen = mask.value(where);
  return Array(unlocked([&] {
    eval(all, chosen);
    const Mask trues(chosen);
    return detail::make_array({trues.count()}, x.dtype(), [&](std::span<std::byte> picked) {
      with_type(x.dtype(), false, [&]<class T>(T) {
        const auto* from = reinterpret_cast<const T*>(detail::host_elements(all));
        auto* to = reinterpret_cast<T*>(picked.data());
        trues.for_each(
            [&](std::size_t position, std::size_t number) { to[number] = from[position]; });
        return true;
      });
    });
  }));
}

bool write_by_mask(const Array& x, const Array& mask, const Array& values) {
  if (values.shape().size() != 1 || values.size() < 2 || x.view || !applies(x, mask) ||
      !is_plain(values))
    return false;
  const SourceLocation where = caller();
  const NDArray given = values.value(where).astype(x.dtype(), where), chosen = mask.value(where);
  unlocked([&] { eval(given, chosen); });
  const Mask trues(chosen);
  std::byte* elements = trues.count() == values.size() ? x.cell->make_writable() : nullptr;
  return elements != nullptr && with_type(x.dtype(), false, [&]<class T>(T) {
           const auto* from = reinterpret_cast<const T*>(detail::host_elements(given));
           auto* to = reinterpret_cast<T*>(elements);
           trues.for_each(
               [&](std::size_t position, std::size_t number) { to[position] = from[number]; });
           return true;
         });
}

}  // namespace lazuli::python
