#include "driver.h"

#include "codec.h"
#include "core/host_buffer.h"
#include "core/json.h"
#include "core/text.h"
#include "front.h"
#include "plan/backend.h"

namespace kernelry::js {
namespace {

using webgpu::Object;
using webgpu::Placement;

Value& offered() {
  static Value info;
  return info;
}

struct Numbered final : Object {
  explicit Numbered(int32_t number) : number(number) {}
  Numbered(const Numbered&) = delete;
  Numbered& operator=(const Numbered&) = delete;
  ~Numbered() override { front_release(number); }
  bool recorded() const override { return front_is_recorded(number); }

  int32_t number;
  List experiments;  // the experimental features that a pipeline needs
};

std::string failure() {
  std::string text(2000, ' ');
  text.resize(front_take_failure(text.data(), text.size()));
  return text;
}

double real(uint64_t size) { return static_cast<double>(size); }

class FrontDriver final : public webgpu::Driver {
 public:
  const Value& info() const override { return info_; }
  bool can_wait() const override { return false; }

  webgpu::Buffer create_buffer(uint64_t bytes, Usage usage) override {
    return {object_of(front_create_buffer(real(bytes), usage == Usage::uniform)), bytes};
  }

  std::shared_ptr<const Object> compile(const Dispatch& dispatch, const Plan& plan) override {
    List types;
    for (const Binding& binding : dispatch.bindings) {
      const char* storage = binding.writable ? "storage" : "read-only-storage";
      types.emplace_back(binding.source == Binding::Source::uniforms ? "uniform" : storage);
    }
    std::string shader;
    encode(Dict{{"label", dispatch.id}, {"code", dispatch.wgsl}, {"types", types}}, shader);
    const auto pipeline = std::make_shared<Numbered>(front_compile(shader.data()));
    for (const Value& feature : plan.features) {
      if (feature.as_string().find("experimental") != std::string::npos) pipeline->experiments.push_back(feature);
    }
    return pipeline;
  }

  void wait_for(const Object& object) override {
    const auto& pipeline = static_cast<const Numbered&>(object);
    const int32_t state = front_pipeline_state(pipeline.number);
    // NOLINTNEXTLINE(bugprone-std-exception-baseclass): no handler of failures may take it for one
    if (state == 0 || (state < 0 && withdraw(pipeline.experiments))) throw MustWait{};
  }

  std::unique_ptr<Object> bind(const Object& pipeline, std::span<const Placement> placements) override {
    if (front_pipeline_state(number_of(pipeline)) < 0) fail("{}", failure());
    std::vector<double> entries;
    for (const auto& [buffer, offset, bytes] : placements)
      entries.insert(entries.end(), {real(number_of(*buffer)), real(offset), real(bytes)});
    return object_of(front_bind(number_of(pipeline), entries.data(), placements.size()));
  }

  void dispatch(const Object& pipeline, const Object& group, const std::array<uint32_t, 3>& workgroups) override {
    front_dispatch(number_of(pipeline), number_of(group), workgroups[0], workgroups[1], workgroups[2]);
  }

  void copy(const Placement& from, const Placement& to) override {
    if (!front_copy(number_of(*from.buffer), real(from.offset), number_of(*to.buffer), real(to.offset),
                    real(from.bytes)))
      fail("{}", failure());
  }

  void write(const Placement& to, const void* data) override {
    front_write(number_of(*to.buffer), real(to.offset), data, real(to.bytes));
  }

  void read(std::span<const Placement> parts, Reader use) override {
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto bytes = std::make_shared<HostBuffer>(parts[i].bytes);
      if (!front_read(number_of(*parts[i].buffer), real(parts[i].offset), bytes->data(), real(parts[i].bytes)))
        fail("{}", failure());
      after_reads([use, i, bytes] { use(i, bytes->data()); });
    }
  }

  void after_reads(const std::function<void()>& then) override { waiting_.push_back(then); }

  void take_reads() override {
    for (const auto& then : std::exchange(waiting_, {})) then();
  }

  void finish() override {}

 private:
  // An experimental feature's spelling may have changed. Without it, the next variant serves.
  bool withdraw(const List& experiments) {
    List kept;
    Dict withdrawn;
    for (const Value& feature : info_["features"].as_list()) {
      if (std::ranges::count(experiments, feature) == 0) kept.push_back(feature);
      if (std::ranges::count(experiments, feature) > 0) withdrawn.emplace_back(feature.as_string(), failure());
    }
    if (!withdrawn.empty()) info_ = merged(info_, Dict{{"features", kept}, {"withdrawnFeatures", withdrawn}});
    return !withdrawn.empty();
  }

  Value info_ = offered();
  std::vector<std::function<void()>> waiting_;
};

}  // namespace

void offer_gpu(const Value& info) { offered() = info; }
int32_t number_of(const Object& object) { return static_cast<const Numbered&>(object).number; }
std::unique_ptr<Object> object_of(int32_t number) { return std::make_unique<Numbered>(number); }

}  // namespace kernelry::js

std::unique_ptr<kernelry::webgpu::Driver> kernelry::webgpu::open_driver(const DeviceOptions& /*options*/) {
  if (!js::offered().is_defined()) fail("there is no GPUDevice");
  return std::make_unique<js::FrontDriver>();
}
