#include "requests.h"

#include <map>

#include "codec.h"
#include "core/warn.h"
#include "driver.h"
#include "front.h"

namespace kernelry::js {
namespace {

enum class Status : uint8_t { answered, failed, must_wait };

struct State {
  std::map<std::string, Value (*)(std::span<const Value>), std::less<>> handlers;
  std::optional<Device> device;
  std::unordered_map<int64_t, std::shared_ptr<void>> kept;
  int64_t numbers_given = 0;
  std::string request;
  std::string reply;
};

State& state() {
  static State instance;
  return instance;
}

std::pair<Status, Value> answer(const char* bytes) {
  try {
    const Value request = decode(bytes);
    const std::span<const Value> parts = request.as_list();
    return {Status::answered, state().handlers.at(parts[0].as_string())(parts.subspan(1))};
  } catch (const MustWait&) {
    return {Status::must_wait, {}};
  } catch (const std::bad_alloc&) {
    return {Status::failed, "out of memory"};
  } catch (const std::exception& error) {
    return {Status::failed, error.what()};
  }
}

// With the info of a GPUDevice, or without for the CPU.
const Handler kOpen("open", [](std::span<const Value> arguments) -> Value {
  on_warning([](const std::string& text) {
    std::string encoded;
    encode(text, encoded);
    front_warn(encoded.data());
  });
  offer_gpu(arguments[0]);
  state().device = Device::shared(arguments[0].is_defined() ? "webgpu" : "cpu");
  return {};
});

const Handler kInfo("info", [](std::span<const Value>) { return device().info(); });
const Handler kShaders("shadersCompiled", [](std::span<const Value>) { return Value(device().shaders_compiled()); });

const Handler kDrop("drop", [](std::span<const Value> numbers) -> Value {
  for (const Value& number : numbers) state().kept.erase(number.as_int());
  return {};
});

const Handler kTakeDownloads("takeDownloads", [](std::span<const Value>) -> Value {
  device().backend().take_downloads();
  return {};
});

}  // namespace

Handler::Handler(const char* name, Value (*answer)(std::span<const Value>)) { state().handlers[name] = answer; }

const Device& device() {
  const std::optional<Device>& opened = state().device;
  if (!opened) fail("no device is open");
  return *opened;
}

int64_t keep(std::shared_ptr<void> object) {
  state().kept[++state().numbers_given] = std::move(object);
  return state().numbers_given;
}

const std::shared_ptr<void>& kept(const Value& number) { return state().kept.at(number.as_int()); }

// Room for a request.
KERNELRY_EXPORT(reserve) char* kernelry_reserve(size_t bytes) {
  state().request.resize(bytes);
  return state().request.data();
}

// Answers it with a Status and a value, which last until the next.
KERNELRY_EXPORT(ask) const char* kernelry_ask() {
  const auto [status, value] = answer(state().request.data());
  state().reply.assign(1, static_cast<char>(status));
  encode(value, state().reply);
  return state().reply.data();
}

}  // namespace kernelry::js
