#include "package/card.h"

#include "core/text.h"
#include "jinja/operators.h"

namespace kernelry {
namespace {

using Row = std::vector<std::string>;
using jinja::to_text;

std::string table(std::string_view title, const Row& header, const std::vector<Row>& rows) {
  if (rows.empty()) return "";
  const auto line = [](const Row& row) { return formatted("| {} |\n", join(row, " | ")); };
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

}  // namespace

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
  std::vector<Row> variants;
  for (const Variant& variant : package.variants) {
    variants.push_back({variant.id, variant.backend, to_text(variant.spec["description"])});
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
         table("Variants", {"Id", "Back end", "Description"}, variants) +
         table("Tunables", {"Name", "Description"}, tunables);
}

}  // namespace kernelry
