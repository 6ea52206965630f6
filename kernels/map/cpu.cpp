// The map family on the CPU. The output is cut into blocks that stay in the L1 cache, and each step of the formula
// is one vector loop over a block. Dense float32 and float64 are read and written in place.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "map/cpu.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/strided.h"
#include "cpu/isa.h"
#include "cpu/kernel_registry.h"
#include "map/math-inl.h"
#include "map/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = 1024;
// Shorter rows are gathered into whole blocks; longer ones are worth a block each, which needs no copy.
constexpr int64_t kLongRow = 256;
// Some 3 µs of work: less does not pay for another thread.
constexpr int64_t kMinTaskElements = 8192;

// A block's values. With `mask` 0 every index reads the same batch, which is how constants are held.
template <class T>
struct Register {
  const T* data;
  int64_t mask;
};

template <class T>
using Loop = void (*)(Register<T> a, Register<T> b, T* out, int64_t count);

template <class T, auto kPrimitive>
HWY_NOINLINE void loop(Register<T> a, Register<T> b, T* out, int64_t count) {
  using B = Batch<T>;
  const int64_t whole = count - count % B::kSize;
  for (int64_t i = 0; i < whole; i += B::kSize) {
    kPrimitive(B::load(a.data + (i & a.mask)), B::load(b.data + (i & b.mask))).store(out + i);
  }
  if (whole == count) return;
  // The rest goes through the same code, so that an element's result does not depend on its place.
  T rest[2][B::kSize] = {};
  std::copy_n(a.data + (whole & a.mask), count - whole, rest[0]);
  std::copy_n(b.data + (whole & b.mask), count - whole, rest[1]);
  loop<T, kPrimitive>({rest[0], -1}, {rest[1], -1}, rest[0], B::kSize);
  std::copy_n(rest[0], count - whole, out + whole);
}

template <class T>
Loop<T> loop_named(std::string_view op) {
#define KERNELRY_PRIMITIVE(name) \
  if (op == #name) return loop<T, Primitives<T>::name>
  KERNELRY_PRIMITIVE(identity);
  KERNELRY_PRIMITIVE(add);
  KERNELRY_PRIMITIVE(sub);
  KERNELRY_PRIMITIVE(mul);
  KERNELRY_PRIMITIVE(div);
  KERNELRY_PRIMITIVE(relu);
  KERNELRY_PRIMITIVE(erf);
  KERNELRY_PRIMITIVE(tanh);
  KERNELRY_PRIMITIVE(sigmoid);
  KERNELRY_PRIMITIVE(swish);
  KERNELRY_PRIMITIVE(gelu);
  KERNELRY_PRIMITIVE(gelu_tanh);
#undef KERNELRY_PRIMITIVE
  fail("the CPU has no primitive '{}'", op);
}

template <class S>
class MapKernel final : public CpuKernel {
  using T = Wide<S>;
  static constexpr bool kInPlace = std::is_same_v<S, T>;
  static constexpr int64_t kBatch = Batch<T>::kSize;

 public:
  MapKernel(map::Problem problem, const CpuKernelInfo& info) : problem_(std::move(problem)) {
    for (size_t port = 0; port < info.inputs.size(); ++port) {
      if (info.inputs[port]) ports_.push_back(port);
    }
    for (const double constant : problem_.formula.constants)
      constants_.insert(constants_.end(), kBatch, static_cast<T>(constant));
    for (const map::Step& step : problem_.formula.steps) loops_.push_back(loop_named<T>(step.op));
    count_ = problem_.shape.count();
    // A few tasks for each thread even out the threads' speeds.
    task_elements_ =
        info.threads == 1 ? count_ : round_up(std::max(count_ / (info.threads * 4), kMinTaskElements), kBlock);
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    context.parallel_for(ceil_div(count_, task_elements_), [&](size_t task) {
      const int64_t first = static_cast<int64_t>(task) * task_elements_;
      run(inputs, static_cast<S*>(outputs[0].data), first, std::min(first + task_elements_, count_), context);
    });
  }

 private:
  void run(std::span<const View> inputs, S* output, int64_t first, int64_t end, CpuContext& context) const {
    const map::Formula& formula = problem_.formula;
    const size_t first_step = formula.inputs + formula.constants.size();
    const size_t blocks = formula.inputs + loops_.size();
    T* buffers = static_cast<T*>(
        context.scratch(blocks * kBlock * sizeof(T) + (first_step + loops_.size()) * sizeof(Register<T>)));
    auto* registers = reinterpret_cast<Register<T>*>(buffers + blocks * kBlock);
    for (size_t i = 0; i < formula.constants.size(); ++i) registers[formula.inputs + i] = {&constants_[i * kBatch], 0};

    const int64_t row = problem_.shape.back();
    while (first < end) {
      const int64_t left_in_row = row - first % row;
      const int64_t count = std::min({kBlock, end - first, row >= kLongRow ? left_in_row : kBlock});
      for (size_t i = 0; i < formula.inputs; ++i) {
        const S* data = static_cast<const S*>(inputs[ports_[i]].data);
        registers[i] = load(data, problem_.strides[i], first, count, count <= left_in_row, buffers + i * kBlock);
      }
      for (size_t i = 0; i < loops_.size(); ++i) {
        T* result = buffers + (formula.inputs + i) * kBlock;
        if constexpr (kInPlace) result = i + 1 == loops_.size() ? output + first : result;
        const std::vector<size_t>& arguments = formula.steps[i].arguments;
        loops_[i](registers[arguments.front()], registers[arguments.back()], result, count);
        registers[first_step + i] = {result, -1};
      }
      if constexpr (!kInPlace) narrow(buffers + (blocks - 1) * kBlock, count, output + first);
      first += count;
    }
  }

  Register<T> load(const S* data, const Strides& strides, int64_t first, int64_t count, bool one_row, T* buffer) const {
    const int64_t step = strides.back();
    if (one_row && step == 0) {
      widen(data + offset_at(problem_.shape, strides, first), 0, kBatch, buffer);
      return {buffer, 0};
    }
    if constexpr (kInPlace) {
      if (one_row && step == 1) return {data + offset_at(problem_.shape, strides, first), -1};
    }
    for_each_run(problem_.shape, strides, first, count, [&](int64_t offset, int64_t done, int64_t length) HWY_ATTR {
      widen(data + offset, step, length, buffer + done);
    });
    return {buffer, -1};
  }

  map::Problem problem_;
  std::vector<size_t> ports_;  // of the inputs that are present
  std::vector<T> constants_;   // a batch of each
  std::vector<Loop<T>> loops_;
  int64_t count_;
  int64_t task_elements_;
};

std::unique_ptr<CpuKernel> make_map_kernel(const CpuKernelInfo& info) {
  const map::Problem problem = map::Problem::from_value(info.derived["problem"]);
  if (info.outputs[0].dtype != problem.dtype || info.outputs[0].shape.count() != problem.shape.count()) {
    fail("a formula's output must have its inputs' type and the shape problem.outputShape");
  }
  return visit_float(problem.dtype, [&]<class S>(S) -> std::unique_ptr<CpuKernel> {
    return std::make_unique<MapKernel<S>>(problem, info);
  });
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {
HWY_EXPORT(make_map_kernel);
const cpu::BuiltinKernel kMap("map", [](const CpuKernelInfo& info) {
  return cpu::for_target(HWY_DISPATCH_TABLE(make_map_kernel), info.isa)(info);
});
}  // namespace
}  // namespace kernelry
#endif
