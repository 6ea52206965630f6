// The language's limits and errors. tests/python/test_jinja.py compares its results with Jinja2's.
#include "jinja/evaluate.h"
#include "jinja/render.h"
#include "package/functions.h"
#include "support.h"

namespace kernelry::jinja {
namespace {

Value value_of(const std::string& text) { return evaluate_text(text, function_scope()); }

std::string rendered(const std::string& text) {
  const Template self = parse_template("t", text);
  return render(self, function_scope(), [&](const std::string&) -> const Template& { return self; });
}

std::string repeated(const std::string& part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

TEST(Expressions, FollowThePackageFormatWhereItLeavesJinja) {
  EXPECT_EQ(rendered("{{ 6 / 3 }} {{ 7 / 2 }} {{ -7 % 3 }} {{ [4, 5][2 / 2] }} {{ 1 < 2 }}"), "2 3.5 -1 5 true");
  EXPECT_EQ(value_of("[ceilDiv(7, 2), pow2ceil(5), numel([2, 3]), dim([2, 3], -1), min(3, 1), max([3, 1])]"),
            Value(List{4, 8, 6, 3, 1, 3}));
  EXPECT_EQ(value_of("[ceil(1.5), floor(1.5), pow(2, 5), dtypeBytes('float16'), broadcastShape([2, 1], [3])]"),
            Value(List{2, 1, 32, 2, List{2, 3}}));
}

TEST(Expressions, AnUnknownNameIsAnErrorButFalseInATemplate) {
  EXPECT_TRUE(fails_with("in `nothing + 1`: nothing is not defined", [] { value_of("nothing + 1"); }));
  EXPECT_EQ(value_of("nothing.at.all is defined"), Value(false));
  EXPECT_EQ(rendered("{{ 'yes' if nothing else 'no' }}"), "no");
}

TEST(Expressions, AreBounded) {
  EXPECT_TRUE(fails_with("overflows", [] { value_of("2 ** 64"); }));
  EXPECT_TRUE(fails_with("divides by zero", [] { value_of("1 % 0"); }));
  EXPECT_TRUE(fails_with("nests more than", [] { value_of(repeated("(", 10000)); }));
  EXPECT_TRUE(fails_with("nests more than", [] { value_of(repeated("not ", 10000) + "1"); }));
  EXPECT_TRUE(fails_with("chains more than", [] { value_of(repeated("1 + ", 10000) + "1"); }));
  EXPECT_TRUE(fails_with("longer than", [] { value_of("'ab' * 10 ** 9"); }));
}

TEST(Templates, ErrorsNameTheLine) {
  EXPECT_TRUE(fails_with("t:3: unexpected tag 'endfor'", [] { rendered("a\n{% if 1 %}\n{% endfor %}"); }));
  EXPECT_TRUE(fails_with("'endif' is missing", [] { rendered("{% if 1 %}"); }));
  EXPECT_TRUE(fails_with("t:2: unknown filter 'nope'", [] { rendered("\n{{ 1 | nope }}"); }));
}

TEST(Templates, AreBounded) {
  EXPECT_TRUE(fails_with("nest more than", [] { rendered("{% include 't' %}"); }));
  EXPECT_TRUE(fails_with("nest more than", [] { rendered("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"); }));
  EXPECT_TRUE(fails_with(
      "steps", [] { rendered("{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}"); }));
  EXPECT_TRUE(fails_with("past the limit", [] { rendered("{% for i in range(99) %}{{ 'x' * 99999 }}{% endfor %}"); }));
}

TEST(Templates, EveryPrefixOfOneIsParsedOrRefused) {
  const std::string text =
      "{#- c -#}{% macro m(a, b=[1, {'k': 2.5e1}]) -%}{{ a ~ b[::-1] }}{% endmacro %}{{ m('\\'') }}";
  size_t refused = 0;
  for (size_t length = 0; length <= text.size(); ++length) {
    refused += fails_with("t:1: ", [&] { rendered(text.substr(0, length)); }) ? 1 : 0;
  }
  EXPECT_GT(refused, text.size() / 2);
  EXPECT_EQ(rendered(text), "'[{'k': 25.0}, 1]");
}

}  // namespace
}  // namespace kernelry::jinja
