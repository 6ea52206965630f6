#include "jinja/budget.h"

#include "core/text.h"

namespace kernelry::jinja {
namespace {

// Items and letters: seconds of work, and far more than a built-in package takes.
constexpr int64_t kAllowance = int64_t{1} << 26;

thread_local int open_budgets = 0;
thread_local int64_t allowance_left = 0;

}  // namespace

Budget::Budget() {
  if (open_budgets++ == 0) allowance_left = kAllowance;
}

Budget::~Budget() { --open_budgets; }

void spend_on(const Value& value) {
  if (open_budgets == 0) return;
  allowance_left -= 1 + (value.is(Value::Kind::string) ? std::ssize(value.as_string()) : 0);
  if (allowance_left < 0) fail("the package's expressions and templates handle more than {} items", kAllowance);
  if (value.is(Value::Kind::list)) std::ranges::for_each(value.as_list(), spend_on);
  if (!value.is(Value::Kind::dict)) return;
  for (const auto& member : value.as_dict()) spend_on(member.second);
}

}  // namespace kernelry::jinja
