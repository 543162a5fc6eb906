#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/search/branches.h>
#include <rankcheck/harness/search/coverage.h>

namespace rankcheck::harness {

void Coverage::add(const CaseResult& result) {
  for (const Run& run : result.observation)
    stand_ins_.insert(run.stand_ins.begin(), run.stand_ins.end());
  if (result.breakdown == Breakdown::kRefused || result.observation.empty()) return;
  const Declarations skipped = result.outcomes[0].state == Outcome::kHolds
                                   ? runner_.kind().skipped(result.trial(runner_.scope()))
                                   : Declarations();
  skipped_.insert(skipped.begin(), skipped.end());
  const std::vector<Field>& fields = runner_.space().fields;
  for (size_t index = 0; index < fields.size(); ++index) {
    const Field& field = fields[index];
    const int64_t value = field.get(result.c.typed);
    if (field.matters && !field.matters(result.c.typed)) continue;
    if (!field.is_choice() || !skipped.contains(field.levels[value].name))
      reached_.insert({index, value});
  }
}

void Coverage::write_field(size_t index, Report& report) const {
  const Field& field = runner_.space().fields[index];
  const auto first = reached_.lower_bound({index, INT64_MIN});
  const auto end = reached_.lower_bound({index + 1, INT64_MIN});
  if (first != end && !field.is_choice())
    report.tried[field.name] = {{"min", first->value}, {"max", std::prev(end)->value}};
  for (auto each = first; each != end && field.is_choice(); ++each)
    report.tried[field.name].push_back(field.name_of(each->value));

  Ints wanted = field.values();
  if (wanted.size() < 2 || runner_.scope().fixed.contains(field.name)) return;
  if (first == end && !field.is_choice()) {
    report.untried.push_back("any " + field.name);
    return;
  }
  std::ranges::copy_if(field.range.large, std::back_inserter(wanted),
                       [&](int64_t size) { return size <= field.bounds.high; });
  std::ranges::sort(wanted);
  Names missed;
  for (const int64_t value : wanted) {
    // Within a range that was reached, only a world is worth naming.
    const bool is_said = field.is_choice()
                             ? skipped_.contains(field.name_of(value))
                             : index > 0 && value > first->value && value < std::prev(end)->value;
    if (!reached_.contains({index, value}) && !is_said) missed.push_back(field.name_of(value));
  }
  if (!missed.empty())
    report.untried.push_back(fmt::format("{}={}", field.name, fmt::join(missed, ",")));
}

void Coverage::write(const Ints& numbers, Report& report) const {
  const Scope& scope = runner_.scope();
  const Space& space = runner_.space();
  if (const Json defaults = scope.described("defaults"); !defaults.empty()) {
    report.untried.push_back(
        fmt::format("other values of {} (--arg)", fmt::join(defaults.get<Names>(), ", ")));
  }
  for (const auto& [name, why] : skipped_) {
    const auto is_it = [&](Value each) {
      return space.fields[each.field].is_choice() && space.level(each).name == name;
    };
    if (!why.empty() && std::ranges::none_of(reached_, is_it) && !contains(report.untried, why))
      report.untried.push_back(why);
  }
  if (!numbers.empty())
    report.untried.push_back(fmt::format("the sizes {} from its source", fmt::join(numbers, ", ")));
  for (size_t index = 0; index < space.fields.size(); ++index) write_field(index, report);
  for (const auto& [line, ran] : runner_.lines()) {
    if (!ran) report.unreached.push_back(line);
  }
  if (runner_.kind().is_program) report.branches = unreached_branches(runner_);
}

void Coverage::write_pretence(Modes modes, Report& report) const {
  const Json pretended = runner_.scope().described("pretended");
  if (pretended.empty()) return;
  report.pretended = pretended;
  const bool has_gpus = pretended.at("device") == "cuda";
  const std::string backend = pretended.at("backend");
  const bool has_nccl = backend.find("nccl") != std::string::npos;
  const bool was_asked = pretended.at("asked");
  const char* what =
      has_gpus && has_nccl
          ? "CUDA was pretended, with one GPU for each rank, and NCCL's rules decided"
      : has_gpus ? "CUDA was pretended, with one GPU for each rank, on Gloo"
                 : "NCCL's rules decided";
  report.notes.push_back(fmt::format("{}{}. Nothing was run on a GPU.",
                                     !was_asked ? ""
                                     : has_gpus ? "The subject asks for CUDA, so "
                                                : "The subject asks for NCCL, so ",
                                     what));
  if (!stand_ins_.empty()) {
    report.pretended["stand_ins"] = stand_ins_;
    report.notes.push_back(
        fmt::format("Stand-ins on the CPU took the place of: {}.", fmt::join(stand_ins_, ", ")));
  }
  if (!has_gpus) report.untried.emplace_back("the tensors' devices (--device cuda)");
  if (has_nccl && modes == Modes::kReal)
    report.untried.emplace_back("NCCL's rules, which only sim applies");
}

}  // namespace rankcheck::harness
