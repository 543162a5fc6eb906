#include <fmt/format.h>
#include <rankcheck/properties/test/inputs.h>

#include <cmath>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr std::string_view kInputPrefix = "input.";
// Elements with no bounds lie within this of zero, or of their one bound.
constexpr double kModerate = 10;
constexpr double kMostWhole = 0x1p53;

std::pair<double, double> limits_of(Dtype dtype) {
  if (dtype == Dtype::kFloat16) return {-65504, 65504};
  if (is_floating(dtype))
    return dtype == Dtype::kFloat64 ? std::pair(-1e300, 1e300) : std::pair(-1e38, 1e38);
  const double most = std::min(std::ldexp(1, precision_of(dtype)) - 1, kMostWhole);
  const bool is_signed = dtype != Dtype::kBool && dtype != Dtype::kUint8;
  return {is_signed ? std::max(-most - 1, -kMostWhole) : 0, most};
}

// The first value of the dtype from `bound` on, upwards or downwards.
double inwards(double bound, Dtype dtype, double direction) {
  if (!is_floating(dtype)) return direction * std::ceil(direction * bound);
  for (double step = std::ldexp(std::abs(bound), -precision_of(dtype)), moved = bound;;
       moved += direction * step, step *= 2) {
    const double stored = Array::of_reals(dtype, {}, {moved}).reals()[0];
    if (direction * (stored - bound) >= 0) return stored;
  }
}

std::optional<double> bound_in(const Json& declared, const char* name, const TestInput& input) {
  const Json bound = declared.value(name, Json());
  if (bound.is_null() && input.is_tensor()) return std::nullopt;
  if (!(input.sort == TestInput::kIntegers ? bound.is_number_integer() : bound.is_number())) {
    throw UsageError(fmt::format("{} must be a {} number, and is {}", name,
                                 input.sort == TestInput::kIntegers ? "whole" : "finite",
                                 to_text(bound)));
  }
  const auto [least, most] = limits_of(input.dtype);
  if (bound < least || bound > most)
    throw UsageError(
        fmt::format("{} must be from {} to {}, and is {}", name, least, most, to_text(bound)));
  return bound.get<double>();
}

void read_bounds(const Json& declared, TestInput& input) {
  const auto [least, most] = limits_of(input.dtype);
  const auto low = bound_in(declared, "low", input);
  const auto high = bound_in(declared, "high", input);
  input.low = low.value_or(std::max(least, std::min(high.value_or(0), 0.0) - kModerate));
  input.high = high.value_or(std::min(most, std::max(low.value_or(0), 0.0) + kModerate));
  if (input.low > input.high)
    throw UsageError(fmt::format("low, {}, is above high, {}", input.low, input.high));
  input.low = inwards(input.low, input.dtype, 1);
  input.high = inwards(input.high, input.dtype, -1);
  if (input.low > input.high)
    throw UsageError(fmt::format("no {} lies between low and high", name_of(input.dtype)));
}

void read_tensor(const Json& declared, const Fields& fields, TestInput& input) {
  input.dtype = dtype_named(fields.text("dtype"));
  input.shape = fields.list("shape");
  const auto dims = std::ssize(input.shape);
  if (!declared.value("split", Json()).is_null()) {
    if (dims == 0) throw UsageError("a tensor with no dimensions cannot be split");
    input.split = (fields.integer("split", -dims, dims - 1) + dims) % dims;
  }
  const Names spreads = {"equal", "nonempty", "any"};
  input.widest = static_cast<Spread>(index_of(spreads, fields.choice("per_rank", spreads, "any")));
}

TestInput read_input(const Json& declared) {
  static const Names keys = {"name", "where",    "sort",        "shape",   "dtype", "low",
                             "high", "per_rank", "multiple_of", "choices", "codes", "split"};
  const Fields fields(declared, keys);
  TestInput input{fields.choice_of<TestInput::Sort>("sort", {"rows", "tensors", "integers",
                                                             "floats", "booleans", "sampled_from"}),
                  fields.text("name")};
  if (input.is_tensor()) read_tensor(declared, fields, input);
  if (input.sort == TestInput::kIntegers) input.dtype = Dtype::kInt64;
  if (input.sort <= TestInput::kFloats) read_bounds(declared, input);
  if (const Json multiple = declared.value("multiple_of", Json()); !multiple.is_null()) {
    if (multiple != "world" && !(multiple.is_number_integer() && multiple > 0))
      throw UsageError("multiple_of must be \"world\" or a whole number above 0, and is " +
                       to_text(multiple));
    input.multiple = multiple == "world" ? 0 : multiple.get<int64_t>();
    const auto step = static_cast<double>(std::max<int64_t>(1, input.multiple));
    if (std::ceil(input.low / step) * step > input.high)
      throw UsageError(fmt::format("no multiple of {} lies between low and high", step));
  }
  if (input.sort == TestInput::kSampled) {
    input.choices = fields.list("choices");
    input.codes = fields.list("codes");
    if (input.choices.empty()) throw UsageError("there are no values to sample from");
    for (size_t index = 0; index < input.choices.size(); ++index) {
      if (index_of(input.choices, input.choices[index]) < static_cast<int64_t>(index))
        input.choices[index] += fmt::format("#{}", index);
    }
  }
  return input;
}

void require_shape(const TestInput& input, const TestTerms& terms) {
  for (const Json& size : input.shape) {
    const TestInput* named = size.is_string() ? terms.find(size.get<std::string>()) : nullptr;
    if (named != nullptr ? named->sort == TestInput::kIntegers && named->low >= 0
                         : size.is_number_integer() && size >= 0)
      continue;
    throw UsageError(fmt::format(
        "{} in its shape is neither a size nor the name of an integer input that is never negative",
        to_text(size)));
  }
}

}  // namespace

std::string TestInput::field() const {
  const bool is_taken = contains({"world", "rows", "most_rows", "values", "seed", "inputs"}, name);
  return (is_taken ? std::string(kInputPrefix) : "") + name;
}

std::string input_named_by(std::string_view field) {
  return std::string(field.substr(field.starts_with(kInputPrefix) ? kInputPrefix.size() : 0));
}

TestTerms::TestTerms(const Scope& scope) {
  // With no subject, as for `rankcheck list`, it has every field that a test can have.
  has_rows = scope.subject.is_null();
  const Json declared = scope.described("inputs");
  const auto for_each = [&](const auto& take) {
    for (size_t index = 0; index < declared.size(); ++index) {
      try {
        take(index);
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("{}: the input '{}' is wrong: {}",
                                     declared[index].value("where", ""),
                                     declared[index].value("name", ""), error.what()));
      }
    }
  };
  for_each([&](size_t index) { inputs.push_back(read_input(declared[index])); });
  for_each([&](size_t index) { require_shape(inputs[index], *this); });
  for (const TestInput& input : inputs) {
    has_rows = has_rows || input.sort == TestInput::kRows;
    widest = std::min(widest, input.widest);
  }
}

const TestInput* TestTerms::find(std::string_view name) const {
  const auto found = std::ranges::find(inputs, name, &TestInput::name);
  return found == inputs.end() ? nullptr : &*found;
}

}  // namespace rankcheck::properties
