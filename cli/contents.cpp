#include "contents.h"

#include <filesystem>

#include "core/text.h"
#include "jinja/template.h"

namespace kernelry::cli {
namespace {

constexpr std::string_view kTemplateEnding = ".jinja";

std::string lines_of(const Value& value, const std::string& indent, size_t taken) {
  constexpr size_t kWidth = 120;
  std::string line = to_json(value);
  const bool list = value.is(Value::Kind::list);
  const bool numbers = list && std::ranges::all_of(value.as_list(), &Value::is_number);
  if (indent.size() + taken + line.size() < kWidth || numbers || (!list && !value.is(Value::Kind::dict))) return line;
  const std::string inner = indent + "  ";
  std::vector<std::string> parts;
  if (list) {
    for (const Value& item : value.as_list()) parts.push_back(inner + lines_of(item, inner, 0));
  } else {
    for (const auto& [key, member] : value.as_dict())
      parts.push_back(formatted("{}{}: {}", inner, to_json(key), lines_of(member, inner, key.size() + 4)));
  }
  return formatted("{}\n{}\n{}{}", list ? '[' : '{', join(parts, ",\n"), indent, list ? ']' : '}');
}

Value without_bases(const Value& document) {
  Dict members = document.as_dict();
  std::erase_if(members, [](const auto& member) { return member.first == "extends"; });
  return members;
}

void add_template(const PackageFiles& files, const std::string& name, PackageFiles::Texts& texts);

// An expression may choose the template to include, so every name in quotes counts.
void add_named_in(const PackageFiles& files, const std::string& text, PackageFiles::Texts& texts) {
  for (size_t at = text.find(kTemplateEnding); at != std::string::npos; at = text.find(kTemplateEnding, at + 1)) {
    const size_t end = at + kTemplateEnding.size();
    const size_t quote = text.find_last_of("\"' \t\n:", at);
    if ((text[end] != '"' && text[end] != '\'') || quote == std::string::npos || text[quote] != text[end]) continue;
    const std::string name = text.substr(quote + 1, end - quote - 1);
    if (files.find(name)) add_template(files, name, texts);
  }
}

void add_template(const PackageFiles& files, const std::string& name, PackageFiles::Texts& texts) {
  if (texts.contains(name)) return;
  const std::string& text = texts[name] = files.read(name);
  jinja::parse_template(name, text);
  add_named_in(files, text, texts);
}

void add_shaders(const PackageFiles& files, const Value& passes, PackageFiles::Texts& texts) {
  for (const Value& pass : passes.items()) {
    if (pass["shader"].is_defined()) add_template(files, pass["shader"].as_string(), texts);
    add_shaders(files, pass["passes"], texts);
  }
}

}  // namespace

std::string laid_out(const Value& document) { return lines_of(document, "", 0) + "\n"; }

PackageFiles::Texts contents_of(const Package& package) {
  const PackageFiles& files = *package.files;
  PackageFiles::Texts texts{{"manifest.json", laid_out(without_bases(package.manifest))}};
  for (const char* name : {"test.json", "bench.json"}) {
    if (files.find(name)) texts[name] = laid_out(without_bases(files.read_json(name)));
  }
  for (const Variant& variant : package.variants) add_shaders(files, variant.spec["passes"], texts);
  add_named_in(files, texts["manifest.json"], texts);
  if (files.embedded()) return texts;
  // A name may also be put together, so the package's own templates all go along.
  for (const auto& entry : std::filesystem::directory_iterator(files.path_of(""))) {
    const std::string name = entry.path().filename().string();
    if (name.ends_with(kTemplateEnding) && !name.starts_with('.') && files.find(name)) add_template(files, name, texts);
  }
  return texts;
}

}  // namespace kernelry::cli
