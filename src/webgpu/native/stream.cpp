#include "webgpu/native/stream.h"

#include <bit>
#include <utility>

#include "core/text.h"

namespace kernelry::webgpu {
namespace {

constexpr int kMaxGathered = 256;

// Bounds the memory of a caller that never waits.
constexpr int kMaxInFlight = 8;
constexpr uint64_t kMaxUnsubmittedBytes = uint64_t{4} << 20;

}  // namespace

Stream::~Stream() {  // NOLINT(bugprone-exception-escape): api() throws only before the library is loaded
  connection_->wait([&] { return in_flight_ == 0; });
}

WGPUCommandEncoder Stream::encoder_outside_pass() {
  if (pass_) api().ComputePassEncoderEnd(pass_.get());
  pass_.reset();
  if (!encoder_) encoder_.reset(api().DeviceCreateCommandEncoder(connection_->device(), nullptr));
  return encoder_.get();
}

void Stream::dispatch(WGPUComputePipeline pipeline, WGPUBindGroup group, const std::array<uint32_t, 3>& workgroups) {
  if (!pass_) pass_.reset(api().CommandEncoderBeginComputePass(encoder_outside_pass(), nullptr));
  api().ComputePassEncoderSetPipeline(pass_.get(), pipeline);
  api().ComputePassEncoderSetBindGroup(pass_.get(), 0, group, 0, nullptr);
  api().ComputePassEncoderDispatchWorkgroups(pass_.get(), workgroups[0], workgroups[1], workgroups[2]);
  if (++gathered_ < batch_) return;
  submit();
  batch_ = std::min(2 * batch_, kMaxGathered);
}

void Stream::copy(const Span& from, const Span& to) {
  api().CommandEncoderCopyBufferToBuffer(encoder_outside_pass(), from.buffer, from.offset, to.buffer, to.offset,
                                         from.bytes);
}

void Stream::write(const Span& to, const void* data) {
  // A write overtakes commands that are not submitted yet, and they may use this buffer.
  const bool full = unsubmitted_bytes_ >= kMaxUnsubmittedBytes;
  if (encoder_ || full) submit();
  // The copies of one batch are on their way while those of the next are made; earlier ones are free for reuse.
  if (full) connection_->wait([&] { return in_flight_ <= 1; });
  api().QueueWriteBuffer(connection_->queue(), to.buffer, to.offset, data, to.bytes);
  unsubmitted_bytes_ += to.bytes;
  connection_->check("cannot upload");
}

void Stream::submit() {
  const Owned<WGPUCommandBuffer> commands(api().CommandEncoderFinish(encoder_outside_pass(), nullptr));
  encoder_.reset();
  gathered_ = 0;
  unsubmitted_bytes_ = 0;
  try {
    connection_->check("it refused commands");  // before the submit, where wgpu-native would abort
  } catch (const Error& error) {
    connection_->mark_lost(error.what());
    throw;
  }
  WGPUCommandBuffer handle = commands.get();
  api().QueueSubmit(connection_->queue(), 1, &handle);
  ++in_flight_;
  const auto done = [](WGPUQueueWorkDoneStatus, WGPUStringView, void* count, void*) {
    --*static_cast<std::atomic<int>*>(count);
  };
  api().QueueOnSubmittedWorkDone(connection_->queue(),
                                 {nullptr, WGPUCallbackMode_AllowProcessEvents, done, &in_flight_, nullptr});
  connection_->wait([&] { return in_flight_ <= kMaxInFlight; });
}

void Stream::finish() {
  if (encoder_ || unsubmitted_bytes_ > 0) submit();
  connection_->wait([&] { return in_flight_ == 0; });
  batch_ = kFirstBatch;
  connection_->check("the GPU failed");
}

void Stream::read(std::span<const Span> parts, const std::function<void(size_t, const void*)>& use) {
  std::vector<uint64_t> starts;
  uint64_t bytes = 0;
  for (const Span& part : parts) starts.push_back(std::exchange(bytes, bytes + (part.bytes + 7) / 8 * 8));
  if (staging_bytes_ < bytes) {
    staging_ = connection_->create_buffer(std::bit_ceil(bytes), WGPUBufferUsage_MapRead);
    staging_bytes_ = std::bit_ceil(bytes);
  }
  WGPUBuffer staging = staging_.get();
  for (size_t i = 0; i < parts.size(); ++i) copy(parts[i], {staging, starts[i]});
  submit();

  struct Outcome {
    bool arrived = false;
    bool mapped = false;
    std::string message;
  } outcome;
  const auto receive = [](WGPUMapAsyncStatus status, WGPUStringView message, void* to, void*) {
    *static_cast<Outcome*>(to) = {true, status == WGPUMapAsyncStatus_Success, string_of(message)};
  };
  api().BufferMapAsync(staging, WGPUMapMode_Read, 0, bytes,
                       {nullptr, WGPUCallbackMode_AllowProcessEvents, receive, &outcome, nullptr});
  connection_->wait([&] { return outcome.arrived; });
  batch_ = kFirstBatch;
  if (outcome.mapped) {
    const auto* mapped = static_cast<const char*>(api().BufferGetConstMappedRange(staging, 0, bytes));
    for (size_t i = 0; i < parts.size(); ++i) use(i, mapped + starts[i]);
    api().BufferUnmap(staging);
  }
  connection_->check("cannot read back");
  if (!outcome.mapped) fail("cannot read back: {}", outcome.message);
}

}  // namespace kernelry::webgpu
