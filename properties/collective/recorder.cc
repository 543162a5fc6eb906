#include <rankcheck/properties/collective/case.h>
#include <rankcheck/properties/collective/parts.h>
#include <rankcheck/properties/shared/tensors/results.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class CollectiveRecorder : public Recorder {
 public:
  explicit CollectiveRecorder(const std::string& name) : collective_(Collective::named(name)) {}

  Json results(const Trial& trial) const override {
    const Setting& setting = trial.c.as<CollectiveCase>().setting;
    const bool is_local = trial.scope.as<CollectiveTerms>().calls.is_local;
    return results_by_rank(setting,
                           read_answers(setting, trial.jobs.back(), trial.observation.back()),
                           [&](const Answer& answer, size_t, size_t member) {
                             return is_local && std::ssize(answer.slots) == setting.world
                                        ? output_of(answer.slots[member])
                                        : output_of(answer);
                           });
  }
  Names result_names() const override { return {"output", "gradient", "then"}; }
  Names by_value() const override {
    return collective_.reduces() ? Names{"output", "gradient"} : Names{"gradient"};
  }

  // How general floats round depends on the order of a sum, which is the backend's to choose.
  Json trimmed(const Json& data) const override {
    Json exact = data;
    if (collective_.reduces() && exact.value("values", "") == "rounding") exact.erase("values");
    return exact;
  }

  Job refusal_job(const Json& data) const override {
    const Fields fields(data, {"world", "inputs"});
    Json calls;
    calls[0]["inputs"] = unchecked_inputs(fields);
    Job job = make_job({.world = 1}, Json::object(), std::vector<Json>(1, calls));
    job.tasks[0]["world"] = fields.at("world");
    job.grouped = false;
    return job;
  }

 private:
  Collective collective_;
};

}  // namespace

const Recorder& collective_recorder(const std::string& name) {
  static const CollectiveRecorder all[] = {
      CollectiveRecorder("all_gather"), CollectiveRecorder("all_reduce"),
      CollectiveRecorder("reduce_scatter"), CollectiveRecorder("all_to_all")};
  return all[Collective::named(name).which];
}

}  // namespace rankcheck::properties
