// How token.wgsl.jinja's workgroups share the heads and the keys.
#pragma once

#include "attention/heads.h"
#include "core/arithmetic.h"
#include "gemm/gpu_access.h"

namespace kernelry::attention {

struct TokenForm {
  TokenForm(const HeadsProblem& p, const Value& tunables, const Value& device)
      : lanes(ceil_power(ceil_div(std::max(p.depth, p.columns), 8))) {
    // Up to a cache of this many elements, one workgroup for each head was as fast on an H100 as two dispatches.
    constexpr int64_t kFewElements = 1 << 17;
    constexpr int64_t kMostParts = 32;
    const auto tuned = [&](std::string_view name, int64_t guess) {
      return tunables[name].as_int() > 0 ? tunables[name].as_int() : guess;
    };
    const int64_t units = gemm::compute_units(tunables, device);
    const int64_t elements = std::min(p.capacity, p.left + p.right + 1) * (p.depth + p.columns);
    const int64_t heads = p.entries() * p.heads;
    const bool splits = elements > kFewElements && p.entries() * p.kv_heads < 2 * units;
    sharing = std::min<int64_t>(tuned("sharedHeads", splits || heads > 2 * units ? 4 : 1), 4);
    lanes = std::max<int64_t>(lanes, 4);
    const int64_t storage = device["limits"]["maxComputeWorkgroupStorageSize"].as_int();
    threads = std::max(2 * lanes,
                       floor_power(std::min(tuned("tokenThreads", splits ? 128 : 256), gemm::max_threads(device))));
    while (threads > 4 * lanes && bytes() > storage) threads /= 2;
    while (sharing > 1 && (p.group() % sharing != 0 || 2 * sharing > threads / lanes || bytes() > storage)) --sharing;
    const int64_t steps = ceil_div(elements / (p.depth + p.columns), 4 * threads / lanes);
    const int64_t wanted = splits ? std::min(steps, ceil_div(4 * units * sharing, heads)) : 1;
    parts = floor_power(std::min(tuned("keyParts", wanted), kMostParts));
  }

  // Of workgroup memory.
  int64_t bytes() const {
    return (sharing + 2) * lanes * 32 + (2 * sharing * (lanes + 1) + 2) * (threads / lanes) * 16;
  }

  int64_t lanes;
  int64_t sharing;
  int64_t threads;
  int64_t parts;
};

}  // namespace kernelry::attention
