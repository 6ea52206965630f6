// The sample family on the CPU. The image is first laid out with its channels last, so that a pixel is a row for the
// filter family's vector loops. An operator only lists each point's pixels and their weights.
#pragma once

#include "filter/rows.h"
#include "kernelry/cpu_kernel.h"
#include "sample/problem.h"

namespace kernelry::sample {

class Sampler : public CpuKernel {
 public:
  Sampler(const CpuKernelInfo& info, filter::Combine how, filter::Rounding rounding);

  bool takes_strided(size_t input) const final { return input == 0; }
  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const final;

 protected:
  static constexpr int64_t kBlock = 64;  // points, and channels, at a time

  // Some neighbouring points of an item, kBlock at most.
  struct Block {
    int64_t item;
    int64_t first;
    int64_t count;
  };

  // The second input says where the points are.
  static DType type_of_places(const CpuKernelInfo& info) { return info.inputs.at(1).value_or(Layout()).dtype; }

  const Problem& problem() const { return p_; }
  const Strides& strides() const { return strides_; }

 private:
  // Adds a row for each point. Offsets follow strides(), and are those of the item's first channel.
  virtual void list(std::span<const View> inputs, const Block& block, filter::Terms& terms) const = 0;

  void stage(const void* x, void* to, CpuContext& context) const;
  void compute(const filter::Terms& terms, const void* x, const Block& block, void* y, void* tile) const;

  Problem p_;
  filter::Combine how_;
  std::unique_ptr<filter::Rows> rows_;
  bool staged_;
  Strides strides_;
  int64_t task_blocks_;
};

}  // namespace kernelry::sample
