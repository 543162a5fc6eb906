#include <fmt/format.h>
#include <rankcheck/properties/test/parts.h>

#include <cmath>

namespace rankcheck::properties {
namespace {

using namespace harness;

using TestSpace = SpaceOf<TestCase>;

void add_test_world(TestSpace& space, const Scope& scope) {
  // One rank is compared with nothing, so only shrinking goes there.
  Field world = world_field(scope.max_world);
  if (scope.max_world > 1 && !scope.fixed.contains("world")) {
    std::erase(world.range.values, 1);
    world.range.low = 2;
  }
  space.add(
      world, [](const TestCase& c) { return c.world; },
      [](TestCase& c, int64_t ranks, Draw&) {
        c.world = ranks;
        if (!c.rows.empty()) c.rows.resize(ranks, std::ranges::max(c.rows));
      });
}

void add_test_rows(TestSpace& space, const TestTerms& terms) {
  const auto level = [&](const char* name, Spread spread, const char* condition, const char* word) {
    Level made = Level{name}.only_if(spread <= terms.widest, "per_rank leaves that out");
    made.hint = fmt::format("If {}, say so: rows(..., per_rank=\"{}\")", condition, word);
    return made;
  };
  space.add(
      {.name = "rows",
       .meaning = "how the rows are spread over the ranks",
       .levels = {{"equal"},
                  level("uneven", Spread::kUneven, "all ranks always have as many rows", "equal"),
                  level("some-empty", Spread::kSomeEmpty, "no rank is ever empty", "nonempty")},
       .odds = 1},
      [](const TestCase& c) { return c.rows.empty() ? Spread::kEqual : spread_of(c.rows); },
      [](TestCase& c, int64_t spread, Draw& draw) {
        if (c.world > 1) set_spread(c.rows, static_cast<Spread>(spread), draw);
      });
  space.add(
      {.name = "most_rows",
       .meaning = "the most rows on a rank",
       .range = {.values = {2, 1, 3},
                 .large = {33},
                 .low = 1,
                 .common = 6,
                 .high = 33,
                 .limit = kMaxTestRows,
                 .least = 1,
                 .budget = 1024}},
      [](const TestCase& c) { return c.rows.empty() ? 1 : std::ranges::max(c.rows); },
      [](TestCase& c, int64_t most, Draw& draw) {
        if (c.whole_batch() == 0) c.rows[0] = 1;
        set_most_rows(c.rows, most, draw);
      });
}

// The first multiple from `value` up that is within the bounds, or else the last one below.
int64_t multiple_near(int64_t value, const TestInput& input, int64_t world) {
  const int64_t step = input.multiple == 0 ? world : input.multiple;
  const int64_t above = value + (step - value % step) % step;
  return above > std::llround(input.high) ? above - step : above;
}

// A saved case may be another test's, so a field makes do with any value.
void add_integer(TestSpace& space, const TestInput& input) {
  const int64_t low = std::llround(input.low);
  const int64_t high = std::llround(input.high);
  const int64_t least = std::llround(input.nearest(0));
  Field field{input.field(), "an input"};
  field.range = {.low = low, .common = high, .high = high, .least = least};
  if (input.multiple == 1) field.range.values = {std::llround(input.nearest(2)), low, high, least};
  space.add(
      field,
      [name = input.name, least](const TestCase& c) {
        const Json value = c.inputs.value(name, Json());
        return value.is_number_integer() ? value.get<int64_t>() : least;
      },
      [input](TestCase& c, int64_t value, Draw&) {
        c.inputs[input.name] = multiple_near(value, input, c.world);
      });
}

// For a float, the last level stands for all numbers but those before it.
void add_choice(TestSpace& space, const TestInput& input) {
  Names names = input.sort == TestInput::kBooleans ? Names{"false", "true"} : input.choices;
  Json values = input.sort == TestInput::kBooleans ? Json{false, true} : Json(input.choices);
  const bool is_float = input.sort == TestInput::kFloats;
  if (is_float) {
    for (const double each : {input.nearest(0), input.nearest(1), input.low, input.high}) {
      if (std::ranges::count(values, Json(each)) > 0) continue;
      values.push_back(each);
      names.push_back(to_text(values.back()));
    }
    if (input.low < input.high) names.emplace_back("other");
  }
  const auto last = std::ssize(names) - 1;
  space.add(
      {.name = input.field(),
       .meaning = "an input",
       .levels = levels_named(names),
       .usual = is_float ? last : 0,
       .odds = is_float ? 3 : 1,
       .has_traits = !is_float},
      [name = input.name, values, last](const TestCase& c) {
        return std::min(last,
                        std::ranges::find(values, c.inputs.value(name, Json())) - values.begin());
      },
      [input, values](TestCase& c, int64_t level, Draw& draw) {
        const double share = static_cast<double>(draw.uniform(0, 999998) + 1) / 1e6;
        c.inputs[input.name] = level < std::ssize(values)
                                   ? values[level]
                                   : Json(std::lerp(input.low, input.high, share));
      });
}

void forget_tensors(TestCase& c, const TestTerms& terms, bool only_misfits) {
  for (const TestInput& input : terms.inputs) {
    if (!input.is_tensor() || !c.inputs.contains(input.name)) continue;
    if (!only_misfits || c.inputs[input.name]["shape"] != c.shape_of(input))
      c.inputs.erase(input.name);
  }
}

// Pinned rows are the whole batch, which the search still spreads over the ranks.
void fit_pinned_rows(TestCase& c, const Scope& scope) {
  for (const TestInput& input : scope.as<TestTerms>().inputs) {
    if (input.sort != TestInput::kRows || !scope.fixed.contains(input.field())) continue;
    const int64_t due = scope.fixed[input.field()]["shape"][0];
    while (c.whole_batch() > due) --*std::ranges::max_element(c.rows);
    for (size_t rank = 0; c.whole_batch() < due; rank = (rank + 1) % c.rows.size())
      c.rows[rank] += c.rows[rank] > 0 ? 1 : 0;
  }
}

void tidy_test(TestCase& c, const Scope& scope) {
  const auto& terms = scope.as<TestTerms>();
  if (terms.has_rows && c.whole_batch() == 0) c.rows[0] = 1;
  fit_pinned_rows(c, scope);
  for (const TestInput& input : terms.inputs) {
    if (input.sort == TestInput::kIntegers)
      c.inputs[input.name] = multiple_near(c.inputs[input.name], input, c.world);
  }
  forget_tensors(c, terms, true);
}

// From nested lists of numbers.
Json pinned_tensor(const Json& pin, const TestInput& input) {
  Ints shape;
  for (const Json* part = &pin; part->is_array() && !part->empty(); part = &part->front())
    shape.push_back(std::ssize(*part));
  std::vector<double> elements;
  for (const Json& each : pin.flatten())
    elements.push_back(each.is_boolean()  ? each.get<bool>()
                       : each.is_number() ? each.get<double>()
                                          : NAN);
  if (std::ssize(elements) != count_of(shape) ||
      std::ranges::any_of(elements, [](double each) { return std::isnan(each); }) ||
      shape.size() != input.shape.size() + (input.sort == TestInput::kRows ? 1 : 0)) {
    throw UsageError(
        fmt::format("--fix {} takes the whole tensor as nested lists of numbers, and not {}",
                    input.name, excerpt(to_text(pin))));
  }
  return with_data(Array::of_reals(input.dtype, shape, elements));
}

}  // namespace

Space test_space(const Scope& scope) {
  const auto& terms = scope.as<TestTerms>();
  TestSpace space({.rows = Ints(terms.has_rows ? 2 : 0, 2)});
  add_test_world(space, scope);
  if (terms.has_rows) add_test_rows(space, terms);
  for (const TestInput& input : terms.inputs) {
    if (!input.is_tensor())
      (input.sort == TestInput::kIntegers ? add_integer : add_choice)(space, input);
  }
  const bool has_tensors =
      terms.has_rows || std::ranges::any_of(terms.inputs, &TestInput::is_tensor);
  Field values{
      .name = "values",
      .meaning =
          "the elements of tensors: round numbers, any, many ties and zeros, or all in one half",
      .levels = levels_named(TestCase::value_names()),
      .odds = 1,
      .has_traits = false};
  if (has_tensors) {
    space.add(
        values, [](const TestCase& c) { return c.values; },
        [&terms](TestCase& c, int64_t level, Draw&) {
          c.values = static_cast<TestCase::Values>(level);
          forget_tensors(c, terms, false);
        });
  }
  space.add({.name = "seed",
             .meaning = "of the elements; rank r seeds its generators with this plus r",
             .range = {.common = 999999, .high = 999999, .limit = INT32_MAX, .shrinks = false}},
            &TestCase::seed);
  space.tidy_with([&scope](TestCase& c) { tidy_test(c, scope); });
  space.also_shrink_with([&terms](const TestCase& c) { return simpler_tests(c, terms); });
  return space;
}

void settle_test_pins(Scope& scope) {
  const TestTerms terms(scope);
  Names known = {"world", "values", "seed"};
  if (terms.has_rows) known.insert(known.end(), {"rows", "most_rows"});
  for (const TestInput& input : terms.inputs) known.push_back(input.name);
  Json pins = Json::object();
  for (const auto& [key, pin] : scope.fixed.items()) {
    require_choice("field", input_named_by(key), known);
    const TestInput* input = key == "world" ? nullptr : terms.find(input_named_by(key));
    const bool is_nested = input != nullptr && input->is_tensor() && !pin.is_object();
    pins[input == nullptr ? key : input->field()] = is_nested ? pinned_tensor(pin, *input) : pin;
  }
  scope.fixed = std::move(pins);
  pin_world_by_rows(scope);
}

}  // namespace rankcheck::properties
