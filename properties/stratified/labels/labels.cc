#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/stratified/labels/forms.h>
#include <rankcheck/properties/stratified/labels/labels.h>

#include <cmath>

namespace rankcheck::properties::stratified {
namespace {

using harness::excerpt;
using harness::Json;
using harness::UsageError;

constexpr std::pair<std::string_view, std::string_view> kOtherFormats[] = {
    {"PK\x03\x04", "a zip archive, such as .xlsx, .npz or .pt"},
    {"\xd0\xcf\x11\xe0", "an Excel workbook"},
    {"\x1f\x8b", "compressed with gzip"},
    {"PAR1\x15", "a Parquet file"},
    {"\x80\x04\x95", "a pickle"},
    {"\x80\x05\x95", "a pickle"},
};

const Json& member(const Json& object, std::string_view column) {
  if (column.empty() && object.size() == 1) return object.front();
  harness::Names keys;
  for (const auto& item : object.items()) {
    if (item.key() == column) return item.value();
    if (keys.size() < 12) keys.push_back(excerpt(item.key(), 40));
  }
  throw UsageError(column.empty()
                       ? fmt::format("choose the labels with --column: {}", fmt::join(keys, ", "))
                       : harness::unknown("key", column, keys));
}

std::optional<Json> to_label(const Json& value) {
  if (value.is_string()) return decode_text(trimmed(value.get_ref<const std::string&>()));
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return number_label(value.get<double>());
  return std::nullopt;
}

// One object on each line is JSON Lines.
Json parse_document(std::string_view text) {
  if (!text.starts_with('{') || text.find("}\n{") == std::string::npos) {
    return harness::parse_json(text);
  }
  Json records = Json::array();
  for (size_t at = 0, end = 0, line = 1; at < text.size(); at = end + 1, ++line) {
    end = std::min(text.find('\n', at), text.size());
    const std::string_view record = trimmed(text.substr(at, end - at));
    try {
      if (!record.empty()) records.push_back(harness::parse_json(record));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("line {}: {}", line, error.what()));
    }
  }
  return records;
}

Json read_json(std::string_view text, std::string_view column) {
  const Json document = parse_document(text);
  const Json& list = document.is_object() ? member(document, column) : document;
  if (!list.is_array()) {
    throw UsageError("expected a list of labels, not " + excerpt(harness::to_text(list), 60));
  }
  Json labels = Json::array();
  for (const Json& item : list) {
    const Json& value = item.is_object() ? member(item, document.is_object() ? "" : column) : item;
    auto label = to_label(value);
    if (!label) {
      throw UsageError(fmt::format("the label at index {} is {}, not a number or a string",
                                   labels.size(), excerpt(harness::to_text(value), 60)));
    }
    labels.push_back(*std::move(label));
  }
  return labels;
}

// What a chat or an exporter puts around the data: a code fence, and comments above it. The lines
// are left blank, so that the others keep their numbers.
void blank_out_wrapping(std::string& text) {
  bool above = true;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    const std::string_view line = std::string_view(text).substr(at, end - at);
    if (line.starts_with("```") || (above && line.starts_with("// "))) {
      text.replace(at, end - at, end - at, ' ');
    } else if (!trimmed(line).empty()) {
      above = false;
    }
  }
}

Json read_any(std::string_view bytes, std::string_view column) {
  if (bytes.starts_with("\x93NUMPY")) return read_npy(bytes);
  for (const auto& [magic, format] : kOtherFormats) {
    if (bytes.starts_with(magic)) {
      throw UsageError(fmt::format("it is {}; save the labels as text, CSV, JSON or .npy", format));
    }
  }
  std::string text = decode_text(bytes);
  blank_out_wrapping(text);
  const std::string name(trimmed(decode_text(column)));
  const std::string_view content = trimmed(text);
  if (content.starts_with('[')) return read_json(text, name);
  return content.starts_with('{') ? read_json(content, name) : read_table(text, name);
}

}  // namespace

std::optional<Json> number_label(double number) {
  if (std::isnan(number)) return std::nullopt;
  if (number == std::trunc(number) && std::abs(number) <= 0x1p53)
    return static_cast<int64_t>(number);
  return fmt::to_string(number);
}

Json read_labels(std::string_view bytes, std::string_view column) {
  Json labels = read_any(bytes, column);
  if (labels.empty()) throw UsageError("it holds no labels");
  return labels;
}

}  // namespace rankcheck::properties::stratified
