#include <fmt/format.h>
#include <rankcheck/properties/script/case.h>
#include <rankcheck/properties/script/mishaps/mishap.h>

namespace rankcheck::properties::script {

using namespace harness;

const Names& use_names() {
  static const Names names = {"ask",     "list", "read",   "open",   "fill", "append",
                              "replace", "make", "ensure", "remove", "go on"};
  return names;
}

const Names& event_names() {
  static const Names names = [] {
    Names all = {"none"};
    for (const Mishap& each : mishaps()) all.push_back(each.name);
    return all;
  }();
  return names;
}

Point Point::read(const Json& data, int64_t world) {
  const Fields fields(data, {"rank", "use", "line", "nth"});
  return {fields.integer("rank", 0, world - 1), fields.choice_of<Use>("use", use_names()),
          fields.text("line"), fields.integer("nth", 0, INT64_MAX, 0)};
}

Json Point::write() const {
  return {
      {"rank", rank}, {"use", use_names()[static_cast<size_t>(use)]}, {"line", line}, {"nth", nth}};
}

ScriptCase ScriptCase::read(const Json& data) {
  const Fields fields(data, {"world", "nodes", "rng_seed", "hash_seed", "held", "event", "also",
                             "rank", "step", "way", "lenient"});
  ScriptCase c{fields.integer("world", 1, kMaxWorld), fields.integer("nodes", 1, kMaxWorld, 1),
               fields.integer("rng_seed", 0, INT32_MAX, 0),
               fields.integer("hash_seed", 1, INT32_MAX, 1)};
  if (c.world % c.nodes != 0) {
    throw UsageError(fmt::format("{} cannot be shared evenly among {}", counted(c.world, "rank"),
                                 counted(c.nodes, "node")));
  }
  c.event = fields.choice_of<int64_t>("event", event_names());
  c.also = fields.choice_of<int64_t>("also", event_names());
  c.rank = fields.integer("rank", 0, c.world - 1, 0);
  c.step = fields.integer("step", 1, INT32_MAX, 1);
  c.way = fields.integer("way", 0, INT32_MAX, 0);
  c.is_lenient = fields.boolean("lenient", false) && c.event == 0;
  if (c.also != 0 && (c.event == 0 || c.event == c.also))
    throw UsageError("'also' is a second event, and needs another as 'event'");
  for (const Json& point : fields.list("held")) c.held.push_back(Point::read(point, c.world));
  if (!c.held.empty() && (c.held.size() != 2 || c.held[0].rank == c.held[1].rank))
    throw UsageError("'held' must be empty, or name a use of a file on each of two ranks");
  return c;
}

Json ScriptCase::write() const {
  Json data = {
      {"world", world}, {"nodes", nodes}, {"rng_seed", rng_seed}, {"hash_seed", hash_seed}};
  for (const Point& point : held) data["held"].push_back(point.write());
  if (is_lenient) data["lenient"] = true;
  if (event != 0) data["event"] = event_names()[event];
  if (also != 0) data["also"] = event_names()[also];
  if (event != 0 || rank != 0 || step != 1 || way != 0)
    data.update({{"rank", rank}, {"step", step}, {"way", way}});
  return data;
}

std::string ScriptCase::describe() const {
  std::string text = counted(world, "rank");
  if (nodes > 1) text += fmt::format(" on {} nodes", nodes);
  if (event != 0) text += ", with the event " + event_names()[event];
  if (event != 0 && mishap(event).has_moment)
    text += fmt::format(" on rank {} at step {}", rank, step);
  if (also != 0) text += " and also " + event_names()[also];
  if (held.empty()) return text;
  return fmt::format("{}, with rank {} and then rank {} held back", text, held[0].rank,
                     held[1].rank);
}

}  // namespace rankcheck::properties::script
