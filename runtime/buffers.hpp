// What the host does with the buffers of a step by itself, on any device.
#pragma once

#include <cstring>

#include "runtime/device_run.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::runtime {

// These have no Storage, so no kernel keeps a packed copy of what they hold.
inline Buffer buffer_in(const Block& block, std::size_t offset) {
  return {block.data() != nullptr ? block.data() + offset : nullptr, &block, offset};
}
inline Buffer moved_on(const Buffer& buffer, std::size_t bytes) {
  return {buffer.data != nullptr ? buffer.data + bytes : nullptr, buffer.block,
          buffer.offset + bytes};
}
// For a kernel to read.
inline Buffer number_buffer(const ir::Bits& bits) {
  return {reinterpret_cast<std::byte*>(const_cast<ir::Bits*>(&bits))};
}

inline bool is_same_place(const Buffer& a, const Buffer& b) {
  return a.data == b.data && a.block == b.block && a.offset == b.offset;
}

// There is nothing to do if they are the same place. `from` may be a number.
void copy_bytes(const Buffer& to, const Buffer& from, std::size_t bytes);
void clear_bytes(const Buffer& to, std::size_t bytes);

// On an accelerator it waits for the device, unless the buffer is a number.
template <class T>
T first_element(const Buffer& buffer) {
  T value{};
  if (buffer.data != nullptr) {
    std::memcpy(&value, buffer.data, sizeof(T));
  } else {
    DeviceRun::settle();  // A bad index may have spoilt the value.
    buffer.block->read(buffer.offset, std::as_writable_bytes(std::span(&value, 1)));
  }
  return value;
}

}  // namespace lazuli::runtime
