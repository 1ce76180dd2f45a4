// Finds the Sizes in a node, or in the work of a step, through the fields of ir/key.hpp.
#pragma once

#include "ir/key.hpp"
#include "ir/size_program.hpp"

namespace lazuli::ir {

// Replaces each with what `change` gives for it.
template <class T>
void change_sizes(T& value, const auto& change) {
  // `key_fields` only reads, but the whole is ours to write.
  const auto inside = [&]<class Part>(const Part& part) {
    change_sizes(const_cast<Part&>(part), change);
  };
  if constexpr (std::same_as<T, Size>) {
    value = change(value);
  } else if constexpr (std::is_scalar_v<T> || std::same_as<T, std::string>) {
    return;
  } else if constexpr (std::same_as<T, Node>) {
    inside(value.shape);
    const auto [first, count] = value.attributes.size_words(info(value.op).attributes);
    for (std::size_t i = first; i < first + count; ++i)
      value.attributes.set_word(i, Size(change(Size(value.attributes.words()[i]))).word());
  } else if constexpr (std::same_as<T, Work>) {
    std::visit(inside, value);
  } else if constexpr (std::same_as<T, std::shared_ptr<const FusedProduct>>) {
    if (value) inside(*(value = std::make_shared<FusedProduct>(*value)));
  } else if constexpr (std::ranges::range<T>) {
    for (const auto& element : value) inside(element);
  } else if constexpr (requires { value.has_value(); }) {
    if (value) inside(*value);
  } else {
    std::apply([&](const auto&... fields) { (inside(fields), ...); }, key_fields(value));
  }
}

// With plain numbers in place of those that vary.
inline Work with_numbers(Work work, const SizeValues& values) {
  change_sizes(work, values);
  return work;
}

inline void put_numbers(Node& node, const SizeValues& values) {
  change_sizes(node, values);
  if (node.op == Op::Scalar && node.attributes.is_count()) set_count(node, node.attributes.count());
}

template <class T>
bool has_varying_size(T value) {
  bool found = false;
  change_sizes(value, [&](Size size) {
    found = found || size.varies();
    return size;
  });
  return found;
}

}  // namespace lazuli::ir
