// The scatters that take indices, on the CPU. All updates of one place belong to one task, which applies them in
// order, so the threads change no bit.
#include <cstring>

#include "copy/runs.h"
#include "core/copy_bytes.h"
#include "core/host_buffer.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "scatter/indexed.h"

namespace kernelry::scatter {
namespace {

using gather::Places;
using Exact = __int128;

// From this many elements on, neighbours are worth a task of their own.
constexpr int64_t kShared = 32;
// Stands for a place that another task has.
constexpr int64_t kSkipped = -1;

using Apply = void (*)(void* y, const void* updates, int64_t first, std::span<const int64_t> places, int64_t inner);

struct Replace {};

template <class T, class Combine>
void apply_updates(void* output, const void* given, int64_t first, std::span<const int64_t> places, int64_t inner) {
  constexpr bool kReplaces = std::is_same_v<Combine, Replace>;
  T* y = static_cast<T*>(output);
  const T* updates = static_cast<const T*>(given) + first * inner;
  if (inner == 1) {
    // Stores miss the cache one after the other, but these at once.
    constexpr size_t kAhead = 24;
    for (size_t i = 0; i < places.size(); ++i) {
      __builtin_prefetch(y + places[std::min(i + kAhead, places.size() - 1)], 1);
      const int64_t place = places[i];
      if constexpr (kReplaces) {
        y[place] = *updates++;
      } else {
        y[place] = Combine()(y[place], *updates++);
      }
    }
    return;
  }
  for (size_t i = 0; i < places.size(); ++i, updates += inner) {
    if (places[i] == kSkipped) continue;
    if constexpr (kReplaces) {
      copy_bytes(y + places[i] * inner, updates, inner * sizeof(T));
    } else {
      copy::combine_run(y + places[i] * inner, updates, inner, Combine());
    }
  }
}

// Either keeps a NaN.
template <bool kLargest>
struct Extreme {
  template <class T>
  T operator()(T a, T b) const {
    const T better = (kLargest ? b > a : b < a) ? b : a;
    return b == b ? better : b;  // NOLINT(misc-redundant-expression)
  }
};

// Sums and products are taken as `Wrapping`.
template <class T, class Wrapping = T>
Apply apply_for(const std::string& reduction) {
  if (reduction == "max") return apply_updates<T, Extreme<true>>;
  if (reduction == "min") return apply_updates<T, Extreme<false>>;
  if (reduction == "mul") return apply_updates<Wrapping, std::multiplies<Wrapping>>;
  return apply_updates<Wrapping, std::plus<Wrapping>>;
}

// The type that a reduction is computed in.
DType wide_type(DType dtype, const std::string& reduction) {
  if (reduction == "mean") return is_float(dtype) ? DType::float64 : DType::int64;
  if (reduction == "none" || size_of(dtype) == 8 || dtype == DType::int32) return dtype;
  return is_float(dtype) ? DType::float32 : DType::int64;
}

Apply apply_for(DType wide, const std::string& reduction) {
  if (reduction == "none") return visit_bits(wide, []<class T>(T) -> Apply { return apply_updates<T, Replace>; });
  if (reduction == "mean" && wide == DType::int64) return apply_updates<Exact, std::plus<Exact>>;
  switch (wide) {
    case DType::float32: return apply_for<float>(reduction);
    case DType::float64: return apply_for<double>(reduction);
    case DType::int32: return apply_for<int32_t, uint32_t>(reduction);
    case DType::int64: return apply_for<int64_t, uint64_t>(reduction);
    default: return apply_for<uint64_t>(reduction);
  }
}

class IndexedKernel final : public CpuKernel {
 public:
  explicit IndexedKernel(const CpuKernelInfo& info)
      : p_(Indexed::from_value(info.derived["problem"])),
        dtype_(info.outputs[0].dtype),
        wide_(wide_type(dtype_, p_.reduction)),
        total_(info.outputs[0].shape.count()),
        apply_(apply_for(wide_, p_.reduction)) {
    if (wide_ != dtype_) converter_.emplace(dtype_, wide_, info.isa);
    const int64_t useful = std::clamp<int64_t>(p_.length * p_.across * p_.inner / copy::kTaskElements, 1,
                                               ceil_div(info.threads, std::max<int64_t>(p_.outer, 1)));
    parts_ = p_.inner >= kShared ? useful : std::clamp<int64_t>(p_.across / kShared, 1, useful);
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    void* y = outputs[0].data;
    const void* updates = inputs[p_.zeros ? 0 : 2].data;
    for_each_piece(context, p_.zeros ? total_ : 0, 4 * copy::kTaskElements, [&](int64_t first, int64_t count) {
      std::memset(advance(y, first, dtype_), 0, bytes_of(dtype_, count));
    });
    if (p_.count() == 0) return;
    if (!converter_) return reduce(y, updates, inputs[1], context);
    const HostBuffer sums = widened(y, total_, context);
    reduce(sums.data(), widened(updates, p_.count() * p_.inner, context).data(), inputs[1], context);
    for_each_piece(context, total_, copy::kTaskElements, [&](int64_t first, int64_t count) {
      converter_->narrow(advance(sums.data(), first, wide_), count, y, first);
    });
  }

