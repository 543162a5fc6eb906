#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/report/markup.h>

#include <cmath>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxLanes = 64;
constexpr size_t kCallsBeforeParting = 2;
constexpr size_t kMaxCalls = 12;
constexpr size_t kMaxChips = 200;
constexpr int64_t kMaxColumns = 8;

std::string more(size_t count, std::string_view noun) {
  return fmt::format("<span class=quiet>{}</span>", counted(static_cast<int64_t>(count), noun));
}

std::string lane(std::string_view label, std::string_view cells) {
  return fmt::format("<tr><th scope=row>{}</th>{}</tr>\n", label, cells);
}

// `draw` gives the cells of one rank's lane.
template <typename Draw>
std::string rank_lanes(size_t ranks, Draw draw) {
  std::string lanes;
  for (size_t rank = 0; rank < std::min(ranks, kMaxLanes); ++rank) {
    lanes += lane(fmt::format("rank {}", rank), draw(rank));
  }
  if (ranks > kMaxLanes) lanes += lane(more(ranks - kMaxLanes, "more rank"), "");
  return lanes;
}

std::string figure(std::string_view sort, std::string_view content, std::string_view caption) {
  return fmt::format(
      "<figure class={}><div class=scroll>{}</div><figcaption>{}</figcaption></figure>\n", sort,
      content, caption);
}

std::string step(std::string_view classes, const std::string& text, const std::string& where) {
  return fmt::format("<td><div class=\"{}\">{}<small>{}</small></div></td>", classes, escaped(text),
                     escaped(where));
}

std::string element_text(const Json& item, const Json& dtype) {
  if (!item.is_number_float()) return item.is_string() ? item.get<std::string>() : to_text(item);
  return dtype == "float64" ? fmt::to_string(item.get<double>())
                            : fmt::to_string(item.get<float>());
}

