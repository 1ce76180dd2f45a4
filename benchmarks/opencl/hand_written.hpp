// The elementwise workloads as OpenCL C that a person would write: the baseline for fused kernels.
#pragma once

#include <array>

namespace workloads {

inline constexpr std::array kHandWrittenNames{"axpby_chain", "gelu_tanh", "black_scholes",
                                              "adam_step"};

// Each takes its workload's inputs, and then its outputs. T is float, or a vector of floats.
inline constexpr const char* kHandWritten = R"(
kernel void copy(global const T* restrict x, global T* restrict out) {
  const size_t i = get_global_id(0);
  out[i] = x[i];
}

kernel void axpby_chain(global const T* restrict x, global const T* restrict y,
                        global const T* restrict z, global T* restrict out) {
  const size_t i = get_global_id(0);
  out[i] = (1.5f * x[i] + 0.75f * y[i]) * z[i] + 0.25f;
}

kernel void gelu_tanh(global const T* restrict in, global T* restrict out) {
  const size_t i = get_global_id(0);
  const T x = in[i];
  out[i] = 0.5f * x * (1.0f + tanh(0.7978845608f * (x + 0.044715f * x * x * x)));
}

kernel void black_scholes(global const T* restrict spots, global const T* restrict strikes,
                          global const T* restrict terms, global T* restrict call,
                          global T* restrict put) {
  const size_t i = get_global_id(0);
  const T spot = spots[i], strike = strikes[i], years = terms[i];
  const T spread = 0.3f * sqrt(years);
  const T d1 = (log(spot / strike) + 0.065f * years) / spread;
  const T n1 = 0.5f + 0.5f * erf(d1 * M_SQRT1_2_F);
  const T n2 = 0.5f + 0.5f * erf((d1 - spread) * M_SQRT1_2_F);
  const T discounted = strike * exp(-0.02f * years);
  call[i] = spot * n1 - discounted * n2;
  put[i] = discounted * (1.0f - n2) - spot * (1.0f - n1);
}

kernel void adam_step(global const T* restrict p, global const T* restrict gradients,
                      global const T* restrict m, global const T* restrict v,
                      global T* restrict new_p, global T* restrict new_m,
                      global T* restrict new_v) {
  const size_t i = get_global_id(0);
  const T g = gradients[i];
  const T mean = 0.9f * m[i] + 0.1f * g;
  const T square = 0.999f * v[i] + 0.001f * g * g;
  new_p[i] = p[i] - 1e-3f * (mean / 0.65132156f) / (sqrt(square / 0.0099551198f) + 1e-8f);
  new_m[i] = mean;
  new_v[i] = square;
}
)";

}  // namespace workloads
