// OpenCL's own header, at the version that lazuli uses, and its two-step queries as functions.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <string>

#include "backends/opencl/api.hpp"

namespace lazuli::ocl {

// `query` is a clGet...Info function, and `keys` are its arguments up to the property's name.
template <class T, class Query, class... Keys>
T ask(Query query, Keys... keys) {
  T value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  check(query(keys..., sizeof(T), static_cast<void*>(&value), nullptr), "a query");
  return value;
}

template <class Query, class... Keys>
std::string ask_text(Query query, Keys... keys) {
  std::size_t bytes = 0;
  check(query(keys..., 0, nullptr, &bytes), "a query");
  std::string text(bytes, '\0');
  check(query(keys..., bytes, text.data(), nullptr), "a query");
  text.erase(text.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  return text;
}

}  // namespace lazuli::ocl
