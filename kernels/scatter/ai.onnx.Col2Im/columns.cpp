// columnsProblem(input, image, block, attrs), and Col2Im on the CPU. The input is [images, taps..., blocks...].
#include "copy/runs.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "package/functions.h"
#include "scatter/window.h"

namespace kernelry::scatter {
namespace {

Value columns_problem(const jinja::Arguments& a) {
  const Shape x = a[0].as_shape();
  const Shape image = a[1].as_shape();
  const size_t rank = image.rank();
  if (rank == 0 || std::ranges::min(image) < 0) refuse("image_shape is {}, but must hold sizes", to_string(image));
  const Shape taps(window_numbers(a[2], "block_shape", rank, 1));
  const Shape strides(window_numbers(a[3]["strides"], "strides", rank, 1));
  const Shape dilations(window_numbers(a[3]["dilations"], "dilations", rank, 1));
  const std::vector<int64_t> pads = window_numbers(a[3]["pads"], "pads", 2 * rank, 0);
  Shape blocks;
  Shape overlaps;
  Dict uniforms;
  for (size_t i = 0; i < rank; ++i) {
    const int64_t reach = checked_add(checked_multiply(taps[i] - 1, dilations[i]), 1);
    const int64_t padded = checked_add(image[i], checked_add(pads[i], pads[rank + i]));
    blocks.push_back(padded < reach ? 0 : (padded - reach) / strides[i] + 1);
    overlaps.push_back(std::min(blocks[i], ceil_div(reach, strides[i])));
    // The shader's sums reach `limit`, so that must fit its integers too.
    const Dict fields{{"size", image[i]},         {"before", pads[i]},
                      {"taps", taps[i]},          {"stride", strides[i]},
                      {"dilation", dilations[i]}, {"reach", reach},
                      {"blocks", blocks[i]},      {"limit", checked_add(padded, strides[i])}};
    for (const auto& [name, value] : fields) uniforms.emplace_back(formatted("{}{}", name, i), value);
  }
  if (x[1] % taps.count() != 0 || x[2] != blocks.count()) {
    refuse("input is {}, but must be [N, a multiple of {}, {}], since the image has {} blocks of {}", to_string(x),
           taps.count(), blocks.count(), to_string(blocks), to_string(taps));
  }
  const Shape output = joined({x[0], x[1] / taps.count()}, image);
  uniforms.insert(uniforms.end(), {{"total", output.count()}, {"blocks", x[2]}});
  return Dict{{"rank", rank},
              {"taps", taps},
              {"blocks", blocks},
              {"strides", strides},
              {"dilations", dilations},
              {"before", Shape(std::span(pads).first(rank))},
              {"dilated", std::ranges::max(dilations) > 1},
              {"overlaps", overlaps.count()},
              {"uniforms", uniforms},
              {"outputShape", output}};
}

const ManifestFunction kColumnsProblem("columnsProblem", columns_problem);

// The blocks whose element at one tap lies inside the image.
struct Tap {
  Shape counts;
  int64_t from = 0;  // the first of them
  int64_t to = 0;    // its pixel
};

class ColumnsKernel final : public CpuKernel {
 public:
  explicit ColumnsKernel(const CpuKernelInfo& info)
      : dtype_(info.outputs[0].dtype),
        wide_(is_float(dtype_) ? (dtype_ == DType::float64 ? dtype_ : DType::float32) : DType::int64),
        converter_(dtype_, wide_, info.isa),
        image_(axes_of(info.outputs[0].shape, 2, info.outputs[0].shape.rank())),
        blocks_(info.derived["problem"]["blocks"].as_shape()),
        steps_(dense_strides(image_)) {
    const Value& problem = info.derived["problem"];
    const Shape taps = problem["taps"].as_shape();
    const Shape strides = problem["strides"].as_shape();
    const Shape dilations = problem["dilations"].as_shape();
    const Shape before = problem["before"].as_shape();
    Shape position = Shape::filled(taps.rank(), 0);
    for (bool more = blocks_.count() > 0; more; more = step_on(position, taps)) {
      Tap& tap = taps_.emplace_back();
      for (size_t i = 0; i < taps.rank(); ++i) {
        const int64_t shift = position[i] * dilations[i] - before[i];
        const int64_t first = ceil_div(std::max<int64_t>(-shift, 0), strides[i]);
        const int64_t end = std::min(blocks_[i], ceil_div(std::max<int64_t>(image_[i] - shift, 0), strides[i]));
        tap.counts.push_back(std::max<int64_t>(end - first, 0));
        if (end <= first) continue;
        tap.from += first * dense_strides(blocks_)[i];
        tap.to += (first * strides[i] + shift) * steps_[i];
      }
    }
    for (size_t i = 0; i < taps.rank(); ++i) steps_[i] *= std::min(strides[i], image_[i]);
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t pixels = image_.count();
    const int64_t piece = ceil_div(copy::kTaskElements, pixels + std::ssize(taps_) * blocks_.count());
    for_each_piece(context, outputs[0].shape.count() / pixels, piece, [&](int64_t first, int64_t count) {
      void* scratch = context.scratch(bytes_of(wide_, converter_.same ? 1 : pixels + blocks_.back()));
      for (int64_t image = first; image < first + count; ++image) {
        void* sums = converter_.same ? advance(outputs[0].data, image * pixels, dtype_) : scratch;
        if (wide_ == DType::float32) add_taps(inputs[0].data, image, static_cast<float*>(sums));
        if (wide_ == DType::float64) add_taps(inputs[0].data, image, static_cast<double*>(sums));
        if (wide_ == DType::int64) add_taps(inputs[0].data, image, static_cast<uint64_t*>(sums));
        if (!converter_.same) converter_.narrow(sums, pixels, outputs[0].data, image * pixels);
      }
    });
  }

 private:
  // If the input must be converted, there is room for a row of it after the sums.
  template <class T>
  void add_taps(const void* x, int64_t image, T* sums) const {
    const int64_t pixels = image_.count();
    const int64_t blocks = blocks_.count();
    const Strides strides = dense_strides(blocks_);
    const int64_t step = steps_.back();
    copy::fill_run(sums, pixels, T{});
    for (int64_t i = 0; i < std::ssize(taps_); ++i) {
      const Tap& tap = taps_[i];
      const int64_t first = (image * std::ssize(taps_) + i) * blocks + tap.from;
      const int64_t count = tap.counts.back();
      const Shape rows = axes_of(tap.counts, 0, tap.counts.rank() - 1);
      Shape row = Shape::filled(rows.rank(), 0);
      for (bool more = tap.counts.count() > 0; more; more = step_on(row, rows)) {
        const T* from = converter_.read(x, first + offset_of(row, strides), 1, count, sums + pixels);
        T* to = sums + tap.to + offset_of(row, steps_);
        if (step == 1) {
          copy::combine_run(to, from, count, std::plus<T>());
        } else {
          for (int64_t j = 0; j < count; ++j) to[j * step] += from[j];
        }
      }
    }
  }

  DType dtype_;
  DType wide_;
  cpu::Converter converter_;
  Shape image_;
  Shape blocks_;
  Strides steps_;  // in the image, from one block to the next
  std::vector<Tap> taps_;
};

const cpu::BuiltinKernel kColumns("columns",
                                  [](const CpuKernelInfo& info) { return std::make_unique<ColumnsKernel>(info); });

}  // namespace
}  // namespace kernelry::scatter
