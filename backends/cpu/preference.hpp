// Which of the CPU's two backends runs a product that both could.
#pragma once

#include <cstdint>

namespace lazuli::cpu {

enum class Preference : std::uint8_t { Cheaper, Generated, Library };

}  // namespace lazuli::cpu
