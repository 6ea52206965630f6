#include "graph/workspace.h"

#include "core/arithmetic.h"
#include "core/cancellation.h"
#include "core/copy.h"

namespace kernelry::graph {
namespace {

Tensor tensor_in(const Slice& slice, const std::vector<Tensor>& buffers) {
  const Tensor& buffer = buffers[slice.buffer];
  return {buffer.storage(), slice.layout, buffer.offset() + slice.offset};
}

int64_t count_of(const Tensor& tensor) { return tensor.storage() ? tensor.shape().count() : -1; }

}  // namespace

Habit& Workspace::habit_of(const std::shared_ptr<const Segment>& segment) {
  std::string key;
  append_bytes(key, reinterpret_cast<uintptr_t>(segment.get()));
  if (Habit* found = habits_.find(key); found != nullptr && !found->outlived_its_segment()) return *found;
  habits_.erase(key);
  return habits_.insert(key, Habit(segment));
}

void Workspace::make_room(const Segment& segment) {
  slots_.resize(std::max(slots_.size(), segment.slot_bytes.size()));
  for (size_t i = 0; i < segment.slot_bytes.size(); ++i) {
    const int64_t words = ceil_div(static_cast<int64_t>(segment.slot_bytes[i]), 4);
    if (count_of(slots_[i]) >= words) continue;
    if (slots_[i].storage()) {
      habits_.clear();
      slots_[i] = {};
      backend_->trim();  // or a GPU would keep each outgrown size
    }
    slots_[i] = backend_->allocate({DType::float32, {words}});
  }
  const int64_t words = std::ssize(segment.faulting) * kFaultWords;
  if (words > 0 && (!words_are_zero_ || count_of(fault_words_) < words)) {
    const uint32_t zero = 0;
    habits_.clear();
    fault_words_ = backend_->upload(dense_copy(View(&zero, {words}, {0})).view());
    words_are_zero_ = true;
  }
}

std::vector<Tensor> Workspace::run(const std::shared_ptr<const Segment>& shared, const std::vector<Tensor>& inputs,
                                   const std::vector<Tensor>& given, const StepHook& hook) {
  const Segment& segment = *shared;
  make_room(segment);
  if (!segment.faulting.empty()) words_are_zero_ = false;
  std::vector<Tensor> buffers;
  buffers.reserve(segment.buffers.size());
  for (const Buffer& buffer : segment.buffers) {
    if (buffers.size() < given.size() && given[buffers.size()].storage()) {
      buffers.push_back(given[buffers.size()]);
      continue;
    }
    switch (buffer.source) {
      case Buffer::Source::input: buffers.push_back(inputs[buffer.index]); break;
      case Buffer::Source::constant: buffers.push_back(buffer.constant); break;
      case Buffer::Source::result:
        buffers.push_back(on_host_ ? memory_->take(buffer.layout) : backend_->allocate(buffer.layout));
        break;
      // One that only a dropped step wrote has no slot.
      default: buffers.push_back(buffer.index < slots_.size() ? slots_[buffer.index] : Tensor());
    }
  }
  Habit* habit = on_host_ || hook ? nullptr : &habit_of(shared);
  if (habit != nullptr) habit->note(buffers);
  int64_t noting = 0;
  for (size_t i = 0; i < segment.steps.size(); ++i) {
    breathe();
    const bool faults = noting < std::ssize(segment.faulting) && segment.faulting[noting] == i;
    noting += faults ? 1 : 0;
    if (habit != nullptr && habit->repeat(i)) continue;
    const Step& step = segment.steps[i];
    const Tensor words =
        faults ? Tensor(fault_words_.storage(), {DType::uint32, {kFaultWords}}, kFaultWords * (noting - 1)) : Tensor();
    const auto run = [&] { run_step(step, buffers, faults ? &words : nullptr); };
    naming([&] { return step.node->label(); }, [&] { hook ? hook(step, run) : run(); });
    if (habit != nullptr && habit->wants_repeat(i))
      habit->keep(i, step.prepared->executable->repeat(inputs_, outputs_, faults ? &words : nullptr));
  }
  arguments_.clear();
  destinations_.clear();
  std::vector<Tensor> outputs;
  for (const Slice& output : segment.outputs) {
    const Tensor tensor = tensor_in(output, buffers);
    outputs.push_back(segment.buffers[output.buffer].source == Buffer::Source::result ? tensor
                                                                                      : dense_copy(tensor.view()));
  }
  return outputs;
}

void Workspace::run_step(const Step& step, const std::vector<Tensor>& buffers, const Tensor* fault_words) {
  arguments_.resize(step.inputs.size());
  destinations_.resize(step.outputs.size());
  inputs_.assign(step.inputs.size(), nullptr);
  outputs_.resize(step.outputs.size());
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i].buffer == Slice::kNowhere) continue;
    arguments_[i].value = tensor_in(step.inputs[i], buffers);
    inputs_[i] = &arguments_[i];
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    destinations_[i].memory = tensor_in(step.outputs[i], buffers);
    outputs_[i] = &destinations_[i];
  }
  step.prepared->executable->run(inputs_, outputs_, fault_words);
}

std::vector<Tensor> Workspace::finish(const std::shared_ptr<const Segment>& segment, std::vector<Tensor> tensors) {
  if (segment->faulting.empty()) return tensors.empty() ? tensors : backend_->download(tensors, *memory_);
  tensors.push_back(fault_words_);
  tensors = backend_->download(tensors, *memory_);
  backend_->after_downloads([this, segment, noted = tensors.back()] {
    const auto* words = static_cast<const uint32_t*>(noted.view().data);
    for (const size_t index : segment->faulting) {
      const Step& step = segment->steps[index];
      const std::string fault = fault_in(words, step.prepared->executable->fault());
      if (!fault.empty()) fail("{}: {}", step.node->label(), fault);
      words += kFaultWords;
    }
    words_are_zero_ = true;
  });
  tensors.pop_back();
  return tensors;
}

}  // namespace kernelry::graph
