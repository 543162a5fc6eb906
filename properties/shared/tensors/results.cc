#include <rankcheck/properties/shared/tensors/results.h>

namespace rankcheck::properties {

using namespace harness;

Json output_of(const Slot& slot) {
  if (slot.values.defined()) return with_data(slot.values);
  return "a tensor of " + describe_type(slot.dtype, slot.placement.shape);
}

Json output_of(const Answer& answer) {
  if (answer.form == Form::kList) {
    Json slots = Json::array();
    for (const Slot& slot : answer.slots) slots.push_back(output_of(slot));
    return slots;
  }
  return answer.slots.size() == 1 ? output_of(answer.slots[0]) : Json(answer.form_name);
}

Json results_by_rank(const Setting& setting, const Answers& answers,
                     const std::function<Json(const Answer&, size_t, size_t)>& output) {
  Json ranks = std::vector<Json>(setting.world);
  for (size_t call = 0; call < answers.size(); ++call) {
    for (int64_t member = 0; member < setting.members(); ++member) {
      const Answer& answer = answers[call][member % answers[call].size()];
      Json results = {{"output", output(answer, call, member)}};
      if (answer.upstream.defined()) {
        // A rank without rows need not be reached by the backward pass.
        const Array& input = answer.inputs[0].values;
        const Array& gradient = input.numel() == 0 ? input : answer.gradient;
        results["gradient"] = gradient.defined() ? with_data(gradient) : Json();
      }
      Json& rank = ranks[setting.rank_of(member)];
      (call == 0 ? rank : rank["then"][call - 1]) = std::move(results);
    }
  }
  return ranks;
}

Json unchecked_inputs(const Fields& fields) {
  if (std::ssize(fields.list("inputs")) != fields.integer("world", 0, kMaxWorld)) {
    throw UsageError("'inputs' must hold a tensor for each rank");
  }
  Json views = Json::array();
  for (const Json& input : fields.list("inputs")) views.push_back(with_bytes(to_array(input)));
  return views;
}

}  // namespace rankcheck::properties
