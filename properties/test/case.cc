#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/model/draw.h>
#include <rankcheck/properties/test/case.h>

#include <cmath>
#include <numeric>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int64_t kFineSteps = int64_t{1} << 53;

double any_element(const TestInput& input, Draw& draw) {
  if (!is_floating(input.dtype))
    return static_cast<double>(draw.uniform(std::llround(input.low), std::llround(input.high)));
  return std::lerp(input.low, input.high, std::ldexp(draw.uniform(0, kFineSteps), -53));
}

double round_element(const TestInput& input, Draw& draw) {
  const double first = std::ceil(input.nearest(input.nearest(0) - 9));
  const double last = std::floor(input.nearest(input.nearest(0) + 9));
  if (last - first >= 2 || !is_floating(input.dtype))
    return first + static_cast<double>(draw.uniform(0, std::llround(last - first)));
  return std::lerp(input.low, input.high, static_cast<double>(draw.uniform(0, 8)) / 8);
}

std::string tensor_misfit(const TestCase& c, const TestInput& input) {
  const Ints shape = c.shape_of(input);
  const double count = std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
  if (count * static_cast<double>(input.split || input.sort == TestInput::kRows ? 1 : c.world) >
      kMaxElements)
    return fmt::format("has more than {} over all ranks", counted(kMaxElements, "element"));
  if (input.split && shape[*input.split] % c.world != 0)
    return fmt::format("cannot be split equally along dimension {}", *input.split);
  if (!c.inputs.contains(input.name)) return "";
  if (!c.inputs[input.name].is_object()) return "is no tensor";
  const Array given = to_array(c.inputs[input.name]);
  if (given.dtype() != input.dtype || given.shape() != shape)
    return "must be a " + describe_type(name_of(input.dtype), shape);
  const auto is_within = [&](double each) { return each >= input.low && each <= input.high; };
  return std::ranges::all_of(given.reals(), is_within) ? "" : "is outside its bounds";
}

std::string scalar_misfit(const TestCase& c, const TestInput& input) {
  const Json value = c.inputs.value(input.name, Json());
  if (input.sort == TestInput::kBooleans) return value.is_boolean() ? "" : "must be true or false";
  if (input.sort == TestInput::kSampled) {
    const bool is_one = value.is_string() && contains(input.choices, value.get<std::string>());
    return is_one ? "" : fmt::format("must be one of: {}", fmt::join(input.choices, ", "));
  }
  const bool is_whole = input.sort == TestInput::kIntegers;
  if (!(is_whole ? value.is_number_integer() : value.is_number()) || value < input.low ||
      value > input.high)
    return fmt::format("must be a {}number from {} to {}", is_whole ? "whole " : "", input.low,
                       input.high);
  const int64_t multiple = input.multiple == 0 ? c.world : input.multiple;
  if (!is_whole || value.get<int64_t>() % multiple == 0) return "";
  return input.multiple == 0 ? "must be a multiple of the world size"
                             : fmt::format("must be a multiple of {}", multiple);
}

}  // namespace

const Names& TestCase::value_names() {
  static const Names names = {"round", "general", "tied", "low", "high"};
  return names;
}

TestCase TestCase::read(const Json& data) {
  static const Names names = {"world", "rows", "values", "seed", "inputs"};
  // --fix puts an input beside the case's own fields.
  Json own = data;
  Json pins = Json::object();
  for (const auto& [key, value] : data.items()) {
    if (!data.is_object() || contains(names, key)) continue;
    pins[input_named_by(key)] = value;
    own.erase(key);
  }
  const Fields fields(own, names);
  TestCase c{fields.integer("world", 1, kMaxWorld),
             fields.integers("rows", 0, kMaxTestRows, Ints()),
             fields.choice_of<Values>("values", value_names()),
             fields.integer("seed", 0, INT32_MAX, 0), own.value("inputs", Json::object())};
  if (!c.inputs.is_object()) throw UsageError("'inputs' must be an object");
  c.inputs.update(pins);
  for (const Json& value : c.inputs) {
    if (value.is_object()) to_array(value);
  }
  if (!c.rows.empty() && (std::ssize(c.rows) != c.world || c.whole_batch() == 0)) {
    throw UsageError(fmt::format("'rows' must have an entry for each of {}, and not all zero",
                                 counted(c.world, "rank")));
  }
  return c;
}

Json TestCase::write() const {
  Json data = {{"world", world}};
  if (!rows.empty()) data["rows"] = rows;
  data.update({{"values", value_names()[values]}, {"seed", seed}, {"inputs", inputs}});
  return data;
}

std::string TestCase::describe() const {
  return counted(world, "rank") +
         (rows.empty() ? "" : ", rows " + excerpt(fmt::to_string(rows), 80));
}

std::string TestCase::misfit(const TestTerms& terms) const {
  for (const auto& each : inputs.items()) {
    if (terms.find(each.key()) == nullptr)
      return fmt::format("the test has no input '{}'", each.key());
  }
  if (terms.has_rows == rows.empty())
    return terms.has_rows ? "the test takes rows" : "the test takes no rows";
  // Shapes rely on the integers.
  for (const bool of_tensors : {false, true}) {
    for (const TestInput& input : terms.inputs) {
      if (input.is_tensor() != of_tensors) continue;
      const std::string why = (of_tensors ? tensor_misfit : scalar_misfit)(*this, input);
      if (!why.empty()) return fmt::format("'{}' {}", input.name, why);
    }
  }
  return "";
}

int64_t TestCase::whole_batch() const { return std::reduce(rows.begin(), rows.end()); }

Ints TestCase::shape_of(const TestInput& input) const {
  Ints shape;
  if (input.sort == TestInput::kRows) shape.push_back(whole_batch());
  for (const Json& size : input.shape)
    shape.push_back(size.is_string() ? inputs.at(size.get<std::string>()) : size);
  return shape;
}

Array TestCase::tensor(const TestInput& input) const {
  if (inputs.contains(input.name)) return to_array(inputs[input.name]);
  Draw draw(std::accumulate(input.name.begin(), input.name.end(), static_cast<uint64_t>(seed),
                            [](uint64_t hash, char letter) { return hash * 1000003 + letter; }));
  const std::vector<double> ties = {input.nearest(0), input.nearest(0), input.low, input.high,
                                    any_element(input, draw)};
  const Ints shape = shape_of(input);
  std::vector<double> elements(count_of(shape));
  TestInput side = input;
  if (values == kLow) side.high = std::lerp(input.low, input.high, 0.45);
  if (values == kHigh) side.low = std::lerp(input.low, input.high, 0.55);
  for (double& element : elements) {
    element = values == kRound                     ? round_element(input, draw)
              : values == kTied && !draw.one_in(3) ? draw.pick(ties)
                                                   : any_element(side, draw);
  }
  return Array::of_reals(input.dtype, shape, elements);
}

Arrays TestCase::ranks_parts(const TestInput& input, const Array& whole) const {
  if (input.sort == TestInput::kRows) return whole.split(rows);
  if (!input.split) return Arrays(world, whole);
  return whole.split(Ints(world, whole.shape()[*input.split] / world), *input.split);
}

TestCase TestCase::spelled_out(const TestTerms& terms) const {
  TestCase c = *this;
  for (const TestInput& input : terms.inputs) {
    if (input.is_tensor()) c.inputs[input.name] = with_data(tensor(input));
  }
  return c;
}

}  // namespace rankcheck::properties
