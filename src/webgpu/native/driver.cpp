// The driver over webgpu.h.
#include "webgpu/driver.h"

#include <algorithm>
#include <thread>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "core/background.h"
#include "webgpu/native/shaders.h"
#include "webgpu/native/stream.h"

namespace kernelry::webgpu {
namespace {

template <class T>
struct Holder final : Object {
  explicit Holder(T held) : held(std::move(held)) {}
  T held;
};

template <class T>
const T& held_by(const Object& object) {
  return static_cast<const Holder<T>&>(object).held;
}

using FuturePipeline = std::shared_future<Pipeline>;

Span span_of(const Placement& placement) {
  return {held_by<Owned<WGPUBuffer>>(*placement.buffer).get(), placement.offset, placement.bytes};
}

// Only wgpu-native is known to take calls from several threads. Each compiler at work holds megabytes.
size_t compiler_threads() {
  return api().GetVersion != nullptr ? std::clamp(std::thread::hardware_concurrency(), 1U, 6U) : 0;
}

// Or each thread's heap would stay as large as its compiler has made it.
void return_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

class NativeDriver final : public Driver {
 public:
  explicit NativeDriver(bool default_limits) : connection_(default_limits) {}

  const Value& info() const override { return connection_.info(); }
  bool can_wait() const override { return true; }
  bool lost() const override { return connection_.lost(); }

  Buffer create_buffer(uint64_t bytes, Usage usage) override {
    const WGPUBufferUsage flags =
        usage == Usage::uniform ? WGPUBufferUsage_Uniform : WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc;
    return {std::make_unique<Holder<Owned<WGPUBuffer>>>(connection_.create_buffer(bytes, flags)), bytes};
  }

  std::shared_ptr<const Object> compile(const Dispatch& dispatch, const Plan& plan) override {
    return std::make_shared<Holder<FuturePipeline>>(compilers_.start(
        [device = connection_.device(), dispatch, trusted = plan.trusted] {
          Pipeline pipeline = compile_pipeline(device, dispatch, trusted);
          return_free_memory();
          return pipeline;
        },
        dispatch.wgsl.size()));
  }

  void wait_for(const Object& pipeline) override { held_by<FuturePipeline>(pipeline).wait(); }

  std::unique_ptr<Object> bind(const Object& pipeline, std::span<const Placement> placements) override {
    std::vector<WGPUBindGroupEntry> entries;
    for (const Placement& placement : placements) {
      const Span span = span_of(placement);
      const auto binding = static_cast<uint32_t>(entries.size());
      entries.push_back({nullptr, binding, span.buffer, span.offset, span.bytes, nullptr, nullptr});
    }
    WGPUBindGroupDescriptor descriptor = WGPU_BIND_GROUP_DESCRIPTOR_INIT;
    descriptor.layout = held_by<FuturePipeline>(pipeline).get().layout.get();
    descriptor.entryCount = entries.size();
    descriptor.entries = entries.data();
    Owned<WGPUBindGroup> group(api().DeviceCreateBindGroup(connection_.device(), &descriptor));
    connection_.check("cannot bind the tensors");
    return std::make_unique<Holder<Owned<WGPUBindGroup>>>(std::move(group));
  }

  void dispatch(const Object& pipeline, const Object& group, const std::array<uint32_t, 3>& workgroups) override {
    stream_.dispatch(held_by<FuturePipeline>(pipeline).get().handle.get(), held_by<Owned<WGPUBindGroup>>(group).get(),
                     workgroups);
  }

  void copy(const Placement& from, const Placement& to) override { stream_.copy(span_of(from), span_of(to)); }
  void write(const Placement& to, const void* data) override { stream_.write(span_of(to), data); }

  void read(std::span<const Placement> parts, Reader use) override {
    std::vector<Span> spans(parts.size());
    std::ranges::transform(parts, spans.begin(), span_of);
    stream_.read(spans, use);
  }

  void finish() override { stream_.finish(); }

 private:
  Connection connection_;
  Stream stream_{connection_};
  Background compilers_{compiler_threads()};
};

}  // namespace

std::unique_ptr<Driver> open_driver(const DeviceOptions& options) {
  return std::make_unique<NativeDriver>(options.limits == "default");
}

}  // namespace kernelry::webgpu
