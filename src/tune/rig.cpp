#include "tune/rig.h"

#include <cmath>
#include <cstring>

#include "core/copy.h"
#include "core/strided.h"
#include "harness/bencher.h"
#include "harness/expectation.h"
#include "plan/composition.h"
#include "plan/counted.h"

namespace kernelry::tune {
namespace {

// Elements that are compared at a time.
constexpr int64_t kCompared = 1 << 16;

template <class T>
std::vector<const T*> pointers_to(const std::vector<T>& all) {
  std::vector<const T*> pointers;
  for (const T& one : all) pointers.push_back(&one);
  return pointers;
}

std::vector<const Argument*> used_of(const std::vector<Argument>& arguments) {
  std::vector<const Argument*> used = pointers_to(arguments);
  std::ranges::replace_if(used, [](const Argument* one) { return !std::get<Tensor>(one->value).storage(); }, nullptr);
  return used;
}

// Calls visit(index of the first, the elements) for runs of a tensor in row-major order.
template <class Visit>
void in_runs(const Tensor& tensor, const Visit& visit) {
  for (int64_t first = 0, count = tensor.shape().count(); first < count; first += kCompared) {
    std::vector<double> elements(std::min(kCompared, count - first));
    copy_elements(tensor.view(), first, std::ssize(elements), DType::float64, elements.data());
    if (!visit(first, std::move(elements))) return;
  }
}

double root_mean_square(const Tensor& tensor) {
  double sum = 0;
  in_runs(tensor, [&](int64_t /*first*/, const std::vector<double>& elements) {
    for (const double element : elements) sum += std::isfinite(element) ? element * element : 0;
    return true;
  });
  return std::sqrt(sum / static_cast<double>(std::max<int64_t>(tensor.shape().count(), 1)));
}

// Another order of a sum changes an element by a share of the typical one, which grows with the root of its terms.
std::string difference(const Tensor& actual, const Tensor& reference, double typical, int64_t longest_axis) {
  const double share = 2e-5 * std::sqrt(std::max(static_cast<double>(longest_axis) / 4096, 1.0));
  std::string failure;
  in_runs(reference, [&](int64_t first, std::vector<double> elements) {
    harness::Expected expected{{std::ssize(elements)}, std::move(elements), {}};
    expected.tolerances = expected.values;
    for (double& value : expected.tolerances) value = share * (std::fabs(value) + typical);
    const Tensor part = host_tensor({actual.dtype(), expected.shape});
    copy_elements(actual.view(), first, expected.shape[0], actual.dtype(), writable(part).data);
    failure = harness::mismatch(part.view(), expected, first);
    return failure.empty();
  });
  return failure;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return std::memcmp(a.view().data, b.view().data, bytes_of(a.dtype(), a.shape().count())) == 0;
}

}  // namespace

Rig::Rig(Device device, const Request& request, const Sample& sample)
    : device_(std::move(device)), layouts_(request.outputs), counted_(request.counted) {
  double bytes = 0;
  for (const harness::Guarded& input : sample.inputs) {
    if (!input.whole.storage()) continue;
    bytes += static_cast<double>(bytes_of(input.whole.dtype(), input.whole.shape().count()));
    for (const int64_t size : input.tensor.shape()) longest_axis_ = std::max(longest_axis_, size);
  }
  if (device_.kind() != "cpu" && request.package->has_backend("cpu")) compute_reference(*request.package, sample);
  sets_.resize(harness::rotated_sets(bytes));
  for (std::vector<Argument>& arguments : sets_) {
    for (const auto& [whole, tensor] : sample.inputs) {
      const Tensor there =
          whole.storage() ? Tensor(device_.tensor(whole.view()).storage(), tensor.layout(), tensor.offset()) : Tensor();
      arguments.push_back({"", there});
    }
  }
  for (const Layout& layout : layouts_) poison_.push_back(harness::guarded_tensor(layout, harness::kPoison).whole);
  fault_words_ = device_.tensor(View(kNoFault.data(), {kFaultWords}));
}

void Rig::compute_reference(const Package& package, const Sample& sample) {
  const Device cpu = Device::shared("cpu");
  Call call = sample.call;
  for (std::optional<Operand>& input : call.inputs) {
    if (input) input->constant = false;
  }
  const Request request = kernelry::bind(package, call, cpu.info());
  if (eligible_variants(request, {}).empty()) return;
  std::vector<Argument> arguments;
  for (const harness::Guarded& input : sample.inputs) arguments.push_back({"", input.tensor});
  const std::vector<const Destination*> nowhere(request.outputs.size());
  reference_ =
      prepare_call(cpu.backend(), request, choose_variant(request, "", {}))->run(used_of(arguments), nowhere, nullptr);
}

void Rig::run(const Executable& executable, int64_t times) {
  std::vector<std::vector<const Argument*>> inputs(sets_.size());
  std::ranges::transform(sets_, inputs.begin(), used_of);
  const std::vector<const Destination*> outputs = pointers_to(outputs_);
  for (int64_t i = 0; i < times; ++i) executable.run(inputs[next_++ % inputs.size()], outputs, &fault_words_);
}

void Rig::start_check(const Executable& executable) {
  executable.wait_until_ready();
  outputs_.clear();
  std::vector<Tensor> wholes;
  for (const Layout& layout : layouts_) {
    wholes.push_back(device_.tensor(poison_[wholes.size()].view()));
    outputs_.push_back({"", Tensor(wholes.back().storage(), layout, harness::kGuard)});
  }
  run(executable, 1);
  downloaded_ = device_.backend().download(wholes, memory_);
}

std::string Rig::end_check() {
  device_.backend().take_downloads();
  const std::vector<Tensor> wholes = std::exchange(downloaded_, {});
  if (std::ranges::equal(wholes, accepted_, same_bits)) return "";
  std::vector<Tensor> results;
  for (const Tensor& whole : wholes) {
    if (std::string failure = harness::damage_to_guards(whole); !failure.empty()) return failure;
    results.emplace_back(whole.storage(), layouts_[results.size()], harness::kGuard);
  }
  if (reference_.empty()) {
    for (const Tensor& result : results) reference_.push_back(dense_copy(result.view()));
  }
  for (size_t i = 0; i < (counted_.empty() ? results.size() : counted_.size()); ++i) {
    const Tensor reference = used_part(reference_[i], i, counted_, reference_.back());
    if (i == typical_.size()) typical_.push_back(root_mean_square(reference));
    const Tensor result = used_part(results[i], i, counted_, results.back());
    if (result.shape() != reference.shape()) return "an output has another size";
    std::string failure = difference(result, reference, typical_[i], longest_axis_);
    if (!failure.empty()) return failure;
  }
  accepted_ = wholes;
  return "";
}

}  // namespace kernelry::tune
