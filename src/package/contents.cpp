#include "package/contents.h"

#include "core/digest.h"
#include "core/json.h"
#include "core/text.h"
#include "jinja/template.h"
#include "package/published.h"

namespace kernelry {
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

void add_template(const PackageFiles& files, const std::string& name, PackageFiles::Texts& texts);

// An expression may choose the template to include, so every name in quotes counts.
void add_named_in(const PackageFiles& files, const std::string& text, PackageFiles::Texts& texts) {
  for (const std::string& name : files_named_in(text, kTemplateEnding)) {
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
  PackageFiles::Texts texts{{"manifest.json", laid_out(without(package.written, {"extends"}))}};
  for (const Variant& variant : package.variants) add_shaders(*package.files, variant.spec["passes"], texts);
  add_named_in(*package.files, texts["manifest.json"], texts);
  return texts;
}

std::string digest_of_package(const Package& package) {
  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  if (!package.digest.empty()) return package.digest;
  std::string all;
  for (const auto& [name, text] : contents_of(package)) all += formatted("{} {}\n{}", text.size(), name, text);
  return package.digest = digest_of(all);
}

void add_accessories(const Package& package, PackageFiles::Texts& texts) {
  const PackageFiles& files = *package.files;
  for (const char* name : {"test.json", "bench.json"}) {
    if (files.find(name)) texts[name] = laid_out(without(files.read_json(name), {"extends"}));
  }
  // A template's name may also be put together.
  for (const std::string& name : files.own_names(kTemplateEnding)) add_template(files, name, texts);
}

}  // namespace kernelry