// "[1, 0, :]", for the row that starts at this element.
std::string row_index(int64_t element, const Ints& shape) {
  Names parts = {":"};
  for (auto dim = std::ssize(shape) - 1; dim > 0; --dim) {
    element /= shape[dim];
    parts.insert(parts.begin(), std::to_string(element % shape[dim - 1]));
  }
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

std::string draw_tensor(const char* role, const Json& tensor, const Json& other, int64_t start) {
  const Ints shape = tensor.at("shape");
  const Json& data = tensor.at("data");
  const Json& others = other.at("data");
  const bool by_rows = shape.size() > 1 && shape.back() <= kMaxColumns;
  const int64_t columns = by_rows ? shape.back() : kMaxColumns;
  std::string rows;
  for (int64_t first = 0; first < std::ssize(data); first += columns) {
    const int64_t end = std::min(first + columns, std::ssize(data));
    std::string cells;
    for (int64_t at = first; at < end; ++at) {
      const std::string text = escaped(element_text(data[at], tensor.at("dtype")));
      const bool same = at < std::ssize(others) && others[at] == data[at];
      cells += same ? "<td>" + text + "</td>" : "<td><mark>" + text + "</mark></td>";
    }
    rows +=
        lane(by_rows ? row_index(first, shape) : fmt::format("[{}:{}]", start + first, start + end),
             cells);
  }
  return fmt::format(
      "<table class={0}><caption>{0} <span class=quiet>{1}[{2}]</span></caption>\n{3}</table>",
      role, escaped(tensor.value("dtype", "")), fmt::join(shape, ", "), rows);
}

std::string draw_values(const Json& evidence) {
  const int64_t start = evidence.value("start", int64_t{0});
  const Json& got = evidence.at("got");
  const Json& due = evidence.at("due");
  return figure("values", draw_tensor("got", got, due, start) + draw_tensor("due", due, got, start),
                "Elements that differ are marked. Of a large tensor, only a stretch is shown.");
}

class Chips {
 public:
  explicit Chips(const Json& evidence) : size_(evidence.at("size")) {
    for (const Json& index : evidence.at("doubled")) doubled_.insert(index.get<int64_t>());
  }

  // `items` are indices, or batches of them.
  std::string drawn(const Json& items) const {
    std::string chips;
    size_t shown = 0;
    size_t item = 0;
    for (; item < items.size() && shown < kMaxChips; ++item) {
      const bool is_batch = items[item].is_array();
      chips += is_batch ? "<span class=batch>" + drawn(items[item]) + "</span>" : one(items[item]);
      shown += std::max<size_t>(items[item].size(), 1);
    }
    if (item < items.size()) chips += more(items.size() - item, "more item");
    return items.empty() ? "<span class=quiet>nothing</span>" : chips;
  }

  static std::string listed(const char* sort, const Json& indices) {
    std::string chips;
    for (size_t at = 0; at < std::min(indices.size(), kMaxChips); ++at) {
      chips += chip(sort, indices[at]);
    }
    if (indices.size() > kMaxChips) chips += more(indices.size() - kMaxChips, "more sample");
    return indices.empty() ? "" : lane(sort, cell(chips));
  }

  static std::string cell(const std::string& chips) {
    return "<td><div class=chips>" + chips + "</div></td>";
  }

 private:
  static std::string chip(const char* sort, const Json& index) {
    return fmt::format("<span class=\"chip {}\">{}</span>", sort, escaped(to_text(index)));
  }

  std::string one(const Json& index) const {
    if (!index.is_number_integer() || index < 0 || index >= size_) return chip("stray", index);
    return chip(doubled_.contains(index.get<int64_t>()) ? "doubled" : "once", index);
  }

  int64_t size_;
  std::set<int64_t> doubled_;
};

std::string draw_draws(const Json& evidence) {
  const Chips chips(evidence);
  const Json& ranks = evidence.at("ranks");
  const Json workers = evidence.value("workers", Json::array());
  const std::string lanes = rank_lanes(ranks.size(), [&](size_t rank) {
    std::string cells = Chips::cell(chips.drawn(ranks[rank]));
    for (size_t worker = 0; rank < workers.size() && worker < workers[rank].size(); ++worker) {
      cells += fmt::format("</tr>\n<tr><th scope=row class=quiet>its worker {}</th>{}", worker,
                           Chips::cell(chips.drawn(workers[rank][worker])));
    }
    return cells;
  });
  return figure(
      "draws",
      fmt::format("<table><tbody>\n{}</tbody><tfoot>{}{}</tfoot></table>", lanes,
                  Chips::listed("doubled", evidence.at("doubled")),
                  Chips::listed("lost", evidence.at("lost"))),
      fmt::format("What each rank drew from {}, in order. A doubled one was drawn more than once, "
                  "as padding may be, and a lost one never. One that is struck out is no index.",
                  counted(evidence.at("size"), "sample")));
}

std::string draw_lanes(const Json& evidence) {
  const Json& ranks = evidence.at("ranks");
  const std::string lanes = rank_lanes(ranks.size(), [&](size_t rank) {
    std::string cells;
    for (const Json& cell : ranks[rank])
      cells +=
          step(cell.contains("parts") ? "call unmet" : "call", cell.at("text"), cell.at("where"));
    return cells;
  });
  return figure("timeline", "<table>\n" + lanes + "</table>",
                escaped(evidence.value("caption", "")));
}

// A bar is full at a share of 1.
std::string draw_bars(const Json& evidence) {
  std::string lanes;
  for (const Json& bar : evidence.at("bars")) {
    const double share = bar.at("share");
    lanes += lane(
        fmt::format("{}<small>{}</small>", escaped(bar.value("name", "")),
                    escaped(bar.value("where", ""))),
        fmt::format(
            "<td><meter value={:.3f}></meter></td><td class={}>{:.2g}</td><td class=quiet>{}</td>",
            std::min(share, 1.0), bar.at("is_wrong") == true ? "wrong" : "quiet", share,
            escaped(bar.value("text", ""))));
  }
  return figure("bars", "<table>\n" + lanes + "</table>", escaped(evidence.value("caption", "")));
}

// The lines after the first are dashed.
std::string draw_panel(const Json& panel) {
  constexpr double kLeft = 64, kTop = 10, kWidth = 300, kHeight = 130;
  double first = HUGE_VAL, last = -HUGE_VAL, top = 0;
  for (const Json& line : panel.at("lines")) {
    for (const Json& point : line.at("points")) {
      first = std::min<double>(first, point.at(0));
      last = std::max<double>(last, point.at(0));
      top = std::max<double>(top, point.at(1));
    }
  }
  if (first > last) return "";
  std::string marks = fmt::format(
      "<path class=axes d=\"M{0} {1}v{3}h{2}\"/><text x={4} y={5} class=right>{6:.3g}</text>"
      "<text x={4} y={7} class=right>0</text><text x={0} y={8}>{9}</text>"
      "<text x={10} y={8} class=right>{11}</text>",
      kLeft, kTop, kWidth, kHeight, kLeft - 4, kTop + 8, top, kTop + kHeight, kTop + kHeight + 15,
      first, kLeft + kWidth, last);
  std::string key;
  for (const Json& line : panel.at("lines")) {
    Names points;
    for (const Json& point : line.at("points")) {
      points.push_back(fmt::format(
          "{:.1f},{:.1f}",
          kLeft + kWidth * (point[0].get<double>() - first) / std::max(last - first, 1.0),
          kTop + kHeight * (1 - (top > 0 ? point[1].get<double>() / top : 0))));
    }
    marks += fmt::format("<polyline class={} points=\"{}\"/>", key.empty() ? "due" : "got",
                         fmt::join(points, " "));
    key += fmt::format(" <span class={}>{} {}</span>", key.empty() ? "due" : "got",
                       key.empty() ? "──" : "╌╌", escaped(line.value("name", "")));
  }
  const std::string title = escaped(panel.value("title", ""));
  return fmt::format(
      "<div><p><b>{0}</b>{1}</p><svg role=img aria-label=\"{0}\" width={2} "
      "height={3}>{4}</svg></div>",
      title, key, kLeft + kWidth + 4, kTop + kHeight + 20, marks);
}

std::string draw_curves(const Json& evidence) {
  std::string panels;
  for (const Json& panel : evidence.at("panels")) panels += draw_panel(panel);
  return figure("curves", panels, escaped(evidence.value("caption", "")));
}

}  // namespace

