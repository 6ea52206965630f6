// A workload's tensors on the device, on which any of its candidates can be run and checked.
#pragma once

#include "tune/workload.h"

namespace kernelry::tune {

class Rig {
 public:
  Rig(Device device, const Request& request, const Sample& sample);

  // Does not wait for the device.
  void run(const Executable& executable, int64_t times);

  // Runs it once into poisoned outputs, and starts their download.
  void start_check(const Executable& executable);
  // Once that has arrived: what is wrong, or nothing. Results are held against the CPU's. Where that is the device
  // itself or has no variant, they are held against the first that was checked.
  std::string end_check();

 private:
  void compute_reference(const Package& package, const Sample& sample);

  Device device_;
  std::vector<std::vector<Argument>> sets_;  // by port
  size_t next_ = 0;
  std::vector<Layout> layouts_;
  CountedAxes counted_;
  std::vector<Destination> outputs_;
  Tensor fault_words_;
  Recycler memory_;
  int64_t longest_axis_ = 1;
  std::vector<Tensor> poison_;
  std::vector<Tensor> reference_;
  std::vector<double> typical_;   // of each of those, the root of its mean square
  std::vector<Tensor> accepted_;  // the last download that was right; many candidates give the same bits
  std::vector<Tensor> downloaded_;
};

}  // namespace kernelry::tune
