#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cat.h>
#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include <rankcheck/native/drivers/loss.h>
#include <rankcheck/native/rank/tensors.h>

namespace rankcheck::native {
namespace {

using namespace harness;
using TensorList = std::vector<at::Tensor>;

// One process repeats a step this often for its first few steps, and for a loss that may be random.
constexpr int kWaryRepeats = 16;
constexpr int kWarySteps = 4;

// A callback of torch's can be given no state.
thread_local std::set<at::ScalarType> seen_dtypes;

void note_dtypes(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
  for (const c10::IValue& output : call.outputs()) {
    if (output.isTensor() && output.toTensor().defined())
      seen_dtypes.insert(output.toTensor().scalar_type());
  }
}

struct Step {
  Json answer;
  at::Tensor gradient;
  double epsilon = 0x1p-52;  // of the coarsest dtype
  bool finite = true;
  bool drew = false;
};

class LossDriver {
 public:
  LossDriver(LossFunction loss, TensorList parameters)
      : loss_(std::move(loss)), parameters_(std::move(parameters)) {}

  Json operator()(const Json& task, const Rank& rank) {
    const at::Tensor weight = to_tensor(harness::to_array(task["weight"]));
    Json answers = Json::array();
    for (const Json& batch : task["steps"]) {
      const auto take = [&](const at::Tensor& with, int repeat) {
        const int64_t seed = task["seed"].get<int64_t>() + rank.rank + int64_t{repeat} * 1'000'003;
        return step(with, task["inputs"].get<Names>(), batch, rank.group({}), seed);
      };
      Step first = take(weight, 0);
      if (task.contains("nudge")) {
        const at::Tensor factor =
            to_tensor(harness::to_array(task["nudge"])).mul(first.epsilon).add(1);
        first.answer["nudged"] =
            tensor_to_json(take(weight.mul(factor).to(weight.scalar_type()), 0).gradient);
        Json others = Json::array();
        varies_ = varies_ || first.drew;
        const int repeats = varies_ || steps_++ < kWarySteps ? kWaryRepeats : 1;
        for (int repeat = 1; repeat <= repeats && others.size() < 2; ++repeat) {
          const at::Tensor again = take(weight, repeat).gradient;
          if (bytes_of(again) != bytes_of(first.gradient)) others.push_back(tensor_to_json(again));
        }
        varies_ = varies_ || !others.empty();
        first.answer.update({{"others", others}, {"finite", first.finite}, {"draws", varies_}});
      }
      answers.push_back(std::move(first.answer));
    }
    return {{"steps", std::move(answers)}};
  }

 private:
  Step step(const at::Tensor& weight, const Names& roles, const Json& batch,
            const BackendPtr& group, int64_t seed) const {
    const c10::AutoGradMode with_gradients(true);
    TensorList leaves = {weight.clone().requires_grad_()};
    TensorList inputs;
    for (size_t index = 0; index < roles.size(); ++index) {
      const at::Tensor given = to_tensor(harness::to_array(batch[index]));
      inputs.push_back(roles[index] == "features" ? given.mm(leaves[0].t()) : given);
    }
    for (const at::Tensor& parameter : parameters_) {
      leaves.push_back(parameter.detach().to(weight.scalar_type()).clone().requires_grad_());
      inputs.push_back(leaves.back());
    }
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    generator.set_current_seed(seed);
    const at::Tensor before = generator.get_state();
    Step step;
    step.finite = std::isfinite(forward_and_backward(inputs, group));
    step.drew = !generator.get_state().equal(before);

    Json& dtypes = step.answer["dtypes"] = Json::array();
    for (const auto& [dtype, epsilon] :
         {std::pair{at::kFloat, 0x1p-23}, {at::kHalf, 0x1p-10}, {at::kBFloat16, 0x1p-7}}) {
      if (!seen_dtypes.contains(dtype)) continue;
      dtypes.push_back(name_of(dtype));
      step.epsilon = epsilon;
    }
    TensorList gradients;
    for (const at::Tensor& leaf : leaves) {
      const std::string name = gradients.empty() ? "model" : std::to_string(gradients.size() - 1);
      step.answer["parameters"].push_back({{"name", name}, {"size", leaf.numel()}});
      gradients.push_back(
          (leaf.grad().defined() ? leaf.grad() : leaf.new_zeros(leaf.sizes())).flatten());
    }
    step.gradient = at::cat(gradients).to(at::kDouble);
    step.answer["gradient"] = tensor_to_json(step.gradient);
    return step;
  }

  double forward_and_backward(const TensorList& inputs, const BackendPtr& group) const {
    seen_dtypes.clear();
    const at::CallbackHandle watching = at::addThreadLocalCallback(
        at::RecordFunctionCallback(nullptr, note_dtypes).needsOutputs(true));
    const auto stop = c10::make_scope_exit([&] { at::removeCallback(watching); });
    const at::Tensor loss = LossFunction(loss_)(inputs, group);
    if (!loss.defined() || loss.numel() != 1 || !loss.is_floating_point())
      throw std::invalid_argument("the loss must be a floating-point tensor with one element");
    if (!loss.requires_grad())
      throw std::invalid_argument("the loss has no gradient: it is detached from the features");
    loss.sum().backward();
    return loss.item<double>();
  }

  LossFunction loss_;
  TensorList parameters_;
  int64_t steps_ = 0;
  bool varies_ = false;
};

}  // namespace

NativeSubject loss_subject(LossFunction loss, TensorList parameters) {
  for (const at::Tensor& parameter : parameters) {
    if (!parameter.defined() || !parameter.is_floating_point())
      throw UsageError("a loss's parameters must be floating-point tensors");
  }
  return {Json::object(), LossDriver(std::move(loss), std::move(parameters))};
}

}  // namespace rankcheck::native