std::string draw_timeline(const std::vector<RankStory>& ranks) {
  size_t longest = 0;
  bool any_unmet = false;
  for (const RankStory& rank : ranks) {
    longest = std::max(longest, rank.calls.size());
    any_unmet = any_unmet || !std::ranges::all_of(rank.calls, &CallRecord::met);
  }
  const std::string lanes = rank_lanes(ranks.size(), [&](size_t index) {
    const RankStory& rank = ranks[index];
    const size_t count = rank.calls.size();
    // What leads up to the rank's first unmet call, or else to its end.
    const auto focus = static_cast<size_t>(std::ranges::find(rank.calls, false, &CallRecord::met) -
                                           rank.calls.begin());
    // Where the ranks part must be in sight without scrolling.
    const size_t before = any_unmet              ? kCallsBeforeParting
                          : longest <= kMaxCalls ? count
                                                 : kMaxCalls / 3;
    const size_t begin = focus - std::min(focus, before);
    std::string cells;
    if (begin > 0) cells += "<td>" + more(std::min(begin, count), "earlier call") + "</td>";
    for (size_t at = begin; at < std::min(count, begin + kMaxCalls); ++at) {
      const CallRecord& call = rank.calls[at];
      cells += step(call.met ? "call" : "call unmet", call.text, call.where);
    }
    if (count > begin + kMaxCalls) {
      cells += "<td>" + more(count - begin - kMaxCalls, "later call") + "</td>";
    }
    return cells + step(rank.ending == "returned" ? "end" : "end stuck", rank.ending, rank.where);
  });
  const char* caption = longest == 0 ? "How each rank ended."
                        : !any_unmet
                            ? "Each rank's calls, from left to right."
                            : "Each rank's calls, from left to right. A call marked ✗ was never "
                              "matched by the other ranks.";
  return figure("timeline", "<table>\n" + lanes + "</table>", caption);
}

std::string draw_evidence(const Json& evidence) {
  const std::string type = evidence.is_object() ? evidence.value("type", "") : "";
  if (type == "values") return draw_values(evidence);
  if (type == "bars") return draw_bars(evidence);
  if (type == "curves") return draw_curves(evidence);
  if (type == "lanes") return draw_lanes(evidence);
  return type == "draws" ? draw_draws(evidence) : "";
}

}  // namespace rankcheck::harness
