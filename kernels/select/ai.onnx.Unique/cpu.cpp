// Unique on the CPU. A hash table finds the distinct slices, and only those are sorted.
#include <bit>
#include <cmath>
#include <compare>

#include "copy/runs.h"
#include "core/host_buffer.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "select/marks.h"

namespace kernelry::select {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63;

// Grows with the number. The two zeros are equal, and so are all NaN, which come last.
uint64_t key_of_real(double x) {
  const auto size = std::bit_cast<uint64_t>(std::fabs(x));
  return std::isnan(x) ? UINT64_MAX : (x < 0 ? kSignBit - size : kSignBit + size);
}

// The slices that are equal to one another.
struct Group {
  uint64_t key;  // of their first element
  uint32_t first;
  uint32_t count;
};

// The groups of rows of keys, in the order in which they turn up.
class Groups {
 public:
  Groups(const uint64_t* keys, int64_t width) : keys_(keys), width_(width), slots_(1 << 8) {}

  // Gives the row's group.
  uint32_t add(uint32_t row) {
    const Group group{width_ > 0 ? *keys_of(row) : 0, row, 0};
    uint32_t* slot = slot_of(group);
    if (*slot == 0) {
      all.push_back(group);
      *slot = all.size();
    }
    const uint32_t index = *slot - 1;
    ++all[index].count;
    if (all.size() * 3 > slots_.size()) grow();
    return index;
  }

  std::strong_ordering compare(const Group& a, const Group& b) const {
    if (a.key != b.key || width_ < 2) return a.key <=> b.key;
    const auto [own, other] = std::mismatch(keys_of(a.first), keys_of(a.first) + width_ - 1, keys_of(b.first));
    return *own <=> *other;
  }

  std::vector<Group> all;

 private:
  const uint64_t* keys_of(int64_t row) const { return keys_ + row * width_; }

  static uint64_t mixed(uint64_t bits) { return (bits ^ bits >> 32) * 0x9E3779B97F4A7C15; }

  // That of an equal group, or else an empty one.
  uint32_t* slot_of(const Group& group) {
    uint64_t hash = mixed(group.key);
    for (int64_t i = 1; i < width_; ++i) hash = mixed(hash ^ keys_of(group.first)[i]);
    size_t place = mixed(hash) >> (64 - std::countr_zero(slots_.size()));
    while (slots_[place] != 0 && std::is_neq(compare(all[slots_[place] - 1], group)))
      place = (place + 1) & (slots_.size() - 1);
    return &slots_[place];
  }

  void grow() {
    slots_.assign(4 * slots_.size(), 0);
    for (size_t i = 0; i < all.size(); ++i) *slot_of(all[i]) = i + 1;
  }

  const uint64_t* keys_;
  int64_t width_;
  std::vector<uint32_t> slots_;  // one more than a group's index
};

class UniqueKernel final : public CpuKernel {
 public:
  explicit UniqueKernel(const CpuKernelInfo& info)
      : p_(Slices::from_value(info.derived["slices"])),
        dtype_(info.outputs[0].dtype),
        converter_(dtype_, is_float(dtype_) ? DType::float64 : DType::int64, info.isa),
        sorted_(info.attrs["sorted"].truthy()) {
    if (p_.length >= UINT32_MAX) refuse("there are {} slices, which do not fit a count of 32 bits", p_.length);
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const auto wanted = [&](size_t port) {
      return std::span(static_cast<int64_t*>(outputs[port].data), outputs[port].shape.count());
    };
    const HostBuffer keys = keys_of(inputs[0].data, context);
    Groups groups(static_cast<const uint64_t*>(keys.data()), p_.outer * p_.inner);
    const std::span inverse = wanted(2);
    for (int64_t row = 0; row < p_.length; ++row) {
      const uint32_t index = groups.add(row);
      if (!inverse.empty()) inverse[row] = index;
    }
    std::vector<Group>& all = groups.all;
    if (sorted_) {
      std::ranges::sort(all, [&](const Group& a, const Group& b) { return std::is_lt(groups.compare(a, b)); });
      std::vector<uint32_t> ranks(inverse.empty() ? 0 : all.size());
      for (size_t i = 0; i < ranks.size(); ++i) ranks[inverse[all[i].first]] = i;
      for (int64_t& index : inverse) index = ranks[index];
    }
    std::vector<int64_t> firsts(all.size());
    std::ranges::transform(all, firsts.begin(), &Group::first);
    p_.take(inputs[0], firsts, outputs[0].data, context);
    if (!wanted(1).empty()) std::ranges::copy(firsts, wanted(1).begin());
    if (!wanted(3).empty()) std::ranges::transform(all, wanted(3).begin(), &Group::count);
    write_count(outputs, std::ssize(all));
  }

 private:
  // As [length, outer, inner].
  HostBuffer keys_of(const void* x, CpuContext& context) const {
    constexpr int64_t kRun = 512;
    const int64_t total = p_.outer * p_.length * p_.inner;
    HostBuffer buffer(bytes_of(DType::uint64, total));
    auto* keys = static_cast<uint64_t*>(buffer.data());
    const Shape shape = p_.outer == 1 ? Shape{total} : Shape{p_.length, p_.outer, p_.inner};
    const Strides strides = p_.outer == 1 ? Strides{1} : Strides{p_.inner, p_.length * p_.inner, 1};
    for_each_piece(context, total, copy::kTaskElements, [&](int64_t first, int64_t count) {
      for_each_run(shape, strides, first, count, [&](int64_t offset, int64_t done, int64_t length) {
        for (int64_t i = 0; i < length; i += kRun) {
          const std::span run(keys + first + done + i, std::min(kRun, length - i));
          std::array<double, kRun> reals;
          converter_.widen(x, offset + i, 1, std::ssize(run),
                           is_float(dtype_) ? static_cast<void*>(reals.data()) : run.data());
          if (is_float(dtype_)) {
            std::transform(reals.begin(), reals.begin() + std::ssize(run), run.begin(), key_of_real);
          } else if (!is_unsigned(dtype_)) {
            for (uint64_t& key : run) key ^= kSignBit;
          }
        }
      });
    });
    return buffer;
  }

  Slices p_;
  DType dtype_;
  cpu::Converter converter_;
  bool sorted_;
};

const cpu::BuiltinKernel kUnique("unique",
                                 [](const CpuKernelInfo& info) { return std::make_unique<UniqueKernel>(info); });

}  // namespace
}  // namespace kernelry::select
