// The copy family on the CPU: runs of bytes where both sides are contiguous, and else squares that fit the L1 cache.
#include <cstring>
#include <utility>

#include "copy/cpu_squares.h"
#include "copy/runs.h"
#include "core/arithmetic.h"
#include "core/copy_bytes.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "cpu/streaming.h"
#include "map/problem.h"

namespace kernelry::copy {
namespace {

constexpr int64_t kSide = 64;
// A shorter run has too few whole cache lines.
constexpr uint64_t kLeastStreamedRun = 1024;

// A move as a batch of matrices. The columns are the output's last axis, and the rows the input's closest.
class Move {
 public:
  Move(const map::Problem& p, const Layout& output, int64_t isa) : from_(p.inputs[0]), to_(p.output), batch_(p.shape) {
    const size_t last = p.shape.rank() - 1;
    columns_ = {std::exchange(batch_[last], 1), from_.strides[last], to_.strides[last]};
    const bool runs = columns_.from_step == 1 && columns_.to_step == 1;
    if (last > 0) {
      size_t row = last - 1;
      for (size_t axis = 0; axis < last && !runs; ++axis) row = std::abs(from_.strides[axis]) == 1 ? axis : row;
      rows_ = {std::exchange(batch_[row], 1), from_.strides[row], to_.strides[row]};
    }
    if (rows_.from_step == 1 && columns_.to_step == 1 && !runs) transposer_ = transposer_for(size_of(to_.dtype), isa);
    if (runs && bytes_of(to_.dtype, columns_.size) >= kLeastStreamedRun)
      streamer_ = cpu::streamer_for(bytes_of(output.dtype, output.shape.count()), isa);
    // Where one side is short, as a pixel's colours are, a tile reaches further along the other.
    const int64_t area = runs || last == 0 ? kTaskElements : kSide * kSide;
    columns_.side = std::min(columns_.size, runs ? area : area / std::min(rows_.size, kSide));
    rows_.side = std::min(rows_.size, ceil_div(area, columns_.side));
    if (transposer_ != nullptr && rows_.size < kSide) {
      // The output is then a few streams in any order, and the input one only in its own.
      const Shape order = memory_order(from_.strides);
      for (Shape* sizes : {&batch_, &from_.strides, &to_.strides}) *sizes = permuted(*sizes, order);
    }
    tiles_ = batch_.count() * rows_.tiles() * columns_.tiles();
    tiles_per_task_ = ceil_div(kTaskElements, rows_.side * columns_.side);
  }

  void run(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const {
    for_each_range(context, tiles_, tiles_per_task_, [&](int64_t first, int64_t end) {
      void* scratch =
          transposer_ != nullptr ? context.scratch(bytes_of(to_.dtype, rows_.side * columns_.side)) : nullptr;
      visit_bits(to_.dtype, [&]<class T>(T) {
        for (int64_t tile = first; tile < end; ++tile) {
          copy_tile<sizeof(T)>(tile, static_cast<const char*>(inputs[from_.port].data),
                               static_cast<char*>(outputs[to_.port].data), scratch);
        }
      });
      if (streamer_ != nullptr) cpu::end_streaming();
    });
  }

 private:
  struct Axis {
    int64_t size = 1;
    int64_t from_step = 0;
    int64_t to_step = 0;
    int64_t side = 1;  // of a tile
    int64_t tiles() const { return ceil_div(size, side); }
  };

  template <int64_t kBytes>
  void copy_tile(int64_t tile, const char* from, char* to, void* scratch) const {
    const int64_t column = tile % columns_.tiles() * columns_.side;
    const int64_t first_row = tile / columns_.tiles() % rows_.tiles() * rows_.side;
    const int64_t matrix = tile / columns_.tiles() / rows_.tiles();
    const int64_t from_offset = from_.offset + offset_at(batch_, from_.strides, matrix) + column * columns_.from_step;
    const int64_t to_offset = to_.offset + offset_at(batch_, to_.strides, matrix) + column * columns_.to_step;
    const int64_t count = std::min(columns_.side, columns_.size - column);
    const int64_t end_row = std::min(first_row + rows_.side, rows_.size);
    if (transposer_ != nullptr) {
      return transposer_({from + (from_offset + first_row) * kBytes, columns_.from_step,
                          to + (to_offset + first_row * rows_.to_step) * kBytes, rows_.to_step, count,
                          end_row - first_row, scratch});
    }
    const int64_t from_step = columns_.from_step * kBytes;
    const int64_t to_step = columns_.to_step * kBytes;
    for (int64_t row = first_row; row < end_row; ++row) {
      const char* source = from + (from_offset + row * rows_.from_step) * kBytes;
      char* target = to + (to_offset + row * rows_.to_step) * kBytes;
      if (from_step == kBytes && to_step == kBytes) {
        (streamer_ != nullptr ? streamer_ : copy_bytes)(target, source, count * kBytes);
      } else {
        for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * to_step, source + i * from_step, kBytes);
      }
    }
  }

  map::Walk from_;
  map::Walk to_;
  Shape batch_;  // with 1 for the rows and the columns
  Axis rows_;
  Axis columns_;
  Transposer transposer_ = nullptr;  // where the input's columns are contiguous, and the output's rows
  cpu::Streamer streamer_ = nullptr;
  int64_t tiles_;
  int64_t tiles_per_task_;
};

class CopyKernel final : public CpuKernel {
 public:
  explicit CopyKernel(const CpuKernelInfo& info) {
    for (const Value& move : info.derived["problem"]["moves"].as_list()) {
      const map::Problem p = map::Problem::from_value(move);
      moves_.emplace_back(p, info.outputs.at(p.output.port), info.isa);
    }
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    for (const Move& move : moves_) move.run(inputs, outputs, context);
  }

 private:
  std::vector<Move> moves_;
};

const cpu::BuiltinKernel kCopy("copy", [](const CpuKernelInfo& info) { return std::make_unique<CopyKernel>(info); });

}  // namespace
}  // namespace kernelry::copy
