// Bind, then run: a built-in operator's test case, with the changes that the input spells. Two bytes choose the
// operator, one the case, and each further four a change.
#include "core/json.h"
#include "package/registry.h"
#include "target.h"
#include "trying.h"

namespace kernelry::fuzz {
namespace {

using Change = std::function<Value(const Value&)>;

Value edge_number(uint8_t byte) {
  static const List kEdges{31,
                           32,
                           33,
                           63,
                           64,
                           65,
                           127,
                           128,
                           255,
                           256,
                           257,
                           1000,
                           4096,
                           65535,
                           65536,
                           1 << 24,
                           INT32_MAX,
                           INT32_MIN,
                           int64_t{1} << 31,
                           int64_t{1} << 32,
                           int64_t{1} << 40,
                           int64_t{1} << 62,
                           INT64_MAX,
                           INT64_MIN,
                           -100,
                           0.5,
                           -0.5,
                           1e-30,
                           1e30,
                           1e300,
                           -1e30};
  return byte < 160 ? Value(byte % 20 - 3) : kEdges[byte % kEdges.size()];
}

// With `change` applied to each value for which `suits` holds, or only to the one that `skipped` counts down to.
Value changed(const Value& tree, const std::function<bool(const Value&)>& suits, const Change& change, int* skipped) {
  if (suits(tree) && (skipped == nullptr || (*skipped)-- == 0)) return change(tree);
  if (tree.is(Value::Kind::list)) {
    List items;
    for (const Value& item : tree.as_list()) items.push_back(changed(item, suits, change, skipped));
    return items;
  }
  if (!tree.is(Value::Kind::dict)) return tree;
  Dict members;
  for (const auto& [key, member] : tree.as_dict()) members.emplace_back(key, changed(member, suits, change, skipped));
  return members;
}

Value changed_at(const Value& tree, int place, const std::function<bool(const Value&)>& suits, const Change& change) {
  int count = 0;
  changed(tree, [&](const Value& value) { return suits(value) && ++count == 0; }, change, nullptr);
  place %= std::max(count, 1);
  return changed(tree, suits, change, &place);
}

// An attribute at any value that the manifest allows, or else at a number or a list of them.
Value with_attribute(const Value& spec, const Package& package, uint8_t place, uint8_t byte, uint8_t length) {
  const Dict& defaults = package.manifest["attributes"].members();
  if (defaults.empty()) return spec;
  const auto& [name, fallback] = defaults[place % defaults.size()];
  const List& allowed = package.manifest["attributeConstraints"]["values"][name].items();
  Value value = allowed.empty() ? edge_number(byte) : allowed[byte % allowed.size()];
  if (fallback.is(Value::Kind::list) || (fallback.is(Value::Kind::null) && length % 2 == 1))
    value = List(length / 2 % 7, value);
  return merged(spec, Dict{{"attrs", Dict{{name, value}}}});
}

// Gives a port a tensor like another's, or takes its own away, or lays it out in another way.
Value with_input(const Value& spec, const Package& package, uint8_t place, uint8_t source, uint8_t how) {
  static const List kLayouts{"transposed", "channels last", "reversed", "sliced", "padded", "broadcast"};
  Dict inputs = spec["inputs"].members();
  if (inputs.empty()) return spec;
  auto& [key, tensor] = inputs[source % inputs.size()];
  if (how % 4 == 0) {
    assign(inputs, port_at(package.inputs, place % package.inputs.size(), "inputs").key, Value(tensor));
  } else if (how % 4 == 1) {
    inputs = without(inputs, {key});
  } else {
    tensor = how % 4 == 2 ? Value(without(tensor, {"data"}))
                          : merged(tensor, Dict{{"layout", kLayouts[place % kLayouts.size()]}});
  }
  return merged(without(spec, {"inputs"}), Dict{{"inputs", inputs}});
}

Value mutated(const Value& spec, const Package& package, std::array<uint8_t, 4> bytes) {
  const uint8_t place = bytes[1];
  const uint8_t byte = bytes[2];
  const uint8_t extra = bytes[3];
  const auto is_number = [](const Value& value) { return value.is_number(); };
  const auto is_list = [](const Value& value) { return value.is(Value::Kind::list); };
  const Change renumber = [&](const Value&) { return edge_number(byte); };
  switch (bytes[0] % 8) {
    case 0:
    case 1: return changed_at(spec, place + 256 * (extra % 2), is_number, renumber);
    case 2: {  // everywhere, so that sizes which must agree still do
      Value old;
      changed_at(spec, place, is_number, [&](const Value& value) { return old = value; });
      return changed(spec, [&](const Value& value) { return value.is_number() && value == old; }, renumber, nullptr);
    }
    case 3:
      return changed_at(spec, place, is_list, [&](const Value& list) {
        List items = list.as_list();
        const auto at = items.begin() + extra / 2 % std::max<ptrdiff_t>(std::ssize(items), 1);
        extra % 2 == 0 || items.empty() ? items.insert(at, edge_number(byte)) : items.erase(at);
        return Value(items);
      });
    case 4:
    case 5: return with_attribute(spec, package, place, byte, extra);
    case 6: return with_input(spec, package, place, byte, extra);
    default: {
      const std::string& output = package.outputs[place % package.outputs.size()].key;
      return merged(spec, extra % 2 == 0 ? Dict{{"opset", byte % 30}} : Dict{{"outputs", Dict{{output, Dict()}}}});
    }
  }
}

void bind_and_run(std::string_view text) {
  constexpr size_t kMaxChanges = 8;
  static const std::vector<std::string> kNames = list_kernels();
  const std::vector<uint8_t> bytes(text.begin(), text.end());
  if (bytes.size() < 3 || bytes.size() > 3 + 4 * kMaxChanges) return;
  const auto package = find_registered(kNames[(bytes[0] + 256 * bytes[1]) % kNames.size()]);
  const std::vector<harness::Case>& cases = cases_of(package->name);
  if (cases.empty()) return;
  harness::Case one = cases[bytes[2] % cases.size()];
  Dict wanted;
  for (const auto& [key, output] : one.spec["outputs"].members()) wanted.emplace_back(key, Dict());
  one.spec = merged(without(one.spec, {"outputs", "reference", "tolerance", "tunables", "dtypes", "error"}),
                    Dict{{"outputs", wanted}});
  for (size_t i = 3; i + 4 <= bytes.size(); i += 4)
    one.spec = mutated(one.spec, *package, {bytes[i], bytes[i + 1], bytes[i + 2], bytes[i + 3]});
  show(package->name + " " + std::string(name_of(one.dtype)) + " " + to_json(one.spec));
  attempt([&] { run_on_cpu(package, one); });
  if (bytes.size() % 4 == 0) plan_for_gpu(*package, one);
}

// One change in each, since the cases as they are have their tests.
Seeds call_seeds() {
  Seeds seeds;
  for (size_t op = 0, count = list_kernels().size(); op < count; ++op) {
    const auto byte = [](size_t number) { return static_cast<char>(number); };
    for (size_t i = 0; i < 3; ++i)
      seeds.push_back(std::string{byte(op), byte(op >> 8), byte(7 * i), byte(2 * i), byte(op), 5, 0} +
                      std::string(i / 2, 0));
  }
  return seeds;
}

const Target kCall("call", bind_and_run, call_seeds);

}  // namespace
}  // namespace kernelry::fuzz
