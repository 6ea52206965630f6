// Runs a CPU kernel on a call's tensors.
#pragma once

#include "cpu/thread_pool.h"
#include "plan/backend.h"

namespace kernelry::cpu {

std::unique_ptr<Executable> make_executable(const Request& request, const Choice& choice, ThreadPool& pool,
                                            int64_t isa);

}  // namespace kernelry::cpu
