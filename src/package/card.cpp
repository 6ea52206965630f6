#include "package/card.h"

#include "core/json.h"
#include "core/text.h"
#include "jinja/operators.h"
#include "package/bind.h"

namespace kernelry {
namespace {

using Row = std::vector<std::string>;
using jinja::to_text;

std::string as_cell(const std::string& text) {
  std::string cell;
  for (const char letter : text) cell += letter == '|' ? "\\|" : std::string(1, letter == '\n' ? ' ' : letter);
  return cell;
}

std::string table(std::string_view title, const Row& header, const std::vector<Row>& rows) {
  if (rows.empty()) return "";
  const auto line = [](Row row) {
    std::ranges::transform(row, row.begin(), as_cell);
    return formatted("| {} |\n", join(row, " | "));
  };
  std::string text = formatted("\n## {}\n\n", title) + line(header) + line(Row(header.size(), "---"));
  for (const Row& row : rows) text += line(row);
  return text;
}

std::string key_of(const Port& port) {
  if (!port.spec["variadic"].is_defined()) return port.key + (port.optional ? " (optional)" : "");
  Row keys;
  for (size_t i = 0; i <= port.spec["variadic"].items().size() + 1; ++i) keys.push_back(port_at({port}, i, "").key);
  return join(keys) + "...";
}

std::string port_table(std::string_view title, const Package& package, const std::vector<Port>& ports) {
  std::vector<Row> rows;
  for (const Port& port : ports) {
    rows.push_back({key_of(port), port.role, join(allowed_types(package, port)), to_text(port.spec["description"])});
  }
  return table(title, {"Key", "ONNX name", "Types", "Description"}, rows);
}

std::string needs_of(const Variant& variant) {
  Row needs;
  for (const Value& feature : variant.spec["requires"]["features"].items()) needs.push_back(to_text(feature));
  for (const auto& [limit, least] : variant.spec["requires"]["limits"].members())
    needs.push_back(formatted("{} ≥ {}", limit, to_text(least)));
  for (const auto& [name, need] : without(variant.spec["requires"].members(), {"features", "limits"}))
    needs.push_back(formatted("{} {}", name, to_json(need)));
  return join(needs);
}

// As the manifest has them, with the names of sets.
std::string types_of(const Package& package) {
  Row parts;
  for (const auto* ports : {&package.inputs, &package.outputs}) {
    for (const Port& port : *ports) {
      const Value& constraint = package.manifest["typeConstraints"][port.dtype];
      Row names;
      for (const Value& name : constraint.is(Value::Kind::string) ? List{constraint} : constraint.items())
        names.push_back(to_text(name));
      const std::string part = names.empty() ? port.dtype : formatted("{}: {}", port.dtype, join(names));
      if (std::ranges::count(parts, part) == 0) parts.push_back(part);
    }
  }
  return join(parts, "; ");
}

std::string variants_on(const Package& package, std::string_view backend) {
  Row ids;
  for (const Variant& variant : package.variants) {
    if (variant.runs_on(backend)) ids.push_back(variant.id);
  }
  return join(ids);
}

}  // namespace

std::string reference_of(std::span<const std::shared_ptr<const Package>> packages) {
  std::vector<Row> rows;
  for (const auto& package : packages) {
    rows.push_back({package->name, to_text(package->manifest["sinceVersion"]), types_of(*package),
                    variants_on(*package, "cpu"), variants_on(*package, "webgpu")});
  }
  return formatted(
      "# Operator reference\n\n"
      "`kernelry show` prints this page from the manifests, and `kernelry show OPERATOR` an operator's card.\n\n"
      "`floats` are float32, float16, bfloat16 and, on the CPU only, float64. `signed` and `unsigned` are the\n"
      "integers of 8 to 64 bits, `numbers` are all three, and `all` adds bool. For the CPU only, `tiny` are the\n"
      "four `float8s`, float8e8m0, and the `subbytes` of 6, 4 and 2 bits. An operator of ai.onnx covers the opsets\n"
      "from the given one to {}.\n{}",
      kNewestOpset, table("Operators", {"Operator", "From opset", "Types", "On the CPU", "On WebGPU"}, rows));
}

std::string card_of(const Package& package) {
  const Value& manifest = package.manifest;
  std::vector<Row> scalars;
  for (const auto& [key, spec] : manifest["args"].members()) {
    scalars.push_back({key, to_text(spec["kind"]), to_text(spec["description"])});
  }
  std::vector<Row> attributes;
  for (const auto& [name, fallback] : manifest["attributes"].members()) {
    attributes.push_back({name, to_json(fallback), to_text(manifest["attributeDescriptions"][name])});
  }
  for (const auto& [name, seen] : manifest["attributeNames"].members()) {
    if (seen == name && !manifest["attributes"][name].is_defined())
      attributes.push_back({name, "", to_text(manifest["attributeDescriptions"][name])});
  }
  std::vector<Row> variants;
  for (const Variant& variant : package.variants) {
    variants.push_back({variant.id, variant.backend, needs_of(variant), to_text(variant.spec["description"])});
  }
  std::vector<Row> tunables;
  for (const auto& [name, description] : manifest["tunableDescriptions"].members()) {
    tunables.push_back({name, to_text(description)});
  }
  return formatted("# {}\n\n{}\n\nContract version {}.\n", package.name, to_text(manifest["description"]),
                   package.version) +
         port_table("Inputs", package, package.inputs) + port_table("Outputs", package, package.outputs) +
         table("Scalar arguments", {"Key", "Kind", "Description"}, scalars) +
         table("Attributes", {"Name", "Default", "Description"}, attributes) +
         table("Variants", {"Id", "Back end", "Needs", "Description"}, variants) +
         table("Tunables", {"Name", "Description"}, tunables);
}

}  // namespace kernelry
