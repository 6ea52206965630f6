// From a caller's named arguments to the ports of a package.
#pragma once

#include "plan/backend.h"

namespace kernelry {

// Throws for host memory that kernels cannot read: null, or misaligned for its type.
void check_memory(std::string_view name, const void* data, const Layout& layout);

// What can differ between two calls that have the same key, and so is checked in each.
void check_tensors(std::span<const Argument> arguments, const Backend& backend);

// For a port that needs them on the host. Waits for a tensor on a GPU.
List values_of(const Tensor& tensor);

// Writes bytes that are equal for two calls exactly when they bind and plan alike.
void write_call_key(std::string& key, const Package& package, std::span<const Argument> arguments,
                    const CallOptions& options);

struct MatchedCall {
  Call call;
  std::vector<std::optional<size_t>> argument_of_input;  // of those whose data is used
};

MatchedCall match_arguments(const Package& package, std::span<const Argument> arguments, const CallOptions& options,
                            const Backend& backend);

// Sets, for each output that has a destination, its entry of `matched`.
void match_destinations(const Package& package, const std::vector<Layout>& outputs, const CallOptions& options,
                        const Backend& backend, std::span<const Destination*> matched);

}  // namespace kernelry
