// The normalize family on the CPU. A row is read once, and its other passes find it in the cache.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "normalize/cpu.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/convert.h"
#include "cpu/vector_kernel.h"
#include "normalize/problem.h"
#include "normalize/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kMinTaskElements = 8192;

template <class T>
class NormalizeKernel final : public CpuKernel {
 public:
  explicit NormalizeKernel(const CpuKernelInfo& info)
      : p_(normalize::Problem::from_value(info.derived["problem"])),
        softmax_(p_.kind == "softmax"),
        centred_(p_.kind == "layer"),
        output_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        pitch_(round_up(p_.columns + 1, Batch<T>::kSize)),
        task_rows_(std::max(ceil_div(kMinTaskElements, p_.columns + 1), p_.rows / (4 * info.threads))) {
    for (const auto& input : info.inputs)
      inputs_.emplace_back(input ? input->dtype : dtype_of<T>, dtype_of<T>, info.isa);
  }

  bool takes_strided(size_t input) const override { return input > 0; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    context.parallel_for(ceil_div(p_.rows, task_rows_), [&](size_t task) {
      T* memory = static_cast<T*>(context.scratch(3 * pitch_ * sizeof(T)));
      const int64_t first = static_cast<int64_t>(task) * task_rows_;
      for (int64_t row = first; row < std::min(first + task_rows_, p_.rows); ++row) {
        softmax_ ? softmax(inputs[0].data, outputs[0].data, row, memory) : norm(inputs, outputs, row, memory);
      }
    });
  }

 private:
  void softmax(const void* x, void* y, int64_t row, T* values) const {
    inputs_[0].widen(x, p_.start_of(row), p_.step, p_.columns, values);
    const int64_t padded = pad_for_softmax(values, p_.columns);
    const T largest = largest_of(values, padded);
    constexpr int64_t kRun = 4096;
    double sum = 0;
    for (int64_t i = 0; i < padded; i += kRun) sum += exponentiate(values + i, std::min(kRun, padded - i), largest);
    const auto factor = static_cast<T>(1 / sum);
    T* result = output_.same && p_.step == 1 ? static_cast<T*>(y) + p_.start_of(row) : values;
    for_vectors<T>(p_.columns, [&](auto d, int64_t i) HWY_ATTR {
      hn::StoreU(hn::Mul(hn::LoadU(d, values + i), hn::Set(d, factor)), d, result + i);
    });
    if (result == values) output_.narrow(values, p_.columns, y, p_.start_of(row), p_.step);
  }

  // Null if the input is absent.
  const T* row_of(const normalize::Broadcast& input, std::span<const View> inputs, int64_t row, T* buffer) const {
    if (!input.present()) return nullptr;
    const cpu::Converter& converter = inputs_[input.port];
    const void* data = inputs[input.port].data;
    const int64_t start = offset_at(input.rows, input.row_strides, row);
    const int64_t step = input.column_strides.back();
    if (input.columns.rank() == 1) return converter.read(data, start, step, p_.columns, buffer);
    for_each_run(input.columns, input.column_strides, 0, p_.columns, [&](int64_t offset, int64_t done, int64_t length) {
      converter.widen(data, start + offset, step, length, buffer + done);
    });
    return buffer;
  }

  void norm(std::span<const View> inputs, std::span<const MutableView> outputs, int64_t row, T* memory) const {
    const int64_t count = p_.columns;
    const T* x = inputs_[0].read(inputs[0].data, row * count, 1, count, memory);
    for (const normalize::Broadcast* input : {&p_.skip, &p_.bias}) {
      const T* more = row_of(*input, inputs, row, memory + pitch_);
      if (more == nullptr) continue;
      for_vectors<T>(count, [&](auto d, int64_t i) HWY_ATTR {
        hn::StoreU(hn::Add(hn::LoadU(d, x + i), hn::LoadU(d, more + i)), d, memory + i);
      });
      x = memory;
    }
    if (p_.sum >= 0) output_.narrow(x, count, outputs[p_.sum].data, row * count);

    const auto size = static_cast<double>(count);
    const auto mean = static_cast<T>(
        centred_ ? sum_of<T>(count, [&](auto d, int64_t i) HWY_ATTR { return hn::LoadU(d, x + i); }) / size : 0);
    const double squares = sum_of<T>(count, [&](auto d, int64_t i) HWY_ATTR {
      const auto distance = hn::Sub(hn::LoadU(d, x + i), hn::Set(d, mean));
      return hn::Mul(distance, distance);
    });
    const auto inverse = static_cast<T>(1 / std::sqrt(squares / size + p_.epsilon));
    if (p_.mean >= 0) static_cast<float*>(outputs[p_.mean].data)[row] = static_cast<float>(mean);
    if (p_.inverse_deviation >= 0)
      static_cast<float*>(outputs[p_.inverse_deviation].data)[row] = static_cast<float>(inverse);

    const T* scale = row_of(p_.scale, inputs, row, memory + pitch_);
    const T* shift = row_of(p_.shift, inputs, row, memory + 2 * pitch_);
    T* y = output_.same ? static_cast<T*>(outputs[0].data) + row * count : memory;
    for_vectors<T>(count, [=](auto d, int64_t i) HWY_ATTR {
      const auto unit = hn::Mul(hn::Sub(hn::LoadU(d, x + i), hn::Set(d, mean)), hn::Set(d, inverse));
      hn::StoreU(hn::MulAdd(unit, hn::LoadU(d, scale + i), shift != nullptr ? hn::LoadU(d, shift + i) : hn::Zero(d)), d,
                 y + i);
    });
    if (!output_.same) output_.narrow(y, count, outputs[0].data, row * count);
  }

  normalize::Problem p_;
  bool softmax_;
  bool centred_;
  std::vector<cpu::Converter> inputs_;
  cpu::Converter output_;
  int64_t pitch_;
  int64_t task_rows_;
};

std::unique_ptr<CpuKernel> make_normalize(const CpuKernelInfo& info) {
  return cpu::make_for_real<NormalizeKernel>(info);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("normalize", make_normalize)
#endif
