// Prints the microseconds of a repeated Gemm of 2×4×3 on the CPU, with its result allocated and looked up by name.
#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>

#include "kernelry/kernelry.h"

int main() {
  using kernelry::View;
  const kernelry::Kernel gemm = kernelry::get_kernel("ai.onnx.Gemm", "cpu");
  const std::array<float, 8> a{1, 2, 3, 4, 5, 6, 7, 8};
  const std::array<float, 12> b{1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1};
  const std::array<float, 3> bias{10, 20, 30};
  constexpr int kCalls = 20000;
  std::array<double, 21> rounds{};
  for (double& microseconds : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) {
      const kernelry::Results results =
          gemm({{"a", View(a.data(), {2, 4})}, {"b", View(b.data(), {4, 3})}, {"bias", View(bias.data(), {3})}});
      if (static_cast<const float*>(results["y"].view().data)[5] != 45) return 1;
    }
    microseconds = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / kCalls;
  }
  std::ranges::sort(rounds);
  std::cout << rounds[rounds.size() / 2] << '\n';
}
