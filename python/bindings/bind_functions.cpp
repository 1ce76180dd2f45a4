// lazuli's functions under their own names. The package has already converted their operands to the
// types that NumPy would compute in, and made every axis a list.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include "lazuli/lazuli.hpp"
#include "python/bindings/masks.hpp"
#include "python/bindings/parts.hpp"

namespace lazuli::python {
namespace {

using X = const NDArray&;
using Arrays = std::vector<NDArray>;
using Where = SourceLocation;
using Int = std::int64_t;

// What Python passes for a parameter: a bool or an integer for an enum, and lists for axes.
template <class T>
struct Passed {
  using Type = T;
  static T get(const T& given, Where /*where*/) { return given; }
};
template <class T>
  requires(std::is_enum_v<T> && !std::is_same_v<T, DType>)
struct Passed<T> {
  using Type = std::underlying_type_t<T>;
  static T get(Type given, Where /*where*/) { return static_cast<T>(given); }
};
template <>
struct Passed<Axis> {
  using Type = Int;
  static Axis get(Int given, Where /*where*/) { return given; }
};
template <>
struct Passed<Axes> {
  using Type = std::optional<Shape>;
  static Axes get(const Type& given, Where /*where*/) { return given ? Axes(*given) : all_axes; }
};
template <>
struct Passed<NDArrayOrScalar> {
  using Type = NDArray;
  static NDArrayOrScalar get(X given, Where where) { return {given, where}; }
};
template <>
struct Passed<std::optional<NDArrayOrScalar>> {
  using Type = std::optional<NDArray>;
  static std::optional<NDArrayOrScalar> get(const Type& given, Where where) {
    return given ? std::optional(NDArrayOrScalar(*given, where)) : std::nullopt;
  }
};

// A struct of arrays becomes a list.
template <class T>
auto returned(const T& result) {
  if constexpr (detail::HasMembers<T>) {
    return detail::arrays_in(result);
  } else {
    return result;
  }
}

class Binder {
 public:
  explicit Binder(nb::module_& module) : module_(module) {}

  // The caller's line goes to the last parameter, if that takes one.
  template <class Result, class... Parameters>
  void operator()(const char* name, Result (*function)(Parameters...)) const {
    using All = std::tuple<std::decay_t<Parameters>...>;
    constexpr bool kTakesLine = (std::is_same_v<Parameters, Where> || ...);
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      const auto call =
          [function](const typename Passed<std::tuple_element_t<I, All>>::Type&... given) {
            const Where where = caller();
            const Unlocked unlock;
            if constexpr (kTakesLine) {
              return returned(
                  function(Passed<std::tuple_element_t<I, All>>::get(given, where)..., where));
            } else {
              return returned(function(Passed<std::tuple_element_t<I, All>>::get(given, where)...));
            }
          };
      module_.def(name, call, (static_cast<void>(I), nb::arg().none())...);
    }(std::make_index_sequence<sizeof...(Parameters) - (kTakesLine ? 1 : 0)>());
  }

