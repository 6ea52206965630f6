// The scan family on the CPU. Threads share out the rows and the columns, or the parts of a few long sums. The shape
// alone decides on parts, so the threads change no bit.
#include <cstring>
#include <utility>

#include "copy/runs.h"
#include "core/copy.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "scan/cpu_loops.h"

namespace kernelry::scan {
namespace {

constexpr int64_t kPartSteps = 1 << 15;

class ScanKernel final : public CpuKernel {
 public:
  explicit ScanKernel(const CpuKernelInfo& info)
      : p_(Problem::from_value(info.derived["problem"])),
        dtype_(info.outputs[0].dtype),
        loops_(loops_for(p_.op, size_of(dtype_) == 2 ? DType::float32 : dtype_, info.isa)),
        steps_(p_.length - int64_t{p_.exclusive}),
        pitch_(p_.reverse ? -p_.inner : p_.inner),
        threads_(info.threads) {
    if (size_of(dtype_) == 2) halves_.emplace(dtype_, DType::float32, info.isa);
    const int64_t useful = ceil_div(p_.length * p_.inner, copy::kTaskElements);
    const int64_t shares = std::min(ceil_div(threads_, p_.outer), useful);
    columns_ = std::min({round_up(ceil_div(p_.inner, shares), 64), kMaxColumns, p_.inner});
    const double neutral = p_.op == Op::product ? 1 : 0;
    const auto whole = static_cast<int64_t>(neutral);
    copy_elements(is_float(dtype_) ? View(&neutral, {}) : View(&whole, {}), dtype_, &neutral_);
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const void* x = inputs[0].data;
    void* y = outputs[0].data;
    if (loops_.total != nullptr && !halves_ && p_.inner == 1 && p_.outer < 4 && steps_ >= 8 * kPartSteps) {
      for (int64_t outer = 0; outer < p_.outer; ++outer) sum_in_parts(x, y, start_of(outer), context);
      return;
    }
    const int64_t strips = ceil_div(p_.inner, columns_);
    const int64_t piece = ceil_div(copy::kTaskElements, p_.length * columns_);
    for_each_piece(context, p_.outer * strips, piece, [&](int64_t first, int64_t count) {
      void* scratch = context.scratch(kMaxColumns * (kStateBytes + 2 * sizeof(float)));
      for (int64_t strip = first; strip < first + count; ++strip) {
        const int64_t column = strips == 1 ? 0 : strip % strips * columns_;
        const int64_t start = start_of(strips == 1 ? strip : strip / strips) + column;
        const int64_t columns = std::min(columns_, p_.inner - column);
        if (p_.exclusive) write_neutral(y, start, columns);
        if (halves_) {
          scan_halves(*halves_, x, y, start, columns, scratch);
        } else if (steps_ > 0) {
          loops_.scan(tile_at(x, y, start, steps_, columns, true), scratch);
        }
      }
    });
  }

 private:
  int64_t start_of(int64_t outer) const { return (outer * p_.length + (p_.reverse ? p_.length - 1 : 0)) * p_.inner; }

  // An exclusive scan is an inclusive one whose results go one step further on.
  int64_t shift() const { return p_.exclusive ? pitch_ : 0; }

  Tile tile_at(const void* x, void* y, int64_t start, int64_t steps, int64_t columns, bool fresh) const {
    return {advance(x, start, dtype_), advance(y, start + shift(), dtype_), pitch_, steps, columns, fresh};
  }

  // The lowest place of the steps from `start` on.
  int64_t lowest(int64_t start, int64_t steps) const { return p_.reverse ? start + (steps - 1) * pitch_ : start; }

  void write_neutral(void* y, int64_t start, int64_t columns) const {
    visit_bits(dtype_, [&]<class T>(T bits) {
      std::memcpy(&bits, &neutral_, sizeof(T));
      copy::fill_run(static_cast<T*>(y) + start, columns, bits);
    });
  }

  // Through buffers of float32, as many steps at a time as lie together.
  void scan_halves(const cpu::Converter& halves, const void* x, void* y, int64_t start, int64_t columns,
                   void* scratch) const {
    float* terms = reinterpret_cast<float*>(static_cast<char*>(scratch) + kMaxColumns * kStateBytes);
    float* results = terms + kMaxColumns;
    const int64_t together = columns == p_.inner ? kMaxColumns / columns : 1;
    for (int64_t done = 0; done < steps_; done += together) {
      const int64_t steps = std::min(together, steps_ - done);
      const int64_t place = lowest(start + done * pitch_, steps);
      const int64_t first = start + done * pitch_ - place;
      halves.widen(x, place, 1, steps * columns, terms);
      loops_.scan({terms + first, results + first, pitch_, steps, columns, done == 0}, scratch);
      halves.narrow(results, steps * columns, y, place + shift());
    }
  }

  // In waves, so that a part is still in a cache when it is read again.
  void sum_in_parts(const void* x, void* y, int64_t start, CpuContext& context) const {
    if (p_.exclusive) write_neutral(y, start, 1);
    std::vector<double> sums(4 * threads_);
    double sum = 0;
    for (int64_t done = 0; done < steps_; done += std::ssize(sums) * kPartSteps) {
      const int64_t wave = std::min<int64_t>(std::ssize(sums) * kPartSteps, steps_ - done);
      for_each_piece(context, wave, kPartSteps, [&](int64_t first, int64_t steps) {
        const int64_t place = lowest(start + (done + first) * pitch_, steps);
        sums[first / kPartSteps] = loops_.total(advance(x, place, dtype_), steps);
      });
      for (double& own : sums) own = std::exchange(sum, sum + own);
      for_each_piece(context, wave, kPartSteps, [&](int64_t first, int64_t steps) {
        loops_.scan(tile_at(x, y, start + (done + first) * pitch_, steps, 1, false), &sums[first / kPartSteps]);
      });
    }
  }

  Problem p_;
  DType dtype_;
  Loops loops_;
  int64_t steps_;  // that read an element
  int64_t pitch_;
  int64_t threads_;
  int64_t columns_;  // of a strip
  uint64_t neutral_ = 0;
  std::optional<cpu::Converter> halves_;
};

const cpu::BuiltinKernel kScan("scan", [](const CpuKernelInfo& info) { return std::make_unique<ScanKernel>(info); });

}  // namespace
}  // namespace kernelry::scan
