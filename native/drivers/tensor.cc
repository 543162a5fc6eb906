#include <ATen/autocast_mode.h>
#include <c10/core/InferenceMode.h>
#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/native/rank/tensors.h>
#include <torch/csrc/autograd/autograd.h>

namespace rankcheck::native {
namespace {

using namespace harness;
using TensorList = std::vector<at::Tensor>;
using Invoke = std::function<Tensors(const TensorList& inputs, const BackendPtr& group)>;

// A copy of a view's storage, and the tensor within it.
struct OpenView {
  at::Tensor storage;
  at::Tensor tensor;
};

OpenView open_view(const Json& view) {
  const Ints shape = view.at("shape");
  const bool is_plain = !view.contains("stride");
  const at::Tensor storage =
      empty_tensor(is_plain ? shape : Ints{view.at("storage").get<int64_t>()},
                   scalar_type_of(dtype_named(view.at("dtype").get_ref<const std::string&>())));
  std::ranges::copy(view.at("bytes").get_binary(), static_cast<uint8_t*>(storage.data_ptr()));
  if (is_plain) return {storage, storage};
  return {storage,
          storage.as_strided(shape, view["stride"].get<Ints>(), view["offset"].get<int64_t>())};
}

at::Tensor contiguous_copy(const at::Tensor& tensor) {
  if (!tensor.is_contiguous()) return tensor.clone(at::MemoryFormat::Contiguous);
  const at::Tensor copy = empty_tensor(tensor.sizes(), tensor.scalar_type());
  std::copy_n(static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes(),
              static_cast<char*>(copy.data_ptr()));
  return copy;
}

// CPU autocast to bfloat16, while this lives.
class Autocast {
 public:
  Autocast() { at::autocast::set_autocast_enabled(at::kCPU, true); }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() {
    at::autocast::set_autocast_enabled(at::kCPU, false);
    at::autocast::clear_cache();
  }
};

struct Made {
  std::vector<OpenView> views;
  TensorList inputs;
  at::Tensor leaf;
  TensorList slots;
};

Json describe_slot(const at::Tensor& slot, const at::Tensor& input) {
  Json json = tensor_to_json(slot);
  if (!slot.is_contiguous()) json.emplace("stride", slot.strides().vec());
  json.emplace("address", reinterpret_cast<uintptr_t>(slot.const_data_ptr()));
  if (slot.device() != input.device()) json.emplace("device", slot.device().str());
  if (slot.requires_grad()) json.emplace("tracked", true);
  if (slot.is_same(input)) json.emplace("is_input", true);
  return json;
}

Json describe_input(const Json& view, const OpenView& opened, const at::Tensor& passed) {
  Json json;
  json.emplace("address", reinterpret_cast<uintptr_t>(opened.tensor.const_data_ptr()));
  if (reference::Bytes now = bytes_of(opened.storage); now != view["bytes"].get_binary())
    json.emplace("bytes", Json::binary(std::move(now)));
  if (passed.sizes() != opened.tensor.sizes() || passed.strides() != opened.tensor.strides() ||
      passed.const_data_ptr() != opened.tensor.const_data_ptr()) {
    json.emplace("reshaped", true);
  }
  return json;
}

Json run_forward(const Json& call, const Invoke& invoke, const BackendPtr& group, Made& made) {
  const std::string mode = call.value("mode", "");
  std::optional<c10::InferenceMode> inference;
  if (mode == "inference_mode") inference.emplace();
  for (const Json& view : call["inputs"]) {
    made.views.push_back(open_view(view));
    made.inputs.push_back(made.views.back().tensor.variable_data());
  }
  if (call.contains("track")) {
    // The input is the output of an earlier step, as it is in training.
    made.leaf = contiguous_copy(made.inputs[0]).requires_grad_();
    made.inputs[0].copy_(made.leaf);
  }
  std::optional<c10::NoGradGuard> no_grad;
  if (mode == "no_grad") no_grad.emplace();
  std::optional<Autocast> autocast;
  if (mode == "autocast") autocast.emplace();
  const Tensors result = invoke(made.inputs, group);
  const auto* single = std::get_if<at::Tensor>(&result);
  const char* form = single == nullptr ? "list" : single->defined() ? "tensor" : "None";
  made.slots = single == nullptr   ? std::get<TensorList>(result)
               : single->defined() ? TensorList{*single}
                                   : made.inputs;
  if (!std::ranges::all_of(made.slots, &at::Tensor::defined)) {
    form = "a list that holds an undefined tensor";
    made.slots.clear();
  }
  Json answer;
  answer.emplace("form", form);
  Json& slots = answer["slots"] = Json::array();
  for (const at::Tensor& slot : made.slots) slots.push_back(describe_slot(slot, made.inputs[0]));
  return answer;
}

void run_backward(const Json& call, const TensorList& slots, const at::Tensor& upstream) {
  TensorList pieces = {upstream};
  if (call.contains("split")) {
    pieces = pieces[0].split_with_sizes(call["split"].get<Ints>(), call["dim"].get<int64_t>());
    for (at::Tensor& piece : pieces) {
      if (call["dense"].get<bool>() && !piece.is_contiguous()) piece = piece.clone();
    }
  }
  TensorList outputs;
  TensorList gradients;
  for (size_t index = 0; index < slots.size(); ++index) {
    const at::Tensor& slot = slots[index];
    if (!slot.requires_grad()) continue;
    at::Tensor piece = pieces[std::min(index, pieces.size() - 1)];
    // A result of the wrong shape is reported as that, and not as a missing backward pass.
    if (piece.sizes() != slot.sizes()) {
      piece =
          piece.numel() == slot.numel() ? piece.reshape(slot.sizes()) : slot.new_ones(slot.sizes());
    }
    outputs.push_back(slot);
    gradients.push_back(piece);
  }
  if (!outputs.empty()) torch::autograd::backward(outputs, gradients);
}

Json drive_tensors(const Invoke& invoke, const Json& task, const Rank& rank) {
  const BackendPtr& group = rank.group(task.value("group", Ints()));
  const Json& calls = task["calls"];
  std::vector<Made> made(calls.size());
  Json answers = Json::array();
  for (size_t index = 0; index < calls.size(); ++index) {
    answers.push_back(run_forward(calls[index], invoke, group, made[index]));
  }
  // Backward passes come after all the forward ones, so that state shared by calls shows.
  for (size_t index = 0; index < calls.size(); ++index) {
    const Made& call = made[index];
    if (calls[index].contains("upstream")) {
      const OpenView upstream = open_view(calls[index]["upstream"]);
      const at::Tensor given = upstream.tensor.variable_data();
      run_backward(calls[index], call.slots, given);
      answers[index].emplace("upstream", describe_input(calls[index]["upstream"], upstream, given));
      if (call.leaf.defined() && call.leaf.grad().defined())
        answers[index].emplace("gradient", tensor_to_json(call.leaf.grad()));
    }
    Json& inputs = answers[index]["inputs"];
    for (size_t i = 0; i < call.views.size(); ++i) {
      inputs.push_back(describe_input(calls[index]["inputs"][i], call.views[i], call.inputs[i]));
    }
  }
  Json result;
  result.emplace("calls", std::move(answers));
  return result;
}

}  // namespace

NativeSubject tensor_subject(RankFunction function) {
  const Invoke invoke = [function = std::move(function)](const TensorList& inputs,
                                                         const BackendPtr& group) {
    return function(inputs[0], group);
  };
  return {{{"takes", {"group"}}, {"form", "rank"}}, std::bind_front(drive_tensors, invoke)};
}

NativeSubject tensor_subject(WorldFunction function) {
  const Invoke invoke = [function = std::move(function)](const TensorList& inputs,
                                                         const BackendPtr&) {
    return function(inputs);
  };
  return {{{"form", "world"}}, std::bind_front(drive_tensors, invoke)};
}

}  // namespace rankcheck::native
