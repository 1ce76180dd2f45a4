// Factorisations that advance by panels of columns. While one thread updates and factors the next
// panel, the others update the rest, each with routines of one thread. OpenBLAS's own parallel LU
// cannot be moved to another team.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/lapack/routines.hpp"

namespace lazuli::lapack {

// Column-major.
template <class T>
struct Matrix {
  T* data;
  int rows;
  int columns;

  [[nodiscard]] T* at(int row, int column) const {
    return data + std::int64_t{column} * rows + row;
  }
};

inline int panel_width(int side) { return std::clamp(side / 256 * 32, 32, 192); }

// Calls factor(first, width) on each panel of the first `side` columns, and then
// update(first, width, from, count) on columns that cover all after it.
void by_panels(int side, int columns, int threads, const auto& factor, const auto& update) {
  const int panel = panel_width(side);
  factor(0, std::min(panel, side));
#pragma omp parallel num_threads(threads) if (threads > 1)
  for (int first = 0; first < side; first += panel) {
    const int width = std::min(panel, side - first), next = first + width;
    const int next_width = std::min(panel, side - next), rest = columns - next - next_width;
    const int pieces = std::min((rest + panel - 1) / panel, 4 * threads);
#pragma omp for schedule(dynamic)
    for (int piece = -1; piece < pieces; ++piece) {
      const auto edge = [&](int number) {
        constexpr int kWhole = 8;  // Pieces grow shorter, so that the threads end together.
        const double left = 1 - static_cast<double>(number) / pieces;
        return number == 0
                   ? columns - rest
                   : columns - static_cast<int>(rest * left * (1 + left) / 2) / kWhole * kWhole;
      };
      if (piece >= 0 && edge(piece + 1) > edge(piece))
        update(first, width, edge(piece), edge(piece + 1) - edge(piece));
      if (piece >= 0 || next_width == 0) continue;
      update(first, width, next, next_width);
      factor(next, next_width);
    }
  }
}

// As `getrf`. False if a pivot is 0.
template <class T>
bool factor_lu(const Matrix<T>& a, int* pivots, int threads) {
  const int m = a.rows, side = std::min(m, a.columns);
  if (threads == 1) return LAZULI_LAPACK(getrf, m, a.columns, a.data, m, pivots) == 0;
  bool is_regular = true;
  const auto exchange = [&](int first_row, int last_row, int from, int count) {
    LAZULI_LAPACK(laswp, count, a.at(0, from), m, first_row + 1, last_row, pivots, 1);
  };
  by_panels(
      side, a.columns, threads,
      [&](int first, int width) {
        is_regular &=
            LAZULI_LAPACK(getrf, m - first, width, a.at(first, first), m, pivots + first) == 0;
        for (int i = first; i < first + width; ++i) pivots[i] += first;
      },
      [&](int first, int width, int from, int count) {
        const int next = first + width;
        exchange(first, next, from, count);
        LAZULI_BLAS(trsm, CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, width,
                    count, blas_number<T, 1>(), a.at(first, first), m, a.at(first, from), m);
        LAZULI_BLAS(gemm, CblasColMajor, CblasNoTrans, CblasNoTrans, m - next, count, width,
                    blas_number<T, -1>(), a.at(next, first), m, a.at(first, from), m,
                    blas_number<T, 1>(), a.at(next, from), m);
      });
  const int panel = panel_width(side);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int next = panel; next < side; next += panel) exchange(next, side, next - panel, panel);
  return is_regular;
}

}  // namespace lazuli::lapack