 private:
  nb::module_& module_;
};

void bind_arrays(const Binder& bind) {
  bind("astype", +[](X x, DType dtype, Where where) { return x.astype(dtype, where); });
  bind(
      "to_device", +[](X x, const std::string& name, Where where) {
        return x.to(Device::from_name(name), where);
      });
  bind(
      "full",
      +[](const Shape& shape, X value, Where where) { return broadcast_to(value, shape, where); });
  bind(
      "zeros",
      +[](const Shape& shape, DType dtype, Where where) { return zeros(shape, dtype, where); });
  bind(
      "ones",
      +[](const Shape& shape, DType dtype, Where where) { return ones(shape, dtype, where); });
  bind("positions", +[](Int count, Where where) { return arange({count, where}); });
  bind(
      "eye", +[](Int rows, Int columns, Int k, DType dtype, Where where) {
        return eye(rows, columns, k, dtype, where);
      });
  bind("complex", +[](X real, X imag, Where where) { return complex({real, where}, imag); });
  bind("reshape", reshape);
  bind("concatenate", concatenate);
  bind("stack", stack);
  bind(
      "roll", +[](X x, const Shape& shifts, const Axes& axes, Where where) {
        return roll(x, shifts, axes, where);
      });
  bind("tile", tile);
  bind(
      "repeat",
      +[](X x, Int count, Axis axis, Where where) { return repeat(x, count, axis, where); });
  bind(
      "repeat_each",
      +[](X x, X counts, Axis axis, Where where) { return repeat(x, counts, axis, where); });
  bind(
      "pad_value", +[](X x, const Widths& widths, X value, Where where) {
        return pad(x, widths, {value, where});
      });
  bind(
      "pad_mode", +[](X x, const Widths& widths, PadMode mode, Where where) {
        return pad(x, widths, mode, where);
      });
  bind("tril", tril);
  bind("triu", triu);
  bind("diagonal", diagonal);
  bind("diag", diag);
  bind("sliding_windows", sliding_windows);
  bind(
      "take",
      +[](X x, X indices, Axis axis, Where where) { return take(x, indices, axis, where); });
  bind("take_along_axis", take_along_axis);
  bind("dynamic_slice", dynamic_slice);
  bind("dynamic_update_slice", dynamic_update_slice);
  bind("nonzero", nonzero);
  bind("true_positions", true_positions);
  bind("sort", sort);
  bind("argsort", argsort);
  bind("searchsorted", searchsorted);
  bind("top_k", top_k);
  bind("unique_all", +[](X x, Where where) { return unique_all(x, where); });
}

void bind_statistics(const Binder& bind) {
  bind("sum", sum);
  bind("prod", prod);
  bind("max", max);
  bind("min", min);
  bind("mean", mean);
  bind("argmax", argmax);
  bind("argmin", argmin);
  bind("any", any);
  bind("all", all);
  bind("count_nonzero", count_nonzero);
  bind("logsumexp", logsumexp);
  bind("softmax", softmax);
  bind("log_softmax", log_softmax);
  bind("median", median);
  bind("quantile", quantile);
  bind("nansum", nansum);
  bind("nanprod", nanprod);
  bind("nanmax", nanmax);
  bind("nanmin", nanmin);
  bind("nanmean", nanmean);
  bind("nanvar", nanvar);
  bind("nanmedian", nanmedian);
  bind("nanquantile", nanquantile);
  bind("var", var);
  bind("cov", cov);
  bind("diff", diff);
  bind("gradient", gradient);
  bind("interp", interp);
  bind("convolve", convolve);
  bind("cumsum", +[](X x, Axis axis, Where where) { return cumsum(x, axis, where); });
  bind("cumprod", +[](X x, Axis axis, Where where) { return cumprod(x, axis, where); });
  bind(
      "bincount", +[](X x, const std::optional<NDArray>& weights, Int least, Where where) {
        return weights ? bincount(x, *weights, least, where) : bincount(x, least, where);
      });
  bind(
      "histogram", +[](X x, Int bins, std::optional<std::pair<double, double>> range,
                       const std::optional<NDArray>& weights,
                       Where where) { return histogram(x, bins, range, weights, where); });
  bind(
      "histogram_between", +[](X x, X edges, const std::optional<NDArray>& weights, Where where) {
        return histogram(x, edges, weights, where);
      });
  bind("segment_sum", +[](X x, X offsets, Where where) { return segment_sum(x, offsets, where); });
}

void bind_algebra(const Binder& bind) {
  bind(
      "einsum", +[](const std::string& subscripts, const Arrays& operands, Where where) {
        return einsum(subscripts, operands, where);
      });
  bind(
      "tensordot", +[](X a, X b, const Axes& of_a, const Axes& of_b, Where where) {
        return tensordot(a, b, of_a, of_b, where);
      });
  bind("cross", linalg::cross);
  bind("matrix_power", linalg::matrix_power);
  bind("expm", linalg::expm);
  bind("vector_norm", linalg::vector_norm);
  bind("matrix_norm", linalg::matrix_norm);
  bind("solve", linalg::solve);
  bind("solve_triangular", linalg::solve_triangular);
  bind("inv", linalg::inv);
  bind("cholesky", linalg::cholesky);
  bind("det", linalg::det);
  bind("slogdet", linalg::slogdet);
  bind("lu", linalg::lu);
  bind("qr", linalg::qr);
  bind("svd", linalg::svd);
  bind("svdvals", linalg::svdvals);
  bind("eigh", linalg::eigh);
  bind("eigvalsh", linalg::eigvalsh);
  bind("eig", linalg::eig);
  bind("eigvals", linalg::eigvals);
  bind("matrix_rank", linalg::matrix_rank);
  bind("pinv", linalg::pinv);
  bind("lstsq", linalg::lstsq);
  bind("fft", fft::fft);
  bind("ifft", fft::ifft);
  bind("rfft", fft::rfft);
  bind("irfft", fft::irfft);
  bind("hfft", fft::hfft);
  bind("ihfft", fft::ihfft);
}

// Each list of options has the lists of the struct, in its order.
void bind_layers(const Binder& bind) {
  using Lists = const std::vector<Shape>&;
  using Optional = const std::optional<NDArray>&;
  bind(
      "conv",
      +[](X x, X weights, Optional bias, Lists lists, Int groups, bool is_transposed, Where where) {
        const ConvOptions options{lists.at(0), lists.at(1), lists.at(2),
                                  lists.at(3), groups,      lists.at(4)};
        if (is_transposed)
          return bias ? conv_transpose(x, weights, *bias, options, where)
                      : conv_transpose(x, weights, options, where);
        return bias ? conv(x, weights, *bias, options, where) : conv(x, weights, options, where);
      });
  bind(
      "pool", +[](X x, const Shape& window, Lists lists, bool ceil_mode,
                  std::optional<bool> counts_padding, Where where) {
        const PoolOptions options{lists.at(0), lists.at(1), lists.at(2),
                                  lists.at(3), ceil_mode,   counts_padding.value_or(true)};
        return (counts_padding ? avg_pool : max_pool)(x, window, options, where);
      });
  bind("layer_norm", layer_norm);
  bind("rms_norm", rms_norm);
  bind("batch_norm", batch_norm);
  bind(
      "attention",
      +[](X query, X key, X value, Optional mask, bool is_causal, std::optional<double> scale,
          Where where) { return attention(query, key, value, {mask, is_causal, scale}, where); });
  bind(
      "quantize", +[](X x, int bits, Int group_size, Where where) {
        return quantize(x, {bits, group_size}, where);
      });
  bind(
      "dequantize",
      +[](X values, X scales, Where where) { return dequantize({values, scales}, where); });
  bind(
      "quantized_matmul", +[](X x, Optional x_scales, X values, X scales, Where where) {
        return x_scales ? quantized_matmul(Quantized{x, *x_scales}, {values, scales}, where)
                        : quantized_matmul(x, {values, scales}, where);
      });
}

void bind_draws(const Binder& bind) {
  using Sizes = const Shape&;
  bind(
      "uniform", +[](X key, Sizes shape, X low, X high, Where where) {
        return random::uniform({key, where}, shape, low, high);
      });
  bind(
      "normal", +[](X key, Sizes shape, X loc, X scale, Where where) {
        return random::normal({key, where}, shape, loc, scale);
      });
  bind(
      "exponential", +[](X key, Sizes shape, X scale, Where where) {
        return random::exponential({key, where}, shape, scale);
      });
  bind(
      "gamma", +[](X key, Sizes shape, X concentration, X scale, Where where) {
        return random::gamma({key, where}, shape, concentration, scale);
      });
  bind(
      "poisson", +[](X key, Sizes shape, X rate, Where where) {
        return random::poisson({key, where}, shape, rate);
      });
  bind(
      "randint", +[](X key, Sizes shape, X low, X high, DType dtype, Where where) {
        return random::randint({key, where}, shape, low, high, dtype);
      });
}

void bind_files(const Binder& bind) {
  using Named = std::map<std::string, NDArray>;
  using Path = const std::filesystem::path&;
  bind("load_npy", load_npy);
  bind("load_npz", load_npz);
  bind("load_safetensors", load_safetensors);
  bind("save_npy", +[](Path path, X x, Where where) { return save_npy(path, x, where), true; });
  bind(
      "save_npz", +[](Path path, const Named& arrays, bool is_compressed, Where where) {
        return (is_compressed ? save_npz_compressed : save_npz)(path, arrays, where), true;
      });
  bind(
      "save_safetensors",
      +[](Path path, const Named& arrays, const std::map<std::string, std::string>& metadata,
          Where where) { return save_safetensors(path, arrays, metadata, where), true; });
}

}  // namespace

void bind_functions(nb::module_& module) {
  nb::module_ functions = module.def_submodule("functions");
  const Binder bind(functions);
  bind_arrays(bind);
  bind_statistics(bind);
  bind_algebra(bind);
  bind_layers(bind);
  bind_draws(bind);
  bind_files(bind);
}

}  // namespace lazuli::python
