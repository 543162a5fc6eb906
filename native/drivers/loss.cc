#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/native/rank/tensors.h>
#include <rankcheck/native/rank/watch.h>
#include <rankcheck/properties/shared/rounding.h>

namespace rankcheck::native {
namespace {

using namespace harness;
using TensorList = std::vector<at::Tensor>;

// One process repeats a run this often for its first few runs, and for a loss that may be random.
constexpr int kWaryRepeats = 16;
constexpr int kWaryRuns = 4;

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
    for (const Json& batches : task["runs"]) {
      const Take take = [&](const at::Tensor& with, int repeat) {
        at::Generator generator = at::detail::getDefaultCPUGenerator();
        generator.set_current_seed(task["seed"].get<int64_t>() + rank.rank +
                                   int64_t{repeat} * 1'000'003);
        const LossFunction fresh = loss_;
        std::vector<Step> steps;
        for (const Json& batch : batches)
          steps.push_back(step(fresh, with, task["inputs"].get<Names>(), batch, rank.group({})));
        return steps;
      };
      std::vector<Step> steps = take(weight, 0);
      if (task.contains("nudge"))
        study(steps, take, weight, to_tensor(harness::to_array(task["nudge"])));
      for (Step& each : steps) answers.push_back(std::move(each.answer));
    }
    return {{"steps", std::move(answers)}};
  }

 private:
  using Take = std::function<std::vector<Step>(const at::Tensor& weight, int repeat)>;

  // Adds what tells chance and rounding from a fault.
  void study(std::vector<Step>& steps, const Take& take, const at::Tensor& weight,
             const at::Tensor& nudge) {
    const std::vector<Step> nudged =
        take(weight.mul(nudge.mul(steps[0].epsilon).add(1)).to(weight.scalar_type()), 0);
    varies_ = varies_ || std::ranges::any_of(steps, &Step::drew);
    std::vector<Json> others(steps.size(), Json::array());
    const int repeats = varies_ || runs_++ < kWaryRuns ? kWaryRepeats : 1;
    for (int repeat = 1; repeat <= repeats && others.back().size() < 2; ++repeat) {
      const std::vector<Step> again = take(weight, repeat);
      for (size_t index = 0; index < steps.size(); ++index) {
        if (bytes_of(again[index].gradient) == bytes_of(steps[index].gradient)) continue;
        others[index].push_back(tensor_to_json(again[index].gradient));
        varies_ = true;
      }
    }
    for (size_t index = 0; index < steps.size(); ++index) {
      steps[index].answer.update({{"nudged", tensor_to_json(nudged[index].gradient)},
                                  {"others", others[index]},
                                  {"finite", steps[index].finite},
                                  {"draws", varies_}});
    }
  }

  Step step(const LossFunction& loss, const at::Tensor& weight, const Names& roles,
            const Json& batch, const BackendPtr& group) const {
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
    const at::Generator& generator = at::detail::getDefaultCPUGenerator();
    const at::Tensor before = generator.get_state();
    Step step;
    {
      const Watch watch;
      step.finite = std::isfinite(forward_and_backward(loss, inputs, group));
      step.answer["dtypes"] = watch.floats();
    }
    step.drew = !generator.get_state().equal(before);
    step.epsilon = properties::kPrecisions[properties::coarsest_in(step.answer["dtypes"])].epsilon;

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

  static double forward_and_backward(const LossFunction& function, const TensorList& inputs,
                                     const BackendPtr& group) {
    const at::Tensor loss = function(inputs, group);
    if (!loss.defined() || loss.numel() != 1 || !loss.is_floating_point())
      throw std::invalid_argument("the loss must be a floating-point tensor with one element");
    if (!loss.requires_grad())
      throw std::invalid_argument("the loss has no gradient: it is detached from the features");
    loss.sum().backward();
    return loss.item<double>();
  }

  LossFunction loss_;
  TensorList parameters_;
  int64_t runs_ = 0;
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
