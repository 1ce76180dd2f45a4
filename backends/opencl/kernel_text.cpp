#include "backends/opencl/kernel_text.hpp"

#include <algorithm>

namespace lazuli::ocl {
namespace {

constexpr std::size_t kWidestVector = 128;  // Bytes.

}  // namespace

std::int64_t count_of(std::span<const Digit> digits) {
  std::int64_t total = 1;
  for (const Digit& digit : digits) total *= digit.count;
  return total;
}

KernelText::KernelText(std::vector<Operand> operands, const Traits& traits, bool is_gated)
    : traits_(traits), uses_scratch_(is_gated) {
  code_.operands = std::move(operands);
  if (is_gated)
    declare("gate", {Number::Kind::Gate}, "if ($ >= 0 && *(global int*)(scratch + $) != 0) return");
}

// GPUs are much faster on 32 bits. The limit leaves room for counters that overshoot.
void KernelText::cover(std::int64_t position) {
  if (position > 1 << 30) index_ = DType::Int64;
}

// In the declaration, $ is the field.
std::string KernelText::declare(const std::string& name, const Number& number,
                                std::string_view declaration) {
  if (const auto known = std::ranges::find(declared_, name); known != declared_.end()) {
    if (code_.numbers[known - declared_.begin()].value != number.value)
      internal_error(cat("a kernel has two values for ", name));
    return name;
  }
  constants_.line(
      substitute(std::string(declaration), {{"$", cat("numbers.at[", declared_.size(), ']')}}),
      ';');
  declared_.push_back(name);
  code_.numbers.push_back(number);
  return name;
}

std::string KernelText::number(const std::string& name, std::int64_t value) {
  return declare(name, {Number::Kind::Fixed, value},
                 cat("const ", index_type(), ' ', name, " = $"));
}

std::string KernelText::pointer(const std::string& name, int buffer, std::int64_t offset) {
  return declare(name, {Number::Kind::Start, offset, buffer},
                 cat("global ", operand(buffer).is_written ? "" : "const ",
                     memory_type(operand(buffer).dtype), "* ", name, " = buffer", buffer, " + $"));
}

std::string KernelText::scalar(int buffer) {
  const DType dtype = operand(buffer).dtype;
  const std::string name = cat("number", buffer);
  const std::string bits = memory_type(ir::find_dtype(ir::TypeKind::Unsigned, itemsize(dtype)));
  const std::string value =
      vectors(1).from_memory(dtype, cat("as_", memory_type(dtype), "((", bits, ")$)"));
  return declare(name, {Number::Kind::Element, 0, buffer},
                 cat("const ", vectors(1).type(dtype), ' ', name, " = ", value));
}

std::string KernelText::workspace(const std::string& name, std::size_t bytes) {
  if (std::ranges::count(declared_, name) > 0) return name;
  uses_scratch_ = true;
  const auto start = static_cast<std::int64_t>(workspace_bytes_);
  workspace_bytes_ += ir::round_up(bytes, kWidestVector);
  return declare(name, {Number::Kind::Workspace, start},
                 cat("global char* ", name, " = scratch + $"));
}

std::string KernelText::lookup_number(const ir::Access& access) {
  uses_scratch_ = true;
  code_.lookups.push_back(access);
  declare("fault", {Number::Kind::Fault}, "global int* fault = (global int*)(scratch + $)");
  return cat(declare("lookups", {Number::Kind::Lookups}, "const int lookups = $"), " + ",
             code_.lookups.size());
}

void KernelText::unravel(const std::string& flat, std::span<const Digit> digits,
                         const std::string& prefix) {
  std::string rest = flat;
  for (const Digit& digit : digits) {
    const std::string scale = digit.scale > 1 ? cat(" * ", digit.scale) : "";
    if (&digit == &digits.back())
      return line("const ", index_type(), ' ', digit.variable, " = ", rest, scale, ';');
    const std::string steps = digit.is_literal
                                  ? cat(digit.count)
                                  : number(cat(prefix, digit.variable, "_steps"), digit.count);
    const std::string next = "above_" + digit.variable;
    line("const ", index_type(), ' ', next, " = (u", index_type(), ")(", rest, ") / ", steps, ';');
    line("const ", index_type(), ' ', digit.variable, " = (", rest, " - ", next, " * ", steps, ')',
         scale, ';');
    rest = next;
  }
}

void KernelText::end_function(std::string_view kind, int group, std::int64_t groups, int rounds) {
  bodies_.push_back(take());
  code_.launches.push_back({std::string(kind), static_cast<std::size_t>(group),
                            static_cast<std::size_t>(groups), rounds});
}

// The parameters, and the declarations that every function starts with.
std::string KernelText::head() {
  std::vector<std::string> parameters;
  for (std::size_t i = 0; i < code_.operands.size(); ++i) {
    const Operand& each = code_.operands[i];
    if (each.is_number) continue;
    parameters.push_back(
        cat("global ", each.is_written ? "" : "const ", memory_type(each.dtype), "* buffer", i));
  }
  const std::size_t count = code_.numbers.size();
  const std::string numbers = cat("Numbers", count);
  code_.helpers.add(numbers, cat("typedef struct { long at[", count, "]; } ", numbers, ';'));
  code_.spills_numbers = 8 * (parameters.size() + 1 + count) > traits_.argument_bytes;

  const std::size_t reserved = code_.spills_numbers ? ir::round_up(8 * count, kWidestVector) : 0;
  for (Number& each : code_.numbers) {
    if (each.kind == Number::Kind::Workspace) each.value += static_cast<std::int64_t>(reserved);
  }
  if (uses_scratch_ || code_.spills_numbers) {
    code_.scratch_bytes = std::max(reserved + workspace_bytes_, kWidestVector);
    parameters.emplace_back("global char* scratch");
  }
  if (!code_.spills_numbers) parameters.push_back(numbers + " numbers");
  return cat("(\n    ", join(parameters, ",\n    "), ") {\n",
             code_.spills_numbers
                 ? cat("  const ", numbers, " numbers = *(global ", numbers, "*)scratch;\n")
                 : "",
             constants_.take());
}

// A function is named for its text, so the kernels of a plan can share a program.
KernelCode KernelText::finish(std::string implementation) {
  const std::string start = head();
  std::string whole = start;
  const auto attribute = [](const Launch& launch) {
    return launch.is_group_in_source
               ? cat("\n__attribute__((reqd_work_group_size(", launch.group, ", 1, 1)))")
               : "";
  };
  for (std::size_t i = 0; i < bodies_.size(); ++i)
    whole += attribute(code_.launches[i]) + bodies_[i];
  const std::string hash = hexadecimal(std::hash<std::string>()(whole));
  for (std::size_t i = 0; i < bodies_.size(); ++i) {
    Launch& launch = code_.launches[i];
    launch.function += '_' + hash;
    code_.functions +=
        cat(attribute(launch), "\nkernel void ", launch.function, start, '\n', bodies_[i], "}\n");
  }
  code_.implementation = std::move(implementation);
  return std::move(code_);
}

}  // namespace lazuli::ocl
