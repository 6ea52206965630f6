// elementPlaces(data, indices, axis), and GatherElements on the CPU.
#include "copy/runs.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/kernel_registry.h"
#include "gather/places.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gather {
namespace {

const ManifestFunction kElementPlaces("elementPlaces", [](const jinja::Arguments& a) {
  const Layout data = layout_of(a[0]);
  const Layout indices = layout_of(a[1]);
  return Places::along_axis(data, indices.shape, normal_axis(a[2].as_int(), data.shape, "data"))
      .to_value(indices.dtype);
});

class ElementsKernel final : public CpuKernel {
 public:
  explicit ElementsKernel(const CpuKernelInfo& info) : places_(Places::from_value(info.derived["places"])) {}

  bool takes_strided(size_t input) const override { return input == 0; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    for_each_piece(context, places_.shape.count(), copy::kTaskElements / 2, [&](int64_t first, int64_t total) {
      visit_bits(outputs[0].dtype, [&]<class T>(T) {
        const T* data = static_cast<const T*>(inputs[0].data);
        T* y = static_cast<T*>(outputs[0].data);
        if (inputs[1].dtype == DType::int32)
          return gather(data, static_cast<const int32_t*>(inputs[1].data), y, first, total);
        gather(data, static_cast<const int64_t*>(inputs[1].data), y, first, total);
      });
    });
  }

 private:
  template <class T, class Index>
  void gather(const T* data, const Index* indices, T* y, int64_t first, int64_t total) const {
    constexpr int64_t kLine = 64 / sizeof(T);
    const int64_t size = places_.sizes[0];
    const int64_t step = places_.steps[0];
    const int64_t stride = places_.strides.back();
    for_each_run(places_.shape, places_.strides, first, total, [=, this](int64_t offset, int64_t done, int64_t length) {
      // A row that will mostly be read arrives sooner in order than at random.
      if (step == 1 && stride == 0 && size <= length * kLine) {
        for (int64_t i = 0; i < size; i += kLine) __builtin_prefetch(data + offset + i);
      }
      for (int64_t i = first + done; i < first + done + length; ++i, offset += stride) {
        const int64_t index = indices[i] + (indices[i] < 0 ? size : 0);
        if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size)) [[unlikely]]
          places_.reject(indices[i]);
        y[i] = data[offset + index * step];
      }
    });
  }

  Places places_;
};

const cpu::BuiltinKernel kElements("gather_elements",
                                   [](const CpuKernelInfo& info) { return std::make_unique<ElementsKernel>(info); });

}  // namespace
}  // namespace kernelry::gather
