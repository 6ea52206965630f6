// lossSteps(normalizes): a loss as a composition. With `normalizes` the scores are not yet log probabilities.
#include "common/steps.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::loss {
namespace {

Value loss_steps(const jinja::Arguments& arguments) {
  const jinja::Scope& scope = *arguments.scope;
  const Value& tensors = scope.find("tensors");
  const Value& reduction = scope.find("attrs")["reduction"];
  const Value& output = scope.find("outputs").as_list().at(0);
  Steps steps;

  const Value& scores = tensors["scores"]["role"];
  List inputs{scores, tensors["labels"]["role"], tensors["weights"].is_defined() ? tensors["weights"]["role"] : ""};
  if (arguments[0].truthy()) {
    steps.add("kernelry.Statistics", {scores}, {"log_totals", "centres"},
              {{"axes", List{1}}, {"fold", "exponentials"}, {"finish", List{"log1p"}}});
    inputs.insert(inputs.end(), {"centres", "log_totals"});
    if (scope.find("present")["log_prob"].truthy())
      steps.add("kernelry.Formula", {scores, "centres", "log_totals"}, {"log_prob"}, {{"formula", "a - b - c"}});
  }
  const Value& loss = output["role"];
  steps.add("kernelry.SampleLoss", inputs, {loss, reduction == "mean" ? "shares" : ""},
            {{"ignore_index", scope.find("attrs")["ignore_index"]}, {"widen", reduction != "none" ? 1 : 0}});
  if (reduction == "none") return steps.list;

  steps.add("ai.onnx.ReduceSum", {loss}, {loss}, {{"keepdims", 0}});
  if (reduction == "mean") {
    steps.add("ai.onnx.ReduceSum", {"shares"}, {"shares"}, {{"keepdims", 0}});
    steps.add("kernelry.Formula", {loss, "shares"}, {loss}, {{"formula", "a / b"}, {"to", output["dtype"]}});
  } else if (output["dtype"] == "float16" || output["dtype"] == "bfloat16") {
    steps.add("kernelry.Formula", {loss}, {loss}, {{"to", output["dtype"]}});
  }
  return steps.list;
}

const ManifestFunction kLossSteps("lossSteps", loss_steps);

}  // namespace
}  // namespace kernelry::loss
