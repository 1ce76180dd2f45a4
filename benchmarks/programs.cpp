// Ten programs in the style of scientific and data code. peers/programs.py has them for the peers.
#include <numbers>

#include "workloads.hpp"

namespace workloads {
namespace {

namespace lz = lazuli;
using lz::NDArray;
using lz::newaxis;
using lz::Slice;

Arrays n_body(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray &position = in[0], &mass = in[1];
  const NDArray d = position(newaxis) - position(Slice{}, newaxis);
  const NDArray r2 = lz::sum(d * d, 2) + 0.01;
  const NDArray pull = mass / (r2 * lz::sqrt(r2));
  return {lz::sum(d * pull(lz::ellipsis, newaxis), 1)};
}

Arrays nearest_centre(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray d = in[0](Slice{}, newaxis) - in[1](newaxis);
  return {lz::argmin(lz::sum(d * d, 2), 1)};
}

Arrays pendulums(const Arrays& in, const Arrays& /*weights*/) {
  NDArray angle = in[0], speed = in[1];
  for (int step = 0; step < 10; ++step) {
    speed = speed - 0.01 * (9.81 * lz::sin(angle) + 0.1 * speed);
    angle = angle + 0.01 * speed;
  }
  return {angle, speed};
}

Arrays reaction_diffusion(const Arrays& in, const Arrays& /*weights*/) {
  const auto laplacian = [](const NDArray& z) {
    return lz::roll(z, 1, 0) + lz::roll(z, -1, 0) + lz::roll(z, 1, 1) + lz::roll(z, -1, 1) - 4 * z;
  };
  const NDArray &u = in[0], &v = in[1];
  const NDArray reaction = u * v * v;
  return {u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u),
          v + 0.08 * laplacian(v) + reaction - 0.1 * v};
}

Arrays sobel(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray& rgb = in[0];
  const NDArray grey =
      0.299 * rgb(lz::ellipsis, 0) + 0.587 * rgb(lz::ellipsis, 1) + 0.114 * rgb(lz::ellipsis, 2);
  const Slice all, before{.stop = -2}, middle{1, -1}, after{.start = 2};
  const NDArray across = grey(all, after) - grey(all, before);
  const NDArray down = grey(after) - grey(before);
  const NDArray gx = across(before) + 2 * across(middle) + across(after);
  const NDArray gy = down(all, before) + 2 * down(all, middle) + down(all, after);
  return {lz::sqrt(gx * gx + gy * gy)};
}

Arrays distillation_loss(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray student = lz::log_softmax(in[0] / 2), teacher = lz::log_softmax(in[1] / 2);
  return {lz::sum(lz::exp(teacher) * (teacher - student), 1)};
}

Arrays correlation(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray z = (in[0] - lz::mean(in[0], 0)) / lz::sqrt(lz::var(in[0], 0));
  return {lz::matmul(lz::transpose(z), z) / in[0].shape(0)};
}

Arrays logistic_gradient(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray &x = in[0], &y = in[1], &w = in[2];
  const NDArray error = 1 / (1 + lz::exp(-lz::matmul(x, w))) - y;
  return {lz::matmul(lz::transpose(x), error) / x.shape(0)};
}

Arrays haversine(const Arrays& in, const Arrays& /*weights*/) {
  const double radians = std::numbers::pi / 180;
  const NDArray from = in[0] * radians, to = in[2] * radians;
  const NDArray north = lz::sin((to - from) / 2), east = lz::sin((in[3] - in[1]) * radians / 2);
  return {2 * 6371 *
          lz::arcsin(lz::sqrt(north * north + lz::cos(from) * lz::cos(to) * east * east))};
}

Arrays asian_option(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray paths = 100 * lz::exp(lz::cumsum(0.0001 + 0.0126 * in[0], 1));
  return {lz::mean(paths, 1)};
}

}  // namespace

std::vector<Workload> programs() {
  const auto degrees = [](const char* name) {
    return Operand{name, {1000003}, -80, 80, lz::DType::Float64};
  };
  return {
      {"n_body", {{"position", {2000, 3}}, {"mass", {2000}, 0.5, 2}}, {}, n_body},
      {"nearest_centre", {{"points", {20000, 20}}, {"centres", {50, 20}}}, {}, nearest_centre},
      {"pendulums", {{"angle", {500000}}, {"speed", {500000}}}, {}, pendulums},
      {"reaction_diffusion",
       {{"u", {1000, 1000}, 0, 1}, {"v", {1000, 1000}, 0, 1}},
       {},
       reaction_diffusion},
      {"sobel", {{"rgb", {1081, 1921, 3}, 0, 1}}, {}, sobel},
      {"distillation_loss",
       {{"student", {128, 30522}}, {"teacher", {128, 30522}}},
       {},
       distillation_loss},
      {"correlation", {{"x", {20000, 150}}}, {}, correlation},
      {"logistic_gradient",
       {{"x", {100000, 60}}, {"y", {100000}, 0, 1}, {"w", {60}}},
       {},
       logistic_gradient},
      {"haversine",
       {degrees("lat1"), degrees("lon1"), degrees("lat2"), degrees("lon2")},
       {},
       haversine},
      {"asian_option", {{"shocks", {10000, 252}}}, {}, asian_option},
  };
}

}  // namespace workloads
