#include <fmt/format.h>
#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/native/rank/tensors.h>

namespace rankcheck {
namespace {

using harness::Json;

std::string place_of(const internal::Line& line) {
  return fmt::format("{}:{}", line.file_name(), line.line());
}

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json size_as_json(const Size& size) {
  return std::visit([](const auto& each) { return Json(each); }, size);
}

internal::Input declare(const char* sort, const internal::Line& line, Json terms = Json::object()) {
  terms.update({{"sort", sort}, {"where", place_of(line)}});
  return {harness::to_text(terms)};
}

Json tensor_terms(const std::vector<Size>& shape, const Elements& elements) {
  Json terms = {{"shape", Json::array()},
                {"dtype", native::name_of(elements.dtype)},
                {"low", or_null(elements.low)},
                {"high", or_null(elements.high)}};
  for (const Size& size : shape) terms["shape"].push_back(size_as_json(size));
  return terms;
}

}  // namespace

internal::Input rows(const std::vector<Size>& shape, const Elements& elements,
                     internal::Line line) {
  Json terms = tensor_terms(shape, elements);
  terms["per_rank"] = elements.per_rank;
  return declare("rows", line, terms);
}

internal::Input tensors(const std::vector<Size>& shape, const Elements& elements,
                        internal::Line line) {
  Json terms = tensor_terms(shape, elements);
  terms["split"] = or_null(elements.split);
  return declare("tensors", line, terms);
}

internal::Input integers(int64_t low, int64_t high, const Size& multiple_of, internal::Line line) {
  return declare("integers", line,
                 {{"low", low}, {"high", high}, {"multiple_of", size_as_json(multiple_of)}});
}

internal::Input floats(double low, double high, internal::Line line) {
  return declare("floats", line, {{"low", low}, {"high", high}});
}

internal::Input booleans(internal::Line line) { return declare("booleans", line); }

internal::Input sampled_from(const std::vector<c10::IValue>& values, internal::Line line) {
  harness::Names choices;
  harness::Names codes;
  for (const c10::IValue& value : values) {
    codes.push_back(native::code_of(value));
    choices.push_back(value.isString() ? value.toStringRef() : codes.back());
  }
  return {declare("sampled_from", line, {{"choices", choices}, {"codes", codes}}).declaration,
          values};
}

void same_as_one_process(const c10::IValue& value, const Sameness& sameness, internal::Line line) {
  native::note_assertion("same_as_one_process", value, place_of(line),
                         {{"joined", or_null(sameness.joined)},
                          {"ordered", sameness.ordered},
                          {"rtol", or_null(sameness.rtol)},
                          {"atol", or_null(sameness.atol)}});
}

void same_on_all_ranks(const c10::IValue& value, internal::Line line) {
  native::note_assertion("same_on_all_ranks", value, place_of(line), Json::object());
}

void assume(bool condition) { native::note_assumption(condition); }

}  // namespace rankcheck
