#include "webgpu/native/workgroup_memory.h"

#include <algorithm>

#include "core/text.h"
#include "webgpu/native/wgsl_outline.h"

namespace kernelry::webgpu {
namespace {

// Statements that zero variables, with their elements shared out among the invocations.
class Zeroing {
 public:
  explicit Zeroing(const WgslOutline& outline) : outline_(&outline) {}

  // `place` has a {} for the index into each array around it, and `counts` has their lengths.
  void add(const std::string& place, Tokens type, std::vector<std::string> counts = {}) {
    constexpr int kMaxParts = 1024;
    if (++parts_ > kMaxParts) fail("its workgroup variables have more than {} parts", kMaxParts);
    type = outline_->without_aliases(type);
    if (const auto members = outline_->members_of(type); !members.empty()) {
      for (const Declared& member : members) add(formatted("{}.{}", place, member.name), member.type, counts);
    } else if (type[0] == "array") {
      const std::vector<Tokens> arguments = items_in(type.after(1));
      counts.push_back(formatted("u32({})", text_of(arguments.at(1))));
      add(place + "[{}]", arguments[0], counts);
    } else {
      add_loop(place, type, counts);
    }
  }

  std::string loops;
  std::string bytes = "0.0";  // without padding, so that no shader is refused wrongly

 private:
  void add_loop(std::string place, Tokens type, const std::vector<std::string>& counts) {
    std::string total = "1u";
    for (auto count = counts.rbegin(); count != counts.rend(); total += " * " + *count++)
      place.replace(place.rfind("{}"), 2, formatted("kernelry_i / ({}) % {}", total, *count));
    loops += formatted(
        "  for (var kernelry_i = kernelry_first; kernelry_i < {}; kernelry_i += kernelry_step) {{ {}; }}\n", total,
        type[0] == "atomic" ? formatted("atomicStore(&{}, 0)", place) : formatted("{} = {}()", place, text_of(type)));
    bytes += formatted(" + f32({}) * {}.0", total, bytes_in(type));
  }

  // Of a scalar, a vector or a matrix, whose name spells its sizes.
  int bytes_in(Tokens type) const {
    const std::string_view name = type[0];
    const std::string_view scalar = type.size() > 2 ? outline_->without_aliases(type.after(2))[0] : name;
    const int size = scalar == "f16" || name.ends_with('h') ? 2 : 4;
    if (name.starts_with("mat")) return size * (name.at(3) - '0') * (name.at(5) - '0');
    return name.starts_with("vec") ? size * (name.at(3) - '0') : size;
  }

  const WgslOutline* outline_;
  int parts_ = 0;
};

// How the entry point reaches that built-in, which it may ask for only once; empty if it does not.
std::string invocation_index(const WgslOutline& outline, const WgslOutline::Function& entry) {
  const auto is_it = [](const Declared& one) {
    return std::ranges::count(one.attributes, "local_invocation_index") > 0;
  };
  for (const Declared& parameter : entry.parameters) {
    if (is_it(parameter)) return std::string(parameter.name);
    for (const Declared& member : outline.members_of(parameter.type)) {
      if (is_it(member)) return formatted("{}.{}", parameter.name, member.name);
    }
  }
  return "";
}

std::string invocation_count(const WgslOutline::Function& entry) {
  std::string count = "1u";
  const auto attribute = std::ranges::find(entry.attributes, "workgroup_size");
  if (attribute == entry.attributes.end()) fail("main has no workgroup_size");
  for (const Tokens size : items_in(entry.attributes.after(attribute + 1 - entry.attributes.begin())))
    count += formatted(" * u32({})", text_of(size));
  return count;
}

}  // namespace

std::optional<std::string> with_workgroup_memory_rules(std::string_view wgsl, int64_t max_bytes) {
  const WgslOutline outline(wgsl);
  if (!outline.functions.contains("main")) return std::nullopt;
  const std::set<std::string_view> used = outline.words_from("main");
  Zeroing zeroing(outline);
  for (const Declared& variable : outline.workgroup_variables) {
    if (used.contains(variable.name)) zeroing.add(std::string(variable.name), variable.type);
  }
  if (zeroing.loops.empty()) return std::nullopt;

  const WgslOutline::Function& entry = outline.functions.at("main");
  const std::string index = invocation_index(outline, entry);
  const auto after = [&](Tokens opened) { return opened[0].end() - wgsl.begin(); };
  std::string text(wgsl);
  text.insert(after(entry.body), formatted(" kernelry_zero({});", index.empty() ? "kernelry_index" : index));
  if (index.empty()) text.insert(after(entry.parameter_list), "@builtin(local_invocation_index) kernelry_index: u32, ");
  text +=
      formatted("\nfn kernelry_zero(kernelry_first: u32) {{\n  let kernelry_step = {};\n{}  workgroupBarrier();\n}}\n",
                invocation_count(entry), zeroing.loops);
  // Only the compiler knows the lengths. It quotes the line that fails.
  if (!outline.has_overrides) {
    text += formatted("const kernelry_bytes = {};\n", zeroing.bytes);
    text +=
        formatted("const_assert kernelry_bytes <= {}.0; // workgroup memory must fit maxComputeWorkgroupStorageSize\n",
                  max_bytes);
  }
  return text;
}

}  // namespace kernelry::webgpu
