// The sort family on the CPU. A scan keeps the elements that beat the k-th best so far, which soon are few.
// Long rows are scanned in parts when there are more threads than rows.
#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "sort/problem.h"

namespace kernelry::sort {
namespace {

constexpr int64_t kRun = 512;
// Elements that are passed over together.
constexpr int64_t kGroup = 16;
constexpr int64_t kTaskElements = 1 << 14;
// Up to this k it is cheaper to keep the best in order than to select them from time to time.
constexpr int64_t kMaxInserted = 32;

template <class T, bool kLargest>
class TopKernel final : public CpuKernel {
  struct Entry {
    T value;
    int64_t index;
  };
  using Entries = std::vector<Entry>;

 public:
  explicit TopKernel(const CpuKernelInfo& info)
      : p_(Problem::from_value(info.derived["problem"])),
        converter_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        parts_(std::clamp<int64_t>(p_.length / kTaskElements, 1, ceil_div(info.threads, p_.rows))),
        task_rows_(ceil_div(kTaskElements, p_.length)) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    std::vector<Entries> found(parts_ > 1 ? p_.rows * parts_ : 0);
    context.parallel_for(found.size(), [&](size_t task) {
      const int64_t part = static_cast<int64_t>(task) % parts_;
      scan(inputs[0].data, static_cast<int64_t>(task) / parts_, p_.length * part / parts_,
           p_.length * (part + 1) / parts_, found[task]);
    });
    for_each_range(context, p_.rows, task_rows_, [&](int64_t first, int64_t end) {
      Entries best;
      for (int64_t row = first; row < end; ++row) {
        best.clear();
        if (found.empty()) scan(inputs[0].data, row, 0, p_.length, best);
        for (int64_t part = 0; part < parts_ && !found.empty(); ++part)
          std::ranges::copy(found[row * parts_ + part], std::back_inserter(best));
        keep_best(best);
        std::sort(best.begin(), best.end(), Better());
        store(best, inputs[0], row, outputs);
      }
    });
  }

 private:
  static bool beats(T a, T b) {
    if (!kLargest) std::swap(a, b);
    return !(a <= b) && !std::isnan(b);
  }

  // Whether any of a group may, in a loop that compilers make vectors of.
  static bool may_beat(const T* group, T bar) {
    int any = 0;
    for (int64_t i = 0; i < kGroup; ++i) any |= (kLargest ? group[i] <= bar : bar <= group[i]) ? 0 : -1;
    return any != 0;
  }

  struct Better {
    bool operator()(const Entry& a, const Entry& b) const {
      return a.index < b.index ? !beats(b.value, a.value) : beats(a.value, b.value);
    }
  };

  // Leaves the worst of them last, if it drops any.
  void keep_best(Entries& entries) const {
    if (std::ssize(entries) <= p_.k) return;
    std::nth_element(entries.begin(), entries.begin() + p_.k - 1, entries.end(), Better());
    entries.resize(p_.k);
  }

  // Into a sorted list of entries with lower indices. The last one leaves if there are k.
  void insert(const Entry& entry, Entries& sorted) const {
    if (std::ssize(sorted) < p_.k) sorted.push_back(entry);
    auto place = sorted.end() - 1;
    for (; place != sorted.begin() && beats(entry.value, place[-1].value); --place) *place = place[-1];
    *place = entry;
  }

  void scan(const void* x, int64_t row, int64_t first, int64_t end, Entries& kept) const {
    std::array<T, kRun> buffer;
    bool full = false;
    T bar{};
    for (int64_t at = first; at < end; at += kRun) {
      const int64_t count = std::min(kRun, end - at);
      const T* values = converter_.read(x, p_.start_of(row, p_.length) + at * p_.inner, p_.inner, count, buffer.data());
      for (int64_t i = 0; i < count; ++i) {
        while (full && i % kGroup == 0 && i + kGroup < count && !may_beat(values + i, bar)) i += kGroup;
        if (full && !beats(values[i], bar)) continue;
        if (p_.k > kMaxInserted) {
          kept.push_back({values[i], at + i});
          continue;
        }
        insert({values[i], at + i}, kept);
        full = std::ssize(kept) == p_.k;
        bar = kept.back().value;
      }
      if (std::ssize(kept) < 2 * p_.k) continue;
      keep_best(kept);
      full = true;
      bar = kept.back().value;
    }
    keep_best(kept);
  }

  void store(const Entries& best, const View& x, int64_t row, std::span<const MutableView> outputs) const {
    for (int64_t i = 0; i < p_.k; ++i) {
      const int64_t place = p_.start_of(row, p_.k) + i * p_.inner;
      std::memcpy(advance(outputs[0].data, place, x.dtype),
                  advance(x.data, p_.start_of(row, p_.length) + best[i].index * p_.inner, x.dtype), size_of(x.dtype));
      static_cast<int64_t*>(outputs[1].data)[place] = best[i].index;
    }
  }

  Problem p_;
  cpu::Converter converter_;
  int64_t parts_;
  int64_t task_rows_;
};

template <class T>
std::unique_ptr<CpuKernel> make_top(const CpuKernelInfo& info) {
  if (info.derived["problem"]["largest"].truthy()) return std::make_unique<TopKernel<T, true>>(info);
  return std::make_unique<TopKernel<T, false>>(info);
}

const cpu::BuiltinKernel kTop("top", [](const CpuKernelInfo& info) {
  const DType dtype = info.outputs[0].dtype;
  if (dtype == DType::float64) return make_top<double>(info);
  if (dtype == DType::uint64) return make_top<uint64_t>(info);
  return is_float(dtype) ? make_top<float>(info) : make_top<int64_t>(info);
});

}  // namespace
}  // namespace kernelry::sort
