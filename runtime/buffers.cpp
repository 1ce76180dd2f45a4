#include "runtime/buffers.hpp"

#include <algorithm>

namespace lazuli::runtime {

void copy_bytes(const Buffer& to, const Buffer& from, std::size_t bytes) {
  if (bytes == 0 || is_same_place(to, from)) return;
  if (to.data != nullptr) {
    std::memcpy(to.data, from.data, bytes);
  } else if (const DeviceRun* run = DeviceRun::current(); run != nullptr && run->gate()) {
    run->copy_unless_closed(to, from, bytes);
  } else if (from.data != nullptr) {
    to.block->write(to.offset, bytes, [&](std::span<std::byte> staged) {
      std::copy_n(from.data, bytes, staged.data());
    });
  } else {
    to.block->place()->copy(from.block->handle(), from.offset, to.block->handle(), to.offset,
                            bytes);
  }
}

void clear_bytes(const Buffer& to, std::size_t bytes) {
  if (bytes == 0) return;
  to.block->write(to.offset, bytes,
                  [](std::span<std::byte> all) { std::ranges::fill(all, std::byte{0}); });
}

}  // namespace lazuli::runtime