 private:
  HostBuffer widened(const void* data, int64_t total, CpuContext& context) const {
    HostBuffer wide(bytes_of(wide_, total));
    for_each_piece(context, total, copy::kTaskElements, [&](int64_t first, int64_t count) {
      converter_->widen(data, first, 1, count, advance(wide.data(), first, wide_));
    });
    return wide;
  }

  void reduce(void* y, const void* updates, const View& indices, CpuContext& context) const {
    if (p_.reduction != "mean") return scatter(y, updates, indices, nullptr, context);
    std::vector<int64_t> terms(total_ / p_.inner, 1);
    if (wide_ == DType::float64) {
      scatter(y, updates, indices, terms.data(), context);
      auto* sums = static_cast<double*>(y);
      for (const int64_t count : terms) {
        for (int64_t i = 0; i < p_.inner; ++i) *sums++ /= static_cast<double>(count);
      }
      return;
    }
    std::vector<Exact> sums = exact_copy(y, total_);
    scatter(sums.data(), exact_copy(updates, p_.count() * p_.inner).data(), indices, terms.data(), context);
    for (int64_t i = 0; i < total_; ++i) {
      const int64_t count = terms[i / p_.inner];
      static_cast<int64_t*>(y)[i] = static_cast<int64_t>(sums[i] < 0 ? ~(~sums[i] / count) : sums[i] / count);
    }
  }

  std::vector<Exact> exact_copy(const void* data, int64_t count) const {
    const auto* bits = static_cast<const uint64_t*>(data);
    const auto* numbers = static_cast<const int64_t*>(data);
    return dtype_ == DType::uint64 ? std::vector<Exact>(bits, bits + count)
                                   : std::vector<Exact>(numbers, numbers + count);
  }

  // The parts of one `outer` share out its places if the rows are long, and else its tuples' last axis.
  void scatter(void* y, const void* updates, const View& indices, int64_t* terms, CpuContext& context) const {
    const auto run = [&](int64_t first, int64_t end, std::optional<int64_t> part) {
      std::array<int64_t, Places::kBatch> buffer;
      for (; first < end; first += Places::kBatch) {
        const std::span places(buffer.data(), std::min(Places::kBatch, end - first));
        p_.places.find(indices, first, std::ssize(places), places.data());
        for (int64_t& place : part ? places : places.first(0)) place = place % parts_ == *part ? place : kSkipped;
        apply_(y, updates, first, places, p_.inner);
        for (const int64_t place : terms != nullptr ? places : places.first(0)) {
          if (place != kSkipped) ++terms[place];
        }
      }
    };
    const int64_t each = p_.length * p_.across;
    if (parts_ == 1) {
      return for_each_piece(context, p_.outer, ceil_div(copy::kTaskElements, each),
                            [&](int64_t first, int64_t count) { run(first * each, (first + count) * each, {}); });
    }
    context.parallel_for(p_.outer * parts_, [&](size_t task) {
      const int64_t first = static_cast<int64_t>(task) / parts_ * each;
      const int64_t part = static_cast<int64_t>(task) % parts_;
      if (p_.inner > 1) return run(first, first + each, part);
      for (int64_t row = first; row < first + each; row += p_.across)
        run(row + p_.across * part / parts_, row + p_.across * (part + 1) / parts_, {});
    });
  }

  Indexed p_;
  DType dtype_;
  DType wide_;
  int64_t total_;
  Apply apply_;
  std::optional<cpu::Converter> converter_;
  int64_t parts_;
};

const cpu::BuiltinKernel kIndexed("scatter_indexed",
                                  [](const CpuKernelInfo& info) { return std::make_unique<IndexedKernel>(info); });

}  // namespace
}  // namespace kernelry::scatter
