// The matmuls that no library runs. A task is one panel of the result. For each slab of the depth
// it packs its share of both operands, and then runs the generated block all over the panel.
#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/copy_tile.hpp"
#include "backends/cpu/kernels.hpp"
#include "runtime/block.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

// A strip of b stays in the first-level cache, and a panel of a in the second.
constexpr std::int64_t kSlabDepth = 256;
constexpr std::int64_t kPanelRows = std::int64_t{32} * kBlockRows;
constexpr std::int64_t kPanelColumns = 512;

// The position of each matrix of a batch.
ir::Layout batch_layout(const ir::Layout& operand, const Shape& result) {
  const std::size_t rank = result.size() - 2;
  return {operand.offset, ir::part(result, 0, rank), ir::part(operand.moving_strides(), 0, rank)};
}

class MatmulKernel final : public runtime::Kernel {
 public:
  MatmulKernel(const ir::Contraction& problem, const CodeGenerator& generator, int threads)
      : generator_(generator),
        problem_(problem),
        a_batch_(batch_layout(problem.a, problem.shape)),
        b_batch_(batch_layout(problem.b, problem.shape)),
        code_(generator.compile_block(problem.dtype)),
        bytes_(static_cast<std::int64_t>(itemsize(problem.dtype))),
        block_columns_(std::int64_t{2} * generator.vector_bytes() / bytes_),
        slab_(std::min(kSlabDepth, problem.depth())),
        threads_(runtime::threads_for(static_cast<double>(ir::element_count(problem.shape)) *
                                          static_cast<double>(problem.depth() + 16) / 4,
                                      threads)) {
    const auto even_share = [](std::int64_t extent, std::int64_t most, std::int64_t multiple) {
      return ir::round_up(ir::ceil_div(extent, ir::ceil_div(extent, most)), multiple);
    };
    panel_rows_ = even_share(problem.rows(), kPanelRows, kBlockRows);
    panel_columns_ = even_share(problem.columns(), kPanelColumns, block_columns_);
    while (task_count() < std::int64_t{2} * threads_ && threads_ > 1 &&
           panel_columns_ >= 4 * block_columns_) {
      panel_columns_ = ir::round_up(panel_columns_ / 2, block_columns_);
    }
  }

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    runtime::parallel_for(task_count(), threads_,
                          [&](std::int64_t begin, std::int64_t end, int worker) {
                            for (std::int64_t task = begin; task < end; ++task) {
                              run_panel(buffers, scratch.data() + worker * worker_bytes(), task);
                            }
                          });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return threads_ * worker_bytes(); }
  [[nodiscard]] std::string implementation() const override {
    return cat("packed matmul in blocks of ", kBlockRows, " x ", block_columns_);
  }

  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return generator_.print_block(problem_.dtype, form);
  }

 private:
  [[nodiscard]] std::int64_t panels_down() const {
    return ir::ceil_div(problem_.rows(), panel_rows_);
  }
  [[nodiscard]] std::int64_t panels_across() const {
    return ir::ceil_div(problem_.columns(), panel_columns_);
  }
  [[nodiscard]] std::int64_t task_count() const {
    return ir::element_count(a_batch_.shape) * panels_down() * panels_across();
  }
  [[nodiscard]] std::size_t worker_bytes() const {
    return ir::round_up<std::size_t>((panel_rows_ + block_columns_) * slab_ * bytes_,
                                     ir::kCacheLineBytes);
  }

  // Copies `width` rows or columns of `depth` elements, with the depth outermost, and zeros up to
  // `padded`.
  void pack(std::byte* to, const StridedTile& from, std::int64_t depth, std::int64_t width,
            std::int64_t padded) const {
    if (width < padded) std::memset(to, 0, depth * padded * bytes_);
    copy_tile({to, padded, 1}, from, depth, width, bytes_);
  }

  void run_panel(std::span<const runtime::Buffer> buffers, std::byte* scratch,
                 std::int64_t task) const {
    const std::size_t last = problem_.shape.size() - 1;
    const ir::Dims& a_strides = problem_.a.strides;
    const ir::Dims& b_strides = problem_.b.strides;
    const std::int64_t left = task % panels_across() * panel_columns_;
    const std::int64_t top = task / panels_across() % panels_down() * panel_rows_;
    const std::int64_t batch = task / panels_across() / panels_down();
    const std::int64_t rows = std::min(panel_rows_, problem_.rows() - top);
    const std::int64_t right = std::min(left + panel_columns_, problem_.columns());
    std::byte* a =
        buffers[0].data + (a_batch_.position(batch) + top * a_strides[last - 1]) * bytes_;
    std::byte* b = buffers[1].data + b_batch_.position(batch) * bytes_;
    std::byte* c = buffers[2].data + (batch * problem_.rows() + top) * problem_.columns() * bytes_;
    std::byte* packed_b = scratch;
    std::byte* packed_a = scratch + block_columns_ * slab_ * bytes_;

    for (std::int64_t k = 0; k < problem_.depth(); k += slab_) {
      const std::int64_t depth = std::min(slab_, problem_.depth() - k);
      for (std::int64_t row = 0; row < rows; row += kBlockRows) {
        pack(packed_a + row * depth * bytes_,
             {a + (row * a_strides[last - 1] + k * a_strides[last]) * bytes_, a_strides[last],
              a_strides[last - 1]},
             depth, std::min<std::int64_t>(kBlockRows, rows - row), kBlockRows);
      }
      for (std::int64_t column = left; column < right; column += block_columns_) {
        const std::int64_t width = std::min(block_columns_, right - column);
        pack(packed_b,
             {b + (k * b_strides[last - 1] + column * b_strides[last]) * bytes_,
              b_strides[last - 1], b_strides[last]},
             depth, width, block_columns_);
        for (std::int64_t row = 0; row < rows; row += kBlockRows) {
          run_block(packed_a + row * depth * bytes_, packed_b,
                    {c + (row * problem_.columns() + column) * bytes_, problem_.columns()},
                    std::min<std::int64_t>(kBlockRows, rows - row), width, depth, k > 0);
        }
      }
    }
  }

  void run_block(const std::byte* a, const std::byte* b, const StridedTile& c, std::int64_t rows,
                 std::int64_t columns, std::int64_t depth, bool add) const {
    const auto block = code_->function<BlockFunction>(0);
    if (rows == kBlockRows && columns == block_columns_) {
      block(a, b, c.data, c.row_stride, depth, add);
      return;
    }
    alignas(ir::kCacheLineBytes) std::array<std::byte, sizeof(float) * kMaxLanes * 2 * kBlockRows>
        edge{};
    const StridedTile whole{edge.data(), block_columns_};
    if (add) copy_tile(whole, c, rows, columns, bytes_);
    block(a, b, whole.data, whole.row_stride, depth, add);
    copy_tile(c, whole, rows, columns, bytes_);
  }

  const CodeGenerator& generator_;
  ir::Contraction problem_;
  ir::Layout a_batch_;
  ir::Layout b_batch_;
  std::shared_ptr<const Code> code_;
  std::int64_t bytes_;
  std::int64_t block_columns_;
  std::int64_t slab_;
  int threads_;
  std::int64_t panel_rows_ = 0;
  std::int64_t panel_columns_ = 0;
};

}  // namespace

KernelPtr make_matmul_kernel(const ir::Contraction& problem, const CodeGenerator& generator,
                             int threads) {
  return std::make_unique<MatmulKernel>(problem, generator, threads);
}

}  // namespace lazuli::cpu
