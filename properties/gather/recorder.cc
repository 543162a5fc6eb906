#include <rankcheck/properties/gather/case.h>
#include <rankcheck/properties/gather/parts.h>
#include <rankcheck/properties/shared/tensors/results.h>
#include <rankcheck/reference/array_gather.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// A list or a stack of the due shapes, joined as result=concat has it; otherwise undefined.
Array joined(const Answer& answer, const std::vector<Answer>& members, int64_t dim, bool scalar) {
  Arrays parts;
  for (const Slot& slot : answer.slots) {
    if (!slot.values.defined()) return {};
    parts.push_back(slot.values);
  }
  if (answer.form == Form::kTensor) {
    if (parts[0].dim() != answer.inputs[0].values.dim() + 1) return {};
    const Array stack = parts[0];
    Ints shape = stack.shape();
    shape.erase(shape.begin() + dim);
    parts = stack.split(Ints(stack.shape()[dim], 1), dim);
    for (Array& part : parts) part = part.reshaped(shape);
  }
  const auto fits = [](const Array& part, const Answer& member) {
    const Array& input = member.inputs[0].values;
    return part.shape() == input.shape() && part.dtype() == input.dtype();
  };
  if (answer.form == Form::kNone || !std::ranges::equal(parts, members, fits)) return {};
  for (Array& part : parts) part = scalar ? part.unsqueezed(0) : part;
  return reference::gather(parts, dim);
}

class GatherRecorder : public Recorder {
 public:
  Json results(const Trial& trial) const override {
    const auto& c = trial.c.as<GatherCase>();
    const auto& terms = trial.scope.as<GatherTerms>();
    const Answers answers = read_answers(c.setting, trial.jobs.back(), trial.observation.back());
    return results_by_rank(c.setting, answers, [&](const Answer& answer, size_t call, size_t) {
      const int64_t dim = c.dim(c.calls[call], terms);
      const Array whole = terms.result == GatherTerms::kConcat
                              ? Array()
                              : joined(answer, answers[call], dim, c.scalar);
      return whole.defined() ? with_data(whole) : output_of(answer);
    });
  }
  Names result_names() const override { return {"output", "gradient", "then"}; }
  Names by_value() const override { return {"gradient"}; }

  Job refusal_job(const Json& data) const override {
    const Fields fields(data, {"world", "inputs", "initialized"});
    const Setting setting{fields.integer("world", 1, kMaxWorld)};
    std::vector<Json> calls;
    for (const Json& input : unchecked_inputs(fields)) {
      calls.emplace_back()[0]["inputs"].push_back(input);
    }
    Job job = make_job(setting, Json::object(), std::move(calls));
    job.grouped = fields.boolean("initialized", true);
    return job;
  }
};

}  // namespace

const Recorder& gather_recorder() {
  static const GatherRecorder recorder;
  return recorder;
}

}  // namespace rankcheck::properties
