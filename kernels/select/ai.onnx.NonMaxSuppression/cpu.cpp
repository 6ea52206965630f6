// NonMaxSuppression on the CPU. Each row takes its best boxes from a heap, and holds each against those it has kept.
#include "copy/runs.h"
#include "cpu/kernel_registry.h"
#include "select/ai.onnx.NonMaxSuppression/problem.h"
#include "select/marks.h"

namespace kernelry::select {
namespace {

struct Box {
  float left, top, right, bottom;
  float area() const { return (right - left) * (bottom - top); }
};

Box box_of(const float* given, bool centred) {
  const auto [a, b, c, d] = std::array{given[0], given[1], given[2], given[3]};
  if (centred) return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  return {std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
}

// Laid out so that compilers make vectors of the test. An empty box overlaps nothing.
struct Boxes {
  static constexpr size_t kSize = 16;
  std::array<float, kSize> left, top, right, bottom, area;

  void set(size_t i, const Box& box) {
    left[i] = box.left;
    top[i] = box.top;
    right[i] = box.right;
    bottom[i] = box.bottom;
    area[i] = box.area();
  }

  bool suppress(const Box box, float threshold) const {
    const auto lesser = [](float a, float b) { return a < b ? a : b; };
    const auto greater = [](float a, float b) { return a > b ? a : b; };
    int any = 0;
    for (size_t i = 0; i < kSize; ++i) {
      const float width = lesser(right[i], box.right) - greater(left[i], box.left);
      const float height = lesser(bottom[i], box.bottom) - greater(top[i], box.top);
      const float common = width * height;
      any |= int{width > 0} & int{height > 0} & int{common / (box.area() + area[i] - common) > threshold};
    }
    return any != 0;
  }
};

class SuppressionKernel final : public CpuKernel {
 public:
  explicit SuppressionKernel(const CpuKernelInfo& info) : p_(Suppression::from_value(info.derived["problem"])) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    std::vector<std::vector<uint32_t>> kept(p_.limit > 0 ? p_.rows : 0);
    const int64_t piece = ceil_div(copy::kTaskElements / 16, p_.boxes + 1);
    for_each_piece(context, std::ssize(kept), piece, [&](int64_t first, int64_t count) {
      auto* heap = static_cast<uint64_t*>(context.scratch(p_.boxes * sizeof(uint64_t)));
      for (int64_t row = first; row < first + count; ++row) {
        kept[row] = choose(static_cast<const float*>(inputs[0].data) + row / p_.classes * p_.boxes * 4,
                           static_cast<const float*>(inputs[1].data) + row * p_.boxes, heap);
      }
    });
    int64_t count = 0;
    for (int64_t row = 0; row < std::ssize(kept); ++row) {
      for (const int64_t box : kept[row]) {
        std::ranges::copy(std::array{row / p_.classes, row % p_.classes, box},
                          static_cast<int64_t*>(outputs[0].data) + 3 * count++);
      }
    }
    write_count(outputs, count);
  }

 private:
  std::vector<uint32_t> choose(const float* boxes, const float* scores, uint64_t* heap) const {
    // An entry is a score's key, and then what prefers the lower index.
    uint64_t* end = heap;
    for (uint32_t i = 0; i < p_.boxes; ++i) {
      const uint32_t key = key_of_score(scores[i]);
      *end = uint64_t{key} << 32 | ~i;
      end += int{key >= p_.lowest} & int{key <= p_.highest};
    }
    std::make_heap(heap, end);
    std::vector<uint32_t> kept;
    std::vector<Boxes> rivals;
    for (; end != heap && std::ssize(kept) < p_.limit; --end) {
      const uint32_t index = ~static_cast<uint32_t>(*heap);
      std::pop_heap(heap, end);
      const Box box = box_of(boxes + int64_t{index} * 4, p_.centred);
      if (std::ranges::any_of(rivals, [&](const Boxes& some) { return some.suppress(box, p_.threshold); })) continue;
      if (kept.size() % Boxes::kSize == 0) rivals.emplace_back();
      rivals.back().set(kept.size() % Boxes::kSize, box);
      kept.push_back(index);
    }
    return kept;
  }

  Suppression p_;
};

const cpu::BuiltinKernel kSuppression("suppression", [](const CpuKernelInfo& info) {
  return std::make_unique<SuppressionKernel>(info);
});

}  // namespace
}  // namespace kernelry::select
