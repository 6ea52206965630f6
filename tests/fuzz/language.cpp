// Expressions and templates. An expression is a template of one tag, so the seeds have both.
#include "core/json.h"
#include "jinja/evaluate.h"
#include "jinja/render.h"
#include "package/functions.h"
#include "target.h"

namespace kernelry::fuzz {
namespace {

const jinja::Scope& sample_scope() {
  static const jinja::Scope kScope(&format_scope(), parse_json(R"({
    "n": 7, "x": -2.5, "big": 9223372036854775807, "text": "a b", "shape": [2, 0, 3], "none_of": [],
    "tile": {"m": 64, "n": 32, "k": 16}, "result": {"scalar": "f32", "dtype": "float32"}})")
                                                        .as_dict());
  return kScope;
}

// What stands between the braces of the built-in templates, and calls of all the format's functions.
Seeds expression_seeds() {
  Seeds seeds;
  for (const std::string& text : embedded_texts(".jinja")) {
    for (size_t at = text.find("{{ "); at != std::string::npos; at = text.find("{{ ", at + 1))
      seeds.push_back(text.substr(at + 3, text.find(" }}", at) - at - 3));
  }
  for (const auto& [name, function] : format_scope().names()) {
    for (const char* arguments : {"(shape, 1)", "(n, big)", "(shape, [1, 3], 0)"}) seeds.push_back(name + arguments);
  }
  return seeds;
}

void render_source(std::string_view source) {
  const jinja::Template main = jinja::parse_template("main", source);
  // Whatever it includes is itself.
  jinja::render(main, sample_scope(), [&](const std::string&) -> const jinja::Template& { return main; }, true);
}

Seeds template_seeds() {
  Seeds seeds = embedded_texts(".jinja");
  seeds.emplace_back(
      "{% macro m(a, b=2) %}{{ a * b }}{% endmacro %}{% set s = namespace(t=0) %}\n"
      "{% for i in range(n) if i % 2 %}{% set s.t = s.t + loop.index %}{{ m(i) | indent(2) }}{% else %}-{% endfor %}\n"
      "{%- for k, v in tile.items() -%}{{ k ~ v // 3 }}{# c #}{% endfor %}{% if x < 0 %}{{ text[1:] }}{% endif %}");
  return seeds;
}

const Target kExpression(
    "expression", [](std::string_view source) { to_json(jinja::evaluate_text(source, sample_scope())); },
    expression_seeds);
const Target kTemplate("template", render_source, template_seeds);

}  // namespace
}  // namespace kernelry::fuzz
