#include <rankcheck/properties/script/evaluations.h>

#include <cmath>
#include <regex>

namespace rankcheck::properties::script {
namespace {

constexpr size_t kKeptAtEachEnd = 16;

// The line without its numbers, and those. A colour is none. Nor is a time such as 00:07 or a speed
// such as 3.5it/s, which may be the same in two runs and differ in a third.
std::pair<std::string, std::vector<Figure>> split(const std::string& text) {
  static const std::regex number(R"((\x1b\[[0-9;]*[a-z]|\b\d+:\d\d(?::\d\d(?:[.,]\d+)?)?(?![.\d])|)"
                                 R"(\d[.\d]* ?(?:[a-z]*/s\b|s/[a-z]+))|)"
                                 R"(-?(?:\d+(?:\.(\d*))?(?:e([-+]?\d+))?|\b(?:nan|inf)\b))",
                                 std::regex::icase);
  const bool is_redrawn = text.starts_with('\r');
  const auto line = std::make_shared<const std::string>(text.substr(is_redrawn ? 1 : 0));
  std::string form;
  std::vector<Figure> figures;
  auto rest = text.begin();
  for (std::sregex_iterator at(text.begin(), text.end(), number), end; at != end; ++at) {
    form.append(std::exchange(rest, (*at)[0].second), (*at)[0].first);
    if ((*at)[1].matched) continue;
    const double power =
        std::strtod(at->str(3).c_str(), nullptr) - static_cast<double>(at->length(2));
    figures.push_back({std::strtod(at->str().c_str(), nullptr), std::pow(10, power), at->str(),
                       line, is_redrawn});
    form += '#';
  }
  form.append(rest, text.end());
  // A table pads its numbers to one width.
  std::erase(form, ' ');
  return {std::move(form), std::move(figures)};
}

}  // namespace

Evaluations::Evaluations(History& history)
    : ranks(history.c.world), history_(history), passes_(history.c.world) {
  history.on(this, &Evaluations::add);
  history.on(this, &Evaluations::read);
  history.on<PassBegun>([this](int rank, const PassBegun& start) {
    passes_[rank] = std::make_shared<Evaluation::Pass>(Evaluation::Pass{start});
  });
  history.on<Forward>([this](int rank, const Forward& forward) {
    if (forward.learns) passes_[rank].reset();
  });
  history.on<BatchFetched>([this](int rank, const BatchFetched& batch) {
    Evaluation::Pass* pass = passes_[rank].get();
    if (pass == nullptr || pass->start.pass != batch.pass) return;
    if (++pass->batches == 1) pass->first_batch = batch.digest;
    pass->drawn = batch.drawn;
  });
}

void Evaluations::add(int rank, const Evaluated& forward) {
  std::vector<Evaluation>& own = ranks[rank];
  if (forward.start) {
    const int64_t steps = history_.steps(rank);
    const int64_t nth = !own.empty() && own.back().steps == steps ? own.back().nth + 1 : 0;
    if (own.size() == 2 * kKeptAtEachEnd) own.erase(own.begin() + kKeptAtEachEnd);
    own.push_back(
        {steps, nth, forward.number, forward.number, *forward.start, false, passes_[rank]});
  }
  if (own.empty()) return;
  own.back().last = forward.number;
  own.back().draws |= forward.has_drawn;
}

void Evaluations::read(int rank, const Reported& reported) {
  for (const Reported::Line& line : reported.lines) {
    auto [form, found] = split(line.text);
    const auto is_around = [&](const Evaluation& each) {
      return each.first < line.forwards && line.forwards <= each.last;
    };
    if (std::ranges::any_of(ranks[rank], is_around)) progress_.insert(form);
    Column column{rank, std::move(form), 0, line.steps, line.forwards};
    while (figures.contains(column)) ++column.nth;
    for (Figure& figure : found) {
      figures.emplace(column, std::move(figure));
      ++column.position;
    }
  }
}

}  // namespace rankcheck::properties::script
