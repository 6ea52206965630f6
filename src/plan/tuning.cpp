#include "plan/tuning.h"

#include "core/json.h"
#include "core/text.h"
#include "core/warn.h"
#include "package/contents.h"

namespace kernelry {
namespace {

constexpr int kTableFormat = 1;
// From the widest to the narrowest, so that entries which share the first ones are neighbours.
constexpr std::array kKeyFields{"adapter", "operator", "driver", "digest", "call"};

std::string key_lines(const Value& entry, size_t fields = kKeyFields.size()) {
  std::string lines;
  for (const char* field : std::span(kKeyFields).first(fields)) lines += text_field(entry, field) + '\n';
  return lines;
}

// With what else decides which variants run. Not the threads, since a result's bits must not depend on them.
std::string adapter_of(const Value& device) {
  if (device["kind"] == "cpu") return formatted("{} ({})", text_field(device, "name"), text_field(device, "isa"));
  std::vector<std::string> traits;
  for (const Value& feature : device["features"].items()) traits.push_back(feature.as_string());
  traits.push_back(formatted("{} KiB", device["limits"]["maxComputeWorkgroupStorageSize"].as_int() / 1024));
  return formatted("{} ({})", text_field(device, "name"), join(traits));
}

std::string spelled(const Layout& layout) {
  return formatted("{}{}{}", name_of(layout.dtype), to_string(layout.shape),
                   layout.is_dense() ? "" : " by " + to_string(layout.strides));
}

std::string call_text(const Request& request) {
  // The CPU packs constants, but not its first input.
  const bool packs = request.scope.find("device")["kind"] == "cpu";
  std::vector<std::string> inputs;
  for (const std::optional<Operand>& input : request.inputs) {
    if (!input) inputs.emplace_back("-");
    if (input && input->values.is_defined()) inputs.push_back(to_json(input->values));
    if (input && !input->values.is_defined())
      inputs.push_back((packs && input->constant && !inputs.empty() ? "constant " : "") + spelled(input->layout));
  }
  std::vector<std::string> outputs;
  for (size_t i = 0; i < request.outputs.size(); ++i)
    outputs.push_back(request.wanted[i] ? spelled(request.outputs[i]) : "-");
  std::string text = formatted("{} -> {}", join(inputs), join(outputs));
  for (const char* settings : {"attrs", "args"}) {
    for (const auto& [name, value] : request.scope.find(settings).members())
      text += formatted(" {}={}", name, to_json(value));
  }
  return text;
}

void check_entry(const Value& entry) {
  key_lines(entry);
  text_field(entry, "variant");
  in_context("tunables", [&] { entry["tunables"].as_dict(); });
}

List entries_of(std::string_view table) {
  const Value document = parse_json(table);
  if (document["format"] != kTableFormat)
    fail("its format is {}, but only {} can be read", to_json(document["format"]), kTableFormat);
  List entries = in_context("entries", [&] { return document["entries"].as_list(); });
  in_context("entries", [&] { std::ranges::for_each(entries, check_entry); });
  return entries;
}

bool has_prefix(const std::map<std::string, Value>& entries, const std::string& prefix) {
  const auto next = entries.lower_bound(prefix);
  return next != entries.end() && next->first.starts_with(prefix);
}

}  // namespace

Dict tuning_key(const Request& request) {
  const Value& device = request.scope.find("device");
  return {{"adapter", adapter_of(device)},
          {"driver", text_field(device["adapterInfo"], "description", "")},
          {"operator", request.package->name},
          {"digest", digest_of_package(*request.package)},
          {"call", call_text(request)}};
}

void Tuning::load(std::string_view table) {
  for (const Value& entry : entries_of(table)) add(entry);
}

bool Tuning::take(const std::string& place, const std::function<std::string()>& read, const Value& device) {
  try {
    const List entries = entries_of(read());
    const auto is_own = [&](const Value& entry) { return entry["adapter"] == adapter_of(device); };
    if (device.is_defined() && std::ranges::none_of(entries, is_own)) fail("it has nothing for {}", adapter_of(device));
    for (const Value& entry : entries) add(entry);
    return true;
  } catch (const Error& error) {
    warn(formatted("the tuning table {} is ignored: {}", place, error.what()));
    return false;
  }
}

void Tuning::add(const Value& entry) {
  const std::scoped_lock lock(mutex_);
  entries_[key_lines(entry)] = entry;
  ++edition_;
}

std::string Tuning::table() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> lines;
  for (const auto& [key, entry] : entries_) lines.push_back(to_json(entry));
  return formatted("{{\"format\": {}, \"entries\": [\n{}\n]}}\n", kTableFormat, join(lines, ",\n"));
}

Value Tuning::find(const Request& request) {
  if (edition() == 0) return {};
  const std::string& name = request.package->name;
  std::unique_lock lock(mutex_);
  // A digest takes milliseconds, which only tuned operators should pay.
  if (!has_prefix(entries_, formatted("{}\n{}\n", adapter_of(request.scope.find("device")), name))) return {};
  const Value key = tuning_key(request);
  if (const auto found = entries_.find(key_lines(key)); found != entries_.end()) return found->second;
  if (has_prefix(entries_, key_lines(key, 4)) || !warned_.insert(key_lines(key, 4)).second) return {};
  const char* changed = has_prefix(entries_, key_lines(key, 3)) ? "package" : "driver";
  lock.unlock();
  warn(formatted("the tuning of {} is stale and is ignored, since the {} has changed; tune it again", name, changed));
  return {};
}

}  // namespace kernelry
