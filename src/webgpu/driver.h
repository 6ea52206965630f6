// What the back end asks of a WebGPU device. native/ has it over webgpu.h, and js/core/ over a JavaScript GPUDevice.
#pragma once

#include <functional>
#include <span>

#include "kernelry/device.h"
#include "plan/plan.h"

namespace kernelry::webgpu {

// A buffer, a pipeline or a bind group of one driver. It may be dropped while commands that use it are pending.
class Object {
 public:
  virtual ~Object() = default;
  // Whether commands that name this buffer may be given again, so that no other tensor can have it.
  virtual bool recorded() const { return false; }
};

struct Buffer {
  std::unique_ptr<Object> handle;
  uint64_t bytes = 0;
};

// Where a tensor, or a part of one, lies.
struct Placement {
  const Object* buffer = nullptr;
  uint64_t offset = 0;
  uint64_t bytes = 0;  // in whole words
};

// Commands take effect in order. One thread calls at a time.
class Driver {
 public:
  enum class Usage : uint8_t { storage, uniform };
  // Is shown a part's index and its bytes.
  using Reader = std::function<void(size_t, const void*)>;

  virtual ~Driver() = default;

  virtual const Value& info() const = 0;
  // See Backend::can_wait().
  virtual bool can_wait() const = 0;

  // From any thread.
  virtual bool lost() const { return false; }

  virtual Buffer create_buffer(uint64_t bytes, Usage usage) = 0;
  // Starts to compile. Should that fail, bind() says why.
  virtual std::shared_ptr<const Object> compile(const Dispatch& dispatch, const Plan& plan) = 0;
  // One that cannot wait throws MustWait instead.
  virtual void wait_for(const Object& pipeline) = 0;
  virtual std::unique_ptr<Object> bind(const Object& pipeline, std::span<const Placement> entries) = 0;

  virtual void dispatch(const Object& pipeline, const Object& group, const std::array<uint32_t, 3>& workgroups) = 0;
  virtual void copy(const Placement& from, const Placement& to) = 0;
  virtual void write(const Placement& to, const void* data) = 0;
  // One that cannot wait calls `use` and `then` later, in take_reads().
  virtual void read(std::span<const Placement> parts, Reader use) = 0;
  virtual void after_reads(const std::function<void()>& then) { then(); }
  virtual void take_reads() {}
  // Waits for all commands so far, if it can.
  virtual void finish() = 0;
};

// Throws an Error that says why there is no device.
std::unique_ptr<Driver> open_driver(const DeviceOptions& options);

}  // namespace kernelry::webgpu
