// ReverseSequence on the CPU. A row is one step of one sequence.
#include "copy/runs.h"
#include "core/copy_bytes.h"
#include "core/fault.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/kernel_registry.h"

namespace kernelry::gather {
namespace {

class ReverseKernel final : public CpuKernel {
 public:
  explicit ReverseKernel(const CpuKernelInfo& info)
      : rows_(axes_of(info.outputs[0].shape, 0, 2)),
        time_axis_(info.attrs["time_axis"].as_int()),
        columns_(info.derived["sizes"]["columns"].as_int()),
        fault_(info.derived["tooLong"].as_string()) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const std::span lengths(static_cast<const int64_t*>(inputs[1].data), rows_[1 - time_axis_]);
    for (const int64_t length : lengths) {
      if (length < 0 || length > rows_[time_axis_]) fail("{}", fault_text(fault_, length));
    }
    const int64_t task_rows = ceil_div(copy::kTaskElements, columns_);
    for_each_piece(context, rows_.count(), task_rows, [&](int64_t first, int64_t count) {
      visit_bits(outputs[0].dtype, [&]<class T>(T) {
        reverse(static_cast<const T*>(inputs[0].data), lengths.data(), static_cast<T*>(outputs[0].data), first, count);
      });
    });
  }

 private:
  template <class T>
  void reverse(const T* x, const int64_t* lengths, T* y, int64_t first, int64_t count) const {
    const int64_t minors = rows_[1];
    const int64_t columns = columns_;
    const bool time_first = time_axis_ == 0;
    int64_t major = first / minors;
    int64_t minor = first % minors;
    for (int64_t row = first; row < first + count; ++row) {
      const int64_t time = time_first ? major : minor;
      const int64_t length = lengths[time_first ? minor : major];
      const int64_t source = row + (time < length ? length - 1 - 2 * time : 0) * (time_first ? minors : 1);
      if (columns == 1) {
        y[row] = x[source];
      } else {
        copy_bytes(y + row * columns, x + source * columns, columns * sizeof(T));
      }
      if (++minor == minors) {
        minor = 0;
        ++major;
      }
    }
  }

  Shape rows_;
  int64_t time_axis_;
  int64_t columns_;
  std::string fault_;
};

const cpu::BuiltinKernel kReverse("reverse_sequence",
                                  [](const CpuKernelInfo& info) { return std::make_unique<ReverseKernel>(info); });

}  // namespace
}  // namespace kernelry::gather
