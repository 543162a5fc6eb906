// The C++ API: every function of this folder's headers that runs a check.
#include <fmt/format.h>
#include <rankcheck/harness/ranks/local_ranks.h>
#include <rankcheck/harness/report/render.h>
#include <rankcheck/harness/search/check.h>
#include <rankcheck/harness/search/verdict.h>
#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/native/rank/host.h>
#include <rankcheck/properties/collective.h>
#include <rankcheck/properties/gather.h>
#include <rankcheck/properties/registry.h>

#include <ostream>

namespace rankcheck {
namespace {

using namespace harness;

Result check_native(const Kind& kind, native::NativeSubject subject, const Options& options) {
  CheckOptions settled{.contract = options.contract,
                       .fixed = fixed_fields(options.fix),
                       .modes = modes_named(options.group),
                       .cases = options.cases,
                       .max_world = options.max_world,
                       .seed = options.seed.value_or(fresh_seed()),
                       .timeout = options.timeout,
                       .required = options.require,
                       .is_strict = options.strict,
                       .fixtures = options.fixtures};
  Subject named = native::in_this_process(options.name, std::move(subject));
  if (kind.is_contained) named.access = {options.writable, options.network};
  std::vector<Report> reports;
  if (options.replay.empty()) {
    if (kind.naming == Kind::kTest) settled.first = saved_cases(kind, settled);
    LocalRanks ranks(named, options.timeout);
    reports.push_back(check(kind, ranks, settled));
  } else {
    const Fixture fixture = read_fixture(options.replay);
    if (fixture.kind != kind.name) {
      throw UsageError(
          fmt::format("{} is of the kind {}, not {}", options.replay, fixture.kind, kind.name));
    }
    for (const SavedCase& saved : fixture.cases) {
      LocalRanks ranks(named, options.timeout);
      reports.push_back(replay(kind, ranks, replaying(kind, saved, settled)));
    }
  }
  Result result{name_of(verdict_of(reports)), "", to_readable_text(to_json(reports, settled.seed))};
  for (const Report& report : reports) result.text += render_text(report, false);
  return result;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Result& result) { return out << result.text; }

Result check_gather(RankFunction gather, const Options& options) {
  return check_native(properties::gather_kind(), native::tensor_subject(std::move(gather)),
                      options);
}

Result check_collective(const std::string& collective, RankFunction part, const Options& options) {
  return check_native(properties::collective_kind(collective),
                      native::tensor_subject(std::move(part)), options);
}

Result check_collective(const std::string& collective, WorldFunction local_form,
                        const Options& options) {
  return check_native(properties::collective_kind(collective),
                      native::tensor_subject(std::move(local_form)), options);
}

Result check_sampler(SamplerSubject sampler, const Options& options) {
  return check_native(properties::sampler_kind(), native::sampler_subject(std::move(sampler)),
                      options);
}

Result check_stratified(SamplerSubject sampler, const Options& options) {
  return check_native(properties::stratified_kind(), native::sampler_subject(std::move(sampler)),
                      options);
}

Result check_loss(LossFunction loss, const Options& options, std::vector<at::Tensor> parameters) {
  return check_native(properties::loss_kind(),
                      native::loss_subject(std::move(loss), std::move(parameters)), options);
}

Result internal::check_given(const Declared& inputs, const Body& body, const Options& options) {
  return check_native(properties::test_kind(), native::test_subject(inputs, body), options);
}

}  // namespace rankcheck
